"""`site-builder status`."""

import sys
from collections.abc import Iterator
from typing import Any

import click
import msgspec

from site_builder.cli.options import (
    pages_argument,
    project_options,
    ray_option,
    rounds_option,
    run_options,
)
from site_builder.cli.say import say, say_problem
from site_builder.commands.build import BuildOptions, ProjectState, open_executor
from site_builder.commands.build.scheduler import reason_to_run
from site_builder.model.page import CellKey
from site_builder.settings import Project
from site_builder.support.text import count

_FORMAT = 1


class PlannedCell(msgspec.Struct):
    page: str
    cell: str
    machine: str
    state: str
    reason: str


@click.command("status")
@pages_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@rounds_option
@run_options
@ray_option
@project_options
def command(project: Project, as_json: bool, **choices: Any) -> None:
    """Say what `build` would run, and why."""
    options = BuildOptions(**choices)
    with open_executor(project, options) as executor:
        survey = ProjectState(project, options, executor)
        rows = list(_rows(survey, options))
    if as_json:
        report = {"format": _FORMAT, "cells": rows, "problems": survey.problems}
        click.echo(msgspec.json.format(msgspec.json.encode(report)).decode())
    else:
        for problem in survey.problems:
            say_problem(problem)
        for row in rows:
            place = f" on {row.machine}" if options.ray else ""
            why = f": {row.reason}" if row.reason else ""
            say(f"{row.state:8}{CellKey(row.page, row.cell)}{place}{why}")
        say(f"{count(sum(row.state == 'stale' for row in rows), 'cell')} would run.")
    sys.exit(1 if any(problem.error for problem in survey.problems) else 0)


def _rows(survey: ProjectState, options: BuildOptions) -> Iterator[PlannedCell]:
    plan = survey.plan
    for key in (key for level in plan.jobs.graph.levels for key in level if key in survey.wanted):
        for machine, found in zip(plan.machines, plan[key], strict=True):
            reason = reason_to_run(found, options, key in survey.chosen)
            state = "stale" if reason else found.state
            yield PlannedCell(key.page, key.cell, machine.label, state, reason or found.reason)
