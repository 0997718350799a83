"""Runs the implementation on inputs that it has not seen, and has what comes back judged."""

import math
from dataclasses import asdict
from typing import Any

import torch

from ..clock import perf_counter
from ..errors import WrongResult
from ..frameworks.base import Inputs
from ..frameworks.torch_inputs import first_difference
from ..frameworks.trees import structure_of
from ..timing.contender import Contender
from . import memory
from .case import WorkloadCase
from .description import signature
from .expected import COUNT, Deviation
from .judgement import Judgement
from .outputs import (
    Differentiated,
    Form,
    Outputs,
    copied,
    input_tensors,
    is_lazy,
    outputs_of,
    reading_its_result,
    same_bits,
    tensors_of,
)
from .predicate import Predicate
from .reference_judge import ReferenceJudge
from .sensitivity import Sensitivity

_SIZES = ("absmax", "allowed", "baseline_absmax", "rms", "allowed_rms")


class Checker:
    """Gathers the `corr` of a record over all checks of a workload."""

    def __init__(self, case: WorkloadCase, impl: Contender) -> None:
        self._case = case
        self._impl = impl
        check = None if case.has_gradients else case.request.operation.check
        self._judge = Predicate(case, check) if check else ReferenceJudge(case)
        self._accepted: Outputs = {}
        self._forms: list[Form] = []
        self._missing: frozenset[str] = frozenset()
        self._is_timed = False
        self._largest_share = -1.0
        self.first_call_ms: float | None = None
        self.signature: dict[str, Any] | None = None
        self.corr: dict[str, Any] = {
            "ok": False,
            **dict.fromkeys(_SIZES),
            "tolerance": case.request.tolerance,
            "seeds": 0,
            "reason": None,
            "worst": [],
            "map": None,
            "power": None,
            **({"ref": "the operation's check"} if check else {}),
        }

    def before_timing(self, inputs: Inputs) -> None:
        """Leaves in `inputs` the values on which to time."""
        self._check_new(inputs, "", with_power=True)
        self._accepted = {}
        inputs.restore()
        first = inputs.args
        inputs.redraw(self._case.draw, new_buffers=True)
        if first_difference(first, inputs.values) is None:
            message = "The inputs are the same for every seed, so a remembered answer would pass."
            self._case.warn("fixed_inputs", message)
        del first
        self._check_new(inputs, "on a second seed, ")
        inputs.redraw(self._case.draw)
        self._check_new(inputs, "with new values in the same buffers, ")

    def once(self, inputs: Inputs) -> None:
        self._check_new(inputs, "")

    def on_timed_inputs(self, inputs: Inputs) -> None:
        self._is_timed = True
        structure, got = self._call(inputs, "after timing, ")
        accepted, self._accepted = self._accepted, {}
        if got.keys() == accepted.keys() and all(same_bits(got[n], accepted[n]) for n in got):
            return
        judgement = self._judge.judge(inputs, structure, got, with_power=False)
        self._note(judgement, "after timing, on the timed inputs, ")

    def after_timing(self, inputs: Inputs) -> None:
        self.on_timed_inputs(inputs)
        inputs.redraw(self._case.draw)
        self._check_new(inputs, "after timing, with new values in the same buffers, ")
        inputs.redraw(self._case.draw, new_buffers=True)
        self._check_new(inputs, "after timing, in new buffers, ")
        self._accepted = {}

    def require_unchanged(self, inputs: Inputs, when: str) -> None:
        # A backward pass may overwrite whatever it saved, and so each call gets restored inputs.
        if self._case.request.mutates_inputs or self._case.has_gradients:
            return
        if name := inputs.changed():
            reason = f"{when}it changed {name}; if that is meant, pass mutates_inputs=True"
            self._note(Judgement(reason), "")

    def _check_new(self, inputs: Inputs, when: str, *, with_power: bool = False) -> None:
        self._accepted = {}
        # The implementation goes first, so that no freed block can hold the right answer.
        structure, got = self._call(inputs, when)
        self.corr["seeds"] += 1
        self._note(self._judge.judge(inputs, structure, got, with_power=with_power), when)
        if with_power:
            self.signature = signature(self._case.request, inputs.values, got)
        if not memory.is_large(inputs.values, got):
            self._accepted = got

    def _call(self, inputs: Inputs, when: str) -> tuple[object, Outputs]:
        """The structure of its result, and its whole answer as it stood when the call ended."""
        device, framework = self._case.device, self._impl.framework
        if self._case.must_restore_inputs:
            inputs.restore()
        with self._impl.turn():
            call = self._impl.checked_call(inputs)
            self._poison_free_memory()
            device.synchronize()
            start = perf_counter()
            result = call()
            device.synchronize()
            if self.first_call_ms is None:
                self.first_call_ms = (perf_counter() - start) * 1e3
            got = copied(outputs_of(result, framework))
        if is_lazy(result):
            self._time_the_reading()
        structure = structure_of(result)
        self._missing = result.missing if isinstance(result, Differentiated) else frozenset()
        del result, call
        self._forms = [Form.of(each) for each in tensors_of(got).values()]
        self.require_unchanged(inputs, when)
        self._case.note_gradients(inputs)
        return structure, {**got, **self._left_in(inputs)}

    def _time_the_reading(self) -> None:
        if self._is_timed:
            reason = "after timing, it returned a result that computes its values when read"
            self._note(Judgement(reason), "")
        self._impl.kernel = reading_its_result(self._impl.kernel, self._impl.framework)

    def _left_in(self, inputs: Inputs) -> Outputs:
        before = input_tensors(inputs.values)
        if not self._case.request.mutates_inputs:
            return before
        after = input_tensors(inputs.args).items()
        return before | copied({n: x for n, x in after if not same_bits(x, before.get(n))})

    def _poison_free_memory(self) -> None:
        """Fill the blocks that outputs are likely to get, so that unwritten elements are NaN."""
        blocks = [
            torch.empty(f.shape.numel() * f.dtypes[0].itemsize, dtype=torch.uint8, device=f.device)
            for f in self._forms
        ]
        for block in blocks:
            block.fill_(0xFF)

    def _note(self, judgement: Judgement, when: str) -> None:
        """Raises `WrongResult` for a mismatch."""
        if judgement.mismatch is None:
            self.corr["ok"] = True
            self._keep_if_nearest(judgement.nearest)
            self._keep_weakest(judgement.sensitivities)
            return
        reason = when + judgement.mismatch
        self.corr.update({name: getattr(judgement.nearest, name, None) for name in _SIZES})
        if judgement.wrong:
            found = judgement.wrong.map()
            self.corr.update(worst=judgement.wrong.worst(), map=found)
            reason = reason.replace(COUNT, f"{found['wrong']} of {math.prod(found['shape'])}")
            if judgement.wrong.name in self._missing:
                reason = f"{when}{judgement.wrong.name} is missing: the backward pass gave none"
        self.corr.update(ok=False, reason=reason + judgement.hint)
        raise WrongResult(reason + judgement.hint)

    def _keep_if_nearest(self, deviation: Deviation | None) -> None:
        """The record shows the output and seed that came nearest to the limit."""
        if deviation and deviation.share > self._largest_share:
            self._largest_share = deviation.share
            self.corr.update({name: getattr(deviation, name) for name in _SIZES})

    def _keep_weakest(self, sensitivities: list[Sensitivity]) -> None:
        for each in sensitivities:
            if each.weakness:
                self._case.warn("weak_check", each.weakness)
        if sensitivities:
            weakest = max(sensitivities, key=lambda each: (bool(each.weakness), each.scale or 0))
            self.corr["power"] = {k: v for k, v in asdict(weakest).items() if k != "weakness"}
