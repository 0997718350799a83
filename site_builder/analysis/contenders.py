"""A match on its own, without its runs: which contenders to compare, and what it found."""

import math
from collections.abc import Sequence

from kernels_benchmark_tools.stats import STEP_THRESHOLD
from site_builder.analysis.comparison import Comparison
from site_builder.analysis.launches import (
    LaunchTimes,
    differences_of,
    launch_means,
    ratio_of,
    time_of,
)
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.match import Match

Times = dict[int, LaunchTimes]
"""By contender."""


def pairs_of(match: Match, times: Times) -> list[tuple[int, int]]:
    """What the match's page compares: each edit, and everyone else with one reference."""
    reference = match.baseline if match.baseline in times else min(times, default=None)
    current = [n for n in times if match.contenders[n].role == "current" and n != reference]
    against = [(reference, number) for number in current if reference is not None]
    steps = [(old, new) for old, new in match.steps if old in times and new in times]
    return steps + against


def rival_pairs(match: Match, times: Times) -> list[tuple[int, int]]:
    """The fastest implementation with each of the others, which is what a lead rests on."""
    rivals = [number for number in times if match.contenders[number].role == "current"]
    widest = max((list(times[number]) for number in rivals), key=len, default=[])
    whole = [number for number in rivals if times[number].keys() >= set(widest)]
    if not whole:
        return []
    fastest = min(whole, key=lambda number: time_of(times[number], widest).value)
    return [(fastest, number) for number in rivals if number != fastest]


def compare_in(
    match: Match,
    before: LaunchTimes,
    after: LaunchTimes,
    workloads: Sequence[WorkloadKey],
    threshold: float,
) -> Comparison:
    ratio = ratio_of(before, after, workloads)
    disturbed = not match.disturbed_workloads.isdisjoint(workloads)
    if set(workloads) <= set(match.scenarios):
        threshold = STEP_THRESHOLD
    return Comparison(ratio=ratio, disturbed=disturbed, threshold=threshold)


def launch_ratios(
    before: LaunchTimes, after: LaunchTimes, workloads: Sequence[WorkloadKey]
) -> dict[int, float]:
    """The same ratio in each launch that neither side lost."""
    means = launch_means(differences_of(before, after, workloads))
    return {launch: math.exp(mean) for launch, mean in means.items()}
