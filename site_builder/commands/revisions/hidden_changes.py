"""Refusing a change that no job would show, and that would so pass for no change.

Only the machine that runs a cell knows its packages and its variables, so that machine is asked.
"""

import contextlib
import os
import re
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

from site_builder.commands.init.package import find_package
from site_builder.commands.revisions.git import SUBMODULE, Repository
from site_builder.errors import SourceError, UsageError
from site_builder.execute.interface import Executor
from site_builder.model.conditions import SET
from site_builder.model.job import Bundle, Job, is_doc_or_test
from site_builder.model.requirements import name_of
from site_builder.model.run import Revision
from site_builder.plan.inputs import NATIVE, joined
from site_builder.settings import Project
from site_builder.support.git import git
from site_builder.support.ignore import GitIgnore

_COMPILED = {*NATIVE, ".pyx", ".rs"}


def refuse_hidden_changes(
    project: Project,
    repository: Repository,
    ends: tuple[Revision, Revision | None],
    jobs: Collection[Job],
    executor: Executor,
) -> None:
    """Without a second end, the changes are the working tree's."""
    changed = list(_changed_files(repository, ends))
    _refuse_prebuilt(project, [repository.top / name for name in changed], jobs)
    changed_by: dict[str, str] = {}
    carried = [_carried(job, project) for job in jobs if job.options.system_env]
    package_in = cache(_package_in)
    for name in changed:
        path = repository.top / name
        places = {path, *path.parents}
        if {project.cells, project.results} & places or all(own & places for own in carried):
            continue
        for folder in path.parents[: len(Path(name).parts)]:
            inside = path.relative_to(folder).as_posix()
            if not is_doc_or_test(inside):
                subjects = filter(None, (folder, package_in(folder), _module(folder, inside)))
                changed_by |= {f"installed:{subject}": name for subject in subjects}
    declared = {job.settings.env for job in jobs}
    if found := next((n for env in declared for n in _that_hold(changed_by, executor, env)), None):
        raise UsageError(
            f"{changed_by[found]}: It changed, but under --system-env both sides would use the "
            "version that the Python on PATH has. Leave that option out, and name the package in "
            "each cell's [tool.uv.sources]."
        )


def _refuse_prebuilt(project: Project, changed: Collection[Path], jobs: Collection[Job]) -> None:
    """No revision holds a library that was built in place, so both sides would load today's."""
    gitignore, loaded, rebuilt = GitIgnore(project.root), [], set[Path]()
    for job in jobs:
        libraries = (name for name in job.inputs if name.endswith(".so"))
        if own := [name for name in libraries if gitignore.ignores(joined(project.root, name))]:
            loaded.append((job.key, own[0]))
        else:
            rebuilt |= _carried(job, project)
    for path in changed if loaded else ():
        if path.suffix in _COMPILED and not rebuilt & {path, *path.parents}:
            key, library = loaded[0]
            raise UsageError(
                f"{project.relative(path)}: It changed, but on both sides {key} would load "
                f"{library} as it is built now. Have the cell build it, with load_native or as a "
                "package in [tool.uv.sources], or name only the other pages."
            )


def _changed_files(repository: Repository, ends: tuple[Revision, Revision | None]) -> Iterator[str]:
    """Of a submodule that changed, all count."""
    for name, mode in repository.changes(*ends).items():
        if mode != SUBMODULE:
            yield name
        elif (repository.top / name / ".git").exists():
            files = git(repository.top / name, "ls-files", "-z", "--recurse-submodules")
            yield from (f"{name}/{file}" for file in files.split("\0") if file)
        else:
            raise UsageError(
                f"{name}: This submodule changed, but it is not checked out, so the change "
                "cannot be measured. Run `git submodule update --init --recursive`."
            )


def names_folder(bundle: Bundle, folder: Path, executor: Executor) -> bool:
    """Whether the code has its absolute path, or the name of a variable that holds it."""
    quoted = {f"leads:{name}={folder}" for name in re.findall(r"""['"](\w+)['"]""", bundle.code)}
    return str(folder) in bundle.code or any(_that_hold(quoted, executor, bundle.job.settings.env))


def _that_hold(names: Collection[str], executor: Executor, env: Collection[str]) -> Iterator[str]:
    """Of conditions, on any node. Each remembers its answers, so one round trip serves all."""
    (machine,) = executor.machines
    executor.observe(machine, dict.fromkeys(names, SET), env)
    return (name for name in names if executor.observe(machine, {name: SET}, env)[name] == SET)


def _carried(job: Job, project: Project) -> set[Path]:
    """The files and folders of which a cell gets each side's own."""
    packages = (source.path for source in job.local_sources)
    return {joined(project.root, name) for name in (*job.inputs, *packages)}


def _package_in(folder: Path) -> str:
    with contextlib.suppress(SourceError, UsageError):
        if package := find_package(folder):
            return name_of(package.name)
    return ""


def _module(folder: Path, inside: str) -> str:
    """The file's path below a folder on Python's path, if `folder` could be copied to one."""
    is_any_projects = "/" not in inside and (inside == "setup.py" or not inside.endswith(".py"))
    return "" if is_any_projects or os.path.lexists(folder / "__init__.py") else inside
