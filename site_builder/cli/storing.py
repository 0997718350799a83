"""`site-builder import`, `export` and `prune`."""

from pathlib import Path

import click

from site_builder.cli.options import project_options, project_options_without_output
from site_builder.cli.progress import Progress
from site_builder.cli.say import say, say_error, say_problem, say_warning
from site_builder.errors import Diagnostic, UsageError
from site_builder.limits import megabytes
from site_builder.settings import Project, project_around
from site_builder.support.text import count


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--credit", default="", metavar="TEXT", help="Whom to credit for foreign files.")
@click.option("--license", "licence", default="", metavar="NAME", help="Their licence.")
@project_options
def import_command(project: Project, paths: tuple[str, ...], credit: str, licence: str) -> None:
    """Add results from elsewhere to the store.

    A PATH is another store, one run's folder, a published site or page (a path or a URL), a
    folder of files, or a file: kernels-benchmarks records, `kernels benchmark` JSON, KernelBench
    timings, FlashInfer-Bench traces, KernelIndex manifests, the CSV of Liger or Triton, or the JSON
    of Google Benchmark, pytest-benchmark or nvbench. Each is taken whole or not at all.
    """
    from site_builder.commands.import_ import import_all

    def waiting() -> None:
        click.echo("Waiting for another command to finish with the results folder.", err=True)

    given = click.get_current_context().params
    if not (given["cells_folder"] or given["results_folder"]):
        here, project = project.root, project_around(project)
        if project.root != here:
            say(f"Importing into {project.results}.")
    added, refused = 0, 0
    for outcome in import_all(project, paths, {"credit": credit, "license": licence}, waiting):
        if isinstance(outcome, Diagnostic):
            if outcome.error:
                refused += 1
            say_problem(outcome)
            continue
        added += outcome.added + outcome.matches_added
        say(str(outcome))
        for note in outcome.notes:
            say_warning(note)
    if added:
        say("Next: site-builder build --no-run")
    if refused:
        click.echo(f"Nothing was taken from {count(refused, 'source')}.", err=True)
        raise SystemExit(1)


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
def export_command(project: Project, kind: str, target: Path | None) -> None:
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
def prune_command(
    project: Project, keep: int, days: int | None, chosen: tuple[str, ...], dry_run: bool
) -> None:
    """Remove old runs and matches, and unused environments and native builds.

    A run that a page shows is never removed, nor is the match that ranks it.
    """
    from site_builder.commands.prune import PruneOptions, prune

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
