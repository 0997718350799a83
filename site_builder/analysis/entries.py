"""An entry: one implementation's measurements in one cohort, made from its runs' records."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Literal

import msgspec
from msgspec.structs import replace

from kernels_benchmark_tools import stats
from kernels_benchmark_tools.errors import Crash
from kernels_benchmark_tools.stats import Verdict
from site_builder.analysis import workloads
from site_builder.analysis.cohorts import CohortKey, Definitions, cohort_of
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.measurements import Measurement, Rank
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.match import Dropout
from site_builder.model.page import CellKey
from site_builder.model.record import (
    Baseline,
    ModelSteps,
    Record,
    Speedup,
    Status,
    Subject,
    Timing,
    Workload,
)
from site_builder.model.run import Run

Exclusion = Literal["", "outdated", "failed", "skipped", "superseded"]
Unranked = Literal[
    "", "wrong", "error", "dropout", "unchecked", "loose", "partial", "unplayed", "disturbed"
]
_Rounds = list[tuple[Run, Record]]


class Entry(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    cohort: CohortKey
    impl: str
    runs: tuple[Run, ...]
    """Its rounds, newest first."""
    measurements: dict[WorkloadKey, Measurement]
    scenarios: dict[WorkloadKey, Measurement] = {}
    """Whole steps of a captured model, against the unchanged one. They count in no rank."""
    # A `Ranking` sets the rest.
    label: str = ""
    """Its name, with its page where two have one name."""
    outdated: str = ""
    """What has changed in the project since it ran."""
    older_check: bool = False
    """It passed a weaker check than the cell would get now."""
    excluded: Exclusion = ""
    """Why it is in no rank or chart."""
    is_baseline: bool = False
    dropout: Dropout | None = None
    unranked: Unranked = ""
    """Why it has no overall rank, though it is current. Those before `partial` bar every rank."""
    time: Estimate | None = None
    """Over the workloads that all contenders share: their geometric mean, or their total."""
    wall_time: Estimate | None = None
    """The same of what a caller waits, where `time` is a card's own."""
    loses_by_wall: bool = False
    """It is faster than the baseline on the device, but its caller clearly waits longer."""
    speedup: Estimate | None = None
    verdict: Verdict | None = None
    rank: Rank | None = None
    """By `time`."""

    @property
    def run(self) -> Run:
        return self.runs[0]

    @property
    def cell(self) -> CellKey:
        return self.run.key

    @property
    def workloads(self) -> dict[WorkloadKey, Workload]:
        return {key: each.record.wl for key, each in self.measurements.items()}

    @cached_property
    def statuses(self) -> set[Status]:
        return {each.status for each in self.measurements.values()}

    @cached_property
    def line(self) -> int:
        """That of its first record."""
        return min(each.records[0].line for each in self.measurements.values())

    @property
    def has_calls(self) -> bool:
        """Its overall figures are then totals."""
        passed = self.over(self.passed)
        return bool(passed) and all(each.record.calls for each in passed)

    @cached_property
    def passed(self) -> set[WorkloadKey]:
        return {key for key, each in self.measurements.items() if each.ok}

    @property
    def baselines(self) -> set[str]:
        return {each.baseline for each in self.measurements.values() if each.ok}

    @property
    def contends(self) -> bool:
        """Code that fails on one workload cannot win on the strength of the others."""
        return not self.excluded and self.statuses - {"skipped"} == {"passed"}

    @property
    def plays(self) -> bool:
        """A crash costs only its row, so the others are timed in matches, though never ranked."""
        errors = (each.record.err for each in self.measurements.values() if each.record.failed)
        only_crashes = all(error and error.type == Crash.__name__ for error in errors)
        return self.contends or (not self.excluded and bool(self.passed) and only_crashes)

    @property
    def has_played(self) -> bool:
        """Its figures are from a match."""
        return any(each.match for each in self.measurements.values())

    @cached_property
    def tolerance(self) -> float:
        """The error that its author allowed. It is infinite where nothing was checked."""
        return max((each.tolerance for each in self.measurements.values()), default=0.0)

    @property
    def is_unchecked(self) -> bool:
        return self.tolerance == math.inf

    @property
    def threads_used(self) -> int | None:
        """The most, since a small workload may be left to one thread."""
        counts = (each.threads_used for each in self.measurements.values())
        return max(filter(None, counts), default=None)

    def with_reruns(self, reruns: Iterable[Run], rival: "Entry") -> "Entry":
        """For finding its match with the rival, which one of its `reruns` may have played."""
        others = (run for run in reruns if run not in rival.runs)
        return replace(self, runs=(*self.runs, *others))

    def over(self, keys: Iterable[WorkloadKey]) -> list[Measurement]:
        return [self.measurements[key] for key in keys]

    def in_natural_order(self) -> dict[WorkloadKey, Measurement]:
        return {key: self.measurements[key] for key in workloads.natural_order([self.workloads])}


class Entries:
    """Makes entries from runs. All that come from one `Entries` can be compared."""

    def __init__(
        self, read: Callable[[Run], Sequence[Record]], subjects: Iterable[Subject] = ()
    ) -> None:
        """Given the `subjects` of all the runs, oldest first, it may be asked in any order."""
        self._read = read
        self._operations, self._baselines = Definitions(), Definitions()
        for subject in subjects:
            self.definitions_of(subject)

    def definitions_of(self, subject: Subject) -> tuple[str, str]:
        """The ids of its operation and its baseline."""
        return self._operations.id_of(*subject.operation), self._baselines.id_of(*subject.baseline)

    def of(self, runs: Sequence[Run]) -> list[Entry]:
        """Pool the rounds of one cell, given newest first. Entries come as they were measured."""
        found: dict[tuple[CohortKey, str], dict[WorkloadKey, _Rounds]] = {}
        for run in runs:
            for (cohort, impl, key), records in self._grouped(run).items():
                rounds = found.setdefault((cohort, impl), {}).setdefault(key, [])
                rounds += [(run, record) for record in records]
        return [self._entry(cohort, impl, tuple(runs), of) for (cohort, impl), of in found.items()]

    def _grouped(self, run: Run) -> dict[tuple[CohortKey, str, WorkloadKey], list[Record]]:
        records = self._read(run)
        # A record that did not pass has no statistic: it stays with its neighbours.
        usual = {record.op: record.lat_ms.statistic for record in records if record.lat_ms}
        passed = {(r.op, r.pass_, r.impl, r.wl.name, r.wl.dtype): r for r in records if r.ok}
        repeats: Counter[object] = Counter()
        namesakes: dict[object, dict[object, int]] = {}
        grouped: dict[tuple[CohortKey, str, WorkloadKey], list[Record]] = {}
        for record in records:
            statistic = record.lat_ms.statistic if record.lat_ms else usual.get(record.op, "p50")
            definition = self._operations.id_of(record.op_digest, record.op_fingerprint)
            cohort, key = cohort_of(run, record, definition, statistic), workloads.key_of(record.wl)
            # Two functions under one name are two implementations, not two rounds of one.
            functions = namesakes.setdefault((cohort, record.impl, key), {})
            named = (record.op, record.pass_, record.impl, record.wl.name, record.wl.dtype)
            like = record if record.ok else passed.get(named, record)
            # Another tool's report gives each benchmark once, so its namesakes are never rounds.
            place = cohort, record.impl, key, str(record.exported_from.get("run"))
            repeats[place] += "cohort" in record.protocol and not record.run
            function = _what_was_timed(record, like), repeats[place]
            number = functions.setdefault(function, len(functions) + 1)
            impl = record.impl if number == 1 else f"{record.impl} #{number}"
            grouped.setdefault((cohort, impl, key), []).append(record)
        return grouped

    def _entry(
        self, cohort: CohortKey, impl: str, runs: tuple[Run, ...], of: dict[WorkloadKey, _Rounds]
    ) -> Entry:
        records = {key: tuple(record for _, record in rounds) for key, rounds in of.items()}
        names = workloads.unique_names({key: found[0].wl for key, found in records.items()})
        measurements = {
            key: Measurement(
                cohort=cohort,
                impl=impl,
                key=key,
                workload=names[key],
                run=runs[0],
                records=records[key],
                # An imported file may hold several processes' records; a cell of ours is one.
                processes=len({(run.id, each.run if run.origin else "") for run, each in rounds}),
                baseline=self._common_baseline(records[key]),
                ceilings=records[key][0].ceilings,
            ).reported(wall=False)
            for key, rounds in of.items()
        }
        steps = {each.key: each for each in map(_step_of, measurements.values()) if each}
        return Entry(
            cohort=cohort, impl=impl, runs=runs, measurements=measurements, scenarios=steps
        )

    def _common_baseline(self, records: Sequence[Record]) -> str:
        """What makes two baselines one: the definition, and the torch build that ran it."""
        found = set()
        for record in records:
            if not record.baseline or not record.baseline.digest:
                return ""
            definition = self._baselines.id_of(record.baseline.digest, record.baseline.fingerprint)
            found.add(f"{definition} {record.env.torch}")
        return found.pop() if len(found) == 1 else ""


def _what_was_timed(record: Record, like: Record) -> bytes:
    """Equal for rounds of one benchmark. A failed record takes what it lacks from one `like` it."""
    tried = [trial.config for trial in like.configs] or like.config
    code = [record.impl_digest, record.tags, tried]
    conditions = [record.wl.device, record.env.torch, like.timer]
    return msgspec.json.encode([code, conditions], order="sorted")


def _step_of(call: Measurement) -> Measurement | None:
    """A model's whole step, to be judged as a workload is. Its first workload carries it."""
    if not call.ok or not call.record.model:
        return None
    records = tuple(_step_record(each, each.model) for each in call.records if each.model)
    key, name = workloads.key_of(records[0].wl), records[0].wl.name
    return replace(call, key=key, workload=name, records=records).reported(wall=False)


def _step_record(call: Record, steps: ModelSteps) -> Record:
    speedup = stats.speedup(steps.times, steps.baseline_times)
    ours, theirs = (
        Timing(statistics.median(times), "p50", raw_times=times)
        for times in (steps.times, steps.baseline_times)
    )
    return Record(
        op=call.op,
        impl=call.impl,
        wl=Workload(f"{steps.scenario} step", call.wl.dtype, call.wl.device),
        status="passed",
        line=call.line,
        json=b"",
        pass_=call.pass_,
        env=call.env,
        corr=call.corr,
        lat_ms=ours,
        baseline=Baseline(lat_ms=theirs),
        speedup=Speedup(speedup.value, speedup.ci95),
        model=steps,
    )
