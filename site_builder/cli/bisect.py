"""`site-builder bisect`."""

import sys
from typing import Any

import click

from site_builder.cli import judging
from site_builder.cli.options import (
    chosen_via,
    project_options_without_output,
    run_options,
    threshold_option,
    via_option,
    workload_option,
)
from site_builder.commands.build import BuildOptions
from site_builder.settings import Project
from site_builder.store.cached import revision_store


@click.command("bisect")
@click.argument("revisions", metavar="GOOD..BAD")
@click.argument("page")
@judging.current_cells_option
@judging.rerun_option
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
@workload_option
@run_options
@via_option
@project_options_without_output
@threshold_option
def command(
    project: Project, revisions: str, page: str, current_cells: bool, as_json: bool, **choices: Any
) -> None:
    """Find the first commit at which PAGE is slower or wrong.

    Exits with 0 if it names one, and with 1 if it cannot. Run it again to resume.
    """
    from site_builder.commands.bisect import bisect
    from site_builder.report.bisection import bisection_json, bisection_text

    choices["via"] = chosen_via(project, **choices)
    options = BuildOptions(pages=(page,), **choices)
    with judging.progress_on_stderr(project, revision_store(project)) as progress:
        found = bisect(project, revisions, options, progress, current_cells=current_cells)
    click.echo(bisection_json(found) if as_json else bisection_text(found))
    sys.exit(0 if found.commit else 1)
