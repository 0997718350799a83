"""The figures that records report, pooled over their rounds.

One run's interval covers the samples of its own process, and says nothing of the next process. So
these figures are shown, but they bear no rank and no verdict.
"""

import itertools
import math
import statistics
from collections.abc import Sequence

from msgspec.structs import replace

from kernels_benchmark_tools.stats import MIN_FOR_INTERVAL, median_interval
from site_builder.analysis.estimates import Estimate, around, t_quantile
from site_builder.model.record import Record, Speedup, Timing

MANY_SAMPLES = 30
"""From here on, the normal distribution stands in for Student's t."""


def pooled_time(records: Sequence[Record], runs: int, wall: bool) -> Estimate:
    timings = filter(None, (record.timing(wall=wall) for record in records))
    return pool([_time(timing) for timing in timings], runs)


def pooled_speedup(records: Sequence[Record], runs: int, wall: bool) -> Estimate | None:
    """None unless every record has one."""
    speedups = [speedup for record in records if (speedup := _speedup(record, wall))]
    return pool(speedups, runs) if len(speedups) == len(records) else None


def pooled_baseline_ms(records: Sequence[Record], wall: bool) -> float | None:
    timings = (record.baseline.timing(wall=wall) for record in records if record.baseline)
    values = [timing.value for timing in timings if timing]
    return statistics.geometric_mean(values) if values else None


def pooled_samples(records: Sequence[Record], wall: bool) -> tuple[float, ...]:
    """None at all, unless every round kept its own."""
    kept = [timing.raw_times for record in records if (timing := record.timing(wall=wall))]
    return tuple(itertools.chain(*kept)) if all(len(each) > 1 for each in kept) else ()


def pool(readings: Sequence[Estimate], runs: int) -> Estimate:
    """The geometric mean, with the t interval over the readings, or their own if that is wider."""
    if len(readings) == 1:
        return replace(readings[0], runs=runs)
    logs = [math.log(reading.value) for reading in readings]
    within = math.sqrt(statistics.fmean(reading.half_width**2 for reading in readings) / runs)
    between = t_quantile(0.975, len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    return around(math.exp(statistics.fmean(logs)), max(within, between), runs)


def _speedup(record: Record, wall: bool) -> Estimate | None:
    if record.speedup and (not wall or record.timer == "wall"):
        return _as_reported(record.speedup)
    ours = record.timing(wall=wall)
    theirs = record.baseline.timing(wall=wall) if record.baseline else None
    if not ours or not theirs or ours.statistic != theirs.statistic:
        return None
    widths = _time(ours).half_width, _time(theirs).half_width
    return around(theirs.value / ours.value, math.hypot(*widths) if all(widths) else 0.0, 1)


def _as_reported(figure: Timing | Speedup) -> Estimate:
    low, high = figure.ci95 or (figure.value, figure.value)
    return Estimate(figure.value, low, high)


def _time(timing: Timing) -> Estimate:
    """With no interval given, a median's comes from its samples, and a mean's from their spread."""
    value, deviation, count = timing.value, timing.std or 0, min(timing.reps or 0, 10**9)
    if timing.ci95:
        return _as_reported(timing)
    if timing.statistic == "p50" and len(timing.raw_times) >= MIN_FOR_INTERVAL:
        low, high = median_interval(timing.raw_times)
        if low <= value <= high:
            return Estimate(value, low, high)
    if timing.statistic == "mean" and deviation > 0 and count > 1:
        quantile = t_quantile(0.975, count - 1) if count < MANY_SAMPLES else 1.96
        return around(value, math.log1p(quantile * deviation / math.sqrt(count) / value), 1)
    return _as_reported(timing)
