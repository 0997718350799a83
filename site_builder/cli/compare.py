"""`site-builder compare`."""

import contextlib
import sys

import click

from site_builder.cli.options import project_options
from site_builder.cli.progress import Progress
from site_builder.cli.say import say_warning
from site_builder.settings import Project
from site_builder.support.text import count

_STATUS = {"passed": 0, "nothing compared": 0, "failed": 1, "outdated": 2}


@click.command("compare")
@click.argument("base", required=False)
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "markdown", "json"]),
    default="table",
    show_default=True,
    help="How to print the comparison.",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--strict", is_flag=True, help="Exit with 2 if no time could be compared.")
@project_options
def command(project: Project, base: str | None, form: str, as_json: bool, strict: bool) -> None:
    """Compare the latest runs with the ones before them, or with those in the store BASE.

    Exits with 1 on a regression or a newly wrong result, and with 2 if the results are out of date.
    """
    from site_builder.commands.compare import run_gate
    from site_builder.report import gate as report

    # Standard output is the comparison's alone.
    with contextlib.redirect_stdout(sys.stderr), Progress(project) as progress:
        found = run_gate(project, base, progress)
    show = {"table": report.gate_text, "markdown": report.gate_markdown, "json": report.gate_json}
    click.echo(show["json" if as_json else form](found))
    if found.unmeasured:
        say_warning(
            f"No match has compared {count(found.unmeasured, 'workload')}. A build without "
            "--no-match plays one after an edit, if this machine ran the earlier version."
        )
    if found.outcome == "nothing compared":
        say_warning("No time was compared, so no regression could have been found.")
    sys.exit(2 if strict and found.outcome == "nothing compared" else _STATUS[found.outcome])
