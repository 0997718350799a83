"""Pages for imported runs that have no source in the project."""

from collections import defaultdict

from site_builder.model.page import Cell, CellKey, Page
from site_builder.model.run import Run, hardware_and_device
from site_builder.model.site import CellState, LatestRuns
from site_builder.plan.assess import Plan
from site_builder.plan.stored_runs import StoredRuns


def make_imported_pages(
    plan: Plan, imported_ids: set[str]
) -> tuple[tuple[Page, ...], dict[CellKey, CellState]]:
    """The pages, and the state of each of their cells."""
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
