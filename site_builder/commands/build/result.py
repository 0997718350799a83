"""What a build did, and whether all is well."""

from collections import Counter

import msgspec

from site_builder.commands.build.project_state import ProjectState
from site_builder.errors import Diagnostic
from site_builder.model.match import Match
from site_builder.model.page import CellKey
from site_builder.model.site import CellState, Site, Written
from site_builder.plan.assess import Assessment
from site_builder.plan.changes import as_sentence
from site_builder.plan.stored_runs import has_failed


class BuildResult(msgspec.Struct, frozen=True, kw_only=True):
    pages: int
    runs: int
    """How many this build made."""
    matches: int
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
    played: list[Match],
    written: Written,
    *,
    rewritten: bool,
) -> BuildResult:
    plan, no_run = state.plan, state.options.no_run
    reused = 0
    skipped, not_run, failed = {}, {}, {}
    for key in plan.jobs.bundles:
        if key not in state.wanted:
            continue
        cell = site.states[key]
        for machine, assessment in enumerate(plan[key]):
            if assessment.state == "current" and not made[key, machine]:
                reused += 1
        if cell.absence == "skipped":
            skipped[key] = cell.reason
        elif cell.absence == "not run":
            not_run[key] = cell.reason
        if failure := _failure(plan[key], cell, no_run):
            failed[key] = failure
    if no_run and len(state.pages) == len(plan.jobs.pages):
        failed |= _failed_imports(site)
    return BuildResult(
        pages=len(site.pages) + len(site.imported_pages),
        runs=made.total(),
        matches=len(played),
        reused=reused,
        skipped=skipped,
        not_run=not_run,
        failed=failed,
        problems=(*state.problems, *written.problems),
        rewritten=rewritten,
        sources=frozenset({*plan.jobs.sources, *written.sources}),
    )


def _failure(assessments: list[Assessment], cell: CellState, no_run: bool) -> str:
    """A build answers for its own machines; one that runs nothing, for all that it shows."""
    for assessment in assessments:
        if assessment.state in ("failed", "blocked"):
            return as_sentence(assessment.reason)
    return _shown_failure(cell) if no_run else ""


def _failed_imports(site: Site) -> dict[CellKey, str]:
    failed = {}
    for page in site.imported_pages:
        for cell in page.cells:
            key = CellKey(page.slug, cell.id)
            if failure := _shown_failure(site.states[key]):
                failed[key] = failure
    return failed


def _shown_failure(cell: CellState) -> str:
    for latest in cell.latest_runs:
        if not latest.outdated and has_failed(latest.newest):
            return as_sentence(latest.newest.reason) or "The cell failed."
    return ""
