"""`site-builder run`."""

import sys
from pathlib import Path

import click

from site_builder.cli import judging
from site_builder.cli.options import chosen_via, run_options, via_option, workload_option
from site_builder.cli.say import say_error, typed
from site_builder.model.job import RunOptions


@click.command("run")
@click.argument("target")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, file_okay=False, resolve_path=True),
    metavar="DIR",
    help="Also write its pages, as a site.",
)
@workload_option
@run_options
@via_option
def command(
    target: str, as_json: bool, output: Path | None, run: RunOptions, via: tuple[str, ...]
) -> None:
    """Check and time a script, a kernel's folder or a kernel on the Hub, with no project.

    A kernel's folder has benchmarks/ and build/. A Hub id has a version, as in
    kernels-community/activation@v1. Exits with 1 if a result is wrong or the script fails.
    """
    from site_builder.commands import run as running
    from site_builder.commands.build import BuildOptions
    from site_builder.commands.run.targets import project_of
    from site_builder.report.run import run_json, run_text

    project, run = project_of(target, run)
    options = BuildOptions(run=run, via=chosen_via(project, via))
    with judging.progress_on_stderr(project) as progress:
        found = running.run(project, options, output, progress)
    if as_json:
        click.echo(run_json(found.runs, found.tables))
    elif found.tables:
        click.echo(run_text(found.tables))
    if output:
        click.echo(f"Wrote {typed(output / 'index.html')}", err=True)
    failures = [each.reason for each in found.runs if each.outcome != "passed"]
    rows = (row for t in found.tables for e in t.ranking.entries for row in e.measurements.values())
    if not failures and not any(row.ok for row in rows):
        failures = ["Nothing was timed. A script must call `run_benchmark`."]
    for reason in failures:
        say_error(f"{target}: {reason}")
    sys.exit(1 if failures else 0)
