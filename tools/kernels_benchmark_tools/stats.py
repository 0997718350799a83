"""Summaries of turns, and the one rule by which an interval becomes a verdict.

The builder imports this too, so it needs only the standard library.
"""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeVar

K = TypeVar("K")

THRESHOLD = 0.02
"""The least difference that counts, unless a project sets another."""
STEP_THRESHOLD = 0.005
"""The same for a whole step of a model, of which one layer is a small part."""
_SWAP = 0.001
"""The share of a step by which swapping a kernel in may change it, whatever the kernel."""
MIN_FOR_INTERVAL = 6
"""With fewer samples, even their whole range holds the median less than 95% of the time."""

Interval = tuple[float, float]
Verdict = Literal["faster", "slower", "same", "inconclusive"]


def verdict(ratio: float, low: float, high: float, threshold: float = THRESHOLD) -> Verdict:
    """`ratio` is how much longer it takes, and the other two are the ends of its interval."""
    most, least = 1 + threshold, 1 / (1 + threshold)
    if low > 1 and ratio > most:
        return "slower"
    if high < 1 and ratio < least:
        return "faster"
    return "same" if least <= low and high <= most else "inconclusive"


def typical_logs(rounds: Sequence[Mapping[K, float]], contenders: Sequence[K]) -> dict[K, float]:
    """The logarithm of each one's typical turn, once the pace of each round is taken out."""
    whole = [turns for turns in rounds if all(c in turns for c in contenders)]
    if not contenders or not whole:
        return {}
    logs = {c: [math.log(turns[c]) for turns in whole] for c in contenders}
    usual = {c: statistics.median(logs[c]) for c in contenders}
    paces = [statistics.median(logs[c][r] - usual[c] for c in logs) for r in range(len(whole))]
    usual_pace = middle_mean(paces)
    return {
        c: usual_pace + middle_mean(log - pace for log, pace in zip(logs[c], paces, strict=True))
        for c in contenders
    }


def middle_half(values: Iterable[float]) -> list[float]:
    ordered = sorted(values)
    cut = (len(ordered) + 1) // 4
    return ordered[cut : len(ordered) - cut]


def middle_mean(values: Iterable[float]) -> float:
    """Nearly as robust as a median, and steadier."""
    return statistics.fmean(middle_half(values))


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
    # `quantiles` needs two values.
    cuts = statistics.quantiles(times if times[1:] else [*times, *times], n=20, method="inclusive")
    q1, q3 = cuts[4], cuts[14]
    fence = 1.5 * (q3 - q1)
    return {
        "p10": cuts[1],
        "p50": statistics.median(times),
        "p90": cuts[17],
        "mean": statistics.fmean(times),
        "std": statistics.stdev(times) if len(times) > 1 else 0.0,
        "min": min(times),
        "max": max(times),
        "iqr": q3 - q1,
        "outliers": sum(not q1 - fence <= time <= q3 + fence for time in times),
        "ci95": list(median_interval(times)),
        "reps": len(times),
    }


@dataclass(frozen=True)
class Speedup:
    """A record's `speedup`. It knows nothing of the spread between processes."""

    value: float
    ci95: Interval
    verdict: Verdict


def speedup(times: Sequence[float], baseline: Sequence[float]) -> Speedup:
    """The median ratio within rounds, which cancels whatever slows both turns of a round."""
    logs = [math.log(theirs / ours) for ours, theirs in zip(times, baseline, strict=True)]
    low, high = (math.exp(end) for end in median_interval(logs))
    value = math.exp(statistics.median(logs))
    if len(logs) < MIN_FOR_INTERVAL:
        return Speedup(value, (low, high), "inconclusive")
    return Speedup(value, (low, high), verdict(1 / value, 1 / high, 1 / low))


@dataclass(frozen=True)
class Saving:
    """Shares of the unchanged model's step. Below zero, the kernel makes it slower."""

    value: float
    low: float
    high: float
    verdict: Verdict


def saving(speedup: float, low: float, high: float) -> Saving:
    """From the speedup of a whole step, and the ends of its interval."""
    ratios = 1 / speedup, 1 / high - _SWAP, 1 / low + _SWAP
    return Saving(1 - ratios[0], 1 - ratios[2], 1 - ratios[1], verdict(*ratios, STEP_THRESHOLD))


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
