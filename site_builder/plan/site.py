"""Putting together all that a site is made from."""

from collections.abc import Container, Iterator

from msgspec.structs import replace

from site_builder.model.page import CellKey
from site_builder.model.run import Commit, RunSummary
from site_builder.model.site import Site
from site_builder.plan.assess import Plan
from site_builder.plan.imported_pages import make_imported_pages
from site_builder.plan.latest_runs import cell_states
from site_builder.plan.privacy import withheld_paths, withhold_from_run, withhold_from_state
from site_builder.plan.renames import follow_renames
from site_builder.plan.stored_runs import in_order


def make_site(plan: Plan, imported_ids: set[str], repository: Commit | None) -> Site:
    imported_pages, imported_states = make_imported_pages(plan, imported_ids)
    own = [run for run in plan.history.runs if run.key not in imported_states]
    imported = [run for run in plan.history.runs if run.key in imported_states]
    followed = follow_renames(plan, own, plan.store)
    pairs = list(zip(own, followed, strict=True))
    renamed = [run for stored, run in pairs if run.key != stored.key]
    names = {stored.key: run.key for stored, run in pairs if run.key != stored.key}
    withheld = withheld_paths(plan, renamed)
    states = cell_states(plan, withheld) | imported_states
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
