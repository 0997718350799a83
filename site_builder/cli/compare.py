"""`site-builder compare`."""

import click

from site_builder.cli import judging
from site_builder.cli.options import project_options, threshold_option
from site_builder.cli.say import say_warning
from site_builder.settings import Project


@click.command("compare")
@click.argument("base", required=False)
@click.option(
    "--page", "pages", metavar="PAGE", multiple=True, help="Judge only this. May be repeated."
)
@judging.format_options
@judging.strict_option
@project_options
@threshold_option
def command(
    project: Project, base: str | None, pages: tuple[str, ...], form: str, strict: bool
) -> None:
    """Compare the latest runs with the ones before them, or with those in the store BASE.

    Exits with 1 on a regression or a newly wrong result, and with 2 if an edit lacks the evidence
    to pass.
    """
    from site_builder.commands.compare import run_gate

    with judging.progress_on_stderr(project) as progress:
        found = run_gate(project, base, pages, progress, strict=strict)
    judging.print_gate(found, form)
    if found.outcome == "nothing compared":
        say_warning(judging.NOTHING_COMPARED)
    judging.exit_by(found, strict)
