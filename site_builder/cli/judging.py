"""What `compare`, `diff` and `bisect` share: options, printing and exit statuses."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import click

from site_builder.cli.options import Command
from site_builder.cli.progress import Progress
from site_builder.settings import Project
from site_builder.store import Store

if TYPE_CHECKING:
    from site_builder.analysis.findings import Gate

NOTHING_COMPARED = "No time was compared, so no regression could have been found."
_STATUS = {"passed": 0, "nothing compared": 0, "failed": 1, "outdated": 2, "unproven": 2}


def format_options(command: Command) -> Command:
    """Adds --format and --json, and passes `form`."""

    @click.option(
        "--format",
        "form",
        type=click.Choice(["table", "markdown", "json"]),
        default="table",
        show_default=True,
        help="How to print the comparison.",
    )
    @click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
    @functools.wraps(command)
    def with_form(form: str, as_json: bool, **rest: Any) -> None:
        command(form="json" if as_json else form, **rest)

    return with_form


current_cells_option = click.option(
    "--current-cells",
    is_flag=True,
    help="Take the cells from the working tree, and only the code under test from a revision.",
)
rerun_option = click.option("--rerun", is_flag=True, help="Reuse no earlier run or match.")
strict_option = click.option(
    "--strict", is_flag=True, help="Exit with 2 unless a slowdown of the threshold is ruled out."
)


@contextlib.contextmanager
def progress_on_stderr(project: Project, store: Store | None = None) -> Iterator[Progress]:
    """Standard output is the comparison's alone."""
    with contextlib.redirect_stdout(sys.stderr), Progress(project, store=store) as progress:
        yield progress


def print_gate(gate: "Gate", form: str) -> None:
    from site_builder.report import gate as report

    show = {"table": report.gate_text, "markdown": report.gate_markdown, "json": report.gate_json}
    click.echo(show[form](gate))


def exit_by(gate: "Gate", strict: bool) -> NoReturn:
    is_untimed = gate.outcome == "nothing compared" and not gate.is_untouched
    sys.exit(2 if strict and is_untimed else _STATUS[gate.outcome])
