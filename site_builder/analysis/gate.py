"""The regression gate: each cell's latest results against earlier ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from site_builder.analysis import cohorts, episodes
from site_builder.analysis.cohorts import WorkloadKey
from site_builder.analysis.episodes import Episode
from site_builder.analysis.gate_results import Gate, GateRow, GateVerdict
from site_builder.analysis.judging import Pending, judge
from site_builder.analysis.results import Setting
from site_builder.analysis.rows import Row
from site_builder.model.page import CellKey
from site_builder.model.record import Record
from site_builder.model.run import Run
from site_builder.model.site import CellState, Site

Reader = Callable[[Run], Sequence[Record]]
_Key = tuple[Setting, str, WorkloadKey]


class _Found(NamedTuple):
    run: Run
    setting: Setting
    impl: str
    label: str
    row: Row

    @property
    def name(self) -> tuple[str, str, str]:
        """Under which it may be found in another cohort."""
        return self.setting.op, self.impl, self.row.record.wl.name


def gate(site: Site, read: Reader, base: Sequence[Run] | None = None) -> Gate:
    """Compare with the runs of `base`, or without it with the site's own earlier ones."""
    earlier: dict[CellKey, list[Run]] = {}
    for run in site.runs if base is None else base:
        if not run.reproduces:
            earlier.setdefault(run.key, []).append(run)
    choose = episodes.against_history if base is None else episodes.against_base
    pending = [*_broken(site)]
    for cell, state in sorted(site.states.items()):
        pending += _stale(cell, state)
        for standing in (each for each in state.latest_runs if not each.outdated):
            latest, before = choose(standing.runs, earlier.get(cell, ()))
            if not latest:
                pending += _whole(standing.runs[0], "not rerun") * bool(standing.runs[0].results)
            elif before or not latest[0].origin:
                pending += _compare(latest, before, read)
    for cell in sorted(earlier.keys() - site.states.keys()):
        if (run := earlier[cell][-1]).results and not run.origin:
            pending += _whole(run, "gone", "The project no longer has this cell.")
    stale = [cell for cell, state in sorted(site.states.items()) if _needs_build(state)]
    return Gate(tuple(judge(pending)), sum(bool(item.pair) for item in pending), tuple(stale))


def _broken(site: Site) -> Iterator[Pending]:
    for page in site.pages:
        if page.broken:
            note = str(next(problem for problem in page.problems if problem.error))
            yield Pending(GateRow(cell=page.slug, verdict="broken", note=note))


def _needs_build(state: CellState) -> bool:
    """A build here could replace its outdated results, and there are no others to go by."""
    measured = any(standing.runs[0].results for standing in state.latest_runs)
    return measured and state.absence != "skipped" and all(s.outdated for s in state.latest_runs)


def _stale(cell: CellKey, state: CellState) -> Iterator[Pending]:
    for standing in state.latest_runs:
        if standing.outdated and standing.runs[0].results:
            yield from _whole(standing.runs[0], "outdated", standing.outdated)
    if not state.latest_runs and state.absence in ("not run", "blocked"):
        yield Pending(GateRow(cell=str(cell), verdict="not run", note=state.reason))


def _whole(run: Run, verdict: GateVerdict, note: str = "") -> list[Pending]:
    """One row that stands for a whole cell."""
    row = GateRow(cell=str(run.key), machine=run.machine.label, verdict=verdict, note=note)
    return [Pending(replace(row, after_run=run))]


def _rows(episode: Episode, read: Reader) -> dict[_Key, _Found]:
    found = {}
    sheet = cohorts.sheet_of(episode, {run.id: read(run) for run in episode})
    for (setting, impl), rows in sheet.items():
        labels = cohorts.workload_labels({key: row.record.wl for key, row in rows.items()})
        for key in cohorts.natural_order([rows]):
            place = (cohorts.untimed(setting), impl, key)
            found[place] = _Found(episode[0], setting, impl, labels[key], rows[key])
    return found


def _compare(latest: Episode, earlier: list[Episode], read: Reader) -> Iterator[Pending]:
    run, now = latest[0], _rows(latest, read)
    explained = run.outcome == "wrong" and any(found.row.record.failed for found in now.values())
    if run.outcome in ("failed", "wrong") and not explained:
        again = bool(earlier) and earlier[0][0].outcome == run.outcome
        yield from _whole(run, "still wrong" if again else "newly wrong", run.reason)
        return
    past = _Past(now, (_rows(episode, read) for episode in earlier))
    for key, found in now.items():
        yield _row(found, past.same.get(key, []), past.namesakes.get(found.name))
    names = {found.name for found in now.values()}
    for key, old in past.nearest.items():
        left = key not in now and old.name not in names
        if left and episodes.place_of(old.run) == episodes.place_of(run):
            yield Pending(_describe(old, None, "gone", run.reason * (run.outcome == "skipped")))


class _Past:
    """Earlier rows, read only as far back as is needed to find a passed one for each."""

    def __init__(self, now: dict[_Key, _Found], earlier: Iterable[dict[_Key, _Found]]) -> None:
        self.same: dict[_Key, list[_Found]] = {}
        self.namesakes: dict[tuple[str, str, str], _Found] = {}
        self.nearest: dict[_Key, _Found] = {}
        wanted = set(now)
        for rows in earlier:
            self.nearest = self.nearest or rows
            for key, found in rows.items():
                self.namesakes.setdefault(found.name, found)
                if key in wanted:
                    self.same.setdefault(key, []).append(found)
            wanted -= {key for key, found in rows.items() if found.row.ok}
            if not wanted:
                break


def _row(new: _Found, same: list[_Found], namesake: _Found | None) -> Pending:
    old, record = same[0] if same else namesake, new.row.record
    if record.failed:
        # An error that has become a wrong answer is news.
        again = old and old.row.record.status in (record.status, "wrong")
        return Pending(
            _describe(old, new, "still wrong" if again else "newly wrong", record.reason)
        )
    if not record.ok:
        return Pending(
            _describe(old, new, "gone" if old and old.row.ok else "not run", record.reason)
        )
    if not old:
        return Pending(_describe(None, new, "new"))
    verdict: GateVerdict = "fixed" if old.row.record.failed else "same"
    timed = same[-1] if same else old
    if same and not timed.row.ok:
        return Pending(_describe(old, new, "fixed" if verdict == "fixed" else "new"))
    if timed.setting != new.setting or not same:
        places = ((found.setting, found.run.machine) for found in (timed, new))
        why = "; ".join(cohorts.differences(*places)) or "the workload's axes changed"
        return Pending(_describe(timed, new, "not comparable", why))
    return Pending(_describe(timed, new, verdict), (timed.row, new.row))


def _describe(
    old: _Found | None, new: _Found | None, verdict: GateVerdict, note: str = ""
) -> GateRow:
    either = new or old
    assert either
    return GateRow(
        scope="workload",
        cell=str(either.run.key),
        machine=cohorts.label_of(either.setting, either.run.machine),
        op=either.setting.op,
        impl=either.impl,
        workload=either.label,
        verdict=verdict,
        note=note,
        before=old.row.result() if old else None,
        after=new.row.result() if new else None,
        before_run=old.run if old else None,
        after_run=new.run if new else None,
    )
