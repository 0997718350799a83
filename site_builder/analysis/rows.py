"""A row is the records of one implementation on one workload; here they become figures."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from site_builder.analysis import estimates
from site_builder.analysis.estimates import FLOORS, Figure
from site_builder.analysis.results import Basis, Estimate, Result, Shift
from site_builder.model.record import Baseline, Record, Timing

_WORST_FIRST = ("wrong", "error", "skipped", "passed")


class Method(NamedTuple):
    """How some rows are compared with each other."""

    basis: Basis = "time"
    wall: bool = False


class Row:
    def __init__(self) -> None:
        self.records: list[Record] = []
        """Newest first."""
        self.runs: set[str] = set()

    @property
    def record(self) -> Record:
        """One wrong round makes the row wrong."""
        return min(self.records, key=lambda record: _WORST_FIRST.index(record.status))

    @property
    def ok(self) -> bool:
        return all(record.ok for record in self.records)

    def result(self, wall: bool = False, like: "Row | None" = None) -> Result:
        """With `like`, the speedup has the floor of that row."""
        if not self.ok:
            return Result(status=self.record.status, record=self.record)
        on_host = wall or any(record.timer == "wall" for record in self.records)
        floor = FLOORS.host_time if on_host else FLOORS.device_time
        least = FLOORS.speedup if on_host else FLOORS.device_speedup
        times = [_figure(t) for record in self.records if (t := _timing(record, wall))]
        ratios = self._speedups(wall)
        speedup = None
        if len(ratios) == len(self.records):
            typical = (like and like._speedups(wall)) or ratios
            floor_of_speedup = estimates.speedup_floor(typical, least, floor)
            speedup = estimates.pool(ratios, len(self.runs), floor_of_speedup)
        return Result(
            status="passed",
            record=self.record,
            time=estimates.pool(times, len(self.runs), floor),
            speedup=speedup,
            verdict=estimates.verdict_of(speedup) if speedup else None,
        )

    def _speedups(self, wall: bool) -> list[Figure]:
        return [figure for record in self.records if (figure := _speedup(record, wall))]


def method_for(rows: Sequence[Row]) -> Method:
    """For passed rows of one cohort."""
    records = [record for row in rows for record in row.records]
    wall = len({record.timer for record in records}) > 1
    baselines = {baseline_of(record) for record in records}
    shared = len(baselines) == 1 and None not in baselines
    paired = shared and all(_speedup(record, wall) for record in records)
    return Method("speedup" if paired else "time", wall)


def baseline_of(record: Record) -> tuple[str, str] | None:
    """What makes two baselines one: the definition, and the torch build that ran it."""
    if record.baseline and record.baseline.digest:
        return record.baseline.digest, record.env.torch
    return None


def cost(result: Result, basis: Basis) -> Estimate:
    """The figure to compare a passed result by. Lower is better."""
    if basis == "speedup" and result.speedup:
        return estimates.inverse(result.speedup)
    assert result.time, "only a passed result has a cost"
    return result.time


def shift_between(before: Row, after: Row, rows: int) -> tuple[Result, Result, Shift]:
    """For two passed rows of one cohort, as one of `rows` tests."""
    basis, wall = method_for([before, after])
    old, new = before.result(wall), after.result(wall)
    # The noise is what it would be had nothing changed, or a change would widen its own allowance.
    tested = after.result(wall, like=before)
    return old, new, estimates.shift(cost(old, basis), cost(tested, basis), basis, rows)


def disturbance(*rows: Row) -> str:
    """The harness's warning, if any of these was timed beside other work."""
    warnings = (warning for row in rows for record in row.records for warning in record.warnings)
    busy = next((warning for warning in warnings if warning.code == "busy_device"), None)
    return f"Timed on a busy machine. {busy.message}".strip() if busy else ""


def _timing(timed: Record | Baseline, wall: bool) -> Timing | None:
    return (timed.wall_ms if wall else None) or timed.lat_ms


def _speedup(record: Record, wall: bool) -> Figure | None:
    if record.speedup and not (wall and record.timer != "wall"):
        interval = record.speedup.ci95
        return Figure(record.speedup.value, estimates.reach(*interval) if interval else 0.0)
    ours, theirs = _timing(record, wall), record.baseline and _timing(record.baseline, wall)
    if not ours or not theirs or ours.statistic != theirs.statistic:
        return None
    return Figure(theirs.value / ours.value, math.hypot(_figure(ours).reach, _figure(theirs).reach))


def _figure(timing: Timing) -> Figure:
    if timing.ci95:
        return Figure(timing.value, estimates.reach(*timing.ci95))
    # With no interval given, take the standard error of a median or a mean of normal samples.
    by_median = timing.statistic == "p50"
    deviation = timing.iqr / 1.35 if by_median and timing.iqr else timing.std
    if not deviation or not timing.reps or timing.reps < 0 or deviation < 0:
        return Figure(timing.value, 0.0)
    error = (1.25 if by_median else 1) * deviation / math.sqrt(min(timing.reps, 10**9))
    return Figure(timing.value, math.log1p(min(1.96 * error / timing.value, 1e6)))
