"""The reference's answer to one set of inputs, and the limits that go with it."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ..errors import BaselineFailed
from ..frameworks.base import Arguments
from .answer import Parts, form_mismatch, input_tensors, same_bits, tensors_of
from .floats import Floats
from .integers import Integers
from .matrix import rms, sample
from .reference import Nudge, Reference
from .rules import (
    AMPLITUDE,
    LOCAL_STEPS,
    Deviation,
    Rules,
    epsilon,
    is_rounded,
    room_for_luck,
    steps_of_sum,
)
from .sensitivity import Sensitivity, sensitivity_of

Expected = Floats | Integers

_NUDGES = [
    (sign * AMPLITUDE * (1 if seed < 12 else 4), seed) for seed in range(20) for sign in (1, -1)
]
"""In the order tried. Few checks need any but the first."""
_UPSTREAM_DRAWS = 8
_LOOSE = 0.05
"""A baseline with more relative error than this lets real mistakes through."""
_EXCUSABLE_SHARE = 2
"""Further nudges seldom excuse an element that is further than this past its allowance."""
_NEAR_SHARE = 64
"""The order of a sum does not take an element so far past its allowance."""
_ORDER_MULTIPLE = 2
_PLAIN_AMPLITUDE, _LEAST_MOVED = 1024, 256
_FEW, _LOCAL_SHARE = 1 / 64, 0.4
"""Moving one input in 64 changes this share of the outputs, if each depends on about 32."""


class Trial:
    def __init__(
        self, reference: Reference, values: Arguments, usual: Parts, rules: Rules, *, fit: bool
    ) -> None:
        """`usual` is the baseline's answer, if any. Raises `BaselineFailed` if its form is wrong.

        With `fit`, the rules are first given only the room that this operation needs.
        """
        self._reference, self._values, self._usual = reference, values, usual
        self.exact = reference.answer(values)
        self.forms = reference.forms(self.exact, {**usual, **input_tensors(values)})
        if usual and (mismatch := form_mismatch(usual, self.forms)):
            raise BaselineFailed(mismatch)
        tensors = {name: each for name, each in tensors_of(self.exact).items() if each.numel()}
        self.rules = self._fitted(rules, tensors) if fit and rules.counts_steps else rules
        self.expected = {n: self._expected(n, each, usual.get(n)) for n, each in tensors.items()}

    def judge(self, got: Parts) -> dict[str, Deviation]:
        """A reference that computes a part in float32 is one reading of the definition, of two."""
        deviations = self._judge_sums(got)
        if not (self.rules.counts_steps and any(each.mismatch for each in deviations.values())):
            return deviations
        pure = self._reference.without_casts(self._values)
        exact = {name: self._usable(pure, name) for name in self.expected}
        if all(same_bits(each, self.exact[name]) for name, each in exact.items()):
            return deviations
        other = copy.copy(self)
        other.exact = {**self.exact, **exact}
        other.expected = {n: self._expected(n, x, self._usual.get(n)) for n, x in exact.items()}
        if any(x.baseline_fault or x.baseline_share > _LOOSE for x in other.expected.values()):
            return deviations
        second = other._judge_sums(got)
        return deviations if any(each.mismatch for each in second.values()) else second

    def _judge_sums(self, got: Parts) -> dict[str, Deviation]:
        """Shapes only suggest how much a long sum rounds. After a near miss, it is measured."""
        deviations = self._judge(got)
        misses = {name: each.share for name, each in deviations.items() if each.mismatch}
        has_long_sums = self.rules.counts_steps and self.rules.steps > LOCAL_STEPS
        is_near = has_long_sums and 0 < max(misses.values(), default=0) < _NEAR_SHARE
        if not is_near or (steps := self._steps_in_order(misses)) <= self.rules.steps:
            return deviations
        self.rules, exact, usual = replace(self.rules, steps=steps), self.exact, self._usual
        self.expected = {n: self._expected(n, exact[n], usual.get(n)) for n in self.expected}
        return self._judge(got)

    def _steps_in_order(self, names: Iterable[str]) -> float:
        """Twice the definition's error with its sums in order, if the order is its main cause."""
        (in_order, terms), steps = self._reference.in_order(self._values), 0.0
        for name in names:
            exact, usual = self.exact[name], self.expected[name]
            steps = max(steps, steps_of_sum(terms, room_for_luck(exact)))
            error = self._expected(name, exact, self._usable(in_order, name)).baseline_share
            if _ORDER_MULTIPLE * usual.baseline_share < error < _LOOSE:
                roundings = error / max(epsilon(usual.dtype), epsilon(self.rules.workload))
                steps = max(steps, _ORDER_MULTIPLE * roundings * room_for_luck(exact))
        return steps

    def _judge(self, got: Parts) -> dict[str, Deviation]:
        """The reference is nudged only as often as it takes to excuse or refuse the answer."""
        deviations = {name: each.judge(got[name]) for name, each in self.expected.items()}
        if any(deviation.mismatch and not deviation.is_final for deviation in deviations.values()):
            rounded = self._reference.own_gradients(self._values)
            for name, each in self.expected.items():
                if name in rounded and isinstance(each, Floats):
                    each.admit_definition(self._usable(rounded, name))
                    deviations[name] = each.judge(got[name])
        for amplitude, seed in _NUDGES:
            failed = [name for name, deviation in deviations.items() if deviation.mismatch]
            if not failed or any(deviations[name].is_final for name in failed):
                break
            nudged = self._reference.attempt(self._values, Nudge(self.rules, amplitude, seed))
            for name in failed:
                self.expected[name].admit(self._usable(nudged, name), abs(amplitude))
                deviations[name] = self.expected[name].judge(got[name])
        return self._with_cancelled_terms(got, deviations)

    def _with_cancelled_terms(
        self, got: Parts, deviations: dict[str, Deviation]
    ) -> dict[str, Deviation]:
        for seed in range(_UPSTREAM_DRAWS):
            failed = [name for name, deviation in deviations.items() if deviation.mismatch]
            if not failed or not all(name.endswith(".grad") for name in failed):
                break
            terms = self._reference.cancelled_terms(self._values, seed)
            floats = {
                n: x for n, x in self.expected.items() if isinstance(x, Floats) and n in terms
            }
            largest = max((each.largest for each in floats.values()), default=0)
            for name in floats.keys() & failed:
                floats[name].admit_cancelled(*terms[name], largest)
                deviations[name] = floats[name].judge(got[name])
        return deviations

    def repeats(self) -> bool:
        """Whether a second answer is the same, but for the order of atomic sums."""
        again = tensors_of(self._reference.answer(self._values, afresh=True))
        for name in self.expected:
            if name not in again or again[name].shape != self.exact[name].shape:
                return False
            if self._expected(name, self.exact[name], None).judge(again[name]).mismatch:
                return False
        return True

    def sensitivities(self) -> Iterator[Sensitivity]:
        """Each is measured on a sample of its tensor, and so understates the check on the whole."""
        nudged = self._reference.attempt(self._values, Nudge(self.rules, AMPLITUDE))
        for name, whole in self.expected.items():
            exact, usual = sample(self.exact[name]), self._usual.get(name)
            expected = self._expected(name, exact, None if usual is None else sample(usual))
            if expected.baseline_fault:
                expected = self._expected(name, exact, None)
            expected.admit(sample(self._usable(nudged, name)), AMPLITUDE)
            # A sample may miss the few places where an input differs, as in a cache.
            inputs = {
                other: sample(value)
                for other, value in input_tensors(self._values).items()
                if not self.forms[name].mismatch(value)
                and _may_pass(expected, sample(value))
                and _may_pass(whole, value)
            }
            power = sensitivity_of(name, exact, whole.dtype, partial(_may_pass, expected), inputs)
            if whole.baseline_share > _LOOSE:
                how = f"{whole.baseline_share:.0%}" if whole.baseline_share < 1 else "wholly"
                loose = f"The baseline's {name} is {how} off, so the check is loose."
                power = power._replace(weakness=f"{loose} {power.weakness}".strip())
            yield power

    def _expected(self, name: str, exact: Tensor, usual: Tensor | None) -> Expected:
        dtype = self.forms[name].dtype
        return (Floats if is_rounded(dtype) else Integers)(name, dtype, self.rules, exact, usual)

    def _usable(self, nudged: Parts, name: str) -> Tensor:
        """A nudge that the reference refuses, or that changes a shape, excuses nothing."""
        exact: Tensor = self.exact[name]
        found = nudged.get(name)
        return found if isinstance(found, Tensor) and found.shape == exact.shape else exact

    def _fitted(self, rules: Rules, exact: dict[str, Tensor]) -> Rules:
        """Finds by trial whether there are long sums, whose order changes a 32-bit result."""
        samples = {name: sample(each) for name, each in exact.items() if is_rounded(each.dtype)}
        if not samples:
            return rules.roomy()
        # A rough baseline spares the trial for the slowest references.
        is_rough = any(_is_rough(self._usual.get(name), each) for name, each in samples.items())
        if not is_rough and self._is_local(rules, samples):
            return replace(rules, steps=LOCAL_STEPS)
        # A reference that rounds as the workload does has errors of its own.
        is_coarse = any(_fits(each.real, rules.finest_output) for each in samples.values())
        return rules.roomy() if is_coarse else rules

    def _is_local(self, rules: Rules, samples: dict[str, Tensor]) -> bool:
        def count_moved(share: float) -> dict[str, int]:
            nudge = Nudge(rules, _PLAIN_AMPLITUDE, share=share)
            nudged = self._reference.attempt(self._values, nudge)
            return {
                name: int(((each != sample(self._usable(nudged, name))) & ~each.isnan()).sum())
                for name, each in samples.items()
            }

        few = count_moved(_FEW)
        if any(few[name] >= _LOCAL_SHARE * each.numel() for name, each in samples.items()):
            return False
        # A mask or a ReLU holds some outputs still, whatever moves.
        movable = count_moved(1.0)
        return all(max(few[name] / _LOCAL_SHARE, _LEAST_MOVED) < movable[name] for name in samples)


def _is_rough(usual: Tensor | None, exact: Tensor) -> bool:
    """More than one ε off, which a few steps seldom are. `exact` is a sample."""
    if usual is None or not is_rounded(usual.dtype):
        return False
    errors = sample(usual).to(exact.device).to(exact.dtype) - exact
    return rms(errors) > torch.finfo(usual.dtype).eps * rms(exact)


def _fits(exact: Tensor, dtype: torch.dtype) -> bool:
    return bool(((exact.to(dtype.to_real()).to(exact.dtype) == exact) | exact.isnan()).all())


def _may_pass(expected: Expected, copy: Tensor) -> bool:
    deviation = expected.judge(copy)
    may_be_excused = not deviation.is_final and 1 < deviation.share <= _EXCUSABLE_SHARE
    return deviation.mismatch is None or may_be_excused
