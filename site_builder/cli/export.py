"""`site-builder export`."""

from pathlib import Path

import click

from site_builder.cli.options import project_options_without_output
from site_builder.cli.say import say_error, say_problem, say_warning
from site_builder.errors import UsageError
from site_builder.settings import Project
from site_builder.support.files import write_atomically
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
    from site_builder.commands.build import current_site
    from site_builder.formats.exporters.selection import current_results
    from site_builder.formats.exporters.writers import WRITERS
    from site_builder.store import Store
    from site_builder.store.index import Index

    if target and target.resolve().is_relative_to(project.results):
        raise UsageError(f"{target}: It is inside the results folder. Give -o a file elsewhere.")
    store = Store(project.results)
    results, left_out = current_results(current_site(project), store)
    for damage in store.load(Index(project).verified)[1]:
        say_problem(damage)
    for line in left_out:
        say_warning(line)
    if not results:
        say_error("There are no results to export. Run `build` or `import`.")
        raise SystemExit(1)
    data = WRITERS[kind](results)
    if target is None or target == Path("-"):
        click.echo(data, nl=False)
        return
    _save(target, data)
    click.echo(f"Wrote {count(len(results), 'result')} to {target}.", err=True)


def _save(target: Path, data: bytes) -> None:
    try:
        # A rename would replace a pipe or a device, such as /dev/stdout, with a file.
        if target.exists() and not target.is_file():
            target.write_bytes(data)
        else:
            write_atomically(target.resolve(), data)
    except OSError as error:
        message = f"{target}: It cannot be written: {error.strerror}. Give -o another file."
        raise UsageError(message) from None
