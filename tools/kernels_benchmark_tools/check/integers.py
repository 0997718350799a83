"""Judges indices, integers and masks: each element is exact, unless rounding can change it."""

import math

import torch
from torch import Tensor

from .matrix import as_matrix, peak, rms
from .rules import (
    AMPLITUDE,
    BASELINE_MULTIPLE,
    COUNT,
    STANDARD_ERRORS,
    WRONG_SHARE,
    Deviation,
    Rules,
)

_CHANCE_STEPS = 16
"""Beyond the honest distance, so many more elements may differ by chance."""
_CONSTANT_UNITS = 0.6


class Integers:
    """As `Floats`. Each element must lie between the values that honest computations give it."""

    baseline_fault: str | None = None
    baseline_share = 0.0
    baseline_is_close = True

    def __init__(
        self, name: str, dtype: torch.dtype, rules: Rules, exact: Tensor, baseline: Tensor | None
    ) -> None:
        self.name, self.dtype, self._rules = name, dtype, rules
        self._exact = self._low = self._high = as_matrix(exact).long()
        self._slack = int(rules.tolerance * float(self._exact.float().abs().max()))
        self._baseline_absmax: float | None = None
        self._baseline_distance = self._longest_step = 0.0
        self._baseline_leans = (0.0, 0.0)
        self._nudged_distances: list[float] = []
        if baseline is not None:
            self._read_baseline(baseline)

    def admit(self, nudged: Tensor, amplitude: float) -> None:
        """Larger nudges count only if the baseline shows that rounding does change the answer."""
        if amplitude <= AMPLITUDE or self._baseline_distance:
            self._nudged_distances.append(float(self._widen(nudged).sum()) / amplitude)

    def judge(self, got: Tensor) -> Deviation:
        ours = self._read(got)
        figures = {"absmax": 0.0, "allowed": 0.0, "rms": 0.0, "allowed_rms": None}
        figures["baseline_absmax"] = self._baseline_absmax
        if torch.equal(ours, self._exact):
            return Deviation(figures=figures)
        blame = sizes = self._distances(ours)
        outside = (ours < self._low - self._slack) | (ours > self._high + self._slack)
        if outside.any():
            blame = sizes * outside
            how: str | None = f"up to {float(blame.max()):.0f} in {COUNT} elements"
        elif (total := float((sizes - self._slack).clamp_(min=0).sum())) > self._allowed_distance():
            how = f"{total:.0f} in all, where rounding explains {self._allowed_distance():.0f}"
        else:
            how = None if self._slack else self._bias(ours)
        place = peak(blame)
        reach = max(self._high[place] - self._exact[place], self._exact[place] - self._low[place])
        allowed = float(reach) + self._slack
        figures.update(absmax=float(sizes[place]), allowed=allowed, rms=rms(sizes))
        mismatch = how and f"{self.name} is off by {how}"
        return Deviation(mismatch, 1.0, figures, blame if how else None, is_final=False)

    def _bias(self, ours: Tensor) -> str | None:
        """Truncating leans towards zero, and flooring downwards. So may one rounded constant."""
        rounding = self._rules.unit(*self._rules.inputs) * float(self._exact.float().abs().mean())
        errors = (ours - self._exact).float()
        by_chance = STANDARD_ERRORS * rms(errors) / math.sqrt(errors.numel())
        if int(errors.count_nonzero()) <= _CHANCE_STEPS:
            return None
        for found, theirs in zip(self._leans(ours), self._baseline_leans, strict=True):
            limit = _CONSTANT_UNITS * rounding + 2 * abs(theirs) + by_chance
            if abs(found) > limit:
                average = f"{found:+.2g} on average, where {limit:.2g} is allowed"
                return f"{average}: its errors lean one way"
        return None

    def _leans(self, tensor: Tensor) -> tuple[float, float]:
        """The mean error upwards, and away from zero."""
        errors = (tensor - self._exact).float()
        return float(errors.mean()), float((errors * self._exact.sign()).mean())

    def _allowed_distance(self) -> float:
        nudged = self._nudged_distances
        honest = max(self._baseline_distance, sum(nudged) / max(len(nudged), 1))
        return BASELINE_MULTIPLE * honest + _CHANCE_STEPS * self._longest_step

    def _read_baseline(self, baseline: Tensor) -> None:
        sizes = self._widen(baseline)
        self._baseline_absmax, self._baseline_distance = float(sizes.max()), float(sizes.sum())
        self._baseline_leans = self._leans(self._read(baseline))
        self.baseline_is_close = not self._baseline_distance
        differing = float((sizes > self._slack).float().mean())
        is_far = rms(sizes) > WRONG_SHARE * rms(self._exact.float())
        if differing > WRONG_SHARE and is_far and not self._rules.baseline_is_definition:
            self.baseline_fault = f"{self.name} is off by up to {self._baseline_absmax:.0f}"

    def _widen(self, honest: Tensor) -> Tensor:
        theirs = self._read(honest)
        self._low, self._high = self._low.minimum(theirs), self._high.maximum(theirs)
        sizes = self._distances(theirs)
        self._longest_step = max(self._longest_step, float(sizes.max()))
        return sizes

    def _read(self, tensor: Tensor) -> Tensor:
        return as_matrix(tensor).to(self._exact.device).long()

    def _distances(self, ours: Tensor) -> Tensor:
        return (ours - self._exact).float().abs_()
