"""The single times behind a figure, and their statistics."""

import math
import statistics
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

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
    """Outliers lie more than 1.5 IQR outside the quartiles. They are counted, never removed."""
    cuts = statistics.quantiles(samples, n=20, method="inclusive")
    p10, q1, p50, q3, p90 = (cuts[percent // 5 - 1] for percent in (10, 25, 50, 75, 90))
    fence = 1.5 * (q3 - q1)
    return Timing(
        value=p50,
        statistic=statistic,
        p10=p10,
        p50=p50,
        p90=p90,
        mean=statistics.fmean(samples),
        std=statistics.stdev(samples),
        min=min(samples),
        max=max(samples),
        iqr=q3 - q1,
        outliers=sum(not q1 - fence <= sample <= q3 + fence for sample in samples),
        reps=len(samples),
    )


def with_estimate(timing: Timing, time: Estimate) -> Timing:
    """With the figure and the interval that tables show, so that the two never differ."""
    named = {} if timing.statistic == "time" else {timing.statistic: time.value}
    interval = (time.low, time.high) if time.low < time.high else None
    return replace(timing, value=time.value, ci95=interval, **named)
