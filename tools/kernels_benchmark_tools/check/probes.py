"""Tries a kernel that is right on plain calls with what else a model would bring.

Each probe changes one thing, and compares the answer with one that is at hand. The reference runs
only if the two differ, so that a right kernel costs little more than the calls themselves.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from torch import Tensor

from ..errors import OperationFailed, Unsupported, WrongResult, describe
from ..frameworks.base import Arguments, Inputs
from . import variations
from .calling import Caller
from .case import WorkloadCase
from .distance import are_far, are_near, distances
from .memory import is_out_of_memory
from .outputs import Answer, Outputs, copied, input_tensors, returned
from .predicate import Predicate
from .reference import Reference
from .reference_judge import ReferenceJudge

Judge = Predicate | ReferenceJudge

_MOST_WEIGHTS = 8
"""How many of a model's weights are tried for whether they matter."""
_NOISE_BY_ITEMSIZE = {8: 1e-11, 4: 1e-5}
"""A reference that moves by less has only rounded otherwise."""


def judge_of(case: WorkloadCase, *, is_hard: bool = False) -> Judge:
    check = None if case.has_gradients else case.request.operation.check
    return Predicate(case, check) if check else ReferenceJudge(case, is_hard=is_hard)


class Probes:
    """A fault that any model would meet raises `WrongResult`. The others become warnings."""

    def __init__(self, case: WorkloadCase, caller: Caller, judge: Judge, inputs: Inputs) -> None:
        self._case, self._caller, self._judge, self._inputs = case, caller, judge, inputs

    def with_same_values(self, accepted: Outputs) -> None:
        """`accepted` is the implementation's answer to the inputs, which has been judged."""
        if self._case.has_gradients:
            self._upstream_layouts(returned(accepted))
            with self._warning("shared_state", "If it is called again before its backward pass"):
                self._second_forward(returned(accepted))
        if isinstance(self._judge, ReferenceJudge) and self._case.baseline:
            with _if_there_is_room():
                self._whether_inputs_matter(accepted)

    def with_other_values(self) -> dict[str, bool]:
        """For each set of hard values that it could be tried on, whether it passed."""
        self._varied_weights()
        case, passed = self._case, {}
        operation = case.request.operation
        # With several right outputs, hard values such as ties leave no one right gradient.
        if case.has_gradients and operation.check:
            return {}
        for name, harden in operation.hard_values.items():
            with self._warning("hard_values", f"On {name}") as faults:
                self._inputs.redraw(partial(case.draw, harden))
                with case.aside() as aside:
                    self._require_like_baseline(aside, is_hard=True)
                passed[name] = True
            if faults:
                passed[name] = False
        return passed

    def _upstream_layouts(self, accepted: Outputs) -> None:
        inputs = self._inputs
        values = inputs.values
        for layout, upstream in variations.layouts(values[-1]):
            with _blaming(f"with {layout} upstream gradient, "), _if_there_is_room():
                wanted = accepted
                if layout == variations.EXPANDED:
                    plain = {name: each.contiguous() for name, each in upstream.items()}
                    inputs.load((*values[:-1], plain))
                    wanted = returned(self._caller.answer(inputs).parts)
                inputs.load((*values[:-1], upstream))
                self._require_near(self._caller.answer(inputs), wanted, accepted)
        inputs.load(values)

    def _second_forward(self, accepted: Outputs) -> None:
        """As when two layers use the kernel: the second's passes come between the first's."""
        other = self._case.request.framework.copy(self._case.draw())
        answer = self._caller.answer(self._inputs, between=lambda: self._caller.answer(other))
        self._require_near(answer, accepted, accepted)

    def _require_near(self, answer: Answer, wanted: Outputs, usual: Outputs) -> None:
        if not are_near(returned(answer.parts), wanted, usual):
            self._judge.judge(self._inputs, answer).require_right()

    def _require_like_baseline(self, aside: WorkloadCase, *, is_hard: bool) -> None:
        answer = self._caller.answer(self._inputs)
        usual = aside.run_baseline(self._inputs)[1]
        if usual and are_near(answer.parts, usual) and variations.are_numbers(usual):
            return
        del usual
        operation = aside.request.operation
        judgement = judge_of(aside, is_hard=is_hard).judge(self._inputs, answer)
        if judgement.mismatch and is_hard and operation.baseline and not operation.check:
            # A fused baseline keeps digits that the plain formula loses, which is no fault.
            aside.build_baseline(operation.reference)
            judgement = judge_of(aside, is_hard=True).judge(self._inputs, answer)
        # The hints are about the usual values.
        replace(judgement, hint="").require_right()

    def _varied_weights(self) -> None:
        """Weights of one and zero, as a norm starts with, hide a kernel that leaves them out."""
        case, values = self._case, self._inputs.values
        changed, names = variations.with_varied_weights(values, case.request)
        names += [name for name, each in case.weights().items() if variations.is_uniform(each)]
        if not names:
            return
        listed = ", ".join(names[:3]) + (" and more" if len(names) > 3 else "")
        when = f"Its inputs have one value throughout {listed}, and with varied values there"
        with self._warning("weak_check", when), case.aside(variations.varied) as aside:
            self._inputs.load(changed)
            self._require_like_baseline(aside, is_hard=False)

    def _whether_inputs_matter(self, accepted: Outputs) -> None:
        """The answer to other values in half of an input should be refused."""
        case, values = self._case, self._inputs.values
        own = input_tensors(values[:-1] if case.has_gradients else values)
        changes = [_Change(name) for name in variations.may_not_matter(own, returned(accepted))]
        weights = [name for name, each in case.weights().items() if not variations.is_uniform(each)]
        chosen = weights[:: len(weights) // _MOST_WEIGHTS + 1]
        changes += [_Change(name, is_weight=True) for name in chosen]
        if ignored := [each.name for each in changes if self._would_pass(each, accepted)]:
            message = f"Other values in half of {' or '.join(ignored)} would give a passing answer."
            case.warn("weak_check", message)

    def _would_pass(self, change: "_Change", accepted: Outputs) -> bool:
        case, inputs = self._case, self._inputs
        inputs.restore()
        with change.made(case, inputs.args) as aside:
            other = returned(aside.run_baseline(inputs, restore=False)[1] or {})
        is_loose = bool(case.request.tolerance)
        if not other or (not is_loose and are_far(other, returned(accepted), case.dtype)):
            return False
        if self._judge.judge(inputs, Answer(None, {**accepted, **copied(other)})).mismatch:
            return False
        # What the definition itself ignores, such as a spare page of a cache, no kernel need read.
        reference = Reference(case)
        exact = reference.attempt(inputs.values)
        inputs.restore()
        with change.made(case, inputs.args) as aside:
            moved = Reference(aside).attempt(inputs.args)
        apart = distances(returned(moved or {}), returned(exact or {}))
        noise = _NOISE_BY_ITEMSIZE.get(reference.itemsize, 0.0)
        return bool(moved) and max(apart.values(), default=0.0) > noise

    @contextmanager
    def _warning(self, code: str, when: str) -> Iterator[list[WrongResult]]:
        """A wrong result becomes a warning, and is added to the list."""
        faults: list[WrongResult] = []
        try:
            with _blaming(f"{when}, "), _if_there_is_room():
                yield faults
        except WrongResult as wrong:
            faults.append(WrongResult(str(wrong)))
            self._case.warn(code, f"{wrong}.")


class _Change(NamedTuple):
    """Other values in half of an input, or of a weight."""

    name: str
    is_weight: bool = False

    def made(self, case: WorkloadCase, args: Arguments) -> AbstractContextManager[WorkloadCase]:
        if self.is_weight:
            return case.aside(self._edit)
        variations.redraw_half(input_tensors(args)[self.name])
        return case.aside()

    def _edit(self, name: str, weight: Tensor) -> Tensor:
        return variations.redraw_half(weight.clone()) if name == self.name else weight


@contextmanager
def _blaming(when: str) -> Iterator[None]:
    """It has just run on plain inputs, so what it raises now is a wrong answer to these."""
    try:
        yield
    except WrongResult as wrong:
        wrong.args = (f"{when}{wrong}",)
        raise
    except OperationFailed as failure:
        raise OperationFailed(f"{when.lower()}{failure}") from failure
    except Exception as error:
        raise WrongResult(f"{when}it raised {describe(error)}") from error


@contextmanager
def _if_there_is_room() -> Iterator[None]:
    """A probe needs more memory than the kernel does, which must not cost the workload."""
    try:
        yield
    except Exception as error:
        if not (is_out_of_memory(error) or isinstance(error, Unsupported)):
            raise
