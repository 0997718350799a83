"""A measurement: one implementation on one workload, with its interval.

One run's interval covers the samples of its own process, and says nothing of the next process. So
the figures that records report are shown, but they bear no rank and no verdict.
"""

import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from kernels_benchmark_tools.stats import MIN_FOR_INTERVAL, Verdict, median_interval, summarize
from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.estimates import Estimate, around, t_quantile
from site_builder.analysis.launches import LaunchTimes
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.record import (
    MANY_SAMPLES,
    BenchmarkWarning,
    Ceilings,
    Record,
    Speedup,
    Status,
    Timing,
)
from site_builder.model.run import Run
from site_builder.settings import THRESHOLD

Basis = Literal["speedup", "time"]
"""What measurements are compared by."""

OF_ONE_TIMING = ("busy_device", "high_spread", "drift", "unsteady", "sustained", "slowed_launches")
"""The warnings that no longer apply once a match has replaced a run's timing."""
OF_A_TIMER = ("wall_timer", "timer_failed", "match_timer")
"""Those that say why another timer was used than the one asked for."""
_WORST_FIRST = ("wrong", "error", "skipped", "passed")


class Rank(msgspec.Struct, frozen=True):
    """One plus the number of contenders that are clearly faster. Ties do not chain."""

    place: int
    of: int
    tied: bool = False


class Measurement(msgspec.Struct, frozen=True, kw_only=True):
    """Its figures are those that its records report, until `Matches` gives it a match's."""

    cohort: CohortKey
    impl: str
    key: WorkloadKey
    workload: str
    """Its name, with the axes that differ where two workloads have one name."""
    run: Run
    """The newest of its rounds."""
    records: tuple[Record, ...]
    """One for each round, newest first."""
    processes: int
    """How many took the records."""
    baseline: str
    """Equal where two were timed against one baseline. Empty if there was none, or several."""
    is_baseline: bool = False
    """It borrows the records of an implementation that was timed beside it."""

    time: Estimate | None = None
    """None unless it passed."""
    speedup: Estimate | None = None
    verdict: Verdict | None = None
    """Against the baseline. Only a match can show that a difference is real."""
    baseline_ms: float | None = None
    samples: tuple[float, ...] = ()
    """The times behind `time`: the turns of its match, or the samples of its rounds."""
    wall: bool = False
    """The figures are wall times, because a rival had another timer."""
    warnings: tuple[BenchmarkWarning, ...] = ()
    """Its record's, but for those about a timing that a match has replaced."""

    match: str = ""
    """The id of the match that the figures are from."""
    times: LaunchTimes | None = None
    baseline_times: LaunchTimes | None = None
    wall_times: LaunchTimes | None = None
    """The last is there if `times` are a card's own. All cover all of that match's workloads."""
    match_timer: str = ""
    disturbed: bool = False
    """Other work got into rounds that count, so it bears no rank or verdict."""
    threshold: float = THRESHOLD

    # A `Ranking` sets these.
    rank: Rank | None = None
    ceilings: Ceilings | None = None
    """Its record's, until the ranking gives the same to all."""

    @property
    def record(self) -> Record:
        """The newest, or the one that did not pass: one wrong round makes all of it wrong."""
        if len(self.records) == 1:
            return self.records[0]
        return min(self.records, key=lambda record: _WORST_FIRST.index(record.status))

    @property
    def status(self) -> Status:
        return self.record.status

    @property
    def ok(self) -> bool:
        return self.record.ok

    @property
    def tolerance(self) -> float:
        """The error that its author allowed. It is infinite where nothing was checked."""
        check = self.record.corr
        if self.ok and check.ok is None:
            return math.inf
        return check.tolerance if isinstance(check.tolerance, int | float) else 0.0

    @property
    def peak_bytes(self) -> float | None:
        if self.is_baseline:
            return self.baseline_peak_bytes
        return self.record.peak_bytes if self.ok else None

    @property
    def baseline_peak_bytes(self) -> float | None:
        return self.record.baseline_peak_bytes if self.ok else None

    @property
    def threads_used(self) -> int | None:
        return self.record.baseline_threads_used if self.is_baseline else self.record.threads_used

    @property
    def timer(self) -> str:
        return "wall" if self.wall else self.match_timer or self.record.timer

    @property
    def sustained(self) -> bool:
        """The work itself kept the card throttled."""
        return any(each.code == "sustained" for each in self.warnings)

    @property
    def timing(self) -> Timing | None:
        """The statistics of `time`, with the figure and the interval that tables show."""
        time, timing = self.time, self.record.timing(wall=self.wall)
        if not time or not timing:
            return None
        if len(self.samples) > 1 and (self.match or len(self.records) > 1):
            timing = Timing(value=time.value, statistic=timing.statistic, **summarize(self.samples))
        named = {} if timing.statistic == "time" else {timing.statistic: time.value}
        return replace(timing, value=time.value, ci95=time.interval, **named)

    def reported(self, *, wall: bool) -> "Measurement":
        """With its records' own figures, from their timer or from the wall clock if it was read."""
        wall = wall and all(each.wall_ms or each.timer == "wall" for each in self.records)
        own = replace(self, wall=wall, warnings=_warnings(self.record), match="", disturbed=False)
        if not self.ok:
            return own
        timings = [timing for each in self.records if (timing := each.timing(wall=wall))]
        speedups = [speedup for each in self.records if (speedup := _speedup(each, wall))]
        speedup = pool(speedups, self.processes) if len(speedups) == len(self.records) else None
        baselines = (each.baseline.timing(wall=wall) for each in self.records if each.baseline)
        theirs = [timing.value for timing in baselines if timing]
        kept = [timing.raw_times for timing in timings]
        return replace(
            own,
            time=pool([_time(timing) for timing in timings], self.processes),
            speedup=speedup,
            verdict="inconclusive" if speedup else None,
            baseline_ms=statistics.geometric_mean(theirs) if theirs else None,
            samples=tuple(itertools.chain(*kept)) if all(len(each) > 1 for each in kept) else (),
            times=None,
            baseline_times=None,
            wall_times=None,
            match_timer="",
        )

    def cost(self, basis: Basis) -> Estimate:
        """The figure to compare it by. Lower is better."""
        if basis == "speedup" and self.speedup:
            return self.speedup.inverse
        assert self.time, "only a passed measurement has a cost"
        return self.time


def _warnings(record: Record) -> tuple[BenchmarkWarning, ...]:
    if record.warnings or not (record.lat_ms and record.lat_ms.has_warnings):
        return record.warnings
    message = "Its harness marked the timing as unsteady."
    return (BenchmarkWarning("unsteady", message, "Run it again on an idle machine."),)


def timers_differ(measurements: Iterable[Measurement]) -> bool:
    return len({record.timer for each in measurements for record in each.records}) > 1


def basis_of(measurements: Sequence[Measurement]) -> Basis:
    """Speedups, if all were timed against one baseline: they vary less than times do."""
    one_baseline = len({each.baseline for each in measurements}) == 1
    paired = all(each.baseline and each.speedup for each in measurements)
    return "speedup" if one_baseline and paired else "time"


def busy_warning(*measurements: Measurement) -> BenchmarkWarning | None:
    """The harness's warning, if any of these was timed beside other work, and in no match."""
    records = (record for each in measurements if not each.match for record in each.records)
    return next((record.busy for record in records if record.busy), None)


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
