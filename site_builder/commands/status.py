"""Saying what a build would run, and why."""

from collections.abc import Iterator

import msgspec

from site_builder.commands.build import BuildOptions, ProjectState, open_executor
from site_builder.commands.build.scheduler import reason_to_run
from site_builder.errors import Diagnostic
from site_builder.plan.assess import AssessedState
from site_builder.settings import Project


class PlannedCell(msgspec.Struct, frozen=True):
    """One cell on one machine."""

    page: str
    cell: str
    machine: str
    state: AssessedState
    reason: str


class ProjectStatus(msgspec.Struct, frozen=True, kw_only=True):
    """As `status --json` prints it."""

    format: int = 1
    cells: list[PlannedCell]
    problems: list[Diagnostic]


def find_status(project: Project, options: BuildOptions) -> ProjectStatus:
    with open_executor(project, options) as executor:
        state = ProjectState(project, options, executor)
        return ProjectStatus(cells=list(_planned_cells(state, options)), problems=state.problems)


def _planned_cells(state: ProjectState, options: BuildOptions) -> Iterator[PlannedCell]:
    plan = state.plan
    for level in plan.jobs.graph.levels:
        for key in level:
            if key not in state.wanted:
                continue
            for machine, assessment in zip(plan.machines, plan[key], strict=True):
                if reason := reason_to_run(assessment, options, key in state.chosen):
                    yield PlannedCell(*key, machine.label, "stale", reason)
                else:
                    yield PlannedCell(*key, machine.label, assessment.state, assessment.reason)
