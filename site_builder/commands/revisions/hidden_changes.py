"""Refusing a change that no job would show, and that would so pass for no change."""

import os
from pathlib import Path

from site_builder.commands.revisions.git import SUBMODULE, Repository
from site_builder.errors import UsageError
from site_builder.execute.pythons import system_python
from site_builder.model.job import is_doc_or_test
from site_builder.model.run import Revision
from site_builder.settings import Project


def refuse_hidden_changes(
    project: Project, repository: Repository, old: Revision, new: Revision | None, system_env: bool
) -> None:
    """Without `new`, they are the working tree's."""
    shared = _system_folders() if system_env else []
    for name, mode in repository.changes(old, new).items():
        path = repository.top / name
        if mode == SUBMODULE and not (path / ".git").exists():
            raise UsageError(
                f"{name}: This submodule changed, but it is not checked out, so the change "
                "cannot be measured. Run `git submodule update --init --recursive`."
            )
        inside = (path.relative_to(folder) for folder in shared if path.is_relative_to(folder))
        is_code = any(not is_doc_or_test(each.as_posix()) for each in inside)
        if is_code and not any(map(path.is_relative_to, (project.cells, project.results))):
            raise UsageError(
                f"{name}: It changed, but under --system-env both sides would use the version "
                "that the Python on PATH has. Leave that option out, and name the package in the "
                "cell's [tool.uv.sources]."
            )


def names_folder(code: str, folder: Path) -> bool:
    """Whether the code has its absolute path, or the name of a variable that holds it."""
    variables = (name for name, value in os.environ.items() if value.startswith(str(folder)))
    quoted = (f"{quote}{name}{quote}" for name in variables for quote in "'\"")
    return any(text in code for text in (str(folder), *quoted))


def _system_folders() -> list[Path]:
    """Those from which the Python on PATH takes code, or from which it was installed."""
    system = system_python()
    searched = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return [Path(folder).resolve() for folder in (*searched, *(system.folders if system else ()))]
