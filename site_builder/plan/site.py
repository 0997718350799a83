"""Putting together all that a site is made from."""

from collections import defaultdict
from collections.abc import Container, Iterator

from msgspec.structs import replace

from site_builder.model.page import Cell, CellKey, Page
from site_builder.model.run import Commit, Run, RunSummary, hardware_and_device
from site_builder.model.site import CellState, LatestRuns, Site
from site_builder.plan.assess import Plan
from site_builder.plan.latest_runs import StateFinder
from site_builder.plan.privacy import withheld_paths, withhold_from_run, withhold_from_state
from site_builder.plan.renames import follow_renames
from site_builder.plan.stored_runs import StoredRuns, in_order


def make_site(plan: Plan, imported_ids: set[str], repository: Commit | None) -> Site:
    imported_pages, imported_states = _imported_pages(plan, imported_ids)
    own = [run for run in plan.history.runs if run.key not in imported_states]
    imported = [run for run in plan.history.runs if run.key in imported_states]
    followed = follow_renames(plan, own, plan.store)
    pairs = list(zip(own, followed, strict=True))
    names = {stored.key: run.key for stored, run in pairs if run.key != stored.key}
    withheld = withheld_paths(plan)
    states = StateFinder(plan, withheld).states | imported_states
    runs = [run for run in followed + imported if run.key in states]
    if withheld:
        runs = [withhold_from_run(run, withheld) for run in runs]
        states = {key: withhold_from_state(state, withheld) for key, state in states.items()}
    return Site(
        pages=tuple(plan.jobs.pages),
        states=states,
        imported_pages=imported_pages,
        runs=tuple(in_order(runs)),
        archived=tuple(_archived(plan.history.archived, names, states)),
        repository=repository,
    )


def _archived(
    runs: list[RunSummary], names: dict[CellKey, CellKey], cells: Container[tuple[str, str]]
) -> Iterator[RunSummary]:
    """Those of the site's cells, under their present names."""
    for run in runs:
        if (run.page, run.cell) in cells:
            yield run
        elif name := names.get(run.key):
            yield replace(run, page=name.page, cell=name.cell)


def _imported_pages(
    plan: Plan, imported_ids: set[str]
) -> tuple[tuple[Page, ...], dict[CellKey, CellState]]:
    """For imported runs that have no source in the project, with the state of each cell."""
    taken = {page.slug.casefold() for page in plan.jobs.pages}
    newest_by_page: dict[str, dict[str, Run]] = defaultdict(dict)
    for run in plan.history.runs:
        if run.id in imported_ids and not run.reproduces and run.page.casefold() not in taken:
            newest_by_page[run.page][run.cell] = run
    pages = []
    states = {}
    for slug, newest_by_cell in sorted(newest_by_page.items()):
        title = next((run.title for run in newest_by_cell.values() if run.title), slug)
        cells = tuple(Cell(id=cell, code="", script="", base="") for cell in sorted(newest_by_cell))
        pages.append(Page(slug=slug, path="", kind="script", title=title, cells=cells))
        for run in newest_by_cell.values():
            states[run.key] = _state(plan.history, run.key)
    return tuple(pages), states


def _state(history: StoredRuns, key: CellKey) -> CellState:
    newest: dict[tuple[str, str], Run] = {}
    for run in history.of(key):
        newest.setdefault(hardware_and_device(run), run)
    return CellState(tuple(LatestRuns(history.rounds(run)) for run in newest.values()))
