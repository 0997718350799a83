"""When a match has had enough launches.

Stopping as soon as a verdict looks good would find differences that are not there. So a match ends
early on a difference only if it holds at a far stricter level (Haybittle and Peto's rule). Only an
edit can take a match past its budget: one that seems to have made a difference, or one that the
gate could neither pass nor fail.
"""

import itertools
import math

from kernels_benchmark_tools.stats import STEP_THRESHOLD
from site_builder.analysis.launches import LEAST_LAUNCHES, LaunchTimes, launch_times, ratio_of
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.match import LONG_SWEEP, DueMatch, Match

MOST_LAUNCHES = 12
LEAST_SECONDS, SECONDS_EACH = 2.5, 0.42
"""A match's budget, and that for each contender on each workload."""
SECONDS_EACH_STEP = 2.0
"""What a contender adds to it for each scenario of a model."""
OVERTIME = 2.0
"""The multiple of the budget where an edit seems to have made a difference, but not yet surely."""
_LIMIT = 0.10
_LEAST_IN_DOUBT, MOST_IN_DOUBT = 8, 40
"""The launches of a match that leaves the gate in doubt."""
_IN_DOUBT_SECONDS, _IN_DOUBT_BUDGETS = 60.0, 4.0
"""Between those, it goes on for the longer of these."""
_STRICT = 0.001
_CLOSE_ENOUGH = 0.05
"""A large difference is known well enough once its interval is this share of it."""
_UNSEEN = 3
"""An edit is not answered while one workload may have slowed by so many thresholds."""
_SPARE_LAUNCHES = 2


def limit_of(threshold: float, *, strict: bool) -> float:
    """The slowdown that an edit must rule out on every workload, to pass the gate."""
    return threshold if strict else max(_LIMIT, threshold)


def budget_seconds(due: DueMatch) -> float:
    """For the launches after the first, which has to start the contenders."""
    counts = [*(len(job.tasks) for job in due.jobs), bool(due.baseline) * len(due.workloads)]
    heats = sum(min(count, LONG_SWEEP) for count in counts)
    steps = sum(key in job.tasks for job in due.jobs for key in due.scenarios)
    seconds = SECONDS_EACH * heats + SECONDS_EACH_STEP * steps
    return max(LEAST_SECONDS, seconds) * max(job.runs for job in due.jobs)


def seconds_left(match: Match, budget: float) -> float:
    """If it neither ends early nor needs overtime."""
    played, latest = len(match.launches), match.schedule[-1][1]
    in_budget = min(budget - _spent(match), (MOST_LAUNCHES - played) * latest)
    return max(in_budget, latest, (LEAST_LAUNCHES - played) * latest * (played > 1))


def wants_launch(
    match: Match, budget: float, threshold: float, *, for_edits: bool = False, strict: bool = False
) -> bool:
    played = len(match.launches)
    if played < LEAST_LAUNCHES:
        return True
    times = launch_times(match)
    if len(times) < len(match.contenders) - len(match.dropouts):
        # The baseline misses a launch when the contender that played it drops out.
        return bool(match.dropouts) and played < LEAST_LAUNCHES + _SPARE_LAUNCHES
    edits = [(times[old], times[new]) for old, new in match.steps if old in times and new in times]
    after_another = _spent(match) + match.schedule[-1][1]
    # More launches would not make a disturbed match count.
    if not match.disturbed and any(is_in_doubt(*edit, threshold, strict=strict) for edit in edits):
        # Every workload must clear the gate, so here a long sweep has time for all of them.
        whole = max(budget, SECONDS_EACH * sum(map(len, times.values())))
        in_time = after_another <= max(_IN_DOUBT_SECONDS, _IN_DOUBT_BUDGETS * whole)
        return played < _LEAST_IN_DOUBT or (in_time and played < MOST_IN_DOUBT)
    if played >= MOST_LAUNCHES:
        return False
    if for_edits and edits and all(_is_answered(*edit, threshold) for edit in edits):
        return False
    if after_another <= budget or played == LEAST_LAUNCHES:
        pairs = itertools.combinations(times.values(), 2)
        return not all(_is_settled(one, other, threshold) for one, other in pairs)
    is_open = any(_seems_different(*edit, threshold) for edit in edits)
    return is_open and after_another <= OVERTIME * budget


def is_in_doubt(before: LaunchTimes, after: LaunchTimes, threshold: float, *, strict: bool) -> bool:
    """The edit is not surely slower, and on some workload it has not ruled out the gate's limit."""
    shared, limit = _shared(before, after), limit_of(threshold, strict=strict)
    if all(ratio_of(before, after, [key]).high < 1 + limit for key in shared):
        return False
    tests = (shared, *([key] for key in shared))
    return all(
        ratio_of(before, after, keys, _STRICT).verdict(threshold) != "slower" for keys in tests
    )


def _spent(match: Match) -> float:
    return sum(seconds for _, seconds in match.schedule[1:])


def _is_settled(one: LaunchTimes, other: LaunchTimes, threshold: float) -> bool:
    """Every workload has its verdict, and launches that agree closely."""
    for key in one.keys() & other.keys():
        # More launches would not narrow the allowance for drift, so these copies have none.
        sampled, least = ratio_of(LaunchTimes(one), LaunchTimes(other), [key]), threshold
        if key in one.scenarios:
            sampled, least = ratio_of(one, other, [key]), STEP_THRESHOLD
        wanted = max(math.log1p(least), _CLOSE_ENOUGH * abs(math.log(sampled.value)))
        is_open = ratio_of(one, other, [key], _STRICT).verdict(least) == "inconclusive"
        if is_open or sampled.half_width > wanted:
            return False
    return True


def _is_answered(before: LaunchTimes, after: LaunchTimes, threshold: float) -> bool:
    """The edit is surely slower; or surely faster or the same, with no workload in doubt."""
    shared = _shared(before, after)
    surely = ratio_of(before, after, shared, _STRICT).verdict(threshold) if shared else None
    if surely in (None, "slower"):
        return True
    if surely != "faster" and ratio_of(before, after, shared).verdict(threshold) != "same":
        return False
    singles = (ratio_of(before, after, [key]) for key in shared)
    return all(each.high < 1 + _UNSEEN * threshold for each in singles)


def _seems_different(before: LaunchTimes, after: LaunchTimes, threshold: float) -> bool:
    if not (workloads := _shared(before, after)):
        return False
    ratio = ratio_of(before, after, workloads, _STRICT)
    beyond = max(ratio.value, 1 / ratio.value) > 1 + threshold
    return beyond and ratio.verdict(threshold) == "inconclusive"


def _shared(one: LaunchTimes, other: LaunchTimes) -> list[WorkloadKey]:
    return [key for key in one if key in other]
