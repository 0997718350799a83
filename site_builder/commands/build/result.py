"""What a build did, and whether all is well."""

from collections import Counter

import msgspec

from site_builder.commands.build.reading import Survey
from site_builder.errors import Diagnostic
from site_builder.model.page import CellKey
from site_builder.model.site import CellState, Site, Written
from site_builder.plan.assess import Assessment
from site_builder.plan.latest_runs import sentence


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


def sum_up(
    survey: Survey,
    site: Site,
    made: Counter[tuple[CellKey, int]],
    written: Written,
    *,
    rewritten: bool,
    no_run: bool,
) -> BuildResult:
    plan = survey.plan
    states = {key: site.states[key] for key in plan.jobs.bundles if key in survey.wanted}
    faults = {key: _failure(plan[key], state, no_run) for key, state in states.items()}
    return BuildResult(
        pages=len(site.pages) + len(site.imported_pages),
        runs=made.total(),
        reused=sum(
            found.state == "current" and not made[key, machine]
            for key in states
            for machine, found in enumerate(plan[key])
        ),
        skipped={key: state.reason for key, state in states.items() if state.absence == "skipped"},
        not_run={key: state.reason for key, state in states.items() if state.absence == "not run"},
        failed={key: fault for key, fault in faults.items() if fault},
        problems=(*survey.problems, *written.problems),
        rewritten=rewritten,
        sources=frozenset({*plan.jobs.sources, *written.sources}),
    )


def _failure(assessments: list[Assessment], state: CellState, no_run: bool) -> str:
    """A build answers for its own machines; one that runs nothing, for all that it shows."""
    for found in assessments:
        if found.state in ("failed", "blocked"):
            return sentence(found.reason)
    for latest in state.latest_runs if no_run else ():
        if not latest.outdated and latest.newest.outcome in ("failed", "wrong"):
            return sentence(latest.newest.reason) or "The cell failed."
    return ""
