"""`site-builder init`."""

import shlex
from pathlib import Path

import click


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
def command(folder: Path) -> None:
    """Start a site in DIR, or here. No file is overwritten."""
    from site_builder.commands.init import start_site

    for line in start_site(folder):
        click.echo(line)
    move = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    click.echo(f"\nNext: {move}site-builder serve")
