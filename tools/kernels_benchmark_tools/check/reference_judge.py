"""Holds a call's answer to the reference's, allowing what honest computations show to be needed."""

from dataclasses import replace

import torch

from ..devices import host
from ..errors import BaselineFailed, OperationFailed
from ..frameworks.base import Arguments, Inputs
from . import memory
from .case import WorkloadCase
from .expected import Deviation, Rules
from .judgement import Judgement, WrongElements
from .outputs import (
    Answer,
    Outputs,
    form_mismatch,
    input_tensors,
    returned,
    tensors_of,
)
from .precision import Precision, is_rounded
from .reference import Reference
from .slices import WHOLE, Slice, find_slices
from .sums import fitted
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
_SEVERAL_ANSWERS = (
    "; if several answers are right, as with ties, give the Operation a "
    "check=(inputs, output) -> bool"
)
_SLIGHT = 100
_ON_PURPOSE = "; if the kernel approximates on purpose, say by how much with tolerance="


class _NotSeparable(Exception):
    """The reference's slices do not add up to what the baseline gives for the whole."""


class ReferenceJudge:
    def __init__(self, case: WorkloadCase, *, is_hard: bool = False) -> None:
        self._case, self._is_hard = case, is_hard
        self._reference = Reference(case)
        self._slices = WHOLE
        self._planned_shapes: list[torch.Size] = []
        self._rules: Rules | None = None
        self._is_repeatable = False

    def judge(self, inputs: Inputs, answer: Answer, *, with_power: bool = False) -> Judgement:
        judgement = self._judge(inputs, answer.parts, with_power)
        if judgement.wrong and judgement.wrong.name in answer.missing:
            judgement.mismatch = f"{judgement.wrong.name} is missing: the backward pass gave none"
        return judgement

    def _judge(self, inputs: Inputs, got: Outputs, with_power: bool) -> Judgement:
        usual = self._case.run_baseline(inputs)[1]
        while True:
            try:
                return self._judge_slices(inputs.values, got, usual, with_power)
            except BaselineFailed as failure:
                self._case.drop_baseline(str(failure))
                usual = self._rules = None
            except _NotSeparable:
                self._slices, self._rules = WHOLE, None
            except Exception as error:
                if not memory.is_out_of_memory(error):
                    raise
                if self._reference.on_host:
                    needed = memory.needed_bytes(inputs.values, got, self._reference.itemsize)
                    raise memory.too_large(needed, None) from None
                self._reference.move_to_host()

    def _plan(self, values: Arguments, outputs: Outputs) -> list[Slice]:
        if not memory.is_large(values, outputs):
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
            needed = memory.needed_bytes(values, outputs, self._reference.itemsize)
            if (free := host.free_bytes()) is not None and needed > free:
                raise memory.too_large(needed, free)
        return self._slices

    def _judge_slices(
        self, values: Arguments, got: Outputs, usual: Outputs | None, with_power: bool
    ) -> Judgement:
        slices = self._plan(values, returned(usual or got))
        if slices is not WHOLE and usual and (mismatch := form_mismatch(got, usual)):
            return Judgement(mismatch)
        judgement = Judgement()
        for part in slices:
            some = part.of_values(values)
            exact, theirs = self._reference.answer(some), usual and part.of_outputs(usual)
            if self._rules is None:
                precision = Precision.of(self._case.dtype, values, returned(usual or got))
                precision = fitted(precision, self._reference, some, exact, theirs or {})
                request = self._case.request
                is_definition = request.operation._baseline_is_definition
                tolerance = request.tolerance or 0.0
                self._rules = Rules(precision, tolerance, is_definition, self._is_hard)
            trial = Trial(self._reference, some, exact, self._rules)
            ours = part.of_outputs(got)
            trial.expect(theirs)
            self._require_honest_baseline(trial, is_slice=slices is not WHOLE)
            if mismatch := trial.form_mismatch(ours):
                return Judgement(mismatch)
            deviations = trial.judge(ours)
            if not judgement.mismatch and any(each.mismatch for each in deviations.values()):
                self._require_repeatable(trial)
            _add(judgement, deviations, trial, part, got)
            if with_power and part is slices[-1] and not judgement.mismatch:
                judgement.sensitivities = list(trial.sensitivities())
            del trial, deviations, exact
        return judgement

    def _require_honest_baseline(self, trial: Trial, *, is_slice: bool) -> None:
        for expected in trial.expected.values():
            if expected.baseline_is_close:
                continue
            if is_slice and (expected.baseline_fault or expected.baseline_share > _SLICED_WRONGLY):
                raise _NotSeparable
            if not self._is_repeatable:
                self._require_repeatable(trial)
            if expected.baseline_fault:
                raise BaselineFailed(expected.baseline_fault)

    def _require_repeatable(self, trial: Trial) -> None:
        if not trial.repeats():
            raise OperationFailed(_RANDOM_GRADIENTS if self._case.has_gradients else _RANDOM)
        self._is_repeatable = True


def _add(
    judgement: Judgement, deviations: dict[str, Deviation], trial: Trial, part: Slice, got: Outputs
) -> None:
    """The first tensor that is wrong is followed through the remaining slices."""
    for name, deviation in sorted(deviations.items(), key=lambda each: not each[1].is_final):
        if deviation.mismatch and judgement.wrong is None:
            judgement.mismatch = deviation.mismatch
            judgement.nearest = replace(deviation, blame=None)
            judgement.wrong = WrongElements(name, got[name])
            if any(each.dtype in (torch.int32, torch.int64) for each in trial.expected.values()):
                judgement.hint = _SEVERAL_ANSWERS
            elif got[name].itemsize >= 4 and 0 < deviation.share < _SLIGHT:
                judgement.hint = _ON_PURPOSE
        if judgement.wrong is None:
            if judgement.nearest is None or deviation.share > judgement.nearest.share:
                judgement.nearest = deviation
        elif judgement.wrong.name == name and deviation.blame is not None:
            judgement.wrong.add(part, deviation.blame, part.of(got[name]), trial.exact[name])
