"""When a match has had enough launches.

Stopping as soon as a verdict looks good would find differences that are not there. So a match ends
early only on verdicts that hold at a far stricter level (Haybittle and Peto's rule), and otherwise
by its budget, which the data has no say in. Either way the usual intervals keep their error rate.
"""

import itertools

from site_builder.analysis.launches import LEAST_LAUNCHES, LaunchTimes, launch_times, ratio_of
from site_builder.model.match import DueMatch, Match

MOST_LAUNCHES = 12
LEAST_SECONDS, SECONDS_EACH = 3.0, 0.5
"""A match's budget, and that for each contender on each workload."""
OVERTIME = 2.0
"""The multiple of the budget where two contenders seem to differ, but not yet surely."""
_STRICT = 0.001
_FIRM = 0.01
"""Enough for a rank. An edit needs `_STRICT`, as the gate shares its error rate among many."""
_SPARE_LAUNCHES = 2


def budget_seconds(due: DueMatch) -> float:
    """For the launches after the first, which has to start the contenders."""
    heats = sum(len(job.tasks) for job in due.jobs) + bool(due.baseline) * len(due.workloads)
    return max(LEAST_SECONDS, SECONDS_EACH * heats) * max(job.runs for job in due.jobs)


def seconds_left(match: Match, budget: float) -> float:
    """If it neither ends early nor needs overtime."""
    played, latest = len(match.launches), match.schedule[-1][1]
    in_budget = min(budget - _spent(match), (MOST_LAUNCHES - played) * latest)
    return max(in_budget, latest, (LEAST_LAUNCHES - played) * latest * (played > 1))


def wants_launch(match: Match, budget: float, threshold: float) -> bool:
    played = len(match.launches)
    if played < LEAST_LAUNCHES or played >= MOST_LAUNCHES:
        return played < LEAST_LAUNCHES
    times = launch_times(match)
    if len(times) < len(match.contenders) - len(match.dropouts):
        # The baseline misses a launch when the contender that played it drops out.
        return bool(match.dropouts) and played < LEAST_LAUNCHES + _SPARE_LAUNCHES
    after_another = _spent(match) + match.schedule[-1][1]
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


def _spent(match: Match) -> float:
    return sum(seconds for _, seconds in match.schedule[1:])


def _is_settled(one: LaunchTimes, other: LaunchTimes, threshold: float) -> bool:
    """Every workload has its verdict, and an interval no wider than the threshold."""
    for key in one.keys() & other.keys():
        strict = ratio_of(one, other, [key], _STRICT)
        usual = ratio_of(one, other, [key])
        if strict.verdict(threshold) == "inconclusive" or usual.high / usual.value > 1 + threshold:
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
    return beyond and ratio.verdict(threshold) == "inconclusive"
