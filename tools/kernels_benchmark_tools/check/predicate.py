"""Judges by the operation's own `check`, where several answers are right."""

from collections.abc import Callable, Iterator
from typing import Any

from ..errors import OperationFailed, describe
from ..frameworks.base import Inputs
from ..frameworks.trees import map_leaves
from ..operation import Check
from . import memory
from .case import WorkloadCase
from .judgement import Judgement
from .outputs import (
    Answer,
    Outputs,
    copied,
    form_mismatch,
    input_tensors,
    returned,
    same_bits,
    structure_mismatch,
    tensors_of,
)
from .reference import Reference
from .sensitivity import Sensitivity, sensitivity_of


class Predicate:
    def __init__(self, case: WorkloadCase, check: Check) -> None:
        self._case, self._check = case, check
        self._reference = Reference(case)

    def judge(self, inputs: Inputs, answer: Answer, *, with_power: bool = False) -> Judgement:
        structure, got, _ = answer
        usual = self._baseline_answer(inputs)
        mismatch = form_mismatch(got, usual) if usual else self._unlike_reference(inputs, got)
        mismatch = mismatch or self._stale_input(inputs, got)
        if mismatch := mismatch or self._refusal(inputs, structure, returned(got)):
            return Judgement(mismatch)
        if not with_power or memory.is_large(inputs.values, got):
            return Judgement()
        return Judgement(sensitivities=list(self._sensitivities(inputs, structure, returned(got))))

    def _stale_input(self, inputs: Inputs, got: Outputs) -> str | None:
        """The right values are unknown, but an input that the reference changes must change."""
        if not self._case.must_restore_inputs:
            return None
        exact = self._reference.answer(inputs.values)
        for name, before in input_tensors(inputs.values).items():
            if name in exact and same_bits(got[name], before):
                return f"{name} is unchanged, and the reference changes it"
        return None

    def _baseline_answer(self, inputs: Inputs) -> Outputs | None:
        result, usual = self._case.run_baseline(inputs)
        if usual is None:
            return None
        usual = copied(returned(usual))
        refusal = self._refusal(inputs, result, usual)
        if not refusal:
            return usual
        if self._case.request.operation.baseline is None:
            raise OperationFailed(
                f"given the reference's own output, {refusal}. "
                "check(inputs, output) must return True for every right answer"
            )
        self._case.drop_baseline(refusal)
        return None

    def _unlike_reference(self, inputs: Inputs, got: Outputs) -> str | None:
        exact = returned(self._reference.answer(inputs.values))
        if mismatch := structure_mismatch(got, exact, values=False):
            return mismatch
        forms = {name: self._reference.form_of(name, exact) for name in tensors_of(exact)}
        return next(filter(None, (form.mismatch(n, got[n]) for n, form in forms.items())), None)

    def _refusal(self, inputs: Inputs, structure: object, parts: Outputs) -> str | None:
        """The check gets the inputs as they were before the call, and may write to them."""
        inputs.restore()
        leaves = iter(copied(parts).values())
        output = map_leaves(lambda _: next(leaves), structure)
        try:
            holds = bool(self._check(inputs.args, output))
        except Exception as error:  # noqa: BLE001 - a check may refuse by an assertion
            if memory.is_out_of_memory(error):
                raise memory.too_large(memory.needed_bytes(inputs.values, parts, 4), None) from None
            return f"the operation's check raised {describe(error)}"
        finally:
            inputs.restore()
        return None if holds else "the operation's check refused it"

    def _sensitivities(
        self, inputs: Inputs, structure: object, parts: Outputs
    ) -> Iterator[Sensitivity]:
        def passing(name: str) -> Callable[[Any], bool]:
            # A slight fault rounds away, and an author's check may be slow.
            return lambda copy: (
                same_bits(copy, parts[name])
                or not self._refusal(inputs, structure, {**parts, name: copy})
            )

        for name, right in tensors_of(parts).items():
            if right.numel():
                yield sensitivity_of(name, right, right.dtype, passing(name), {})
