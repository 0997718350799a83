"""A figure with its interval. Noise in timings is proportional, so the work is on logarithms."""

import functools
import math
from collections.abc import Sequence

import msgspec

from kernels_benchmark_tools import stats

_WIDEST = 20
"""As a logarithm. It keeps the ends of a hand-written interval finite."""


class Estimate(msgspec.Struct, frozen=True):
    """A figure with its 95% interval. If its spread is unknown, both ends are the figure."""

    value: float
    low: float
    high: float
    runs: int = 1
    """The number of processes behind it: launches of a match, or rounds."""

    @property
    def interval(self) -> tuple[float, float] | None:
        return (self.low, self.high) if self.low < self.high else None

    @property
    def half_width(self) -> float:
        """As a logarithm."""
        return math.log(self.high / self.low) / 2

    @property
    def inverse(self) -> "Estimate":
        return Estimate(1 / self.value, 1 / self.high, 1 / self.low, self.runs)

    def verdict(self, threshold: float) -> stats.Verdict:
        """Of a ratio that says how much longer something takes."""
        return stats.verdict(self.value, self.low, self.high, threshold)


def around(value: float, half_width: float, runs: int) -> Estimate:
    factor = math.exp(min(half_width, _WIDEST))
    return Estimate(value, value / factor, value * factor, runs)


def mean_of_all(estimates: Sequence[Estimate | None]) -> Estimate | None:
    """The geometric mean, unless one is missing. They share a process, so errors do not cancel."""
    known = [estimate for estimate in estimates if estimate]
    if not known or len(known) < len(estimates):
        return None
    if len(known) == 1:
        return known[0]
    centre = math.fsum(math.log(each.value) for each in known) / len(known)
    width = math.fsum(each.half_width for each in known) / len(known)
    has_spread = all(each.interval for each in known)
    return around(math.exp(centre), width if has_spread else 0.0, min(each.runs for each in known))


def weighted_sum(weights: Sequence[float], estimates: Sequence[Estimate | None]) -> Estimate | None:
    """None if one is missing. As in a geometric mean, their errors are taken not to cancel."""
    known = [(w, each) for w, each in zip(weights, estimates, strict=True) if each]
    if len(known) < len(estimates):
        return None
    parts = zip(*((w * each.value, w * each.low, w * each.high) for w, each in known), strict=True)
    value, low, high = map(math.fsum, parts)
    ends = (low, high) if all(each.interval for _, each in known) else (value, value)
    return Estimate(value, *ends, min(each.runs for _, each in known))


@functools.cache
def t_quantile(probability: float, degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, probability))
