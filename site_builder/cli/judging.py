"""`site-builder compare`, `diff` and `bisect`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from site_builder.cli import options as shared
from site_builder.cli.progress import progress_on_stderr
from site_builder.cli.say import say_warning
from site_builder.commands.build import BuildOptions
from site_builder.settings import Project
from site_builder.store.cached import revision_store

if TYPE_CHECKING:
    from site_builder.analysis.findings import Gate

NOTHING_COMPARED = "No time was compared, so no regression could have been found."
_STATUS = {"passed": 0, "nothing compared": 0, "failed": 1, "outdated": 2, "unproven": 2}
format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["table", "markdown", "json"]),
    default="table",
    show_default=True,
    help="How to print the comparison.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
current_cells_option = click.option(
    "--current-cells",
    is_flag=True,
    help="Take the cells from the working tree, and only the code under test from a revision.",
)
rerun_option = click.option("--rerun", is_flag=True, help="Reuse no earlier run or match.")
strict_option = click.option(
    "--strict", is_flag=True, help="Exit with 2 unless a slowdown of the threshold is ruled out."
)


def _print_gate(gate: "Gate", form: str) -> None:
    from site_builder.report import gate as report

    show = {"table": report.gate_text, "markdown": report.gate_markdown, "json": report.gate_json}
    click.echo(show[form](gate))


def _exit_by(gate: "Gate", strict: bool) -> NoReturn:
    is_untimed = gate.outcome == "nothing compared" and not gate.is_untouched
    sys.exit(2 if strict and is_untimed else _STATUS[gate.outcome])


@click.command("compare")
@click.argument("base", required=False)
@click.option(
    "--page", "pages", metavar="PAGE", multiple=True, help="Judge only this. May be repeated."
)
@format_option
@json_option
@strict_option
@shared.project_options
@shared.threshold_option
def compare_command(
    project: Project, base: str | None, form: str, as_json: bool, **choices: Any
) -> None:
    """Compare the latest runs with the ones before them, or with those in the store BASE.

    Exits with 1 on a regression or a newly wrong result, and with 2 if an edit lacks the evidence
    to pass.
    """
    from site_builder.commands.compare import run_gate

    options = BuildOptions(**choices)
    with progress_on_stderr(project, gate_follows=True) as progress:
        found = run_gate(project, base, options, progress)
    _print_gate(found, "json" if as_json else form)
    if found.outcome == "nothing compared":
        say_warning(NOTHING_COMPARED)
    _exit_by(found, options.strict)


@click.command("diff")
@click.argument("revisions", metavar="REV")
@shared.pages_argument
@current_cells_option
@rerun_option
@format_option
@json_option
@strict_option
@shared.output_option
@shared.workload_option
@shared.run_options
@shared.via_option
@shared.project_options_without_output
@shared.threshold_option
def diff_command(
    project: Project, revisions: str, form: str, as_json: bool, output: Path | None, **choices: Any
) -> None:
    """Say whether a change since the git revision REV made a kernel slower or wrong.

    Each cell that differs plays a match against its version in REV.
    REV may be OLD..NEW for two revisions, or OLD...NEW to start from their merge base.
    Exits with 1 on a regression or a newly wrong result, and with 2 if an edit lacks the evidence
    to pass.
    """
    from site_builder.commands.diff import diff

    options = shared.build_options(project, **choices)
    with progress_on_stderr(project, revision_store(project), gate_follows=True) as progress:
        found, differs = diff(project, revisions, options, output, progress)
    current_cells = options.current_cells
    _print_gate(found, "json" if as_json else form)
    if not differs:
        scope = " Every file of the cells folder is today's on both sides." if current_cells else ""
        click.echo(f"No job differs, so nothing was run.{scope}", err=True)
    elif found.outcome == "nothing compared":
        can_borrow = not current_cells and "new" in found.tally
        hint = " To judge both sides by today's cells, pass --current-cells." if can_borrow else ""
        say_warning(NOTHING_COMPARED + hint)
    _exit_by(found, options.strict)


@click.command("bisect")
@click.argument("revisions", metavar="GOOD..BAD")
@click.argument("page")
@current_cells_option
@rerun_option
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
@shared.workload_option
@shared.run_options
@shared.via_option
@shared.project_options_without_output
@shared.threshold_option
def bisect_command(
    project: Project, revisions: str, page: str, as_json: bool, **choices: Any
) -> None:
    """Find the first commit at which PAGE is slower or wrong.

    Exits with 0 if it names one, and with 1 if it cannot. Run it again to resume.
    """
    from site_builder.commands.bisect import bisect
    from site_builder.report.bisection import bisection_json, bisection_text

    options = shared.build_options(project, pages=(page,), **choices)
    with progress_on_stderr(project, revision_store(project), gate_follows=True) as progress:
        found = bisect(project, revisions, options, progress)
    click.echo(bisection_json(found) if as_json else bisection_text(found))
    sys.exit(0 if found.commit else 1)
