"""The reference's answer to one set of inputs, and what is held to it."""

from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from ..errors import BaselineFailed
from ..frameworks.base import Arguments
from .expected import Deviation, Expected, Rules
from .floats import ExpectedFloats
from .integers import ExpectedIntegers
from .matrix import sample
from .nudges import NUDGES
from .outputs import Form, Outputs, input_tensors, returned, structure_mismatch, tensors_of
from .precision import is_rounded
from .reference import Reference
from .sensitivity import Passes, Sensitivity, sensitivity_of

LOOSE = 0.05
"""A baseline with more relative error than this lets real mistakes through."""
_EXCUSABLE_SHARE = 2
"""Further nudges seldom excuse an element that is further than this past its allowance."""


class Trial:
    def __init__(
        self, reference: Reference, values: Arguments, exact: Outputs, rules: Rules
    ) -> None:
        self._reference, self._values, self._rules = reference, values, rules
        self.exact = exact
        self.expected: dict[str, Expected] = {}
        self._forms: dict[str, Form] = {}
        self._usual: Outputs = {}

    def expect(self, usual: Outputs | None) -> None:
        """Raises `BaselineFailed` if the baseline's answer, `usual`, has another form."""
        self._usual = usual or {}
        if usual and (mismatch := structure_mismatch(usual, self.exact)):
            raise BaselineFailed(mismatch)
        inputs = input_tensors(self._values)
        for name, exact in tensors_of(self.exact).items():
            like = inputs[name] if name in inputs else self._usual.get(name)
            if like is None:
                self._forms[name] = self._reference.form_of(name, returned(self.exact))
            else:
                self._forms[name] = replace(Form.of(like), shape=exact.shape)
            if usual and (mismatch := self._forms[name].mismatch(name, usual[name])):
                raise BaselineFailed(mismatch)
            if exact.numel():
                self.expected[name] = self._expected(name, exact, self._usual.get(name))

    def form_mismatch(self, got: Outputs) -> str | None:
        if mismatch := structure_mismatch(got, self.exact):
            return mismatch
        found = (form.mismatch(name, got[name]) for name, form in self._forms.items())
        return next(filter(None, found), None)

    def judge(self, got: Outputs) -> dict[str, Deviation]:
        """The reference is nudged only as often as it takes to excuse or refuse the answer."""
        deviations = {name: each.judge(got[name]) for name, each in self.expected.items()}
        if any(deviation.mismatch and not deviation.is_final for deviation in deviations.values()):
            rounded = self._reference.own_gradients(self._values)
            for name in rounded.keys() & deviations.keys():
                self.expected[name].admit_definition(self._usable(rounded, name))
                deviations[name] = self.expected[name].judge(got[name])
        for nudge in NUDGES:
            failed = [name for name, deviation in deviations.items() if deviation.mismatch]
            if not failed or any(deviations[name].is_final for name in failed):
                break
            nudged = self._reference.attempt(self._values, (nudge, self._rules.precision))
            for name in failed:
                self.expected[name].admit(self._usable(nudged, name), abs(nudge.amplitude))
                deviations[name] = self.expected[name].judge(got[name])
        return deviations

    def repeats(self) -> bool:
        """Whether a second answer is the same, but for the order of atomic sums."""
        again = self._reference.answer(self._values, afresh=True)
        for name in self.expected:
            first, second = self.exact[name], again.get(name)
            if not isinstance(second, Tensor) or first.shape != second.shape:
                return False
            if self._expected(name, first, None).judge(second).mismatch:
                return False
        return True

    def sensitivities(self) -> Iterator[Sensitivity]:
        """Each is measured on a sample of its tensor, and so understates the check on the whole."""
        nudged = self._reference.attempt(self._values, (NUDGES[0], self._rules.precision))
        for name, whole in self.expected.items():
            exact, usual = sample(self.exact[name]), self._usual.get(name)
            expected = self._expected(name, exact, None if usual is None else sample(usual))
            if expected.baseline_fault:
                expected = self._expected(name, exact, None)
            expected.admit(sample(self._usable(nudged, name)), NUDGES[0].amplitude)
            passes = _passing(expected)
            # A sample may miss the few places where an input differs, as in a cache.
            inputs = {
                other: sample(value)
                for other, value in input_tensors(self._values).items()
                if not self._forms[name].mismatch(name, value)
                and passes(sample(value))
                and _passing(whole)(value)
            }
            power = sensitivity_of(name, exact, whole.dtype, passes, inputs)
            if whole.baseline_share > LOOSE:
                how = f"{whole.baseline_share:.0%}" if whole.baseline_share < 1 else "wholly"
                loose = f"The baseline's {name} is {how} off, so the check is loose."
                power = replace(power, weakness=f"{loose} {power.weakness or ''}".strip())
            yield power

    def _expected(self, name: str, exact: Tensor, usual: Tensor | None) -> Expected:
        dtype = self._forms[name].dtypes[0]
        kind = ExpectedFloats if is_rounded(dtype) else ExpectedIntegers
        return kind(name, dtype, self._rules, exact, usual)

    def _usable(self, nudged: Outputs | None, name: str) -> Tensor:
        """A nudge that the reference refuses, or that changes a shape, excuses nothing."""
        exact: Tensor = self.exact[name]
        found = (nudged or {}).get(name)
        return found if isinstance(found, Tensor) and found.shape == exact.shape else exact


def _passing(expected: Expected) -> Passes:
    def passes(copy: Tensor) -> bool:
        deviation = expected.judge(copy)
        may_be_excused = not deviation.is_final and 1 < deviation.share <= _EXCUSABLE_SHARE
        return deviation.mismatch is None or may_be_excused

    return passes
