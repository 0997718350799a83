"""`site-builder init` and `serve`."""

import functools
import shlex
from pathlib import Path

import click

from site_builder.cli.options import pages_argument, project_options, run_options
from site_builder.cli.progress import Progress
from site_builder.cli.say import say, say_error, say_warning
from site_builder.model.job import RunOptions
from site_builder.settings import Project, load_project

_SAY = {"error": say_error, "warning": say_warning, "news": say}


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
def init_command(folder: Path) -> None:
    """Start a site in DIR, or here. No file is overwritten."""
    from site_builder.commands.init import start_site

    for line in start_site(folder):
        click.echo(line)
    move = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    click.echo(f"\nNext: {move}site-builder serve")


@click.command("serve")
@pages_argument
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The port on 127.0.0.1; 0 takes any.  [default: 8000, or any if that is in use]",
)
@run_options
@project_options
def serve_command(
    project: Project, pages: tuple[str, ...], port: int | None, run: RunOptions
) -> None:
    """Preview the site on loopback, and rebuild it as you edit.

    Name pages or folders to run only those, with the cells that they need.
    """
    from site_builder.commands.build import BuildOptions
    from site_builder.commands.serve.server import serving
    from site_builder.commands.serve.session import PreviewSession

    given = click.get_current_context().params
    folders = (given[f"{name}_folder"] for name in ("cells", "results", "output"))
    load = functools.partial(load_project, *folders)
    with serving(project, port) as server:
        try:
            say(f"Serving {server.url} (Ctrl-C stops it)")
            PreviewSession(load, BuildOptions(pages=pages, run=run), server, Progress, _SAY).run()
        except KeyboardInterrupt:
            say("Stopped. Finished runs are kept.")
