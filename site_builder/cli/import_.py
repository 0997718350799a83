"""`site-builder import`."""

import click

from site_builder.cli.options import project_options
from site_builder.cli.say import say, say_problem, say_warning
from site_builder.errors import Diagnostic
from site_builder.settings import Project, project_around
from site_builder.support.text import count


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--credit", default="", metavar="TEXT", help="Whom to credit for foreign files.")
@click.option("--license", "licence", default="", metavar="NAME", help="Their licence.")
@project_options
def command(project: Project, paths: tuple[str, ...], credit: str, licence: str) -> None:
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
