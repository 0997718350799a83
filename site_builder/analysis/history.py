"""Each implementation's runs on one machine, as a series that breaks when the cohort changes."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec

from site_builder.analysis.changes import Change, changes_between
from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.comparison import Comparison, compare, overall
from site_builder.analysis.drift import Drift, DriftFinder, Reading
from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.matches import Matches
from site_builder.analysis.measurements import Basis, Measurement
from site_builder.analysis.versions import namesake
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.record import Status
from site_builder.model.run import Run, RunSummary
from site_builder.support.digests import short_digest


class Break(msgspec.Struct, frozen=True):
    """Why a point cannot be compared with an earlier one. No line joins the two."""

    cause: Literal["cohort", "statistic", "timer", "workloads"]
    before: Entry


class Point(msgspec.Struct, frozen=True, kw_only=True):
    """One run in a history. Its means cover the workloads shared since the last break."""

    entry: Entry
    status: Status
    time: Estimate | None
    """None unless it passed. It is from the run's newest match, if it played one."""
    speedup: Estimate | None
    disturbed: bool
    """Other work disturbed that match."""
    changes: tuple[Change, ...]
    """Since the point before."""
    broken: Break | None
    rebased: bool
    """Its baseline is another than before, so only the speedup's line breaks."""
    step: Comparison | None
    """Against its previous version, where the two met in a match."""
    drift: Drift | None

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


class _Segment(msgspec.Struct):
    """The entries between two breaks."""

    broken: Break | None = None
    entries: list[Entry] = []
    shared: dict[WorkloadKey, str] = {}
    """The timer of each workload that all of them passed."""


def series_of(runs: Iterable[Sequence[Entry]], matches: Matches) -> tuple[Series, ...]:
    """From the entries of one cell's runs, oldest first. The series that ran last comes first."""
    by_place: dict[tuple[str, ...], list[list[Entry]]] = {}
    for entries in runs:
        for entry in entries:
            key = entry.cohort
            place = (entry.impl, key.title, key.source, key.hardware, key.backend, key.gpu)
            _continued_by(entry, by_place.setdefault(place, []), entries).append(entry)
    series = [_series(entries, matches) for of_place in by_place.values() for entries in of_place]
    return tuple(sorted(series, key=lambda each: each.points[-1].run.started, reverse=True))


def timers_of(entry: Entry) -> dict[WorkloadKey, str]:
    return {key: each.record.timer for key, each in entry.measurements.items() if each.ok}


def _continued_by(entry: Entry, series: list[list[Entry]], beside: Sequence[Entry]) -> list[Entry]:
    """The series of the same cohort, else one whose cohort this run has left, else a new one."""
    waiting = [entries for entries in series if entries[-1].run is not entry.run]
    for entries in waiting:
        if entries[-1].cohort.untimed == entry.cohort.untimed:
            return entries
    for entries in waiting:
        if not namesake(entries[-1], beside):
            return entries
    series.append([])
    return series[-1]


def _series(entries: list[Entry], matches: Matches) -> Series:
    points: list[Point] = []
    for segment in _segments(entries):
        points += _points(segment, points[-1].run if points else None, matches)
    first = entries[0]
    timed = [entry for entry in entries if "passed" in entry.statuses]
    return Series(
        id=short_digest([first.cell, first.impl, first.cohort], 10),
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


def _points(segment: _Segment, previous: Run | None, matches: Matches) -> Iterator[Point]:
    passed: dict[str, Entry] = {}
    drifts = DriftFinder()
    for entry in segment.entries:
        status = _status(entry)
        shared = list(segment.shared) if status == "passed" else []
        last = next(reversed(passed.values()), None) if shared else None
        mean = _mean(entry, shared, matches) if shared else None
        time, speedup = (mean.time, mean.speedup) if mean else (None, None)
        costs: dict[Basis, Estimate] = {"time": time} if time else {}
        if speedup:
            costs["speedup"] = speedup.inverse
        yield Point(
            entry=entry,
            status=status,
            time=time,
            speedup=speedup,
            disturbed=bool(mean and mean.disturbed),
            changes=changes_between(previous, entry.run) if previous else (),
            broken=segment.broken if entry is segment.entries[0] else None,
            rebased=last is not None and last.baselines != entry.baselines,
            step=_step(entry, passed, shared, matches),
            drift=drifts.add(Reading(entry, costs)) if shared else None,
        )
        previous = entry.run
        if shared:
            passed[entry.run.id] = entry


def _mean(entry: Entry, shared: list[WorkloadKey], matches: Matches) -> Measurement:
    """From its newest match that covers those workloads, or else as its records report."""
    played = (matches.as_played(entry, match) for match, _ in matches.as_current(entry))
    # A rival can put a match on another timer than that of the points beside this one.
    rows = (each.over(shared) for each in played)
    means = (overall(own) for own in rows if all(m.timer == m.record.timer for m in own))
    return next((mean for mean in means if mean.match), None) or overall(entry.over(shared))


def _step(
    entry: Entry, earlier: dict[str, Entry], shared: list[WorkloadKey], matches: Matches
) -> Comparison | None:
    """`earlier` is by run id."""
    for match in matches.of(entry):
        for old, new in match.steps:
            before = earlier.get(match.contenders[old].run)
            if before and new == matches.position(match, entry):
                was, now = matches.as_played(before, match), matches.as_played(entry, match)
                keys = [
                    k for k in shared if was.measurements[k].match and now.measurements[k].match
                ]
                if keys:
                    return compare(was.over(keys), now.over(keys))
    return None


class Step(msgspec.Struct, frozen=True):
    before: Run
    point: Point
    """The first of the new version."""
    comparison: Comparison | None
    """Where the two met in a match."""

    @property
    def after(self) -> Run:
        """The run that the comparison is of."""
        return self.comparison.after.run if self.comparison else self.point.run

    def spans(self, run: RunSummary) -> bool:
        """Whether that run, of the same cell, came between its two ends."""
        first, last = self.before, self.point.run
        return first.started < run.started < last.started and run.place == last.place


def steps_of(series: Series) -> Iterator[Step]:
    """Oldest first. Rounds and reruns of one version make no step."""
    own = (point for point in series.points if point.run.job)
    alike = itertools.groupby(own, lambda p: (p.run.job and p.run.job.digest, p.run.packages))
    versions = [list(points) for _, points in alike]
    for old, new in itertools.pairwise(versions):
        comparison = next((point.step for point in reversed(new) if point.step), None)
        yield Step(comparison.before.run if comparison else old[-1].run, new[0], comparison)
