"""Whether one output is close enough to the reference's."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch

BASELINE_MULTIPLE = 4
ZEROS_MARGIN = 0.5
"""Whatever the baseline's error, the RMS error allowed stays under this share of that of zeros."""
WORST_SHOWN = 5


@dataclass(frozen=True)
class ErrorSize:
    """The largest error catches a few bad elements; the RMS catches many that are a little off."""

    absmax: float
    rms: float

    def within(self, limit: "ErrorSize") -> bool:
        return self.absmax <= limit.absmax and self.rms <= limit.rms


@dataclass(frozen=True)
class Expected:
    """One output of the reference, and what an implementation's must be like."""

    name: str
    value: torch.Tensor
    dtypes: tuple[torch.dtype, ...]
    device: torch.device
    allowed: ErrorSize = ErrorSize(0.0, 0.0)
    baseline: ErrorSize | None = None
    scale: ErrorSize = ErrorSize(0.0, 0.0)

    def with_limits(
        self, baseline: ErrorSize | None, workload_dtype: torch.dtype, tolerance: float | None
    ) -> "Expected":
        scale = _size(_comparable(self.value).abs().nan_to_num_(0.0, posinf=0.0))
        floor = _floor(self.dtypes[0], workload_dtype, scale)
        theirs = baseline or ErrorSize(0.0, 0.0)
        absmax = max(floor.absmax, BASELINE_MULTIPLE * theirs.absmax)
        rms = max(floor.rms, min(BASELINE_MULTIPLE * theirs.rms, ZEROS_MARGIN * scale.rms))
        if tolerance is not None:
            absmax = max(absmax, tolerance * scale.absmax)
            rms = max(rms, tolerance * scale.absmax)
        return replace(self, allowed=ErrorSize(absmax, rms), baseline=baseline, scale=scale)

    def admitting(self, error: ErrorSize) -> "Expected":
        if error.rms <= self.allowed.rms:
            return self
        return replace(self, allowed=ErrorSize(self.allowed.absmax, BASELINE_MULTIPLE * error.rms))

    def error_of(self, got: torch.Tensor) -> ErrorSize:
        return _size(_differences(got, self.value))

    def accepts(self, got: torch.Tensor) -> bool:
        return self.error_of(got).within(self.allowed)

    def form_mismatch(self, got: torch.Tensor) -> str | None:
        if got.shape != self.value.shape:
            return f"{self.name} has shape {list(got.shape)}, not {list(self.value.shape)}"
        if got.dtype not in self.dtypes:
            return f"{self.name} has dtype {got.dtype}, not {self.dtypes[0]}"
        if got.device != self.device:
            return f"{self.name} is on {got.device}, not {self.device}"
        return None

    def value_mismatch(self, got: torch.Tensor, error: ErrorSize) -> str | None:
        if math.isinf(error.absmax):
            count = int(_differences(got, self.value).isinf().sum())
            return (
                f"{self.name} and the reference disagree on NaN or infinity "
                f"in {count} of {got.numel()} elements"
            )
        if error.absmax > self.allowed.absmax:
            return self._off("by up to", error.absmax, self.allowed.absmax)
        if error.rms > self.allowed.rms:
            return self._off("by a root mean square of", error.rms, self.allowed.rms)
        return None

    def _off(self, measure: str, found: float, allowed: float) -> str:
        return f"{self.name} is off {measure} {found:.3g}, where {allowed:.3g} is allowed"

    def worst(self, got: torch.Tensor) -> list[dict[str, Any]]:
        differences = _differences(got, self.value).flatten()
        sizes, places = differences.topk(min(WORST_SHOWN, differences.numel()))
        indices = [_unravel(place, got.shape) for place in places[sizes > 0].tolist()]
        return [
            {
                "output": self.name,
                "index": list(index),
                "got": _element(got, index),
                "expected": _element(self.value, index),
            }
            for index in indices
        ]

    def passing_constant(self) -> str | None:
        """Names a trivial answer that would be accepted."""
        value = _comparable(self.value)
        if value.numel() and self.accepts(torch.zeros_like(value)):
            return "zeros"
        if value.numel() > 1 and not value.is_complex():
            for level in (value.mean(), (value.min() + value.max()) / 2):
                if self.accepts(level.expand_as(value)):
                    return "a constant"
        return None


def _floor(output: torch.dtype, workload: torch.dtype, scale: ErrorSize) -> ErrorSize:
    """What honest rounding can add, even where the baseline happens to be exact."""
    if not (output.is_floating_point or output.is_complex):
        return ErrorSize(0.0, 0.0)
    info = torch.finfo(output)
    # A float32 output of 16-bit inputs, such as a log-sum-exp, may pass through 16 bits.
    eps = max(info.eps, torch.finfo(workload).eps if workload.is_floating_point else 0.0)
    # Wide types are also summed in their own precision, where the order of a long sum shows.
    absmax, rms = (3 * eps, 1.5 * eps) if eps > 1e-4 else (256 * eps, 256 * eps)
    subnormal_step = info.tiny * info.eps
    return ErrorSize(
        max(absmax * scale.absmax, subnormal_step), max(rms * scale.rms, subnormal_step / 2)
    )


def _comparable(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex() or tensor.dtype == torch.float64:
        return tensor
    # Integers go to the CPU because not every device has float64.
    return tensor.float() if tensor.is_floating_point() else tensor.cpu().double()


def _differences(got: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """Infinite where only one tensor has a NaN or an infinity, and 0 where both have the same."""
    theirs = _comparable(expected)
    ours = got.to(theirs.device).to(theirs.dtype)
    differences = (ours - theirs).abs()
    if got.dtype == expected.dtype == torch.int64:
        # Float64 cannot tell large integers apart.
        return differences.maximum((got.cpu() != expected.cpu()).double())
    if differences.sum().isfinite():
        return differences
    alike = (ours == theirs) | (ours.isnan() & theirs.isnan())
    return differences.nan_to_num_(math.inf, posinf=math.inf).masked_fill_(alike, 0.0)


def _size(magnitudes: torch.Tensor) -> ErrorSize:
    """Overwrites its argument."""
    largest = float(magnitudes.max()) if magnitudes.numel() else 0.0
    if largest == 0 or math.isinf(largest):
        return ErrorSize(largest, largest)
    return ErrorSize(largest, largest * math.sqrt(magnitudes.div_(largest).square_().mean()))


def _unravel(place: int, shape: torch.Size) -> tuple[int, ...]:
    return tuple(place // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape))


def _element(tensor: torch.Tensor, index: tuple[int, ...]) -> float | str:
    """Strict JSON has no NaN, infinity or complex numbers, so these become text."""
    value = tensor[index].item()
    if isinstance(value, complex) or not math.isfinite(value):
        return str(value)
    # Adding zero turns a bool into a number.
    return value + 0
