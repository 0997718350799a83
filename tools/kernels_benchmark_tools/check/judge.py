"""The two judges of an answer: the reference, and for several right answers the author's check."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from .. import operations
from ..devices import host
from ..errors import BaselineFailed, OperationFailed, WrongResult, describe
from ..frameworks.base import Arguments, Inputs
from ..frameworks.trees import map_leaves
from ..operation import Check, Operation
from .answer import (
    Answer,
    Parts,
    are_numbers,
    copied,
    form_mismatch,
    forms_of,
    input_tensors,
    returned,
    same_bits,
    tensors_of,
)
from .case import WorkloadCase
from .failure import is_out_of_memory
from .findings import Findings
from .floats import Floats
from .reference import Reference
from .rules import Deviation, Rules, is_rounded
from .sensitivity import Sensitivity, sensitivity_of
from .slices import WHOLE, Slice, find_slices, is_large, needed_bytes, too_large
from .trial import Trial

_SLICED_WRONGLY = 0.01
_RANDOM = (
    "the operation is random: its reference gave two answers for the same inputs. "
    "Give the Operation a check=(inputs, output) -> bool that says which answers are right"
)
_RANDOM_GRADIENTS = (
    "the operation is random, so it has no one right gradient to check against. "
    "Draw its randomness, such as a mask, in make_inputs, or use passes=('forward',)"
)


class Mismatch(WrongResult):
    def __init__(self, deviation: Deviation) -> None:
        super().__init__(f"{deviation.mismatch}{deviation.hint}")
        self.figures = deviation.figures


class _NotSeparable(Exception):
    """The reference's slices do not add up to what the baseline gives for the whole."""


class ReferenceJudge:
    def __init__(self, case: WorkloadCase, *, is_hard: bool = False) -> None:
        self._case, self._is_hard, self._reference = case, is_hard, Reference(case)
        self._slices = WHOLE
        self._planned_shapes: list[torch.Size] = []
        self._rules: Rules | None = None
        self._is_repeatable = False
        self._asks_baseline = None if _is_sound(case.request.operation) else False
        """Once it has proved close to the reference, and until it fails to clear a right answer."""
        self.sensitivities: list[Sensitivity] = []

    def judge(self, inputs: Inputs, answer: Answer, *, with_power: bool = False) -> Deviation:
        """Of the tensor that is wrong, or else that came nearest to its limit."""
        baseline = self._case.run_baseline(inputs)
        usual = baseline.parts if baseline else {}
        while True:
            try:
                return self._judge(inputs.values, answer, usual, with_power)
            except BaselineFailed as failure:
                self._case.drop_baseline(str(failure))
                usual, self._rules = {}, None
            except _NotSeparable:
                self._slices, self._rules = WHOLE, None
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if self._reference.on_host:
                    needed = needed_bytes(inputs.values, answer.parts, self._reference.itemsize)
                    raise too_large(needed) from None
                self._reference.move_to_host()

    def _judge(
        self, values: Arguments, answer: Answer, usual: Parts, with_power: bool
    ) -> Deviation:
        got, outputs = answer.parts, returned(usual or answer.parts)
        slices = self._plan(values, outputs)
        # Each slice of too long an output could have the right shape.
        mismatch = form_mismatch(got, forms_of(outputs), values=False)
        if mismatch and slices is not WHOLE:
            return Deviation(mismatch)
        if not with_power and self._is_cleared(slices, got, usual):
            return Deviation()
        findings, is_close = Findings(answer), bool(usual)
        for part in slices:
            trial, ours = self._trial(values, usual, outputs, part), part.of_outputs(got)
            is_close &= all(each.baseline_is_close for each in trial.expected.values())
            if mismatch := form_mismatch(ours, trial.forms):
                return Deviation(mismatch)
            deviations = trial.judge(ours)
            if not findings.is_wrong and any(each.mismatch for each in deviations.values()):
                self._require_repeatable(trial)
            findings.add(part, deviations, trial.exact)
            if with_power and part is slices[-1] and not findings.is_wrong:
                self.sensitivities = list(trial.sensitivities())
            del trial, deviations
        if not findings.is_wrong:
            self._asks_baseline = self._asks_baseline is None and is_close
        return findings.over_all()

    def _is_cleared(self, slices: list[Slice], got: Parts, usual: Parts) -> bool:
        """Whether it lies so near the baseline's answer that the reference need not run."""
        rules, case = self._rules, self._case
        if not (self._asks_baseline and rules and usual):
            return False
        if not (case.baseline_mutates or case.request.mutates_inputs):
            usual = returned(usual)
        # Both may overflow alike where the reference does not.
        if form_mismatch(got, forms_of(usual)) or not are_numbers(usual):
            return False
        apart = {n: x for n, x in tensors_of(usual).items() if not same_bits(got[n], x)}
        return all(
            is_rounded(theirs.dtype)
            and Floats(name, theirs.dtype, rules, theirs, None).clears(part.of_outputs(got)[name])
            for part in slices
            for name, theirs in part.of_outputs(apart).items()
        )

    def _plan(self, values: Arguments, outputs: Parts) -> list[Slice]:
        if not is_large(values, outputs):
            return WHOLE
        inputs = list(input_tensors(values).values())
        shapes = [each.shape for each in (*inputs, *tensors_of(outputs).values())]
        if shapes != self._planned_shapes:
            prober = Reference(self._case)
            if not all(is_rounded(each.dtype) for each in inputs):
                # An index beyond a slice would trip an assertion on a card, and end all work there.
                prober.move_to_host()
            self._slices, self._planned_shapes = find_slices(prober, values, outputs), shapes
        if self._slices is WHOLE and self._reference.on_host:
            # The system would end the process, where a card raises an error.
            needed = needed_bytes(values, outputs, self._reference.itemsize)
            if (free := host.free_bytes()) is not None and needed > free:
                raise too_large(needed, free)
        return self._slices

    def _trial(self, values: Arguments, usual: Parts, outputs: Parts, part: Slice) -> Trial:
        """Raises unless the baseline can be taken for honest."""
        case, known = self._case, self._rules
        rules = known or Rules.of(case.request, case.dtype, values, outputs)
        rules = replace(rules, is_hard=self._is_hard)
        some, theirs = part.of_values(values), part.of_outputs(usual)
        trial = Trial(self._reference, some, theirs, rules, fit=not known)
        self._rules = trial.rules
        for each in (each for each in trial.expected.values() if not each.baseline_is_close):
            if part.inputs and (each.baseline_fault or each.baseline_share > _SLICED_WRONGLY):
                raise _NotSeparable
            if not self._is_repeatable:
                self._require_repeatable(trial)
            if each.baseline_fault:
                raise BaselineFailed(each.baseline_fault)
        return trial

    def _require_repeatable(self, trial: Trial) -> None:
        if not trial.repeats():
            raise OperationFailed(_RANDOM_GRADIENTS if self._case.has_gradients else _RANDOM)
        self._is_repeatable = True


def _is_sound(operation: Operation) -> bool:
    """Of its baseline. A user's own may share a fault with the kernel, such as a stale cache."""
    function = getattr(operation.baseline, "build", operation.baseline)
    is_built_in = str(getattr(function, "__module__", "")).startswith(operations.__name__)
    return is_built_in or operation._baseline_is_definition


class OwnCheck:
    """The operation's `check` judges the values. The form must still be the baseline's."""

    def __init__(self, case: WorkloadCase, check: Check) -> None:
        self._case, self._check, self._reference = case, check, Reference(case)
        self.sensitivities: list[Sensitivity] = []

    def judge(self, inputs: Inputs, answer: Answer, *, with_power: bool = False) -> Deviation:
        parts = returned(answer.parts)
        refusal = (
            form_mismatch(parts, self._forms(inputs), values=False)
            or self._stale_input(inputs, answer.parts)
            or self._refusal(inputs, answer)
        )

        def passes(name: str, copy: Tensor) -> bool:
            # A slight fault rounds away, and an author's check may be slow.
            faulty = replace(answer, parts={**parts, name: copy})
            return same_bits(copy, parts[name]) or not self._refusal(inputs, faulty)

        if with_power and not refusal and not is_large(inputs.values, parts):
            self.sensitivities = [
                sensitivity_of(name, right, right.dtype, partial(passes, name), {})
                for name, right in tensors_of(parts).items()
                if right.numel()
            ]
        return Deviation(refusal)

    def _forms(self, inputs: Inputs) -> Parts:
        if usual := self._case.run_baseline(inputs):
            forms = forms_of(returned(usual.parts))
            if not (refusal := self._refusal(inputs, usual)):
                return forms
            if self._case.request.operation.baseline is None:
                raise OperationFailed(
                    f"given the reference's own output, {refusal}. "
                    "check(inputs, output) must return True for every right answer"
                )
            self._case.drop_baseline(refusal)
        return self._reference.forms(returned(self._reference.answer(inputs.values)), {})

    def _stale_input(self, inputs: Inputs, got: Parts) -> str | None:
        """The right values are unknown, but an input that the reference changes must change."""
        exact = self._reference.answer(inputs.values) if self._case.must_restore_inputs else {}
        for name, before in input_tensors(inputs.values).items():
            if name in exact and same_bits(got[name], before):
                return f"{name} is unchanged, and the reference changes it"
        return None

    def _refusal(self, inputs: Inputs, answer: Answer) -> str | None:
        """The check gets the inputs as they were before the call, and may write to them."""
        parts = iter(copied(returned(answer.parts)).values())
        output = map_leaves(lambda _: next(parts), answer.structure)
        inputs.restore()
        try:
            return None if self._check(inputs.args, output) else "the operation's check refused it"
        except Exception as error:  # noqa: BLE001 - a check may refuse by an assertion
            if is_out_of_memory(error):
                raise too_large(needed_bytes(inputs.values, answer.parts, 4)) from None
            return f"the operation's check raised {describe(error)}"
        finally:
            inputs.restore()


Judge = ReferenceJudge | OwnCheck


def judge_of(case: WorkloadCase, *, is_hard: bool = False) -> Judge:
    check = None if case.has_gradients else case.request.operation.check
    return OwnCheck(case, check) if check else ReferenceJudge(case, is_hard=is_hard)
