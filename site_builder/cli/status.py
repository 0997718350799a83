"""`site-builder status`."""

import sys
from typing import Any

import click
import msgspec

from site_builder.cli.judging import progress_on_stderr
from site_builder.cli.options import (
    chosen_via,
    pages_argument,
    project_options,
    ray_option,
    rounds_option,
    run_options,
    via_option,
)
from site_builder.cli.say import say, say_problem
from site_builder.commands.build import BuildOptions
from site_builder.commands.status import ProjectStatus, find_status
from site_builder.model.page import CellKey
from site_builder.model.record import titles
from site_builder.settings import Project
from site_builder.support.text import count


@click.command("status")
@pages_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@rounds_option
@run_options
@via_option
@ray_option
@project_options
def command(project: Project, as_json: bool, **choices: Any) -> None:
    """Say what `build` would run, and why."""
    choices["via"] = chosen_via(project, **choices)
    options = BuildOptions(**choices)
    with progress_on_stderr(project) as progress:
        status = find_status(project, options, progress)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(status)).decode())
    else:
        _show(status, name_machines=options.is_remote)
    sys.exit(1 if any(problem.error for problem in status.problems) else 0)


def _show(status: ProjectStatus, *, name_machines: bool) -> None:
    for problem in status.problems:
        say_problem(problem)
    for cell in status.cells:
        place = f" on {cell.machine}" if name_machines else ""
        why = f": {cell.reason}" if cell.reason else ""
        say(f"{cell.state:8}{CellKey(cell.page, cell.cell)}{place}{why}")
    names = titles((match.operation, match.pass_) for match in status.matches)
    for match in status.matches:
        place = f" on {match.machine}" if name_machines else ""
        name = names[match.operation, match.pass_]
        say(f"{match.state:8}match of {name}{place}: {match.reason}")
    stale = [cell for cell in status.cells if cell.state == "stale"]
    summary = f"{count(len(stale), 'cell')} would run."
    if due := [match for match in status.matches if match.state == "due"]:
        summary += f" {count(len(due), 'match', 'matches')} would be played."
    say(summary)
