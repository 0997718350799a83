"""Each implementation's runs on one machine, as a series that breaks when the cohort changes."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec

from site_builder.analysis.changes import Change, changes_between
from site_builder.analysis.cohorts import CohortKey, short_id
from site_builder.analysis.comparison import compare, over_all
from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate, mean_of_all
from site_builder.analysis.verdicts import Verdict
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.record import Status
from site_builder.model.run import Run


class Break(msgspec.Struct, frozen=True):
    """Why a point cannot be compared with an earlier one. No line joins the two."""

    cause: Literal["cohort", "statistic", "timer", "workloads"]
    before: Entry


class Point(msgspec.Struct, frozen=True, kw_only=True):
    """One run in a history. Its means cover the workloads shared since the last break."""

    entry: Entry
    status: Status
    time: Estimate | None
    """None unless it passed."""
    speedup: Estimate | None
    changes: tuple[Change, ...]
    """Since the point before."""
    broken: Break | None
    rebased: bool
    """Its baseline is another than before, so only the speedup's line breaks."""
    verdict: Verdict | None
    """Against the last point that passed."""

    @property
    def run(self) -> Run:
        return self.entry.run


class Series(msgspec.Struct, frozen=True, kw_only=True):
    """One implementation on one machine, oldest first."""

    id: str
    impl: str
    cohort: CohortKey
    """That of the newest point with a time."""
    points: tuple[Point, ...]


@dataclasses.dataclass
class _Segment:
    """The entries between two breaks."""

    broken: Break | None = None
    entries: list[Entry] = dataclasses.field(default_factory=list)
    shared: dict[WorkloadKey, str] = dataclasses.field(default_factory=dict)
    """The timer of each workload that all of them passed."""


def series_of(runs: Iterable[Sequence[Entry]]) -> tuple[Series, ...]:
    """From the entries of one cell's runs, oldest first. The series that ran last comes first."""
    by_place: dict[tuple[str, ...], list[list[Entry]]] = {}
    for entries in runs:
        for entry in entries:
            key = entry.cohort
            place = (entry.impl, key.op, key.source, key.hardware, key.backend, key.gpu)
            _continued_by(entry, by_place.setdefault(place, []), entries).append(entry)
    series = [_series(entries) for of_place in by_place.values() for entries in of_place]
    return tuple(sorted(series, key=lambda each: each.points[-1].run.started, reverse=True))


def timers_of(entry: Entry) -> dict[WorkloadKey, str]:
    return {key: each.record.timer for key, each in entry.measurements.items() if each.ok}


def _continued_by(entry: Entry, series: list[list[Entry]], beside: Sequence[Entry]) -> list[Entry]:
    """The series of the same cohort, else one whose cohort this run has left, else a new one."""
    waiting = [entries for entries in series if entries[-1].run is not entry.run]
    for entries in waiting:
        if entries[-1].cohort.untimed == entry.cohort.untimed:
            return entries
    if waiting:
        present = {other.cohort.untimed for other in beside if other.impl == entry.impl}
        for entries in waiting:
            if entries[-1].cohort.untimed not in present:
                return entries
    series.append([])
    return series[-1]


def _series(entries: list[Entry]) -> Series:
    points: list[Point] = []
    for segment in _segments(entries):
        points += _points(segment, points[-1].run if points else None)
    first = entries[0]
    timed = [entry for entry in entries if "passed" in entry.statuses]
    return Series(
        id=short_id([first.cell, first.impl, first.cohort]),
        impl=first.impl,
        cohort=(timed or entries)[-1].cohort,
        points=tuple(points),
    )


def _status(entry: Entry) -> Status:
    """An error on one workload leaves the others their point; a wrong result does not."""
    if "wrong" in entry.statuses:
        return "wrong"
    if entry.run.outcome == "failed":
        return "error"
    if "passed" in entry.statuses:
        return "passed"
    return "error" if "error" in entry.statuses else "skipped"


def _segments(entries: list[Entry]) -> list[_Segment]:
    segments = [_Segment()]
    for entry in entries:
        if broken := _break(segments[-1], entry):
            segments.append(_Segment(broken))
        segment = segments[-1]
        segment.entries.append(entry)
        if _status(entry) == "passed":
            segment.shared = _still_shared(segment, entry) or timers_of(entry)
    return segments


def _still_shared(segment: _Segment, entry: Entry) -> dict[WorkloadKey, str]:
    timers = timers_of(entry)
    return {key: timer for key, timer in segment.shared.items() if timers.get(key) == timer}


def _break(segment: _Segment, entry: Entry) -> Break | None:
    if segment.entries and segment.entries[-1].cohort.untimed != entry.cohort.untimed:
        return Break("cohort", segment.entries[-1])
    if not segment.shared or _status(entry) != "passed":
        return None
    timed = next(each for each in reversed(segment.entries) if _status(each) == "passed")
    if timed.cohort.statistic != entry.cohort.statistic:
        return Break("statistic", timed)
    if _still_shared(segment, entry):
        return None
    same_timers = set(timers_of(timed).values()) == set(timers_of(entry).values())
    return Break("workloads" if same_timers else "timer", timed)


def _points(segment: _Segment, previous: Run | None) -> Iterator[Point]:
    last_passed: Entry | None = None
    for entry in segment.entries:
        status = _status(entry)
        passed = status == "passed"
        shared = [entry.measurements[key] for key in segment.shared] if passed else []
        before = last_passed if passed else None
        yield Point(
            entry=entry,
            status=status,
            time=mean_of_all([each.time for each in shared]),
            speedup=mean_of_all([each.speedup for each in shared]),
            changes=changes_between(previous, entry.run) if previous else (),
            broken=segment.broken if entry is segment.entries[0] else None,
            rebased=before is not None and _baselines(before) != _baselines(entry),
            verdict=_verdict(before, entry, segment) if before else None,
        )
        previous = entry.run
        if passed:
            last_passed = entry


def _baselines(entry: Entry) -> set[str]:
    return {each.baseline for each in entry.measurements.values() if each.ok}


def _verdict(before: Entry, after: Entry, segment: _Segment) -> Verdict:
    pairs = ((before.measurements[key], after.measurements[key]) for key in segment.shared)
    return over_all([compare(old, new) for old, new in pairs]).verdict
