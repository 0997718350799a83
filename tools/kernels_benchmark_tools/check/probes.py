"""Tries a kernel that is right on plain calls with what else a model would bring.

Each probe changes one thing, and compares the answer with one that is at hand. The judge is asked
only if the two differ, so that a right kernel costs little more than the calls themselves.
"""

import copy
import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor

from ..errors import OperationFailed, WrongResult, describe
from ..frameworks.base import Arguments, Inputs, is_plain
from . import passes
from .answer import (
    Answer,
    Parts,
    are_numbers,
    copied,
    input_tensors,
    returned,
    same_bits,
    tensors_of,
)
from .calling import Caller
from .case import WorkloadCase
from .distance import are_far, are_near, distances
from .judge import Judge, Mismatch, ReferenceJudge, judge_of
from .matrix import holds_whole_numbers
from .reference import Reference
from .weights import edit_weights, is_float, is_uniform, varied, weights_of

_MOST_WEIGHTS = 8
"""How many of a model's weights are tried for whether they matter."""
_NOISE_BY_ITEMSIZE = {8: 1e-11, 4: 1e-5}
"""A reference that moves by less has only rounded otherwise."""


def _sliced(tensor: Tensor) -> Tensor:
    width = tensor.shape[-1]
    if width == tensor.numel():
        return torch.stack([-tensor, tensor, -tensor], -1)[..., 1]
    return torch.cat([-tensor, tensor, -tensor], -1)[..., width : 2 * width]


def _narrowed(tensor: Tensor) -> Tensor:
    """Sliced along each axis but the first and the last."""
    padded = torch.nn.functional.pad(tensor, [0, 0, *[0, 1] * (tensor.ndim - 2)])
    return padded[tuple(map(slice, tensor.shape))]


def _transposed(axis: int, tensor: Tensor) -> Tensor:
    if tensor.ndim < -axis:
        return tensor
    return tensor.transpose(axis, axis + 1).contiguous().transpose(axis, axis + 1)


def _expanded(tensor: Tensor) -> Tensor:
    """Its memory is as large as ever, so that a kernel that ignores strides does not crash."""
    return tensor.as_strided(tensor.shape, (0,) * tensor.ndim)


_LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "a sliced": _sliced,
    "a narrowed": _narrowed,
    "a transposed": partial(_transposed, -2),
    "a permuted": partial(_transposed, -3),
    "an expanded": _expanded,
}
"""As autograd gives them for an output that is joined to another, transposed or summed."""


class Probes:
    """A fault that any model would meet raises `WrongResult`. The others become warnings."""

    def __init__(self, case: WorkloadCase, caller: Caller, judge: Judge, inputs: Inputs) -> None:
        self._case, self._caller, self._judge, self._inputs = case, caller, judge, inputs

    def with_same_values(self, accepted: Parts) -> None:
        """`accepted` is the implementation's answer to the inputs, which has been judged."""
        if self._case.has_gradients:
            self._upstream_layouts(returned(accepted))
            when = "If it is called again before its backward pass is over"
            self._warn_if_wrong("shared_state", when, partial(self._second_forward, accepted))
        if isinstance(self._judge, ReferenceJudge) and self._case.baseline:
            with self._case.if_possible("with other values in half of each input"):
                self._whether_inputs_matter(accepted)

    def with_other_values(self) -> dict[str, bool]:
        """For each set of hard values that it could be tried on, whether it passed."""
        self._varied_layers()
        self._varied_weights()
        operation = self._case.request.operation
        # With several right outputs, hard values such as ties leave no one right gradient.
        if self._case.has_gradients and operation.check:
            return {}
        found = {
            name: self._warn_if_wrong("hard_values", f"On {name}", partial(self._hard, name))
            for name in operation.hard_values
        }
        return {name: passed for name, passed in found.items() if passed is not None}

    def _warn_if_wrong(self, code: str, when: str, probe: Callable[[], None]) -> bool | None:
        """Whether it passed. None if it could not be tried."""
        try:
            with self._blaming(when):
                probe()
                return True
        except WrongResult as wrong:
            self._case.warn(code, f"{wrong}.")
            return False
        return None

    @contextmanager
    def _blaming(self, when: str) -> Iterator[None]:
        """It has just run on plain inputs, so what it raises now is a wrong answer to these."""
        try:
            with self._case.if_possible(when):
                yield
        except WrongResult as wrong:
            wrong.args = (f"{when}, {wrong}",)
            raise
        except OperationFailed as failure:
            raise OperationFailed(f"{when.lower()}, {failure}") from failure
        except Exception as error:
            raise WrongResult(f"{when}, it raised {describe(error)}") from error

    def _upstream_layouts(self, accepted: Parts) -> None:
        inputs = self._inputs
        *own, given = values = inputs.values
        names = tuple(name for name, each in given.items() if each.numel() > 1)
        # Each output has its own next layer, so one's strides say nothing of another's.
        choices = dict.fromkeys([names, names[:1], names[-1:]])
        for chosen, (layout, lay_out) in itertools.product(choices, _LAYOUTS.items()):
            whose = "" if chosen == names else f" for {chosen[0]} alone"
            with self._blaming(f"with {layout} upstream gradient{whose}"):
                upstream = given | {name: lay_out(given[name]) for name in chosen}
                if all(each.is_contiguous() for each in upstream.values()):
                    continue
                wanted = accepted
                if lay_out is _expanded:
                    inputs.load((*own, {name: x.contiguous() for name, x in upstream.items()}))
                    wanted = returned(self._caller.answer(inputs).parts)
                inputs.load((*own, upstream))
                self._require_near(self._caller.answer(inputs), wanted, accepted)
        inputs.load(values)

    def _second_forward(self, accepted: Parts) -> None:
        """As when two layers use the kernel: the second's passes come between the first's."""
        other = self._case.request.framework.copy(self._case.draw())
        given: list[tuple[str, Tensor]] = []

        def note(name: str, gradient: Tensor) -> None:
            if is_plain(gradient):
                given.append((f"{name}.grad", gradient))

        def require_kept(parts: list[tuple[str, Tensor]]) -> None:
            before = [each.clone() for _, each in parts]
            self._caller.answer(other)
            for (name, now), then in zip(parts, before, strict=True):
                if not same_bits(now, then):
                    raise WrongResult(f"{name} is overwritten")

        def between(outputs: Parts) -> None:
            require_kept(list(tensors_of(outputs).items()))
            for name, tensor in passes.tracking(self._inputs.args):
                hook = tensor.register_hook(partial(note, name))  # type: ignore[no-untyped-call]
                hooks.enter_context(hook)

        with ExitStack() as hooks:
            answer = self._caller.answer(self._inputs, between)
        self._require_near(answer, returned(accepted), accepted)
        # Autograd keeps a gradient as it was given, until another branch has one to add.
        require_kept(given)

    def _require_near(self, answer: Answer, wanted: Parts, usual: Parts) -> None:
        if not are_near(returned(answer.parts), wanted, usual):
            deviation = self._judge.judge(self._inputs, answer)
            if deviation.mismatch:
                raise Mismatch(deviation)

    def _hard(self, name: str) -> None:
        case = self._case
        self._inputs.redraw(partial(case.draw, case.request.operation.hard_values[name]))
        with case.aside() as aside:
            self._require_like_baseline(aside, is_hard=True)

    def _require_like_baseline(self, aside: WorkloadCase, *, is_hard: bool) -> None:
        answer, usual = self._caller.answer(self._inputs), aside.run_baseline(self._inputs)
        if usual and are_near(answer.parts, usual.parts) and are_numbers(returned(usual.parts)):
            return
        del usual
        operation = aside.request.operation
        mismatch = judge_of(aside, is_hard=is_hard).judge(self._inputs, answer).mismatch
        if mismatch and is_hard and operation.baseline and not operation.check:
            # A fused baseline keeps digits that the plain formula loses, which is no fault.
            aside.build_baseline(operation.reference)
            if not judge_of(aside, is_hard=True).judge(self._inputs, answer).mismatch:
                return
        if mismatch:
            raise WrongResult(mismatch)

    def _varied_layers(self) -> None:
        """A kernel that is handed a layer must be right for any weights, not only fresh ones."""
        values, names = list(self._inputs.values), []
        for place, layer in enumerate(values):
            weights = weights_of(layer) if isinstance(layer, torch.nn.Module) else {}
            found = [key for key, each in weights.items() if is_uniform(each)]
            if found and place not in self._case.request.operation.constants:
                names += found
                values[place] = copy.deepcopy(layer)
                edit_weights(values[place], varied, ExitStack())
        if names:
            when = f"it seems to ignore the layer's {_some(names)}: with varied values there"
            with self._blaming(when), self._case.aside() as aside:
                self._inputs.load(tuple(values))
                self._require_like_baseline(aside, is_hard=False)

    def _varied_weights(self) -> None:
        """Weights of one and zero, as a norm starts with, hide a kernel that leaves them out."""
        values, names = _with_varied_weights(self._case, self._inputs.values)
        names += [name for name, each in self._case.weights().items() if is_uniform(each)]

        def probe() -> None:
            with self._case.aside(varied) as aside:
                self._inputs.load(values)
                self._require_like_baseline(aside, is_hard=False)

        if names:
            uniform = f"Its inputs have one value throughout {_some(names)}"
            when = f"{uniform}, which it seems to ignore: with varied values there"
            self._warn_if_wrong("weak_check", when, probe)

    def _whether_inputs_matter(self, accepted: Parts) -> None:
        """The answer to other values in half of an input, or of a weight, should be refused."""
        case, values = self._case, self._inputs.values
        own = input_tensors(values[:-1] if case.has_gradients else values)
        weights = [name for name, each in case.weights().items() if not is_uniform(each)]
        names = _may_not_matter(own, returned(accepted))
        names += weights[:: len(weights) // _MOST_WEIGHTS + 1]
        if ignored := [name for name in names if self._would_pass(name, accepted)]:
            message = f"Other values in half of {' or '.join(ignored)} would give a passing answer."
            case.warn("weak_check", message)

    def _would_pass(self, name: str, accepted: Parts) -> bool:
        case, inputs = self._case, self._inputs
        with self._with_other_half(name) as aside:
            usual = aside.run_baseline(inputs, restore=False)
        if aside.baseline_out_of_memory:
            raise MemoryError
        other = returned(usual.parts) if usual else {}
        is_loose = bool(case.request.tolerance)
        if not other or (not is_loose and are_far(other, returned(accepted), case.dtype)):
            return False
        if self._judge.judge(inputs, Answer({**accepted, **copied(other)})).mismatch:
            return False
        # What the definition itself ignores, such as a spare page of a cache, no kernel need read.
        reference = Reference(case)
        exact = reference.attempt(inputs.values)
        with self._with_other_half(name) as aside:
            moved = Reference(aside).attempt(inputs.args)
        apart = max(distances(returned(moved), returned(exact)).values(), default=0.0)
        return bool(moved) and apart > _NOISE_BY_ITEMSIZE.get(reference.itemsize, 0.0)

    @contextmanager
    def _with_other_half(self, name: str) -> Iterator[WorkloadCase]:
        def edit(own: str, weight: Tensor) -> Tensor:
            return _redraw_half(weight.clone()) if own == name else weight

        self._inputs.restore()
        given = input_tensors(self._inputs.args)
        if name in given:
            _redraw_half(given[name])
        with self._case.aside(None if name in given else edit) as aside:
            yield aside


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (" and more" if len(names) > 3 else "")


def _with_varied_weights(case: WorkloadCase, values: Arguments) -> tuple[Arguments, list[str]]:
    """And their names. They are the operation's `parameters`, and plain vectors."""
    operation, changed, names = case.request.operation, list(values), []
    for place, value in enumerate(values[:-1] if case.has_gradients else values):
        name, is_weight = f"input[{place}]", place in operation.parameters
        if isinstance(value, Tensor) and value.layout == torch.strided:
            # A vector that the kernel writes to may have to start as zeros.
            is_vector = value.ndim == 1 and len(value) > 1 and not case.request.mutates_inputs
            if (is_weight or is_vector) and place not in operation.constants and is_uniform(value):
                names.append(name)
                changed[place] = varied(name, value).requires_grad_(value.requires_grad)
    return tuple(changed), names


def _may_not_matter(inputs: dict[str, Tensor], outputs: Parts) -> list[str]:
    """A lone input matters if it gives as many elements, unless the output is a constant."""
    floats = {name: each for name, each in inputs.items() if is_float(each) and each.numel() > 1}
    size = max((each.numel() for each in tensors_of(outputs).values()), default=0)
    if not size or (len(inputs) == 1 and all(x.numel() <= 2 * size for x in floats.values())):
        return []
    dense = {name: each for name, each in floats.items() if 0 not in each.squeeze().stride()}
    return [name for name, each in dense.items() if not holds_whole_numbers(each)]


def _redraw_half(tensor: Tensor) -> Tensor:
    """In place. The first half's values stand in for new ones, as they are drawn alike."""
    rows = tensor.data.squeeze()
    if rows.ndim and (half := len(rows) // 2):
        rows[-half:] = rows[:half]
    return tensor
