"""`site-builder export`."""

from pathlib import Path

import click

from site_builder.cli.options import project_options_without_output
from site_builder.cli.say import say_error, say_problem, say_warning
from site_builder.errors import UsageError
from site_builder.settings import Project
from site_builder.support.text import count


@click.command("export")
@click.option("--format", "kind", required=True, type=click.Choice(["kernelindex", "jsonl", "csv"]))
@click.option(
    "-o",
    "--output",
    "target",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Where to write. The default is standard output.",
)
@project_options_without_output
def command(project: Project, kind: str, target: Path | None) -> None:
    """Write the results that stand on the site.

    Outdated results, and those of failed cells, are left out and named. A wrong result leaves
    marked as wrong, without a time.
    """
    from site_builder.commands.export import WRITERS, gather_export, save_export

    if target and target.resolve().is_relative_to(project.results):
        raise UsageError(f"{target}: It is inside the results folder. Give -o a file elsewhere.")
    results, left_out, damage = gather_export(project)
    for problem in damage:
        say_problem(problem)
    for line in left_out:
        say_warning(line)
    if not results:
        say_error("There are no results to export. Run `build` or `import`.")
        raise SystemExit(1)
    data = WRITERS[kind](results)
    if target is None or target == Path("-"):
        click.echo(data, nl=False)
        return
    save_export(target, data)
    written = sum(result.leads_rounds for result in results)
    click.echo(f"Wrote {count(written, 'result')} to {target}.", err=True)
