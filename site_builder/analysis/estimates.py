"""Intervals that reach from one process to the next, and what may be concluded from them.

Noise in timings is proportional, so everything here works on logarithms.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from site_builder.analysis.results import Basis, Estimate, Rank, Shift, Verdict


class Floors(NamedTuple):
    """The least that one run's interval reaches to each side, as a fraction."""

    speedup: float
    """Timed on the host."""
    host_time: float
    device_speedup: float
    device_time: float
    least: float
    """What no number of rounds removes."""


FLOORS = Floors(speedup=0.06, host_time=0.30, device_speedup=0.03, device_time=0.05, least=0.01)
SAME_WITHIN = 0.10
"""A speedup is `same` if its interval holds 1 and stays within this, and it is within `_NEAR`."""
_NEAR = 0.02
FALSE_ALARMS = 0.05
"""The chance allowed that noise moves any row of one comparison, either way."""

_Z = 1.96
# Student's t at 97.5% for 2, 3, ... figures. Two get the factor of three: their own, 12.7, would
# make a second round widen nearly every interval.
_T = (4.30, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)


class Figure(NamedTuple):
    """What one process measured."""

    value: float
    reach: float
    """Half the width of its own 95% interval, as a logarithm."""


def reach(low: float, high: float) -> float:
    return math.log(high / low) / 2


def speedup_floor(figures: Sequence[Figure], least: float, most: float) -> float:
    """Pairs cancel only the noise of work that both sides share.

    The further a speedup is from 1, the less they share, until it is no steadier than a time.
    """
    distance = abs(math.fsum(math.log(figure.value) for figure in figures)) / len(figures)
    return min(max(least, distance / 2), most)


def pool(figures: Sequence[Figure], runs: int, floor: float) -> Estimate:
    """The geometric mean, with the t interval over the figures or the floor if that is wider.

    The floor stands in for a spread that was not seen, so it gives way as runs are added. Two runs
    show little of it, and keep the share that chance alone would leave.
    """
    logs = [math.log(figure.value) for figure in figures]
    count = len(logs)
    centre = math.fsum(logs) / count
    within = math.sqrt(math.fsum(figure.reach**2 for figure in figures) / count)
    unseen = math.log1p(floor) / (runs if runs > 2 else math.sqrt(runs))
    width = math.hypot(unseen, within / math.sqrt(runs))
    if count > 1:
        spread = math.sqrt(math.fsum((log - centre) ** 2 for log in logs) / (count - 1))
        factor = _T[count - 2] if count - 2 < len(_T) else _Z + 2.7 / (count - 1)
        width = max(width, factor * spread / math.sqrt(count))
    value = figures[0].value if count == 1 else math.exp(centre)
    return _around(value, max(width, math.log1p(FLOORS.least)), runs)


def geometric_mean(estimates: Sequence[Estimate]) -> Estimate:
    """One process measures all its workloads, so their errors are taken not to cancel."""
    if len(estimates) == 1:
        return estimates[0]
    centre = math.fsum(math.log(each.value) for each in estimates) / len(estimates)
    width = math.fsum(reach(each.low, each.high) for each in estimates) / len(estimates)
    return _around(math.exp(centre), width, min(each.runs for each in estimates))


def _around(value: float, width: float, runs: int) -> Estimate:
    factor = math.exp(min(width, 20))
    return Estimate(value, value / factor, value * factor, runs)


def inverse(estimate: Estimate) -> Estimate:
    return Estimate(1 / estimate.value, 1 / estimate.high, 1 / estimate.low, estimate.runs)


def verdict_of(speedup: Estimate) -> Verdict:
    if speedup.low > 1 + FLOORS.least:
        return "faster"
    if speedup.high < 1 / (1 + FLOORS.least):
        return "slower"
    narrow = 1 / (1 + SAME_WITHIN) <= speedup.low <= 1 <= speedup.high <= 1 + SAME_WITHIN
    return "same" if narrow and abs(speedup.value - 1) <= _NEAR else "inconclusive"


def ranks(costs: Sequence[Estimate]) -> list[Rank]:
    """The lowest is first. Overlapping intervals share a rank, and so does a chain of them."""
    groups: list[list[int]] = []
    highest = 0.0
    for index in sorted(range(len(costs)), key=lambda index: costs[index].low):
        if costs[index].low > highest:
            groups.append([])
        groups[-1].append(index)
        highest = max(highest, costs[index].high)
    found: dict[int, Rank] = {}
    for group in groups:
        found |= dict.fromkeys(group, Rank(len(found) + 1, len(costs), len(group) > 1))
    return [found[index] for index in range(len(costs))]


def shift(before: Estimate, after: Estimate, basis: Basis, rows: int) -> Shift:
    """From one cost to another, as one of `rows` tests (Bonferroni's correction)."""
    from statistics import NormalDist

    strictness = NormalDist().inv_cdf(1 - FALSE_ALARMS / 2 / rows) / _Z
    width = math.hypot(reach(before.low, before.high), reach(after.low, after.high))
    return Shift(after.value / before.value, math.exp(strictness * width), basis)


def common_shift(shifts: Sequence[Shift]) -> Shift:
    """The change that three quarters of an implementation's speedups show at least.

    Noise that moves a speedup far strikes few workloads at once, so half as much is allowed for.
    """
    ratios, spared = sorted(each.ratio for each in shifts), len(shifts) // 4
    least, most = ratios[spared], ratios[-1 - spared]
    noise = sorted(each.noise for each in shifts)[len(shifts) // 2]
    return Shift(least if least > 1 else min(most, 1.0), math.sqrt(noise), "speedup")
