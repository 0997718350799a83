"""When a match has had enough launches.

Stopping as soon as a verdict looks good would find differences that are not there. So a match ends
early only on verdicts that hold at a far stricter level (Haybittle and Peto's rule), and otherwise
by its budget, which the data has no say in. Either way the usual intervals keep their error rate.
"""

import itertools

from site_builder.analysis.launches import LEAST_LAUNCHES, LaunchTimes, launch_times, ratio_of
from site_builder.analysis.verdicts import verdict_of
from site_builder.model.match import Lineup, Match

MOST_LAUNCHES = 12
BUDGET = 1.5
"""A match's time, as a multiple of what its contenders' own runs took."""
OVERTIME = 2.0
"""The multiple of that budget where two contenders seem to differ, but not yet surely."""
_STRICT = 0.001
_FIRM = 0.01
"""Enough for a rank. An edit needs `_STRICT`, as the gate shares its error rate among many."""
_SPARE_LAUNCHES = 2
_RERUN_SECONDS, _RERUN_LAUNCHES = 15.0, 4.5
"""The half lets a fourth launch fit, however the sum of their times rounds."""


def budget_seconds(lineup: Lineup) -> float:
    shares = {seat.contender.run: seat.seconds / seat.passes for seat in lineup.seats}
    return BUDGET * sum(shares.values())


def rerun_budget_seconds(match: Match) -> float:
    """For `diff`, `bisect` and `reproduce`, whose runs are no guide: most have to compile."""
    return max(_RERUN_SECONDS, _RERUN_LAUNCHES * match.duration / len(match.launches))


def wants_launch(match: Match, budget: float, threshold: float) -> bool:
    played = len(match.launches)
    times = launch_times(match)
    if played < LEAST_LAUNCHES or played >= MOST_LAUNCHES:
        return played < LEAST_LAUNCHES
    if len(times) < len(match.contenders) - len(match.dropouts):
        # The baseline misses a launch when the contender that played it drops out.
        return bool(match.dropouts) and played < LEAST_LAUNCHES + _SPARE_LAUNCHES
    after_another = match.duration * (played + 1) / played
    if after_another <= budget:
        pairs = itertools.combinations(times.values(), 2)
        return not all(_is_settled(one, other, threshold) for one, other in pairs)
    if after_another > OVERTIME * budget:
        return False
    steps = [{old, new} for old, new in match.steps]
    return any(
        _seems_different(
            times[one], times[other], threshold, _STRICT if {one, other} in steps else _FIRM
        )
        for one, other in itertools.combinations(times, 2)
    )


def _is_settled(one: LaunchTimes, other: LaunchTimes, threshold: float) -> bool:
    """Every workload has its verdict, and an interval no wider than the threshold."""
    for key in one.keys() & other.keys():
        strict = ratio_of(one, other, [key], _STRICT)
        usual = ratio_of(one, other, [key])
        if (
            verdict_of(strict, threshold) == "inconclusive"
            or usual.high / usual.value > 1 + threshold
        ):
            return False
    return True


def _seems_different(
    before: LaunchTimes, after: LaunchTimes, threshold: float, error_rate: float
) -> bool:
    shared = [key for key in before if key in after]
    if not shared:
        return False
    ratio = ratio_of(before, after, shared, error_rate)
    beyond = max(ratio.value, 1 / ratio.value) > 1 + threshold
    return beyond and verdict_of(ratio, threshold) == "inconclusive"
