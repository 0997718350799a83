"""`site-builder build`."""

import sys
from typing import Any

import click

from site_builder.cli.options import (
    chosen_via,
    pages_argument,
    project_options,
    ray_option,
    rounds_option,
    run_options,
    via_option,
)
from site_builder.cli.progress import Progress
from site_builder.cli.say import say, say_error, typed
from site_builder.commands.build import BuildOptions, BuildResult, build
from site_builder.settings import Project
from site_builder.support.grouping import grouped
from site_builder.support.text import count

_MOST_LISTED = 20


@click.command("build")
@pages_argument
@click.option("--rerun", is_flag=True, help="Run the cells even if they are current.")
@rounds_option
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
@run_options
@via_option
@ray_option
@project_options
def command(project: Project, **choices: Any) -> None:
    """Run the cells and play the matches that are out of date, and write the site.

    Name pages or folders to run only those, with the cells that they need.
    """
    choices["via"] = chosen_via(project, **choices)
    options = BuildOptions(**choices)
    if options.no_run and (
        options.rerun or options.upgrade or options.rounds > 1 or options.is_remote
    ):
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
        more = f" and {len(keys) - 1} more" if len(keys) > 1 else ""
        say(f"skipped {keys[0]}{more}: {reason}")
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
