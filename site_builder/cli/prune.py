"""`site-builder prune`."""

import contextlib

import click

from site_builder.cli.options import project_options
from site_builder.cli.progress import Progress
from site_builder.cli.say import say, say_problem
from site_builder.commands.build.project_state import require_site
from site_builder.commands.prune import find_prunable, remove_prunable, size_of
from site_builder.limits import megabytes
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.support import locks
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
@click.option("--dry-run", is_flag=True, help="List what would go, and remove nothing.")
@project_options
def command(project: Project, keep: int, dry_run: bool) -> None:
    """Remove old runs and unused environments.

    A run that a page shows is never removed.
    """
    require_site(project)
    verb = "Would remove" if dry_run else "Removed"
    with contextlib.ExitStack() as held:
        for folder in () if dry_run else (project.results, project.cache):
            held.enter_context(locks.hold(folder, Progress(project).waiting))
        prunable = find_prunable(project, keep)
        folders = [Store(project.results).folder(run.id) for run in prunable.runs]
        size = sum(map(size_of, (*folders, *prunable.inputs, *prunable.environments)))
        if not dry_run:
            remove_prunable(project, prunable)
    for problem in prunable.problems:
        say_problem(problem)
    for run in prunable.runs:
        say(f"{verb} run {run.id} of {run.key}")
    for folder in prunable.environments:
        say(f"{verb} {folder}")
    say(
        f"{verb} {count(len(prunable.runs), 'run')}, {count(len(prunable.inputs), 'input')} and "
        f"{count(len(prunable.environments), 'environment')} ({megabytes(size)})."
    )
