"""The single times behind a figure, and their statistics."""

import math
import statistics
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from kernels_benchmark_tools.stats import summarize
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.launches import LaunchTimes
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.match import Match
from site_builder.model.record import Statistic, Timing


def turns_of(match: Match, contender: int, times: LaunchTimes) -> Mapping[WorkloadKey, list[float]]:
    """Those of the launches that count. Heats played in pairs are scaled as their figures were."""
    found: dict[WorkloadKey, list[float]] = {key: [] for key in times}
    for number, launch in enumerate(match.launches):
        for heat in (heat for heat in launch if heat.workload in times):
            turns = [each[contender] for each in heat.rounds if contender in each]
            log = times[heat.workload][number]
            if turns and log is not None:
                scale = math.exp(log) / statistics.median(turns) if match.method == "pairs" else 1
                found[heat.workload] += [turn * scale for turn in turns]
    return found


def summarised(samples: Sequence[float], statistic: Statistic) -> Timing:
    found = summarize(samples)
    del found["ci95"]
    return Timing(value=found["p50"], statistic=statistic, **found)


def with_estimate(timing: Timing, time: Estimate) -> Timing:
    """With the figure and the interval that tables show, so that the two never differ."""
    named = {} if timing.statistic == "time" else {timing.statistic: time.value}
    interval = (time.low, time.high) if time.low < time.high else None
    return replace(timing, value=time.value, ci95=interval, **named)
