"""`site-builder build`, `run` and `status`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from site_builder.cli import options as shared
from site_builder.cli.progress import Progress, progress_on_stderr
from site_builder.cli.say import say, say_error, say_problem, typed
from site_builder.commands.build import BuildResult, build
from site_builder.model.job import RunOptions
from site_builder.model.page import CellKey
from site_builder.model.record import titles
from site_builder.settings import Project
from site_builder.support.grouping import grouped
from site_builder.support.text import count, first_few

if TYPE_CHECKING:
    from site_builder.commands.status import ProjectStatus

_MOST_LISTED = 20


@click.command("build")
@shared.pages_argument
@click.option("--rerun", is_flag=True, help="Run the cells even if they are current.")
@shared.rounds_option
@click.option("--no-run", is_flag=True, help="Write the site from the stored runs alone.")
@click.option("--no-match", is_flag=True, help="Leave out the matches, and so the ranks.")
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Run N cells marked `parallel` at once.",
)
@click.option("--upgrade", is_flag=True, help="Resolve packages anew, and run where they changed.")
@shared.run_options
@shared.via_option
@shared.ray_option
@shared.project_options
def build_command(project: Project, **choices: Any) -> None:
    """Run the cells and play the matches that are out of date, and write the site.

    Name pages or folders to run only those, with the cells that they need.
    """
    options = shared.build_options(project, **choices)
    wants_runs = options.rerun or options.upgrade or options.rounds > 1 or options.is_remote
    if options.no_run and wants_runs:
        raise click.UsageError("--no-run rules out --rerun, --rounds, --upgrade, --via and --ray.")
    with Progress(
        project, name_machines=options.is_remote, match_follows=not options.no_match
    ) as progress:
        result = build(project, options, progress)
    _summarise(project, result)
    sys.exit(0 if result.ok else 1)


def _summarise(project: Project, result: BuildResult) -> None:
    skipped = grouped((reason, str(key)) for key, reason in result.skipped.items())
    for reason, keys in list(skipped.items())[:_MOST_LISTED]:
        say(f"skipped {first_few(keys)}: {reason}")
    for key, reason in result.failed.items():
        say_error(f"{key}: {reason}")
    broken = {problem.path for problem in result.problems if problem.error}
    counts = {
        "ran": result.runs,
        "current": result.reused,
        "skipped": len(result.skipped),
        "not run": len(result.not_run),
        "failed": len(result.failed),
        "with errors": len(broken),
    }
    tally = ", ".join(f"{n:,} {word}" for word, n in counts.items() if n or word == "ran")
    if result.matches:
        tally += f"; played {count(result.matches, 'match', 'matches')}"
    front = typed(project.output / "index.html")
    state = "Wrote" if result.rewritten else "Nothing changed in"
    say(f"{tally}. {state} {count(result.pages, 'page')}: {front}")


@click.command("run")
@click.argument("target")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@shared.output_option
@shared.workload_option
@shared.run_options
@shared.via_option
def run_command(
    target: str, as_json: bool, output: Path | None, run: RunOptions, via: tuple[str, ...]
) -> None:
    """Check and time a script, a kernel's folder or a kernel on the Hub, with no project.

    A kernel's folder has benchmarks/ and build/. A Hub id has a version, as in
    kernels-community/activation@v1. Exits with 1 if a result is wrong or the script fails.
    """
    from site_builder.commands import run as running
    from site_builder.report.run import run_json, run_text

    project, run = running.project_of(target, run)
    options = shared.build_options(project, via, run=run)
    with progress_on_stderr(project) as progress:
        runs, tables = running.run(project, options, output, progress)
    if as_json:
        click.echo(run_json(runs, tables))
    elif tables:
        click.echo(run_text(tables))
    if output:
        click.echo(f"Wrote {typed(output / 'index.html')}", err=True)
    failures = [each.reason for each in runs if each.outcome != "passed"]
    rows = (row for t in tables for e in t.ranking.entries for row in e.measurements.values())
    if not failures and not any(row.ok for row in rows):
        failures = ["Nothing was timed. A script must call `run_benchmark`."]
    for reason in failures:
        say_error(f"{target}: {reason}")
    sys.exit(1 if failures else 0)


@click.command("status")
@shared.pages_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@shared.rounds_option
@shared.run_options
@shared.via_option
@shared.ray_option
@shared.project_options
def status_command(project: Project, as_json: bool, **choices: Any) -> None:
    """Say what `build` would run, and why."""
    from site_builder.commands.status import find_status

    options = shared.build_options(project, **choices)
    with progress_on_stderr(project) as progress:
        status = find_status(project, options, progress)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(status)).decode())
    else:
        _show(status, name_machines=options.is_remote)
    sys.exit(1 if any(problem.error for problem in status.problems) else 0)


def _show(status: "ProjectStatus", *, name_machines: bool) -> None:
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
