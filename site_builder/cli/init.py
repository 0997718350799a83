"""`site-builder init`."""

import contextlib
import os
import shlex
from pathlib import Path

import click

from site_builder.errors import UsageError


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
def command(folder: Path) -> None:
    """Start a site in DIR, or here. No file is overwritten."""
    from site_builder.commands.init.source import installed_from, is_public
    from site_builder.commands.init.write import WORKFLOW, write_starter
    from site_builder.settings import load_project

    source = installed_from()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(folder):
            project = load_project()
        started = write_starter(project, source)
    except OSError as error:
        place = os.path.relpath(error.filename or folder)
        raise UsageError(
            f"{place}: It cannot be created: {error.strerror}. "
            "Move what is in the way, or name another folder, and run `init` again."
        ) from None
    for name in started.created:
        click.echo(f"Created {folder / name}")
    for name in started.kept:
        click.echo(f"Kept    {folder / name} (it exists)")
    if ".gitignore" in started.kept and started.created:
        results, output = map(project.relative, (project.results, project.output))
        click.echo(f"\nCheck that .gitignore lists /{results}/ and /{output}/.")
    if WORKFLOW in started.created and not is_public(source):
        click.echo(
            "\nBefore you publish on GitHub Pages, set the repository variable "
            "SITE_BUILDER_SOURCE\nto a git or wheel URL of site-builder."
        )
    move = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    click.echo(f"\nNext: {move}site-builder serve")
