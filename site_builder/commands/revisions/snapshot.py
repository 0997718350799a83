"""The project as it was at a revision, in a scratch folder."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from site_builder.commands.revisions.checkout import check_out
from site_builder.commands.revisions.git import Repository
from site_builder.errors import Diagnostic, UsageError
from site_builder.model.job import HARNESS, Bundle, Job
from site_builder.model.run import Revision
from site_builder.plan.inputs import joined
from site_builder.settings import Project
from site_builder.support.ignore import GitIgnore

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LFS_POINTER_BYTES = 1024


class Snapshot:
    """Each file has its whole path below `scratch`, so that `..` leads to the same neighbours."""

    def __init__(self, today: Project, repository: Repository, scratch: Path) -> None:
        self._today, self._repository, self._scratch = today, repository, scratch
        self._gitignore = GitIgnore(repository.top)
        folders = ("root", "cells", "results", "output")
        self.project = replace(today, **{n: self._place(getattr(today, n)) for n in folders})

    def check_out(self, revision: Revision) -> list[Diagnostic]:
        top, written = self._place(self._repository.top), (self._today.results, self._today.output)
        problems = list(check_out(self._repository, revision.sha, top, without=written))
        self.project.cells.mkdir(parents=True, exist_ok=True)
        return problems

    def borrow_untracked(self, jobs: Iterable[Job]) -> None:
        """Link today's files that no revision holds: ignored ones, and those from elsewhere."""
        for path in self._lacking(job.files() for job in jobs):
            if not path.is_relative_to(self._repository.top) or self._gitignore.ignores(path):
                self._place(path).parent.mkdir(parents=True, exist_ok=True)
                self._place(path).symlink_to(path)

    def borrow_cells(self, jobs: Iterable[Job]) -> None:
        """Take today's cells and harness, and those of their inputs that the revision lacks."""
        jobs = list(jobs)
        sources = (source for job in jobs for source in job.local_sources)
        harnesses = {each.path for each in sources if each.name == HARNESS and not each.protocol}
        for folder in (self._today.cells, *(joined(self._today.root, path) for path in harnesses)):
            if folder.is_dir() and folder.is_relative_to(self._repository.top):
                self._replace(folder)
        for path in self._lacking([job.script, *job.inputs] for job in jobs):
            self._place(path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, self._place(path))

    def require_own_packages(self, jobs: Iterable[Job]) -> None:
        """An absolute path would lead every revision to today's code, and show no change."""
        for job in jobs:
            for source in job.local_sources:
                path = joined(self.project.root, source.path)
                is_todays = path.is_relative_to(self._repository.top)
                if source.name and is_todays and not path.is_relative_to(self._scratch):
                    raise UsageError(
                        f"{job.script}: It names {source.name} by an absolute path, which leads to "
                        "the working tree from every revision. Write it from the script's folder."
                    )

    def _replace(self, folder: Path) -> None:
        """Without what git ignores today, which the revision's own rules might publish."""

        def ignored(parent: str, names: list[str]) -> list[str]:
            paths = (Path(parent, name) for name in names)
            return [p.name for p in paths if self._gitignore.ignores(p)]

        copy = self._place(folder)
        if copy.is_symlink():
            copy.unlink()
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(folder, copy, symlinks=True, ignore=ignored)

    def _place(self, path: Path) -> Path:
        return self._scratch / path.relative_to(path.anchor)

    def _lacking(self, groups: Iterable[Iterable[str]]) -> Iterator[Path]:
        names = sorted({name for group in groups for name in group})
        paths = (joined(self._today.root, name) for name in names)
        return (path for path in paths if path.is_file() and not os.path.lexists(self._place(path)))


def require_real_files(bundle: Bundle, where: str) -> None:
    """Git LFS leaves a pointer in place of a file that it has not fetched."""
    for name, file in bundle.job.files().items():
        if file.size < _LFS_POINTER_BYTES:
            content = bundle.contents[file.digest]
            data = content if isinstance(content, bytes) else content.read_bytes()
            if data.startswith(_LFS_POINTER):
                raise UsageError(
                    f"{name}: In {where} it is a Git LFS pointer, and not the file. "
                    "Run `git lfs install`, `git lfs fetch --all` and `git lfs checkout`."
                )
