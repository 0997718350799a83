"""What analysis finds. Times are in milliseconds."""

from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from site_builder.model.page import CellKey
from site_builder.model.record import Record, Statistic, Status, Workload
from site_builder.model.run import Run
from site_builder.model.site import LatestRuns

Records = Mapping[str, Sequence[Record]]
"""By run id. A run that has none may be left out."""
Basis = Literal["speedup", "time"]
Verdict = Literal["faster", "slower", "same", "inconclusive"]
ChangeKind = Literal[
    "code", "packages", "driver", "hardware", "python", "compiler", "variables", "options"
]
Level = Literal["reported", "reproducible", "replicated"]
LEVELS: tuple[Level, ...] = ("reported", "reproducible", "replicated")


class Estimate(msgspec.Struct, frozen=True):
    """A figure with a 95% interval that allows for the spread between runs."""

    value: float
    low: float
    high: float
    runs: int = 1


class Rank(msgspec.Struct, frozen=True):
    place: int
    of: int
    tied: bool = False

    def __str__(self) -> str:
        return f"#{self.place} of {self.of}" + (", tied" if self.tied else "")


class Setting(msgspec.Struct, frozen=True, kw_only=True, order=True, cache_hash=True):
    """All that must be equal, besides the workload, for two results to be ranked together."""

    op: str
    source: str
    """The format that it was imported from; empty for a run of our own."""
    hardware: str
    """`Machine.hardware`."""
    backend: str
    gpu: str
    dtype: str
    threads: int
    """0 when not recorded."""
    definition: str
    protocol: str
    cohort: str
    """The name that an importer gave to results which may be compared."""
    statistic: Statistic
    """What the times are. Label them with it: a mean is never a p50."""


class Column(msgspec.Struct, frozen=True):
    """One workload of a table: a cohort."""

    label: str
    """The workload's name, with the axes that differ where two have one name."""
    workload: Workload
    basis: Basis = "time"
    """What the ranks compare: `speedup` where all were timed against one baseline."""
    wall: bool = False
    """The timers differ, so `time` and `speedup` are read from `wall_ms`."""
    shared: bool = False
    """It counts in the geometric means."""


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """One implementation on one workload, pooled over its rounds."""

    status: Status
    record: Record
    """The newest round's, or the one that did not pass."""
    time: Estimate | None = None
    speedup: Estimate | None = None
    verdict: Verdict | None = None
    """Against the baseline, from `speedup`'s interval."""
    rank: Rank | None = None


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """One implementation in one table."""

    label: str
    """Its name, with its page where two have one name."""
    impl: str
    cell: CellKey
    runs: tuple[Run, ...]
    """The latest's, newest first."""
    colour: int
    """For `charts.colour`. It stays with the implementation."""
    results: tuple[Result | None, ...]
    """One for each of the table's columns; None where it was not run."""
    unranked: str = ""
    """Why it is in no rank or chart: it is outdated, or its cell failed."""
    time: Estimate | None = None
    """The geometric mean over the shared columns. None if unranked, or wrong on any workload."""
    speedup: Estimate | None = None
    """The same, where it has a speedup on each."""
    rank: Rank | None = None
    """By the geometric mean."""


class Table(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    """Letters and digits, the same in every build: for anchors and file names."""
    setting: Setting
    machine: str
    """The device that did the work, such as `NVIDIA H100` or `AMD EPYC, 2 cores`."""
    label: str
    """`machine`, dtype and threads, and whatever else tells it from the operation's others."""
    differs: tuple[str, ...]
    """What keeps it apart from the operation's other tables, such as `dtype: bfloat16`."""
    columns: tuple[Column, ...]
    """In natural order."""
    entries: tuple[Entry, ...]
    """Fastest first, then those with no rank."""
    leaders: tuple[Entry, ...]
    """One winner, several that are tied, or none."""
    baseline_wins: bool
    """Every leader is clearly slower than the baseline."""
    summary: str
    """A sentence that names the winner, or says why there is none."""
    notes: tuple[str, ...]
    """Sentences on how it was ranked, and on its intervals."""


class Operation(msgspec.Struct, frozen=True):
    name: str
    """Users' text: not safe as a file name."""
    tables: tuple[Table, ...]


class Change(msgspec.Struct, frozen=True):
    """One difference between two runs."""

    kind: ChangeKind
    name: str
    before: str = ""
    after: str = ""
    """Both are empty where only a digest tells the two apart."""

    def __str__(self) -> str:
        if not self.before and not self.after:
            return f"{self.name} changed"
        return f"{self.name}: {self.before or 'none'} → {self.after or 'none'}"


class Point(msgspec.Struct, frozen=True, kw_only=True):
    """One run in a history. Its means cover the workloads shared since the last break."""

    run: Run
    status: Status
    time: Estimate | None
    """None unless it passed."""
    speedup: Estimate | None
    workloads: dict[str, Result]
    changes: tuple[Change, ...] = ()
    """Since the point before."""
    breaks: tuple[str, ...] = ()
    """Why it cannot be compared with the point before. No line joins the two."""
    rebased: bool = False
    """Its baseline is another than before, so only the speedup's line breaks."""
    shift: Literal["", "faster", "slower"] = ""
    """Set when it differs from the last passed point by more than noise."""


class Series(msgspec.Struct, frozen=True, kw_only=True):
    """One implementation on one machine, oldest first."""

    id: str
    impl: str
    setting: Setting
    """The newest point's."""
    label: str
    colour: int
    points: tuple[Point, ...]


class Shift(msgspec.Struct, frozen=True):
    """How much longer a workload takes than it did: 1.15 is 15% slower."""

    ratio: float
    noise: float
    """The ratio, above 1, that noise alone could give, allowing for the number of rows."""
    basis: Basis

    @property
    def slower(self) -> bool:
        return self.ratio > self.noise

    @property
    def faster(self) -> bool:
        return self.ratio < 1 / self.noise


Finding = Literal["agrees", "disagrees", "inconclusive", "not comparable"]


class AgreementRow(msgspec.Struct, frozen=True, kw_only=True):
    op: str
    impl: str
    workload: str
    original: Result | None
    repeat: Result | None
    shift: Shift | None = None
    verdict: Finding
    note: str = ""


class Agreement(msgspec.Struct, frozen=True, kw_only=True):
    repeat: Run
    verdict: Finding
    summary: str
    """A sentence that gives the verdict and its reason."""
    rows: tuple[AgreementRow, ...]
    differences: tuple[Change, ...]
    """From the original's machine and packages to the repeat's."""

    @property
    def agrees(self) -> bool:
        return self.verdict == "agrees"


class Evidence(msgspec.Struct, frozen=True):
    level: Level
    missing: tuple[str, ...] = ()
    """Sentences on what keeps it from the next level."""
    repeats: tuple[Agreement, ...] = ()
    """Every reproduction, whether or not it agreed."""


class Analysis(msgspec.Struct, frozen=True, kw_only=True):
    """Runs and cells that have no records are in none of these."""

    operations: tuple[Operation, ...]
    placings: dict[str, tuple[tuple[Table, Entry], ...]]
    """A latest's rows, by the id of its newest run."""
    history: dict[CellKey, tuple[Series, ...]]
    evidence: dict[str, Evidence]
    """By run id."""

    def evidence_of(self, latest: LatestRuns) -> Evidence | None:
        """The best level among its rounds, with the reproductions of all of them."""
        found = [self.evidence[run.id] for run in latest.runs if run.id in self.evidence]
        if not found:
            return None
        best = max(found, key=lambda evidence: LEVELS.index(evidence.level))
        return Evidence(best.level, best.missing, tuple(r for e in found for r in e.repeats))
