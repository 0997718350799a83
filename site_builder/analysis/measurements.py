"""A measurement: one implementation on one workload, with its interval."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.launches import LaunchTimes
from site_builder.analysis.pooling import pooled_speedup, pooled_time
from site_builder.analysis.ranks import Rank
from site_builder.analysis.verdicts import Verdict, verdict_of
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.record import BenchmarkWarning, Ceilings, Record, Status
from site_builder.model.run import Run

Basis = Literal["speedup", "time"]
"""What measurements are compared by."""

_OF_ONE_TIMING = ("busy_device", "high_spread", "drift")
_CONFLICT = 1.25
_WORST_FIRST = ("wrong", "error", "skipped", "passed")


class Played(msgspec.Struct, frozen=True):
    """A measurement's part in a match."""

    match: str
    """Its id."""
    workload: WorkloadKey
    times: LaunchTimes
    """The contender's, on every workload."""
    disturbed: bool
    """Other work got into rounds that count, so it bears no rank or verdict."""
    threshold: float
    """The least difference that counts."""


class Measurement(msgspec.Struct, frozen=True, kw_only=True):
    cohort: CohortKey
    impl: str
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
    played: Played | None = None
    """Where set, `time` and `speedup` come from that match. Otherwise they are its runs' own."""
    wall: bool = False
    """`time` and `speedup` are read from `wall_ms`, because a rival had another timer."""
    time: Estimate | None = None
    """None unless it passed."""
    speedup: Estimate | None = None
    rank: Rank | None = None
    """Set by a `Ranking`."""
    is_baseline: bool = False
    """It borrows the records of an implementation that was timed beside it."""
    ceilings: Ceilings | None = None
    """Its record's, until a `Ranking` gives the same to all."""

    @property
    def record(self) -> Record:
        """The newest, or the one that did not pass: one wrong round makes all of it wrong."""
        return min(self.records, key=lambda record: _WORST_FIRST.index(record.status))

    @property
    def status(self) -> Status:
        return self.record.status

    @property
    def ok(self) -> bool:
        return self.record.ok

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
    def verdict(self) -> Verdict | None:
        """Against the baseline. Only a match can show that a difference is real."""
        if not self.speedup:
            return None
        if not self.played or self.played.disturbed:
            return "inconclusive"
        return verdict_of(self.speedup.inverse, self.played.threshold)

    @property
    def warnings(self) -> list[BenchmarkWarning]:
        """Its record's, but for those about a timing that a match has replaced."""
        return [w for w in self.record.warnings if not (self.played and w.code in _OF_ONE_TIMING)]

    @property
    def conflicting_speedup(self) -> float | None:
        """Its run's, if that lies far from its match's, and nothing is known to explain it."""
        own = self.record.speedup
        if not (self.is_sure and self.speedup and own) or self.wall or self.is_baseline:
            return None
        is_far = not 1 / _CONFLICT <= own.value / self.speedup.value <= _CONFLICT
        is_outside = not self.speedup.low <= own.value <= self.speedup.high
        return own.value if is_far and is_outside and not self.record.busy else None

    @property
    def is_sure(self) -> bool:
        """Its figures are from a match, and nothing disturbed them."""
        return self.played is not None and not self.played.disturbed

    def estimated(self, *, wall: bool) -> "Measurement":
        """With its runs' own time and speedup, from their timer or from the wall clock."""
        if not self.ok:
            return msgspec.structs.replace(self, wall=wall)
        time = pooled_time(self.records, self.processes, wall)
        speedup = pooled_speedup(self.records, self.processes, wall)
        return msgspec.structs.replace(self, wall=wall, time=time, speedup=speedup)

    def cost(self, basis: Basis) -> Estimate:
        """The figure to compare it by. Lower is better."""
        if basis == "speedup" and self.speedup:
            return self.speedup.inverse
        assert self.time, "only a passed measurement has a cost"
        return self.time


def timers_differ(measurements: Iterable[Measurement]) -> bool:
    return len({record.timer for each in measurements for record in each.records}) > 1


def basis_of(measurements: Sequence[Measurement]) -> Basis:
    """Speedups, if all were timed against one baseline: they vary less than times do."""
    one_baseline = len({each.baseline for each in measurements}) == 1
    paired = all(each.baseline and each.speedup for each in measurements)
    return "speedup" if one_baseline and paired else "time"


def busy_warning(*measurements: Measurement) -> BenchmarkWarning | None:
    """The harness's warning, if any of these was timed beside other work, and in no match."""
    records = (record for each in measurements if not each.played for record in each.records)
    return next((record.busy for record in records if record.busy), None)
