"""`site-builder prune`."""

import click

from site_builder.cli.options import project_options
from site_builder.cli.progress import Progress
from site_builder.cli.say import say, say_problem
from site_builder.commands.prune import PruneOptions, prune
from site_builder.limits import megabytes
from site_builder.settings import Project
from site_builder.support.text import count


@click.command("prune")
@click.option(
    "--keep",
    type=click.IntRange(min=1),
    default=10,
    show_default=True,
    metavar="N",
    help="Keep the latest N runs of each cell on each machine.",
)
@click.option(
    "--older-than",
    "days",
    type=click.IntRange(min=0, max=100_000),
    metavar="DAYS",
    help="Keep every newer run. Of the older, keep one a week, and both ends of each step.",
)
@click.option(
    "--keep-run", "chosen", multiple=True, metavar="ID", help="Keep this run. May be repeated."
)
@click.option("--dry-run", is_flag=True, help="List what would go, and remove nothing.")
@project_options
def command(
    project: Project, keep: int, days: int | None, chosen: tuple[str, ...], dry_run: bool
) -> None:
    """Remove old runs and matches, and unused environments and native builds.

    A run that a page shows is never removed, nor is the match that ranks it.
    """
    prunable = prune(project, PruneOptions(keep, chosen, days, dry_run), Progress(project).waiting)
    verb = "Would remove" if dry_run else "Removed"
    for problem in prunable.problems:
        say_problem(problem)
    for run in prunable.runs:
        say(f"{verb} run {run.id} of {run.key}")
    for match in prunable.matches:
        say(f"{verb} match {match.id} of {match.title}")
    for folder in (*prunable.environments, *prunable.native_builds):
        say(f"{verb} {folder}")
    if prunable.revisions:
        say(f"{verb} the runs and matches of `diff` and `bisect`")
    amounts = [count(len(prunable.runs), "run"), count(len(prunable.inputs), "input")]
    if prunable.matches:
        amounts.append(count(len(prunable.matches), "match", "matches"))
    if prunable.native_builds:
        amounts.append(count(len(prunable.native_builds), "native build"))
    environments = count(len(prunable.environments), "environment")
    say(f"{verb} {', '.join(amounts)} and {environments} ({megabytes(prunable.size)}).")
