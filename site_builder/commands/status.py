"""Saying what a build would run and play, and why."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from site_builder.analysis.entries import Entries
from site_builder.analysis.site import latest_entries
from site_builder.commands.build import BuildOptions, ProjectState, open_executor
from site_builder.commands.build.matches import find_due
from site_builder.commands.build.scheduler import reason_to_run
from site_builder.errors import Diagnostic
from site_builder.execute.interface import Observer
from site_builder.model.match import Contender
from site_builder.model.record import Pass
from site_builder.plan.assess import AssessedState
from site_builder.settings import Project
from site_builder.store.records import read_run_records


class PlannedCell(msgspec.Struct, frozen=True):
    """One cell on one machine."""

    page: str
    cell: str
    machine: str
    state: AssessedState
    reason: str


class PlannedMatch(msgspec.Struct, frozen=True):
    operation: str
    machine: str
    state: Literal["due", "waiting"]
    """A match waits for a stale cell, whose run decides who plays, if anyone."""
    reason: str
    contenders: tuple[Contender, ...] = ()
    pass_: Pass = msgspec.field(default="forward", name="pass")


class ProjectStatus(msgspec.Struct, frozen=True, kw_only=True):
    """As `status --json` prints it."""

    format: int = 1
    cells: list[PlannedCell]
    problems: list[Diagnostic]
    matches: list[PlannedMatch]


def find_status(project: Project, options: BuildOptions, observer: Observer) -> ProjectStatus:
    with open_executor(project, options, observer) as executor:
        state = ProjectState(project, options, executor)
        cells = list(_planned_cells(state))
        _, damage = state.store.match_summaries()
        return ProjectStatus(
            cells=cells, problems=[*state.problems, *damage], matches=_planned_matches(state, cells)
        )


def _planned_matches(state: ProjectState, cells: list[PlannedCell]) -> list[PlannedMatch]:
    stale = {(cell.page, cell.cell, cell.machine) for cell in cells if cell.state == "stale"}
    entries = Entries(lambda run: read_run_records(state.store, run))
    waiting: dict[tuple[str, Pass, str], PlannedMatch] = {}
    for entry in latest_entries(state.site(), entries):
        op, pass_, machine = entry.cohort.op, entry.cohort.pass_, entry.run.machine.label
        if (*entry.cell, machine) in stale:
            planned = PlannedMatch(op, machine, "waiting", f"{entry.cell} runs first", (), pass_)
            waiting.setdefault((op, pass_, machine), planned)
    due = [
        PlannedMatch(each.op, each.machine.label, "due", each.reason, each.contenders, each.pass_)
        for each in find_due(state)
        if (each.op, each.pass_, each.machine.label) not in waiting
    ]
    return sorted([*due, *waiting.values()], key=lambda match: (match.operation, match.machine))


def _planned_cells(state: ProjectState) -> Iterator[PlannedCell]:
    plan = state.plan
    for level in plan.jobs.graph.levels:
        for key in level:
            if key not in state.wanted:
                continue
            for machine, assessment in zip(plan.machines, plan[key], strict=True):
                if reason := reason_to_run(assessment, state.options, key in state.chosen):
                    yield PlannedCell(*key, machine.label, "stale", reason)
                else:
                    yield PlannedCell(*key, machine.label, assessment.state, assessment.reason)
