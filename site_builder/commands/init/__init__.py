"""Starting a site in a folder."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from site_builder.commands.init.package import Package, find_package
from site_builder.commands.init.source import installed_from, is_public
from site_builder.commands.init.starter import GATE_WORKFLOW, WORKFLOW, StarterFiles, write_starter
from site_builder.errors import UsageError
from site_builder.settings import Project, load_project


class NewSite(NamedTuple):
    project: Project
    files: StarterFiles
    package: Package | None
    workflow_lacks_source: bool
    """A new workflow cannot install the builder until the user says from where."""


def start_site(folder: Path) -> NewSite:
    source = installed_from()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(folder):
            project = load_project()
        package = find_package(project.root)
        files = write_starter(project, source, package)
    except OSError as error:
        place = os.path.relpath(error.filename or folder)
        raise UsageError(
            f"{place}: It cannot be created: {error.strerror}. "
            "Move what is in the way, or name another folder, and run `init` again."
        ) from None
    has_new_workflow = WORKFLOW in files.created or GATE_WORKFLOW in files.created
    return NewSite(project, files, package, has_new_workflow and not is_public(source))
