"""Calls the implementation, in each of the ways that a model may, and collects its answer."""

import itertools
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import torch

from ..clock import perf_counter
from ..errors import WrongResult
from ..frameworks.base import Arguments, Framework, Inputs, is_wrapper
from ..frameworks.trees import map_leaves, structure_of
from ..operation import Kernel
from ..timing.contender import Contender
from . import passes
from .answer import Answer, Parts, copied, input_tensors, outputs_of, same_bits, tensors_of
from .case import WorkloadCase
from .failure import is_out_of_memory
from .guards import Guards
from .passes import Between

_NAN = 0xFF
"""In every byte of a float."""
_QUEUE_MS = 10.0
"""How long the work lasts behind which a call is queued. The host must launch the call in less."""


class Caller:
    """Raises `WrongResult` for a call that does what none may, whatever its answer."""

    def __init__(self, case: WorkloadCase, impl: Contender) -> None:
        self._case, self._impl = case, impl
        self._blocks: list[tuple[int, torch.device]] = []
        """The size and place of each output."""
        self.first_call_ms: float | None = None
        self.has_been_timed = False

    def answer(self, inputs: Inputs, between: Between | None = None) -> Answer:
        device = self._case.device

        def after_forward(outputs: Parts) -> None:
            self._require_same(inputs)
            if between:
                between(outputs)

        with self._impl.turn():
            call = self._ready(inputs, after_forward)
            device.synchronize()
            start = perf_counter()
            result = call()
            device.synchronize()
            if self.first_call_ms is None:
                self.first_call_ms = (perf_counter() - start) * 1e3
            got = copied(outputs_of(result, self._impl.framework))
        self._impl.flags.framework = self._impl.framework.suited_to(call.args)
        del call
        return self._collect(inputs, result, got)

    def queued_answer(self, inputs: Inputs) -> Answer:
        """As between two layers on a card: nothing waits for the device, before or after.

        The inputs are written behind other work, and the result is read as soon as the current
        stream can. So a stream that is out of step reads too early, or writes too late.
        """
        device = self._case.device

        def occupy(*_: object) -> None:
            device.occupy(_QUEUE_MS)

        with self._impl.turn():
            # Preparing the weights would wait for the device.
            self._impl.checked_call(inputs)
            for tensor in input_tensors(inputs.args).values():
                tensor.zero_()
            device.synchronize()
            occupy()
            inputs.restore()
            result = self._ready(inputs, occupy)()
            got = copied(outputs_of(result, self._impl.framework))
            if self._case.request.mutates_inputs:
                got |= copied(input_tensors(inputs.args))
            device.synchronize()
        return self._collect(inputs, result, got)

    def repeated_answers(self, inputs: Inputs, sets: Iterable[Arguments]) -> Iterator[Parts]:
        """To each set in turn, starting with the one in `inputs`. Each is good until the next."""
        with self._impl.turn():
            for values in itertools.cycle(sets):
                if values is not inputs.values:
                    self.require_unchanged(inputs)
                    inputs.load(values)
                result = self._ready(inputs)()
                self._case.device.synchronize()
                yield {**outputs_of(result, self._impl.framework), **self._left_in(inputs)}
                del result

    def timed_answer(self, inputs: Inputs, result: Any) -> Parts:
        """As much as a timed call leaves: what it returned, or else the gradients."""
        if not self._case.has_gradients:
            return {**outputs_of(result, self._impl.framework), **self._left_in(inputs)}
        return passes.gradients(inputs.args)

    def require_within_bounds(self, inputs: Inputs) -> None:
        """Leaves the inputs in other buffers."""
        if self._has_nan_when_guarded(inputs, _NAN) and not self._has_nan_when_guarded(inputs, 0):
            raise WrongResult("its output depends on memory that it allocated and never wrote")

    def _has_nan_when_guarded(self, inputs: Inputs, blank: int) -> bool:
        guards, has_nan = Guards(self._case.device, blank), False
        with self._case.if_possible("with guards around its memory"):
            guards.surround(inputs)
            try:
                with self._impl.turn():
                    call = self._ready(inputs)
                    with guards.allocating():
                        result = call()
                    guards.name(result.parts if isinstance(result, Answer) else {"output": result})
                    got = tensors_of(outputs_of(result, self._impl.framework)).values()
                    has_nan = any(each.isnan().any() for each in got)
            except Exception as error:
                # Guarded memory cannot be resized, which is no fault of a kernel's.
                if is_out_of_memory(error):
                    raise
        if overrun := guards.overrun():
            raise WrongResult(overrun)
        return has_nan

    def require_unchanged(self, inputs: Inputs) -> None:
        # A backward pass may overwrite whatever it saved, and so each call gets restored inputs.
        if not self._case.has_gradients:
            self._require_same(inputs)

    def _require_same(self, inputs: Inputs) -> None:
        if not self._case.request.mutates_inputs and (name := inputs.changed()):
            who = "its forward pass" if self._case.has_gradients else "it"
            raise WrongResult(f"{who} changed {name}; if that is meant, pass mutates_inputs=True")

    def _ready(self, inputs: Inputs, between: Between | None = None) -> "partial[Any]":
        if self._case.must_restore_inputs:
            inputs.restore()
        if isinstance(self._impl, passes.TrainingContender):
            call = self._impl.checked_call(inputs, between)
        else:
            call = self._impl.checked_call(inputs)
        # Outputs are likely to get these blocks, so that their unwritten elements are NaN.
        blocks = [torch.empty(size, dtype=torch.uint8, device=at) for size, at in self._blocks]
        for block in blocks:
            block.fill_(_NAN)
        return call

    def _collect(self, inputs: Inputs, result: Any, got: Parts) -> Answer:
        if _is_lazy(result):
            if self.has_been_timed:
                raise WrongResult("it returned a result that computes its values when read")
            self._impl.kernel = _reading_its_result(self._impl.kernel, self._impl.framework)
        self._blocks = [(each.nbytes, each.device) for each in tensors_of(got).values()]
        self.require_unchanged(inputs)
        self._case.note_gradients(inputs)
        missing = result.missing if isinstance(result, Answer) else frozenset()
        return Answer({**self._left_in(inputs), **got}, structure_of(result), missing)

    def _left_in(self, inputs: Inputs) -> Parts:
        before = input_tensors(inputs.values)
        if not self._case.request.mutates_inputs:
            return before
        after = input_tensors(inputs.args).items()
        return before | copied({n: x for n, x in after if not same_bits(x, before.get(n))})


def _is_lazy(result: Any) -> bool:
    """Whether reading it would run code of the implementation's."""
    if type(result) in (dict, OrderedDict):
        return any(map(_is_lazy, result.values()))
    if isinstance(result, (tuple, list)):
        is_plain = type(result).__iter__ in (tuple.__iter__, list.__iter__)
        return not is_plain or any(map(_is_lazy, result))
    return isinstance(result, Mapping) or is_wrapper(result)


def _reading_its_result(kernel: Kernel, framework: Framework) -> Kernel:
    """A lazy result could put off its work until it is read, so the reading is timed too."""

    def read(result: Any) -> Any:
        if isinstance(result, (tuple, list)) and _is_lazy(result):
            return tuple(map(read, result))
        return map_leaves(lambda leaf: framework.to_host(leaf) if _is_lazy(leaf) else leaf, result)

    return lambda *args: read(kernel(*args))
