"""Starting a site in a folder."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from site_builder.commands.init.source import installed_from, is_public
from site_builder.commands.init.starter import WORKFLOW, StarterFiles, write_starter
from site_builder.errors import UsageError
from site_builder.settings import Project, load_project


class NewSite(NamedTuple):
    project: Project
    files: StarterFiles
    workflow_lacks_source: bool
    """The new workflow cannot install the builder until the user says from where."""


def start_site(folder: Path) -> NewSite:
    source = installed_from()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(folder):
            project = load_project()
        files = write_starter(project, source)
    except OSError as error:
        place = os.path.relpath(error.filename or folder)
        raise UsageError(
            f"{place}: It cannot be created: {error.strerror}. "
            "Move what is in the way, or name another folder, and run `init` again."
        ) from None
    return NewSite(project, files, WORKFLOW in files.created and not is_public(source))
