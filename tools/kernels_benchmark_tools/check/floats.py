"""Judges a floating-point tensor: element by element, then for bias, then by its RMS error."""

import math
import statistics
from dataclasses import replace

import torch
from torch import Tensor

from .allowance import (
    HONEST_MULTIPLE,
    RELATIVE_UNITS,
    cancellation,
    floor,
    ordinary_size,
    with_cancelled_terms,
)
from .bias import BiasTest, Lean
from .expected import AMPLITUDE, BASELINE_MULTIPLE, COUNT, Deviation, Expected, Rules
from .matrix import ReferenceValues, peak, rms, sample
from .precision import ROOMY_STEPS, epsilon

RMS_UNITS = 1.5
MANY = 256
"""Fewer elements need several nudges to give an average that can be trusted."""
MOST_NUDGES = 16
_REACH_MULTIPLE, _LUCK_MULTIPLE = 1.5, 4
_EXCUSED_COUNT, _EXCUSED_SHARE = 32, 0.01
_STRAY_MULTIPLE, _LEAST_FOR_STRAY = 4, 1024
_CLOSE_UNITS = 4
_LEAST_FOR_BIAS = 64
_WRONG_SHARE = 0.5
"""A separate baseline whose error is this share of that of zeros is wrong."""
_INPUT_ROUNDINGS = 2
_HARD_UNIT = 1e-4
"""On hard values, only an error that a model would notice is worth a flag."""
_SATURATION_STEPS = 8
"""Libraries' sigmoid and tanh end a few ε from their limits, which an input then multiplies."""
_FLOAT32_UNIT = ROOMY_STEPS * torch.finfo(torch.float32).eps


class ExpectedFloats(Expected):
    def __init__(
        self, name: str, dtype: torch.dtype, rules: Rules, exact: Tensor, baseline: Tensor | None
    ) -> None:
        super().__init__(name, dtype, rules)
        self._info = torch.finfo(dtype)
        self._unit = max(rules.precision.unit(dtype), _HARD_UNIT if rules.is_hard else 0.0)
        self._is_gradient = name.endswith(".grad")
        self._storage = self._info.eps if dtype.itemsize == 1 else 0.0
        self._reference = ReferenceValues(exact, dtype)
        self._magnitude = self._reference.magnitude
        self._size = rms(self._magnitude)
        tolerance = rules.tolerance
        if rules.is_hard and self._is_gradient:
            # It is the small difference of large terms, and in 16 bits may keep no digit.
            tolerance += 100 * _HARD_UNIT if self._unit == _HARD_UNIT else 1.0
        self._slack = tolerance * float(self._magnitude.max()) if tolerance else 0.0
        self._baseline: Tensor | None = None
        self._baseline_absmax: float | None = None
        self._baseline_rms = 0.0
        if baseline is not None:
            self._read_baseline(baseline)
        self._gain = 1.0
        self._nudged_errors: list[float] = []
        """The RMS of each nudge's effect, at the size of one rounding."""
        self._reach: Tensor | None = None
        if not self.baseline_fault:
            self._set_limits(None)

    def admit(self, nudged: Tensor, amplitude: float) -> None:
        moved = self._reference.errors(nudged).abs().nan_to_num_(0.0, posinf=0.0)
        if not self._nudged_errors:
            self._gain = self._gain_for(moved / amplitude)
            self._set_limits(moved * (self._gain / amplitude))
        self._nudged_errors.append(rms(moved) * self._gain / amplitude)
        moved *= _REACH_MULTIPLE * self._gain * AMPLITUDE / amplitude
        # Alone in a row that a ReLU has zeroed, an element may have the worst error of any.
        worst = 2 * float(self._unexplained().max())
        moved = moved.maximum((_LUCK_MULTIPLE * moved).clamp_(max=worst))
        self._extend_reach(moved)

    def admit_definition(self, rounded: Tensor) -> None:
        errors = self._reference.errors(rounded).abs().nan_to_num_(0.0, posinf=0.0)
        excess = cancellation(errors, self._magnitude, self._unit)
        self._extend_reach(torch.add(self._allowed, excess, alpha=HONEST_MULTIPLE))

    def _extend_reach(self, reach: Tensor) -> None:
        self._reach = reach if self._reach is None else self._reach.maximum(reach)

    def judge(self, got: Tensor) -> Deviation:
        errors = self._reference.errors(got)
        sizes = errors.abs()
        if not math.isfinite(float(sizes.max())):
            return self._not_finite(sizes)
        shares = errors / self._allowed
        used = shares.abs()
        deviation = self._deviation(sizes, self._allowed, float(used.max()))
        if self._has_stray(deviation, sizes, used):
            return self._stray(deviation, sizes)
        wrong = None
        if deviation.share > 1:
            beyond = used > 1
            wrong = self._unexcused(deviation, sizes, beyond)
            if wrong and (wrong.is_final or errors.numel() < MANY):
                return wrong
            deviation = replace(
                deviation, allowed=max(deviation.allowed, deviation.absmax), share=1.0
            )
            errors.masked_fill_(beyond, 0)
            shares.masked_fill_(beyond, 0)
        if how := self._on_average(errors, shares):
            blame = used.where(used > deviation.share / 2, 0)
            mismatch = f"{self.name} is off by {how}"
            return replace(
                deviation,
                mismatch=mismatch,
                blame=blame,
                is_final=self._has_had_nudges(many=errors.numel() < MANY),
            )
        return wrong or deviation

    def _read_baseline(self, baseline: Tensor) -> None:
        errors = self._reference.errors(baseline)
        sizes = errors.abs()
        self._baseline_absmax = float(sizes.max())
        if not math.isfinite(self._baseline_absmax):
            self.baseline_fault = f"{self.name} and the reference disagree on NaN or infinity"
            self.baseline_is_close = False
            return
        self._baseline, self._baseline_rms = errors, rms(sizes)
        self.baseline_share = self._baseline_rms / self._size if self._size else 0.0
        rounding = _CLOSE_UNITS * self._unit + self._storage
        self.baseline_is_close = self._baseline_rms <= rounding * self._size
        if not self.rules.baseline_is_definition and self._is_gross(sizes):
            self.baseline_fault = f"{self.name} is off by up to {self._baseline_absmax:.3g}"
            self.baseline_is_close = False

    def _is_gross(self, sizes: Tensor) -> bool:
        """Overall, or in most elements, which a few huge values would hide."""
        least = max(self._slack, self._least_error())
        if self._baseline_rms > max(_WRONG_SHARE * self._size, least):
            return True
        some, magnitude = sample(sizes), sample(self._magnitude)
        usual = floor(magnitude, ordinary_size(magnitude, self.dtype), self._unit)
        limits = _WRONG_SHARE * magnitude + usual + least
        return float((some > limits).float().mean()) > 1 / 3

    def _least_error(self) -> float:
        """A step between subnormals, or all of them in a dtype whose subnormals may be flushed."""
        is_flushed = self._info.tiny < 1e-30
        return 4 * self._info.tiny if is_flushed else self._info.tiny * self._info.eps

    def _set_limits(self, nudged: Tensor | None) -> None:
        magnitude, unit = self._magnitude, self._unit
        allowed = torch.add(self._floor(), magnitude, alpha=RELATIVE_UNITS * unit + self._storage)
        honest = None if self._baseline is None else self._baseline.abs()
        if nudged is not None:
            honest = nudged if honest is None else honest.maximum(nudged)
        if honest is not None:
            excess = cancellation(honest, magnitude, unit + self._storage)
            allowed.add_(excess, alpha=HONEST_MULTIPLE)
        self._allowed = allowed.add_(self._least_error() + self._slack)
        precision = self.rules.precision
        self._bias = BiasTest(self._reference.values / allowed, precision.unit(*precision.inputs))
        self._baseline_lean: Lean | None = None
        self._nudged_rms = 0.0 if nudged is None else rms(nudged / allowed)

    def _floor(self) -> Tensor:
        magnitude, unit = self._magnitude, self._unit
        ordinary = ordinary_size(magnitude, self.dtype)
        if unit > _FLOAT32_UNIT * MANY:
            usual = floor(magnitude, ordinary, unit)
            # A zero is meant, as in a mask, and 16 bits hold it exactly.
            usual = usual.where(magnitude > 0, usual * (_FLOAT32_UNIT / unit))
        else:
            size = min(self._size, self.rules.precision.input_size)
            usual = floor(magnitude, ordinary, unit, _SATURATION_STEPS * self._info.eps * size)
        return with_cancelled_terms(usual, magnitude, ordinary, self.dtype, self._is_gradient)

    def _has_had_nudges(self, *, many: bool) -> bool:
        return len(self._nudged_errors) >= (MOST_NUDGES if many else 1)

    @property
    def _allowed_rms(self) -> float:
        nudged = statistics.fmean(self._nudged_errors or [0.0])
        honest = BASELINE_MULTIPLE * max(self._baseline_rms, nudged)
        if not self.rules.baseline_is_definition:
            honest = min(honest, _WRONG_SHARE * self._size)
        rounding = max(RMS_UNITS * self._unit, self._storage / 3) * self._size
        return max(honest, rounding, self._least_error() / 2, self._slack)

    def _unexplained(self) -> Tensor:
        """The baseline's errors beyond each element's own rounding, which in a mask is large."""
        if self._baseline is None:
            return self._magnitude.new_zeros(1)
        rounding = self._unit + self._storage
        return torch.sub(self._baseline.abs(), self._magnitude, alpha=rounding).clamp_(min=0)

    def _gain_for(self, nudged: Tensor) -> float:
        """Nudges show where errors arise. How large they are in all is the baseline's to say.

        An operation can be far more sensitive to its inputs than to any rounding that it needs.
        """
        found = float(nudged.mean())
        least = float(self._unexplained().mean())
        honest = 0.0 if self._baseline is None else float(self._baseline.abs().mean())
        precision = self.rules.precision
        if precision.is_local:
            # A fast exponential does round its argument.
            precision = precision.roomy()
        unit = precision.unit(self.dtype)
        usual = RMS_UNITS / BASELINE_MULTIPLE * unit * float(self._magnitude.mean())
        most = max(honest, usual) if nudged.numel() >= MANY else math.inf
        gain = min(max(found, least), most) / found if found else 1.0
        return max(gain, self._least_gain()) if math.isfinite(gain) else 1.0

    def _least_gain(self) -> float:
        """Any kernel may round each input in float32, as one does that scales by log2(e)."""
        precision = self.rules.precision
        # A reference that rounds just as the baseline does leaves no error to measure.
        is_blind = self._baseline_absmax == 0 and epsilon(self.dtype) <= epsilon(precision.workload)
        if self.rules.is_hard or is_blind:
            return 1.0
        arithmetic = min(epsilon(self.dtype), epsilon(torch.float32))
        return min(_INPUT_ROUNDINGS * arithmetic / self._unit, 1.0)

    def _unexcused(self, deviation: Deviation, sizes: Tensor, beyond: Tensor) -> Deviation | None:
        """A few elements may pass their allowance, if a nudge has moved each as far."""
        are_few = int(beyond.sum()) <= max(_EXCUSED_COUNT, _EXCUSED_SHARE * sizes.numel())
        allowed = self._allowed
        if are_few and self._reach is not None:
            allowed = allowed.maximum(self._reach)
            beyond = sizes > allowed
            if not beyond.any():
                return None
        blame = sizes * beyond
        worst = self._deviation(blame, allowed, deviation.share)
        return replace(
            worst,
            rms=deviation.rms,
            mismatch=(
                f"{self.name} is off by up to {worst.absmax:.3g}, "
                f"where {worst.allowed:.3g} is allowed, in {COUNT} elements"
            ),
            blame=blame,
            is_final=self._has_had_nudges(many=are_few),
        )

    def _has_stray(self, deviation: Deviation, sizes: Tensor, used: Tensor) -> bool:
        """An allowance has room for the roughest honest kernel, which errs in many elements.

        One error that dwarfs all the others, and all of the baseline's, has another cause.
        """
        if self._baseline_absmax is None or self._slack or self.rules.is_hard or self._is_gradient:
            return False
        # A larger error is left to the nudges, as it may be a step across a boundary.
        is_slight = deviation.share < _STRAY_MULTIPLE
        if not is_slight or deviation.absmax <= _STRAY_MULTIPLE * self._baseline_absmax:
            return False
        if sizes.numel() < _LEAST_FOR_STRAY or not self.rules.precision.counts_steps:
            return False
        rounding = 2 * self._info.eps * float(self._magnitude.max())
        stands_out = _stands_out(sizes) and _stands_out(used) and not _stands_out(self._magnitude)
        return deviation.absmax > rounding and stands_out

    def _stray(self, deviation: Deviation, sizes: Tensor) -> Deviation:
        others = float(sizes.flatten().topk(2).values[1])
        return replace(
            deviation,
            mismatch=(
                f"{self.name} is off by {deviation.absmax:.3g} in one element, "
                f"and by at most {others:.3g} in the others"
            ),
            blame=sizes * (sizes > others),
            is_final=self._has_had_nudges(many=False),
        )

    def _on_average(self, errors: Tensor, shares: Tensor) -> str | None:
        found = rms(errors)
        if found <= self._slack:
            return None
        lean = self._bias.lean(shares)
        # What passes with no help from the baseline spares the work of measuring that.
        is_tested = not (self._slack or self.rules.is_hard) and errors.numel() >= _LEAST_FOR_BIAS
        if is_tested and self._bias.mismatch(lean, Lean(), 0.0):
            theirs = self._lean_of_baseline()
            if how := self._bias.mismatch(lean, theirs, max(theirs.total, self._nudged_rms)):
                return how
        if found > self._allowed_rms:
            return f"a root mean square of {found:.3g}, where {self._allowed_rms:.3g} is allowed"
        return None

    def _lean_of_baseline(self) -> Lean:
        if self._baseline_lean is None and self._baseline is not None:
            self._baseline_lean = self._bias.lean(self._baseline / self._allowed)
        return self._baseline_lean or Lean()

    def _deviation(self, sizes: Tensor, allowed: Tensor, share: float) -> Deviation:
        place = peak(sizes)
        return Deviation(
            absmax=float(sizes[place]),
            allowed=float(allowed[place]),
            rms=rms(sizes),
            allowed_rms=self._allowed_rms,
            baseline_absmax=self._baseline_absmax,
            share=share,
        )

    def _not_finite(self, sizes: Tensor) -> Deviation:
        apart = ~sizes.isfinite()
        count = f"{int(apart.sum())} of {sizes.numel()}"
        mismatch = f"{self.name} and the reference disagree on NaN or infinity in {count} elements"
        blame = sizes.nan_to_num(math.inf, posinf=math.inf)
        blame = blame.where(apart | (sizes > self._allowed), 0)
        return Deviation(math.inf, math.nan, math.inf, mismatch=mismatch, blame=blame)


def _stands_out(sizes: Tensor) -> bool:
    first, second = sizes.flatten().topk(2).values.tolist()
    return bool(first > _STRAY_MULTIPLE * second)
