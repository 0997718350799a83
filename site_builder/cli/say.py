"""Printing text that may have come from a cell or from a stranger's file."""

import os
import re
from pathlib import Path

import click

from site_builder.errors import Diagnostic

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """Text that cannot steer the terminal."""
    return _CONTROLS.sub("\ufffd", text)


def typed(path: Path) -> str:
    """A path as one would type it here."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("../..") else relative


def say(text: str) -> None:
    click.echo(plain(text))


def say_error(text: str) -> None:
    click.echo(f"{click.style('error:', fg='red', bold=True)} {plain(text)}", err=True)


def say_warning(text: str) -> None:
    click.echo(f"{click.style('warning:', fg='yellow', bold=True)} {plain(text)}", err=True)


def say_problem(problem: Diagnostic) -> None:
    if problem.error:
        say_error(str(problem))
    else:
        say_warning(str(problem))
