"""Each implementation's runs on one machine, as a series that breaks when the cohort changes."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from site_builder.analysis import cohorts, estimates
from site_builder.analysis.changes import changes_between
from site_builder.analysis.cohorts import Rows, Sheet, WorkloadKey
from site_builder.analysis.results import Point, Series, Setting
from site_builder.analysis.rows import baseline_of, cost, shift_between
from site_builder.model.record import Status
from site_builder.model.run import Run
from site_builder.report.colours import Colours


class _Visit(NamedTuple):
    run: Run
    setting: Setting
    rows: Rows

    @property
    def passed(self) -> set[WorkloadKey]:
        return {key for key, row in self.rows.items() if row.ok}

    @property
    def status(self) -> Status:
        """An error on one workload leaves the others their point; a wrong result does not."""
        statuses = {row.record.status for row in self.rows.values()}
        if "wrong" in statuses:
            return "wrong"
        if self.run.outcome == "failed":
            return "error"
        return "passed" if "passed" in statuses else "error" if "error" in statuses else "skipped"

    @property
    def timers(self) -> dict[WorkloadKey, str]:
        return {key: row.record.timer for key, row in self.rows.items() if row.ok}


class _Stretch(NamedTuple):
    """Visits that can be compared with each other, on the workloads that all of them passed."""

    breaks: tuple[str, ...]
    visits: list[_Visit]
    shared: dict[WorkloadKey, str]


def series_of(sheets: Iterable[tuple[Run, Sheet]], colours: Colours) -> tuple[Series, ...]:
    """From one cell's runs, oldest first. The series that ran last comes first."""
    lanes: dict[tuple[str, ...], list[list[_Visit]]] = {}
    for run, sheet in sheets:
        present = {(cohorts.untimed(setting), impl) for setting, impl in sheet}
        for (setting, impl), rows in sheet.items():
            place = (impl, setting.op, setting.source, setting.hardware, setting.backend)
            found = lanes.setdefault((*place, setting.gpu), [])
            going = [(cohorts.untimed(lane[-1].setting), lane) for lane in found]
            going = [(last, lane) for last, lane in going if lane[-1].run is not run]
            same = [lane for last, lane in going if last == cohorts.untimed(setting)]
            ended = [lane for last, lane in going if (last, impl) not in present]
            if not same and not ended:
                found.append([])
            (same or ended or found[-1:])[0].append(_Visit(run, setting, rows))
    series = [_series(place[0], lane, colours) for place, of in lanes.items() for lane in of]
    return tuple(sorted(series, key=lambda each: each.points[-1].run.started, reverse=True))


def _series(impl: str, visits: list[_Visit], colours: Colours) -> Series:
    first, last = visits[0], visits[-1]
    points: list[Point] = []
    for stretch in _stretches(visits):
        points += _points(stretch, points[-1].run if points else None)
    setting = next((v.setting for v in reversed(visits) if v.passed), last.setting)
    return Series(
        id=cohorts.short_id([first.run.key, impl, first.setting]),
        impl=impl,
        setting=setting,
        label=cohorts.label_of(last.setting, last.run.machine),
        colour=colours.of(setting.op, last.run.key, impl),
        points=tuple(points),
    )


def _stretches(visits: list[_Visit]) -> list[_Stretch]:
    stretches = [_Stretch((), [], {})]
    timed: _Visit | None = None
    for visit in visits:
        now = stretches[-1]
        timers = visit.timers if visit.status == "passed" else {}
        kept = {key: timer for key, timer in now.shared.items() if timers.get(key) == timer}
        breaks = _breaks(now.visits[-1], visit) if now.visits else []
        if not breaks and timed and timers and now.shared:
            breaks = _timing_breaks(timed, visit, bool(kept))
        if breaks:
            now = _Stretch(tuple(breaks), [], {})
            stretches.append(now)
        now.visits.append(visit)
        if timers:
            timed, shared = visit, kept if now.shared else timers
            now.shared.clear()
            now.shared.update(shared)
    return stretches


def _breaks(before: _Visit, after: _Visit) -> list[str]:
    old, new = ((cohorts.untimed(visit.setting), visit.run.machine) for visit in (before, after))
    return cohorts.differences(old, new) if old[0] != new[0] else []


def _timing_breaks(before: _Visit, after: _Visit, any_shared: bool) -> list[str]:
    if before.setting.statistic != after.setting.statistic:
        return [f"statistic: {before.setting.statistic} → {after.setting.statistic}"]
    if any_shared:
        return []
    old, new = (", ".join(sorted(set(visit.timers.values()))) for visit in (before, after))
    return [f"timer: {old} → {new}" if old != new else "the workloads changed"]


def _points(stretch: _Stretch, previous: Run | None) -> Iterator[Point]:
    last: _Visit | None = None
    for visit in stretch.visits:
        results = {key: visit.rows[key].result() for key in cohorts.natural_order([visit.rows])}
        labels = cohorts.workload_labels({key: r.record.wl for key, r in results.items()})
        passed = visit.status == "passed"
        shared = [results[key] for key in stretch.shared] if passed else []
        speedups = [result.speedup for result in shared if result.speedup]
        paired = shared and len(speedups) == len(shared)
        yield Point(
            run=visit.run,
            status=visit.status,
            time=estimates.geometric_mean([cost(r, "time") for r in shared]) if shared else None,
            speedup=estimates.geometric_mean(speedups) if paired else None,
            workloads={labels[key]: result for key, result in results.items()},
            changes=changes_between(previous, visit.run) if previous else (),
            breaks=stretch.breaks if visit is stretch.visits[0] else (),
            rebased=bool(passed and last and _baselines(last) != _baselines(visit)),
            shift=_shift(last, visit, stretch) if passed and last else "",
        )
        previous, last = visit.run, visit if passed else last


def _baselines(visit: _Visit) -> set[tuple[str, str] | None]:
    return {baseline_of(row.record) for row in visit.rows.values() if row.ok}


def _shift(before: _Visit, after: _Visit, stretch: _Stretch) -> Literal["", "faster", "slower"]:
    pairs = [shift_between(before.rows[key], after.rows[key], 1) for key in stretch.shared]
    old = estimates.geometric_mean([cost(result, by.basis) for result, _, by in pairs])
    new = estimates.geometric_mean([cost(result, by.basis) for _, result, by in pairs])
    shift = estimates.shift(old, new, "time", 1)
    return "slower" if shift.slower else "faster" if shift.faster else ""
