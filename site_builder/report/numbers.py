"""Numbers as pages and terminals show them: three significant digits and a fitting unit."""

import math

from site_builder.analysis.estimates import Estimate

ABSENT = "–"
_TIME_UNITS = ("ns", "µs", "ms", "s")
_PREFIXES = ("", "k", "M", "G", "T", "P")


def number(value: float | None) -> str:
    """`0.0123`, `1.20`, `4,570`; and `1.23e-07` beyond what reads well in full."""
    if value is None or not math.isfinite(value):
        return ABSENT
    if value == 0:
        return "0"
    rounded = f"{value:.2e}"
    exponent = int(rounded.partition("e")[2])
    return f"{float(rounded):,.{max(2 - exponent, 0)}f}" if -3 <= exponent < 6 else rounded


def duration(ms: float | None) -> str:
    """`4.12 µs`, `1.20 ms`, `12.5 s`."""
    if ms is None or not math.isfinite(ms):
        return ABSENT
    step = _step(ms * 1e6, len(_TIME_UNITS))
    return f"{number(ms * 1000 ** (2 - step))} {_TIME_UNITS[step]}"


def duration_range(low_ms: float, high_ms: float) -> str:
    """`0.980–1.03 ms`: both ends in one unit. Equal ends are no interval."""
    if low_ms == high_ms:
        return ABSENT
    step = _step(high_ms * 1e6, len(_TIME_UNITS))
    scale = 1000 ** (2 - step)
    return f"{number(low_ms * scale)}–{number(high_ms * scale)} {_TIME_UNITS[step]}"


def ratio(value: float | None) -> str:
    """`1.50×`."""
    return ABSENT if (text := number(value)) == ABSENT else f"{text}×"


def ratio_and_range(estimate: Estimate) -> str:
    """`1.50× (1.40–1.60×)`."""
    value, low, high = estimate.value, estimate.low, estimate.high
    shown = f"{value:#.4g}×" if _needs_fourth_digit(low, high) else ratio(value)
    return f"{shown} ({ratio_range(low, high)})" if estimate.interval else shown


def ratio_range(low: float, high: float) -> str:
    if low == high:
        return ABSENT
    if _needs_fourth_digit(low, high):
        return f"{low:#.4g}–{high:#.4g}×"
    return f"{number(low)}–{number(high)}×"


def _needs_fourth_digit(low: float, high: float) -> bool:
    """Three would make the two ends alike, or make an interval that excludes 1 touch it."""
    seems_to_touch = not low <= 1 <= high and number(1) in (number(low), number(high))
    return (low < high and number(low) == number(high)) or seems_to_touch


def percent(fraction: float) -> str:
    """`2%` or `2.5%`, for a figure that was chosen and not measured."""
    return f"{100 * fraction:g}%"


def percent_change(factor: float) -> str:
    """`+15.0%` for 1.15."""
    return f"{round(factor - 1, 3) + 0.0:+,.1%}".replace("-", "−")


def size(count: float | None) -> str:
    """`512 B`, `1.50 MB`, in powers of 1,000."""
    if count is not None and 0 <= count < 999.5:
        return f"{count:.0f} B"
    return _prefixed(count, "B")


def rate(amount: float | None, ms: float | None, unit: str) -> str:
    """`rate(record.bytes, p50, "B")` gives `12.3 GB/s`; with `flops` and "FLOP", TFLOP/s."""
    return _prefixed(amount / ms * 1000 if amount and ms else None, f"{unit}/s")


def _prefixed(value: float | None, unit: str) -> str:
    if value is None or not math.isfinite(value) or value < 0:
        return ABSENT
    step = _step(value, len(_PREFIXES))
    return f"{number(value / 1000**step)} {_PREFIXES[step]}{unit}"


def _step(value: float, steps: int) -> int:
    """The power of 1,000 to show it in. It is rounded first, so 999.7 µs becomes 1.00 ms."""
    exponent = int(f"{value:.2e}".partition("e")[2] or 99)
    return min(max(exponent // 3, 0), steps - 1)
