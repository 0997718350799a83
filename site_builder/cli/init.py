"""`site-builder init`."""

import shlex
from pathlib import Path

import click


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
def command(folder: Path) -> None:
    """Start a site in DIR, or here. No file is overwritten."""
    from site_builder.commands.init import start_site

    project, files, package, workflow_lacks_source = start_site(folder)
    for name in files.created:
        click.echo(f"Created {folder / name}")
    for name in files.kept:
        click.echo(f"Kept    {folder / name} (it exists)")
    if ".gitignore" in files.kept and files.created:
        results, output = map(project.relative, (project.results, project.output))
        click.echo(f"\nCheck that .gitignore lists /{results}/ and /{output}/.")
    if package and any(name.endswith(".py") for name in files.created):
        click.echo(f"\nThe cells depend on this repository's package, {package.name}.")
    if workflow_lacks_source:
        click.echo(
            "\nBefore you push to GitHub, set the repository variable "
            "SITE_BUILDER_SOURCE\nto a git or wheel URL of site-builder."
        )
    move = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    click.echo(f"\nNext: {move}site-builder serve")
