"""From a match's turns to intervals. A launch is the unit of evidence: its turns share its luck."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from msgspec.structs import replace

from kernels_benchmark_tools.stats import middle_half, middle_mean, typical_logs
from site_builder.analysis.estimates import Estimate, around, t_quantile
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.match import Heat, Match
from site_builder.support.grouping import grouped

LEAST_LAUNCHES = 3
ERROR_RATE = 0.05

# How ratios on a host's clock drift, as standard deviations of logarithms: see docs/results.md.
_ALIKE, _DRIFT_BY_DISTANCE, _MOST_DRIFT = 0.05, 0.2, 0.04
"""The further a ratio is beyond `_ALIKE`, the less alike its kernels are, and the more it moves."""
_DRIFT_BY_SPREAD = 0.55
"""Of the spread between launches. For two versions of one kernel, that spread is only luck."""
_STATE_SECONDS, _NEVER_SEEN = 40.0, 0.2
"""How long a host stays in one state, and the share of drift that takes longer than any build.
Other tenants can share its cores and caches for hours, which slows unlike kernels unequally."""


class LaunchTimes(dict[WorkloadKey, list[float | None]]):
    """One contender's logarithm of its time, by workload and launch. None for a lost launch."""

    kernel: object = None
    """Equal for two versions of one implementation."""
    unseen = 0.0
    """The share of the variance of the machine's drift that the match was too short to see."""
    calls: Mapping[WorkloadKey, float] = MappingProxyType({})
    scenarios: Sequence[WorkloadKey] = ()
    """Both as in the match."""
    steps: Mapping[WorkloadKey, Sequence[Sequence[float]]] = MappingProxyType({})
    """By scenario, launch and round: the logarithm of its step over the unchanged model's."""


def launch_times(match: Match) -> dict[int, LaunchTimes]:
    """By contender, without those that are out, or have too few launches for an interval."""
    playing = set(range(len(match.contenders))) - {out.contender for out in match.dropouts}
    by_workload: dict[WorkloadKey, dict[int, dict[int, float]]] = {}
    for number, launch in enumerate(match.launches):
        for workload, heats in grouped((heat.workload, heat) for heat in launch).items():
            by_workload.setdefault(workload, {})[number] = _anchored(heats, playing)
    found: dict[int, LaunchTimes] = {}
    for workload, launches in by_workload.items():
        for contender, times in _complete(launches).items():
            by_launch = [times.get(number) for number in range(len(match.launches))]
            found.setdefault(contender, LaunchTimes())[workload] = by_launch
    for number, each in found.items():
        own = match.contenders[number]
        each.kernel, each.unseen = (own.role == "baseline", own.kernel), _unseen(match)
        each.calls, each.scenarios = match.calls, match.scenarios
        played = [key for key in match.scenarios if key in each and number != match.baseline]
        each.steps = {key: _steps(match, number, key) for key in played}
    return found


def _steps(match: Match, contender: int, key: WorkloadKey) -> list[list[float]]:
    own = (heat.rounds for heat in match.heats[key] if heat.rounds and contender in heat.rounds[0])
    # A round has two turns, and the unchanged model's has the higher number.
    return [[math.log(each[contender] / each[max(each)]) for each in rounds] for rounds in own]


def wall_launch_times(match: Match) -> dict[int, LaunchTimes]:
    """The same on the wall clock. Empty unless the match has a card's own times besides."""
    if not any(heat.wall_rounds for launch in match.launches for heat in launch):
        return {}
    on_wall = (tuple(heat.on_wall() for heat in launch) for launch in match.launches)
    return launch_times(replace(match, launches=tuple(on_wall)))


def _unseen(match: Match) -> float:
    """A card's own timer does not drift with the host."""
    usual = "events" if match.machine.gpus else "wall"
    heats = (h for launch in match.launches for h in launch if h.workload not in match.scenarios)
    if not any(heat.wall or (heat.timer or usual) == "wall" for heat in heats):
        return 0.0
    span = sum(match.schedule[-1]) - sum(match.schedule[0]) if match.schedule else match.duration
    return _NEVER_SEEN + (1 - _NEVER_SEEN) * math.exp(-max(span, 0) / _STATE_SECONDS)


def time_of(times: LaunchTimes, workloads: Sequence[WorkloadKey]) -> Estimate:
    """Over these workloads, with the machine at the pace that it had."""
    return _estimate(logs_of(times, workloads), ERROR_RATE)


def ratio_of(
    before: LaunchTimes,
    after: LaunchTimes,
    workloads: Sequence[WorkloadKey],
    error_rate: float = ERROR_RATE,
) -> Estimate:
    """How much longer `after` takes over these workloads."""
    if len(workloads) == 1 and workloads[0] in after.scenarios:
        return _step_ratio(before, after, workloads[0], error_rate)
    by_spread = 0.0 if before.kernel == after.kernel else _DRIFT_BY_SPREAD
    return _estimate(differences_of(before, after, workloads), error_rate, after.unseen, by_spread)


def differences_of(
    before: LaunchTimes, after: LaunchTimes, workloads: Sequence[WorkloadKey]
) -> list[dict[int, float]]:
    """The series of `logs_of`, for their ratio."""
    pairs = zip(logs_of(before, workloads), logs_of(after, workloads), strict=True)
    return [{n: new[n] - old[n] for n in old if n in new} for old, new in pairs]


def launch_means(series: list[dict[int, float]]) -> dict[int, float]:
    """For each launch that all of them have."""
    if len(series) == 1:
        return series[0]
    whole = [n for n in series[0] if all(n in logs for logs in series)]
    return {n: statistics.fmean([logs[n] for logs in series]) for n in whole}


def _step_ratio(
    before: LaunchTimes, after: LaunchTimes, key: WorkloadKey, error_rate: float
) -> Estimate:
    """Both sides of a round share one process and its luck, so here every round is evidence."""
    centre, level, parts = 0.0, 1 - error_rate / 2, []
    for sign, times in ((-1, before), (1, after)):
        if launches := times.steps.get(key):
            middle, variance, freedom = _middle([log for logs in launches for log in logs])
            centre += sign * middle
            # Launches that differ by more than their rounds explain do have luck of their own.
            between = _variance([middle_mean(logs) for logs in launches]) / len(launches)
            parts += [(variance, freedom), (max(between - variance, 0), len(launches) - 1)]
    sampling = math.sqrt(sum(t_quantile(level, n) ** 2 * variance for variance, n in parts))
    half_width = math.hypot(sampling, _drift(centre, after.unseen, level))
    return around(math.exp(centre), half_width, len(_known(after[key])))


def _middle(values: Sequence[float]) -> tuple[float, float, int]:
    """The mean of the middle half, its variance by Tukey's rule, and its degrees of freedom."""
    middle = middle_half(values)
    cut = (len(values) - len(middle)) // 2
    if len(middle) < 2:
        return middle[0], math.inf, 1
    clipped = [middle[0]] * cut + middle + [middle[-1]] * cut
    variance = _variance(clipped) * (len(clipped) - 1) / (len(middle) * (len(middle) - 1))
    return statistics.fmean(middle), variance, len(middle) - 1


def logs_of(times: LaunchTimes, workloads: Sequence[WorkloadKey]) -> list[dict[int, float]]:
    """The series, by launch, whose mean is the figure: one a workload, or else their total.

    A model's step is a figure of its own, and no part of one over several workloads.
    """
    keys = [key for key in workloads if key not in times.scenarios] or workloads
    series = {key: _known(times[key]) for key in keys}
    if len(workloads) == 1 or not all(key in times.calls for key in keys):
        return list(series.values())
    whole = [n for n in series[keys[0]] if all(n in logs for logs in series.values())]
    totals = {n: sum(times.calls[key] * math.exp(series[key][n]) for key in keys) for n in whole}
    return [{n: math.log(total) for n, total in totals.items()}] if whole else [*series.values()]


def _known(logs: Sequence[float | None]) -> dict[int, float]:
    return {launch: log for launch, log in enumerate(logs) if log is not None}


def _estimate(
    workloads: list[dict[int, float]],
    error_rate: float,
    unseen: float = 0.0,
    by_spread: float = 0.0,
) -> Estimate:
    """Student's t interval over the launches, and in quadrature the allowance for drift.

    A workload borrows nothing from the spread of others: a noisy one's interval would then miss
    the truth up to one time in five.
    """
    means = list(launch_means(workloads).values())
    centre = statistics.fmean([statistics.fmean(logs.values()) for logs in workloads])
    if len(means) < 2:
        return around(math.exp(centre), math.inf, len(means))
    error = math.sqrt(_variance(means) * (1 / len(means) + unseen * by_spread**2))
    level = 1 - error_rate / 2
    sampling = t_quantile(level, len(means) - 1) * error
    half_width = math.hypot(sampling, _drift(centre, unseen, level))
    return around(math.exp(centre), half_width, len(means))


def _drift(centre: float, unseen: float, level: float) -> float:
    spread = min(_DRIFT_BY_DISTANCE * max(abs(centre) - _ALIKE, 0), _MOST_DRIFT)
    return t_quantile(level, math.inf) * math.sqrt(unseen) * spread


def _variance(values: Sequence[float]) -> float:
    mean = statistics.fmean(values)
    return math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)


def _anchored(heats: Sequence[Heat], playing: set[int]) -> dict[int, float]:
    """Where contenders played in pairs, each heat is scaled to the anchor's time in the first."""
    found: dict[int, float] = {}
    for heat in heats:
        times = _heat_times(heat, playing)
        anchor = next((contender for contender in times if contender in found), None)
        if anchor is not None:
            shift = found[anchor] - times[anchor]
            found = {contender: time + shift for contender, time in times.items()} | found
        elif not found:
            found = times
    return found


def _heat_times(heat: Heat, playing: set[int]) -> dict[int, float]:
    """Each contender's typical turn, once the pace of each round has been taken out."""
    present = [c for c in sorted(playing) if any(c in turns for turns in heat.rounds)]
    return typical_logs(heat.rounds, present)


def _complete(launches: dict[int, dict[int, float]]) -> dict[int, dict[int, float]]:
    """By contender and launch. All keep the same launches, so that their figures agree."""
    appearances = Counter(contender for times in launches.values() for contender in times)
    regulars = {c for c in appearances if appearances[c] >= LEAST_LAUNCHES}
    complete = {n: times for n, times in launches.items() if regulars <= times.keys()}
    if len(complete) < LEAST_LAUNCHES:
        return {}
    return {c: {n: times[c] for n, times in complete.items()} for c in sorted(regulars)}
