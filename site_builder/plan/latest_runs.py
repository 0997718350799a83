"""What each page shows: its result on each machine, and whether the project has moved on since."""

from collections import defaultdict

import msgspec

from site_builder.model.job import contents, withhold_files
from site_builder.model.page import Cell, CellKey, Page
from site_builder.model.run import Commit, Run
from site_builder.model.site import CellState, LatestRuns, Site
from site_builder.plan import changes
from site_builder.plan.assess import Assessment, Plan, need_of
from site_builder.plan.history import StoredRuns, hardware_and_device

_SHOWN_SOURCE_BYTES = 1 << 18
_OLD_ARTIFACTS = "It used artifacts of {} that are no longer current."


def as_sentence(text: str) -> str:
    text = text[:1].upper() + text[1:] if text.startswith(("it ", "its ", "the ")) else text
    return text if text.endswith((".", "?")) or not text else f"{text}."


def make_site(plan: Plan, imported_ids: set[str], repository: Commit | None) -> Site:
    withheld = _withheld(plan)
    states = _States(plan, withheld).of_every_cell()
    imported_pages, imported_states = _imported_pages(plan, imported_ids)
    states |= imported_states
    runs = {run.id: _withhold(run, withheld) for run in plan.history.runs if run.key in states}
    if withheld:
        states = {key: _with_runs(state, runs) for key, state in states.items()}
    return Site(
        pages=tuple(plan.jobs.pages),
        states=states,
        imported_pages=imported_pages,
        runs=tuple(sorted(runs.values(), key=lambda run: (run.started, run.id))),
        repository=repository,
    )


class _States:
    def __init__(self, plan: Plan, withheld: set[str]) -> None:
        self._plan, self._withheld = plan, withheld
        self._states: dict[CellKey, CellState] = {}

    def of_every_cell(self) -> dict[CellKey, CellState]:
        for level in self._plan.jobs.graph.levels:
            for key in level:
                self._states[key] = self._state(key)
        return self._states

    def _state(self, key: CellKey) -> CellState:
        assessments = self._plan[key]
        latest_runs = self._latests(key, assessments)
        sources = {} if latest_runs else self._sources(key)
        if any(found.runs and found.runs[0].outcome != "skipped" for found in assessments):
            return CellState(latest_runs)
        found = min(assessments, key=lambda found: found.state == "skipped")
        if found.runs:
            return CellState(latest_runs, "skipped", as_sentence(found.runs[0].reason), sources)
        if found.state == "skipped":
            return CellState(latest_runs, "skipped", as_sentence(found.reason), sources)
        if found.state == "blocked":
            return CellState(latest_runs, "blocked", as_sentence(found.reason), sources)
        return CellState(latest_runs, "not run", as_sentence(found.reason), sources)

    def _latests(self, key: CellKey, assessments: list[Assessment]) -> tuple[LatestRuns, ...]:
        own = [found.runs[0] for found in assessments if found.runs]
        others = [run for run in self._plan.history.of(key) if run.job and run not in own]
        chosen = {hardware_and_device(run): (run, self._inherited(key)) for run in reversed(own)}
        settled = set(chosen)
        for run in others:
            place = hardware_and_device(run)
            if place not in settled:
                outdated = self._outdated(run)
                if place not in chosen or not outdated:
                    chosen[place] = (run, outdated)
                settled.update(() if outdated else [place])
        here = {machine.hardware for machine in self._plan.machines}
        ordered = sorted(chosen.values(), key=lambda pair: pair[0].started, reverse=True)
        ordered.sort(key=lambda pair: (pair[0] not in own, pair[0].machine.hardware not in here))
        return tuple(LatestRuns(self._plan.history.rounds(run), why) for run, why in ordered)

    def _outdated(self, run: Run) -> str:
        bundle = self._plan.jobs.bundles.get(run.key)
        if bundle is None or run.job is None:
            return "The page has errors."
        if run.job.source_digest != bundle.job.source_digest:
            return as_sentence(
                "; ".join(changes.source_changes(run.job, bundle.job)) or "the job changed"
            )
        used = {CellKey(need.page, need.cell): need for need in run.job.needs}
        if used.keys() != set(self._plan.jobs.graph.needs[run.key]):
            return "`needs` changed."
        for key, need in used.items():
            current = [contents(need_of(sound).artifacts) for sound in self._sound(key)]
            if contents(need.artifacts) not in current:
                return _OLD_ARTIFACTS.format(key)
        return ""

    def _inherited(self, key: CellKey) -> str:
        """A need that ran on another machine may be outdated, with no way to run it here."""
        for need in self._plan.jobs.graph.needs[key]:
            latest_runs = self._states.get(need, CellState()).latest_runs
            if any(latest.outdated for latest in latest_runs) and not self._sound(need):
                return _OLD_ARTIFACTS.format(need)
        return ""

    def _sound(self, key: CellKey) -> list[Run]:
        latest_runs = self._states.get(key, CellState()).latest_runs
        return [s.runs[0] for s in latest_runs if not s.outdated and s.runs[0].outcome == "passed"]

    def _sources(self, key: CellKey) -> dict[str, bytes]:
        bundle, masker = self._plan.jobs.bundles.get(key), self._plan.jobs.masker
        if bundle is None:
            return {}
        small = {
            name: bundle.contents[file.digest]
            for name, file in bundle.job.inputs.items()
            if name not in self._withheld and file.size <= _SHOWN_SOURCE_BYTES
        }
        held = {name: data for name, data in small.items() if isinstance(data, bytes)}
        return {name: data for name, data in held.items() if not masker.holds_secret(data)}


def _imported_pages(plan: Plan, ids: set[str]) -> tuple[tuple[Page, ...], dict[CellKey, CellState]]:
    taken = {page.slug.casefold() for page in plan.jobs.pages}
    cells: dict[str, dict[str, Run]] = defaultdict(dict)
    for run in plan.history.runs:
        if run.id in ids and not run.reproduces and run.page.casefold() not in taken:
            cells[run.page][run.cell] = run
    pages = []
    states: dict[CellKey, CellState] = {}
    for slug, newest in sorted(cells.items()):
        title = next((run.title for run in newest.values() if run.title), slug)
        blank = tuple(Cell(id=cell, code="", script="", base="") for cell in sorted(newest))
        pages.append(Page(slug=slug, path="", kind="script", title=title, cells=blank))
        states |= {run.key: _imported_state(plan.history, run.key) for run in newest.values()}
    return tuple(pages), states


def _imported_state(history: StoredRuns, key: CellKey) -> CellState:
    newest: dict[tuple[str, str], Run] = {}
    for run in history.of(key):
        newest.setdefault(hardware_and_device(run), run)
    return CellState(tuple(LatestRuns(history.rounds(run)) for run in newest.values()))


def _withheld(plan: Plan) -> set[str]:
    """Paths that are private now, or were and are no longer read. An old run may hold them."""
    jobs = [bundle.job for bundle in plan.jobs.bundles.values()]
    own = (run.job for run in plan.history.runs if run.job and not run.reproduces)
    if names := {name for job in own for name in job.private_files()}:
        names.difference_update(*(job.files() for job in jobs))
    names.update(name for job in jobs for name in job.private_files())
    # Which files a broken page's `private` means is unknown, so all of them wait for its repair.
    for page in (page for page in plan.jobs.pages if page.broken):
        for cell in (cell for cell in page.cells if cell.header.settings.private):
            runs = plan.history.of(CellKey(page.slug, cell.id))
            names.update(name for run in runs if run.job for name in run.job.files())
    return names


def _withhold(run: Run, names: set[str]) -> Run:
    if not names or run.job is None:
        return run
    digests = {file.digest for name, file in run.job.files().items() if name in names}
    return msgspec.structs.replace(run, job=withhold_files(run.job, digests)) if digests else run


def _with_runs(state: CellState, runs: dict[str, Run]) -> CellState:
    latest_runs = tuple(
        LatestRuns(tuple(runs[run.id] for run in latest.runs), latest.outdated)
        for latest in state.latest_runs
    )
    return msgspec.structs.replace(state, latest_runs=latest_runs)
