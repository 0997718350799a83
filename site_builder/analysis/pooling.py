"""From the records of several rounds to one estimate, whose interval covers the next process."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from site_builder.analysis.estimates import Estimate, around, half_width, t_quantile
from site_builder.model.record import Baseline, Record, Timing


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


class Reading(NamedTuple):
    """What one process measured."""

    value: float
    half_width: float
    """Of its own 95% interval, as a logarithm."""


def pooled_time(records: Sequence[Record], runs: int, wall: bool) -> Estimate:
    timings = filter(None, (_timing(record, wall) for record in records))
    floor = FLOORS.host_time if _on_host(records, wall) else FLOORS.device_time
    return pool([_time(timing) for timing in timings], runs, floor)


def pooled_speedup(
    records: Sequence[Record], runs: int, wall: bool, floor_from: Sequence[Record] = ()
) -> Estimate | None:
    """None unless every record has one. `floor_from` lends its speedup to choose the floor."""
    speedups = _speedups(records, wall)
    if len(speedups) < len(records):
        return None
    typical = _speedups(floor_from, wall) or speedups
    return pool(speedups, runs, _speedup_floor(typical, _on_host(records, wall)))


def pool(readings: Sequence[Reading], runs: int, floor: float) -> Estimate:
    """The geometric mean, with the t interval over the readings or the floor if that is wider.

    The floor stands in for a spread that was not seen, so it gives way as runs are added. Two runs
    show little of it, and keep the share that chance alone would leave.
    """
    logs = [math.log(reading.value) for reading in readings]
    count = len(logs)
    centre = math.fsum(logs) / count
    within = math.sqrt(math.fsum(reading.half_width**2 for reading in readings) / count)
    unseen = math.log1p(floor) / (runs if runs > 2 else math.sqrt(runs))
    width = max(math.hypot(unseen, within / math.sqrt(runs)), math.log1p(FLOORS.least))
    if count == 1:
        return around(readings[0].value, width, runs)
    spread = math.sqrt(math.fsum((log - centre) ** 2 for log in logs) / (count - 1))
    # Two readings get the factor of three: their own, 12.7, would widen nearly every interval.
    factor = round(t_quantile(0.975, max(count - 1, 2)), 2)
    return around(math.exp(centre), max(width, factor * spread / math.sqrt(count)), runs)


def _on_host(records: Sequence[Record], wall: bool) -> bool:
    return wall or any(record.timer == "wall" for record in records)


def _speedup_floor(speedups: Sequence[Reading], on_host: bool) -> float:
    """Pairs cancel only the noise of work that both sides share.

    The further a speedup is from 1, the less they share, until it is no steadier than a time.
    """
    least = FLOORS.speedup if on_host else FLOORS.device_speedup
    most = FLOORS.host_time if on_host else FLOORS.device_time
    distance = abs(math.fsum(math.log(speedup.value) for speedup in speedups)) / len(speedups)
    return min(max(least, distance / 2), most)


def _timing(timed: Record | Baseline, wall: bool) -> Timing | None:
    return timed.wall_ms if wall and timed.wall_ms else timed.lat_ms


def _speedups(records: Sequence[Record], wall: bool) -> list[Reading]:
    return [speedup for record in records if (speedup := _speedup(record, wall))]


def _speedup(record: Record, wall: bool) -> Reading | None:
    on_wanted_timer = not wall or record.timer == "wall"
    if record.speedup and on_wanted_timer:
        interval = record.speedup.ci95
        return Reading(record.speedup.value, half_width(*interval) if interval else 0.0)
    ours = _timing(record, wall)
    theirs = _timing(record.baseline, wall) if record.baseline else None
    if not ours or not theirs or ours.statistic != theirs.statistic:
        return None
    width = math.hypot(_time(ours).half_width, _time(theirs).half_width)
    return Reading(theirs.value / ours.value, width)


def _time(timing: Timing) -> Reading:
    if timing.ci95:
        return Reading(timing.value, half_width(*timing.ci95))
    # With no interval given, take the standard error of a median or a mean of normal samples.
    by_median = timing.statistic == "p50"
    deviation = timing.iqr / 1.35 if by_median and timing.iqr else timing.std
    if not deviation or not timing.reps or timing.reps < 0 or deviation < 0:
        return Reading(timing.value, 0.0)
    error = (1.25 if by_median else 1) * deviation / math.sqrt(min(timing.reps, 10**9))
    return Reading(timing.value, math.log1p(min(1.96 * error / timing.value, 1e6)))
