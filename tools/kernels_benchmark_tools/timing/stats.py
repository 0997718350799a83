"""Summaries of one process's samples. No distribution is assumed."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

FLOOR = 0.01
"""A verdict needs the whole interval to lie this far from a ratio of 1."""

MIN_FOR_INTERVAL = 6
"""With fewer samples, even their whole range holds the median less than 95% of the time."""

Interval = tuple[float, float]


@dataclass(frozen=True)
class Speedup:
    """A record's `speedup`. It knows nothing of the spread between processes."""

    value: float
    ci95: Interval
    verdict: str
    """Of this process alone, so it is recorded and never printed. The builder gives the verdict."""


def quantile(ordered: Sequence[float], q: float) -> float:
    position = q * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def median_interval(values: Sequence[float]) -> Interval:
    """The 95% interval of the median, from order statistics; the range, for too few values."""
    ordered = sorted(values)
    rank = _rank(len(ordered))
    return ordered[rank], ordered[-1 - rank]


@cache
def _rank(n: int) -> int:
    """The largest k for which Binomial(n, 1/2) is at most k with probability 2.5% or less."""
    outcomes = 2**n
    at_most_k = 0
    exactly_k = 1
    for k in range(n):
        at_most_k += exactly_k
        if 40 * at_most_k > outcomes:
            return max(k - 1, 0)
        exactly_k = exactly_k * (n - k) // (k + 1)
    return 0


def summarize(times: Sequence[float]) -> dict[str, Any]:
    """Outliers lie more than 1.5 IQR outside the quartiles. They are counted, never removed."""
    ordered = sorted(times)
    p10, q1, p50, q3, p90 = (quantile(ordered, q) for q in (0.1, 0.25, 0.5, 0.75, 0.9))
    fence = 1.5 * (q3 - q1)
    return {
        "p10": p10,
        "p50": p50,
        "p90": p90,
        "mean": statistics.fmean(times),
        "std": statistics.stdev(times) if len(times) > 1 else 0.0,
        "min": ordered[0],
        "max": ordered[-1],
        "iqr": q3 - q1,
        "outliers": sum(not q1 - fence <= time <= q3 + fence for time in times),
        "ci95": list(median_interval(times)),
        "reps": len(times),
    }


def speedup(times: Sequence[float], baseline: Sequence[float]) -> Speedup:
    """The median log ratio within pairs, which cancels whatever slows both calls of a pair."""
    logs = [math.log(theirs / ours) for ours, theirs in zip(times, baseline, strict=True)]
    low, high = (math.exp(end) for end in median_interval(logs))
    value = math.exp(statistics.median(logs))
    if len(logs) < MIN_FOR_INTERVAL:
        return Speedup(value, (low, high), "inconclusive")
    return Speedup(value, (low, high), verdict(low, high))


def verdict(low: float, high: float) -> str:
    above, below = 1 + FLOOR, 1 / (1 + FLOOR)
    if low > above:
        return "faster"
    if high < below:
        return "slower"
    return "same" if below <= low and high <= above else "inconclusive"


def drift(times: Sequence[float]) -> float:
    """The relative change from the first third of the samples to the last; 0 if within noise."""
    third = len(times) // 3
    if third < MIN_FOR_INTERVAL:
        return 0.0
    first, last = times[:third], times[-third:]
    first_low, first_high = median_interval(first)
    last_low, last_high = median_interval(last)
    if first_low <= last_high and last_low <= first_high:
        return 0.0
    return statistics.median(last) / statistics.median(first) - 1
