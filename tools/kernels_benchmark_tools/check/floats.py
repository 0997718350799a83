"""Judges a floating-point tensor: element by element, then for bias, then by its RMS error."""

import math
import statistics

import torch
from torch import Tensor

from .allowance import FLOAT32_UNIT, Bias, Floor, Lean, cancellation
from .matrix import as_matrix, peak, rms, sample
from .rules import (
    AMPLITUDE,
    BASELINE_MULTIPLE,
    COUNT,
    LOCAL_STEPS,
    WRONG_SHARE,
    Deviation,
    Rules,
    epsilon,
)

_RELATIVE_UNITS, _RMS_UNITS, _CLOSE_UNITS = 3, 1.5, 4
_CANCELLED_UNITS, _LEFT_MULTIPLE, _LARGEST_TERM = 2, 16, 2
_HONEST_MULTIPLE, _REACH_MULTIPLE, _LUCK_MULTIPLE = 6, 1.5, 4
_MANY, _MOST_NUDGES = 256, 16
"""Fewer elements need several nudges to give an average that can be trusted."""
_EXCUSED_COUNT, _EXCUSED_SHARE = 32, 0.01
_STRAY_MULTIPLE, _LEAST_FOR_STRAY, _LEAST_FOR_BIAS = 4, 1024, 64
_INPUT_ROUNDINGS = math.sqrt(2)
"""Two of them, which are independent and so add in quadrature."""
_HARD_UNIT = 1e-4
"""On hard values, only an error that a model would notice is worth a flag."""


class Floats:
    """One tensor of the reference's answer, and the errors that honest computations make in it."""

    baseline_fault: str | None = None
    """Why the baseline's own tensor cannot be taken for an honest one."""
    baseline_share = 0.0
    """The baseline's error, as a share of the values."""
    baseline_is_close = True
    """Its error is no more than a few roundings."""

    def __init__(
        self, name: str, dtype: torch.dtype, rules: Rules, exact: Tensor, baseline: Tensor | None
    ) -> None:
        self.name, self.dtype, self._rules, self._info = name, dtype, rules, torch.finfo(dtype)
        self._unit = max(rules.unit(dtype), _HARD_UNIT if rules.is_hard else 0.0)
        self._storage = self._info.eps if dtype.itemsize == 1 else 0.0
        self._is_gradient = name.endswith(".grad")
        # A step between subnormals, or all of them in a dtype whose subnormals may be flushed.
        self._least = self._info.tiny * (4 if self._info.tiny < 1e-30 else self._info.eps)
        self._read_exact(exact)
        tolerance = rules.tolerance
        if rules.is_hard and self._is_gradient:
            # It is the small difference of large terms, and in 16 bits may keep one digit.
            tolerance += 100 * _HARD_UNIT if self._unit == _HARD_UNIT else 0.05
        self._slack = tolerance * self.largest
        self._baseline: Tensor | None = None
        """Its errors."""
        self._baseline_absmax: float | None = None
        self._baseline_rms = 0.0
        if baseline is not None:
            self._read_baseline(baseline)
        self._gain = 1.0
        self._nudged_errors: list[float] = []
        """The RMS of each nudge's effect, at the size of one rounding."""
        self._reach: Tensor | None = None
        """How far a few elements may be off, since something honest has moved them as far."""
        self._cancelled: Tensor | None = None
        """Errors up to these are left by terms that cancel, and do not count."""
        if not self.baseline_fault:
            self._set_limits(None)

    def judge(self, got: Tensor) -> Deviation:
        errors = self._errors(got)
        if self._cancelled is not None:
            errors.masked_fill_(errors.abs() <= self._cancelled, 0)
        sizes = errors.abs()
        place = peak(sizes)
        absmax, limit = float(sizes[place]), float(self._allowed[place])
        if not math.isfinite(absmax):
            return self._not_finite(sizes)
        shares = errors / self._allowed
        used = shares.abs()
        share, found = float(used.max()), rms(sizes)
        figures: dict[str, float | None] = {"absmax": absmax, "allowed": limit, "rms": found}
        figures |= {"allowed_rms": self._allowed_rms, "baseline_absmax": self._baseline_absmax}

        def deviation(how: str, blame: Tensor, *, is_chancy: bool = False) -> Deviation:
            """What rests on few elements is chancy, and needs many nudges to be sure."""
            is_final = len(self._nudged_errors) >= (_MOST_NUDGES if is_chancy else 1)
            return Deviation(f"{self.name} is off by {how}", share, {**figures}, blame, is_final)

        if self._has_stray(absmax, share, sizes, used):
            others = _two_largest(sizes)[1]
            how = f"{absmax:.3g} in one element, and by at most {others:.3g} in the others"
            return deviation(how, sizes * (sizes > others))
        wrong, is_small = None, sizes.numel() < _MANY
        if share > 1:
            # A few elements may pass their allowance, if a nudge has moved each as far.
            beyond, allowed = used > 1, self._allowed
            are_few = int(beyond.sum()) <= max(_EXCUSED_COUNT, _EXCUSED_SHARE * sizes.numel())
            if are_few and self._reach is not None:
                allowed = allowed.maximum(self._reach)
            blame = sizes * (sizes > allowed)
            if worst := float(blame[place := peak(blame)]):
                figures.update(absmax=worst, allowed=float(allowed[place]))
                how = f"up to {worst:.3g}, where {allowed[place]:.3g} is allowed"
                wrong = deviation(f"{how}, in {COUNT} elements", blame, is_chancy=are_few)
                if wrong.is_final or is_small:
                    return wrong
            figures.update(absmax=absmax, allowed=max(limit, absmax))
            share, found = 1.0, rms(errors.masked_fill_(beyond, 0))
            shares.masked_fill_(beyond, 0)
        if average := self._on_average(found, shares):
            return deviation(average, used.where(used > share / 2, 0), is_chancy=is_small)
        return wrong or Deviation(None, share, figures)

    def clears(self, got: Tensor) -> bool:
        """With the baseline's tensor as the exact one: whether `got` is sure to pass `judge`.

        Every limit is the baseline's own error, and more than half of the limit that holds without
        a baseline. So what lies within that half of the baseline passes, wherever the truth is.
        """
        errors = self._errors(got)
        if self._storage or not rms(errors) <= self._allowed_rms / 2:
            return False
        shares = errors / self._allowed
        lean = self._bias.lean(shares)
        if max(abs(lean.scale), abs(lean.shift)) > self._bias.least / 2:
            return False
        if float(shares.abs().max()) > 1 / 2:
            return False
        # A stray element would stand out less, by the baseline's errors in it and in the others.
        sizes, multiple = errors.abs(), (_STRAY_MULTIPLE - 1) / 2
        may_stray = self._can_stray and float(sizes.max()) > self._info.eps * self.largest
        return not (may_stray and _stands_out(sizes, multiple))

    def admit(self, nudged: Tensor, amplitude: float) -> None:
        """Learn from the reference's answer to inputs that were moved by so many roundings."""
        moved = self._errors(nudged).abs().nan_to_num_(0.0, posinf=0.0)
        # The baseline's errors beyond each element's own rounding, which in a mask is large.
        honest = moved.new_zeros(1, 1) if self._baseline is None else self._baseline.abs()
        rounding = self._unit + self._storage
        unexplained = torch.sub(honest, self._magnitude, alpha=rounding).clamp_(min=0)
        if not self._nudged_errors:
            self._gain = self._gain_for(moved / amplitude, honest, unexplained)
            self._set_limits(moved * (self._gain / amplitude))
        self._nudged_errors.append(rms(moved) * self._gain / amplitude)
        moved *= _REACH_MULTIPLE * self._gain * AMPLITUDE / amplitude
        # Alone in a row that a ReLU has zeroed, an element may have the worst error of any.
        worst = float(unexplained.max())
        reach = moved.maximum((_LUCK_MULTIPLE * moved).clamp_(max=2 * worst))
        if self._is_gradient:
            # A backward pass may recompute what the baseline's saved, and so round in other places.
            reach.clamp_(min=min(_HONEST_MULTIPLE * worst, self._unit * self.largest))
        self._extend_reach(reach)

    def admit_definition(self, rounded: Tensor) -> None:
        """Learn from the definition's answer in the workload's own precision."""
        errors = self._errors(rounded).abs().nan_to_num_(0.0, posinf=0.0)
        excess = cancellation(errors, self._magnitude, self._unit)
        self._extend_reach(torch.add(self._allowed, excess, alpha=_HONEST_MULTIPLE))

    def admit_cancelled(self, terms: Tensor, left: Tensor, largest: float) -> None:
        """Learn the size of the terms that cancel in each element, and of what is left of them."""
        terms, left = (as_matrix(x).to(self._magnitude).nan_to_num(0.0) for x in (terms, left))
        # A step across a threshold would pass for a term of any size.
        terms = (terms.clamp_(max=_LARGEST_TERM * largest) - self._magnitude).clamp_(min=0)
        # Equal terms stay equal in 16 bits. Only their sums, in float32, part them.
        most = _LEFT_MULTIPLE * left + terms * (_CANCELLED_UNITS * FLOAT32_UNIT)
        errors = most.minimum(terms * (_CANCELLED_UNITS * self._unit))
        self._cancelled = errors if self._cancelled is None else self._cancelled.maximum(errors)

    def _extend_reach(self, reach: Tensor) -> None:
        self._reach = reach if self._reach is None else self._reach.maximum(reach)

    def _read_exact(self, exact: Tensor) -> None:
        """NaN and infinities are set aside, and what the dtype cannot hold is made its largest."""
        self._working = _computable(self.dtype, is_complex=exact.is_complex())
        precise = torch.promote_types(_computable(exact.dtype, is_complex=False), self._working)
        self._irregular: Tensor | None = None
        self._set_exact(as_matrix(exact).to(precise))
        if not self.largest < self._info.max / 2:
            self._irregular = self._exact
            self._set_exact(self._saturated(self._exact.where(self._exact.isfinite(), 0)))
        self._size = rms(self._magnitude)

    def _set_exact(self, exact: Tensor) -> None:
        self._exact, self._values = exact, exact.to(self._working)
        self._magnitude = self._values.abs()
        self.largest = float(self._magnitude.max())

    def _saturated(self, values: Tensor) -> Tensor:
        return values if values.is_complex() else values.clamp(-self._info.max, self._info.max)

    def _errors(self, got: Tensor) -> Tensor:
        """Not finite where only one side has a NaN or an infinity, and 0 where both agree."""
        ours = as_matrix(got).to(self._exact.device).to(self._exact.dtype)
        if (theirs := self._irregular) is None:
            return (ours - self._exact).to(self._working)
        alike = (ours == theirs) | (ours.isnan() & theirs.isnan())
        ours = self._saturated(ours).where(self._magnitude >= self._info.max / 2, ours)
        errors = (ours - self._exact).where(theirs.isfinite(), math.inf)
        return errors.masked_fill_(alike, 0).to(self._working)

    def _read_baseline(self, baseline: Tensor) -> None:
        self._baseline = self._errors(baseline)
        sizes = self._baseline.abs()
        self._baseline_absmax, self._baseline_rms = float(sizes.max()), rms(sizes)
        if not math.isfinite(self._baseline_absmax):
            self.baseline_fault = f"{self.name} and the reference disagree on NaN or infinity"
        elif not self._rules.baseline_is_definition and self._is_gross(sizes):
            self.baseline_fault = f"{self.name} is off by up to {self._baseline_absmax:.3g}"
        self.baseline_share = self._baseline_rms / self._size if self._size else 0.0
        rounding = (_CLOSE_UNITS * self._unit + self._storage) * self._size
        self.baseline_is_close = self._baseline_rms <= rounding and not self.baseline_fault

    def _is_gross(self, sizes: Tensor) -> bool:
        """Overall, or in most elements, which a few huge values would hide."""
        least = max(self._slack, self._least)
        if self._baseline_rms > max(WRONG_SHARE * self._size, least):
            return True
        magnitude = sample(self._magnitude)
        limits = WRONG_SHARE * magnitude + Floor(magnitude, self.dtype, self._unit).plain() + least
        return float((sample(sizes) > limits).float().mean()) > 1 / 3

    def _set_limits(self, nudged: Tensor | None) -> None:
        magnitude, unit, rules = self._magnitude, self._unit, self._rules
        floors, input_size = Floor(magnitude, self.dtype, unit), min(self._size, rules.input_size)
        floor = floors.whole(input_size, self.largest, self._is_gradient)
        floor += self._least + self._slack
        self._allowed = torch.add(floor, magnitude, alpha=_RELATIVE_UNITS * unit + self._storage)
        honest = None if self._baseline is None else self._baseline.abs()
        if nudged is not None:
            honest = nudged if honest is None else honest.maximum(nudged)
        if honest is not None:
            excess = cancellation(honest, magnitude, unit + self._storage)
            # The units that a large element has to spare already hold what cancels in small ones.
            spare = magnitude * ((_RELATIVE_UNITS - 1) * unit / _HONEST_MULTIPLE)
            self._allowed.add_(spare.lt_(excess).mul_(excess), alpha=_HONEST_MULTIPLE)
        self._bias = Bias(self._values / self._allowed, rules.unit(*rules.inputs))
        self._nudged_rms = 0.0 if nudged is None else rms(nudged / self._allowed)

    @property
    def _allowed_rms(self) -> float:
        nudged = statistics.fmean(self._nudged_errors or [0.0])
        honest = BASELINE_MULTIPLE * max(self._baseline_rms, nudged)
        if not self._rules.baseline_is_definition:
            honest = min(honest, WRONG_SHARE * self._size)
        rounding = max(_RMS_UNITS * self._unit, self._storage / 3) * self._size
        return max(honest, rounding, self._least / 2, self._slack)

    def _gain_for(self, nudged: Tensor, honest: Tensor, unexplained: Tensor) -> float:
        """Nudges show where errors arise. How large they are in all is the baseline's to say.

        An operation can be far more sensitive to its inputs than to any rounding that it needs.
        """
        rules, found = self._rules, float(nudged.mean())
        # A fast exponential does round its argument.
        unit = (rules.roomy() if rules.steps == LOCAL_STEPS else rules).unit(self.dtype)
        usual = _RMS_UNITS / BASELINE_MULTIPLE * unit * float(self._magnitude.mean())
        most = max(float(honest.mean()), usual) if nudged.numel() >= _MANY else math.inf
        gain = min(max(found, float(unexplained.mean())), most) / found if found else 1.0
        if not math.isfinite(gain):
            return 1.0
        # A reference that rounds just as the baseline does leaves no error to measure.
        is_blind = self._baseline_absmax == 0 and epsilon(self.dtype) <= epsilon(rules.workload)
        # Any kernel may round each input in float32, as one does that scales by log2(e).
        least = _INPUT_ROUNDINGS * min(epsilon(self.dtype), epsilon(torch.float32)) / self._unit
        return max(gain, 1.0 if rules.is_hard or is_blind else min(least, 1.0))

    @property
    def _can_stray(self) -> bool:
        is_loose = self._slack or self._rules.is_hard or self._is_gradient
        return self._rules.counts_steps and self._exact.numel() >= _LEAST_FOR_STRAY and not is_loose

    def _has_stray(self, absmax: float, share: float, sizes: Tensor, used: Tensor) -> bool:
        """An allowance has room for the roughest honest kernel, which errs in many elements.

        One error that dwarfs all the others, and all of the baseline's, has another cause.
        """
        # A larger error is left to the nudges, as it may be a step across a boundary.
        if self._baseline_absmax is None or not self._can_stray or share >= _STRAY_MULTIPLE:
            return False
        usual = max(_STRAY_MULTIPLE * self._baseline_absmax, 2 * self._info.eps * self.largest)
        is_alone = absmax > usual and _stands_out(sizes) and _stands_out(used)
        return is_alone and not _stands_out(self._magnitude)

    def _on_average(self, found: float, shares: Tensor) -> str | None:
        """`found` is the RMS of the errors."""
        if not (self._slack or self._rules.is_hard) and found and shares.numel() >= _LEAST_FOR_BIAS:
            lean, theirs = self._bias.lean(shares), Lean()
            # What passes with no help from the baseline spares the work of measuring that.
            if self._baseline is not None and self._bias.mismatch(lean, theirs, 0.0):
                theirs = self._bias.lean(self._baseline / self._allowed)
            if how := self._bias.mismatch(lean, theirs, max(theirs.total, self._nudged_rms)):
                return how
        if found > self._allowed_rms:
            return f"a root mean square of {found:.3g}, where {self._allowed_rms:.3g} is allowed"
        return None

    def _not_finite(self, sizes: Tensor) -> Deviation:
        apart = ~sizes.isfinite()
        count = f"{int(apart.sum())} of {sizes.numel()}"
        mismatch = f"{self.name} and the reference disagree on NaN or infinity in {count} elements"
        blame = sizes.nan_to_num(math.inf, posinf=math.inf).where(
            apart | (sizes > self._allowed), 0
        )
        figures = {"absmax": math.inf, "allowed": math.nan, "rms": math.inf}
        return Deviation(mismatch, figures=figures, blame=blame)


def _two_largest(sizes: Tensor) -> list[float]:
    return sizes.flatten().topk(2).values.tolist()


def _stands_out(sizes: Tensor, multiple: float = _STRAY_MULTIPLE) -> bool:
    first, second = _two_largest(sizes)
    return first > multiple * second


def _computable(dtype: torch.dtype, *, is_complex: bool) -> torch.dtype:
    """One that holds this dtype's values, and in which torch can do arithmetic."""
    is_wide = dtype in (torch.float64, torch.complex128)
    if is_complex or dtype.is_complex:
        return torch.complex128 if is_wide else torch.complex64
    return torch.float64 if is_wide else torch.float32
