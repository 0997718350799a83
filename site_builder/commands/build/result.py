"""What a build did, and whether all is well."""

from collections import Counter

import msgspec

from site_builder.commands.build.project_state import ProjectState
from site_builder.errors import Diagnostic
from site_builder.model.page import CellKey
from site_builder.model.site import CellState, Site, Written
from site_builder.plan.assess import Assessment
from site_builder.plan.latest_runs import as_sentence


class BuildResult(msgspec.Struct, frozen=True, kw_only=True):
    pages: int
    runs: int
    """How many this build made."""
    reused: int
    skipped: dict[CellKey, str]
    not_run: dict[CellKey, str]
    failed: dict[CellKey, str]
    problems: tuple[Diagnostic, ...]
    rewritten: bool
    sources: frozenset[str]
    """The files, besides the pages, that the build read, from the project's root."""

    @property
    def ok(self) -> bool:
        return not self.failed and not any(problem.error for problem in self.problems)


def summarise(
    state: ProjectState,
    site: Site,
    made: Counter[tuple[CellKey, int]],
    written: Written,
    *,
    rewritten: bool,
    no_run: bool,
) -> BuildResult:
    plan = state.plan
    cell_states = {key: site.states[key] for key in plan.jobs.bundles if key in state.wanted}
    faults = {
        key: _failure(plan[key], cell_state, no_run) for key, cell_state in cell_states.items()
    }
    return BuildResult(
        pages=len(site.pages) + len(site.imported_pages),
        runs=made.total(),
        reused=sum(
            found.state == "current" and not made[key, machine]
            for key in cell_states
            for machine, found in enumerate(plan[key])
        ),
        skipped={
            key: cell_state.reason
            for key, cell_state in cell_states.items()
            if cell_state.absence == "skipped"
        },
        not_run={
            key: cell_state.reason
            for key, cell_state in cell_states.items()
            if cell_state.absence == "not run"
        },
        failed={key: fault for key, fault in faults.items() if fault},
        problems=(*state.problems, *written.problems),
        rewritten=rewritten,
        sources=frozenset({*plan.jobs.sources, *written.sources}),
    )


def _failure(assessments: list[Assessment], cell_state: CellState, no_run: bool) -> str:
    """A build answers for its own machines; one that runs nothing, for all that it shows."""
    for found in assessments:
        if found.state in ("failed", "blocked"):
            return as_sentence(found.reason)
    for latest in cell_state.latest_runs if no_run else ():
        if not latest.outdated and latest.newest.outcome in ("failed", "wrong"):
            return as_sentence(latest.newest.reason) or "The cell failed."
    return ""
