"""`site-builder diff`."""

from pathlib import Path
from typing import Any

import click

from site_builder.cli import judging
from site_builder.cli.options import (
    chosen_via,
    pages_argument,
    project_options_without_output,
    run_options,
    threshold_option,
    via_option,
    workload_option,
)
from site_builder.cli.say import say_warning
from site_builder.commands.build import BuildOptions
from site_builder.settings import Project
from site_builder.store.cached import revision_store


@click.command("diff")
@click.argument("revisions", metavar="REV")
@pages_argument
@judging.current_cells_option
@judging.rerun_option
@judging.format_options
@judging.strict_option
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, file_okay=False, resolve_path=True),
    metavar="DIR",
    help="Write the pages that differ, and their matches, as a site.",
)
@workload_option
@run_options
@via_option
@project_options_without_output
@threshold_option
def command(
    project: Project,
    revisions: str,
    current_cells: bool,
    form: str,
    strict: bool,
    output: Path | None,
    **choices: Any,
) -> None:
    """Say whether a change since the git revision REV made a kernel slower or wrong.

    Each cell that differs plays a match against its version in REV.
    REV may be OLD..NEW for two revisions, or OLD...NEW to start from their merge base.
    Exits with 1 on a regression or a newly wrong result, and with 2 if an edit lacks the evidence
    to pass.
    """
    from site_builder.commands.diff import diff

    choices["via"] = chosen_via(project, **choices)
    options = BuildOptions(**choices)
    with judging.progress_on_stderr(project, revision_store(project)) as progress:
        found, differs = diff(
            project,
            revisions,
            options,
            progress,
            current_cells=current_cells,
            output=output,
            strict=strict,
        )
    judging.print_gate(found, form)
    if not differs:
        scope = " Every file of the cells folder is today's on both sides." if current_cells else ""
        click.echo(f"No job differs, so nothing was run.{scope}", err=True)
    elif found.outcome == "nothing compared":
        can_borrow = not current_cells and "new" in found.tally
        hint = " To judge both sides by today's cells, pass --current-cells." if can_borrow else ""
        say_warning(judging.NOTHING_COMPARED + hint)
    judging.exit_by(found, strict)
