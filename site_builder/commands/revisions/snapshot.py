"""The project as it was at a revision, written to a scratch folder by an index of its own."""

import os
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from site_builder.commands.revisions.git import SUBMODULE, Repository
from site_builder.errors import Diagnostic, UsageError
from site_builder.model.job import HARNESS, Bundle, Job
from site_builder.model.run import Revision
from site_builder.plan.inputs import joined
from site_builder.settings import Project
from site_builder.support.git import GitFailed, git
from site_builder.support.ignore import GitIgnore

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LFS_POINTER_BYTES = 1024
_LINK = "120000"
# With these, git would leave files out, write to the repository, or run the user's programs.
_PLAIN = (
    *("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"),
    *("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}"),
    *("-c", "submodule.recurse=false"),
)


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

    def share_harness(self, jobs: Iterable[Job]) -> None:
        """Once today's cells have no copy of it, a revision's would check and time otherwise."""
        harnesses = [each for job in jobs for each in job.local_sources if each.name == HARNESS]
        if harnesses and all(each.protocol for each in harnesses):
            self.project = replace(self.project, ignores_harness_copy=True)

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
        if file.size < _LFS_POINTER_BYTES and bundle.read(file).startswith(_LFS_POINTER):
            raise UsageError(
                f"{name}: In {where} it is a Git LFS pointer, and not the file. "
                "Run `git lfs install`, `git lfs fetch --all` and `git lfs checkout`."
            )


def check_out(
    repository: Repository, sha: str, folder: Path, without: Sequence[Path] = ()
) -> Iterator[Diagnostic]:
    """With its submodules, giving a warning for each that was never fetched.

    `without` has folders of the working tree that are not needed.
    """
    tree = git(repository.top, "ls-tree", "-r", "-z", sha)
    entries = [line.partition("\t") for line in tree.split("\0") if line]
    unwanted = tuple(f"{os.path.relpath(path, repository.top)}/" for path in without)
    names = [name for _, _, name in entries if not name.startswith(unwanted)]
    _write_files(repository, sha, folder, names)
    for about, _, name in entries:
        mode, _, commit = about.split()
        if mode == _LINK and (folder / name).is_symlink():
            _keep_inside(folder / name, repository.top, folder)
        elif mode == SUBMODULE and (repository.top / name / ".git").exists():
            yield from _check_out_submodule(repository.top / name, commit, folder / name)
        elif mode == SUBMODULE:
            cause = f"This submodule is not checked out, so {sha[:7]} is measured without it."
            remedy = "If a cell needs it, run `git submodule update --init --recursive`."
            yield Diagnostic(name, cause, remedy, error=False)


def _write_files(repository: Repository, sha: str, folder: Path, names: list[str]) -> None:
    # Laid out as a linked worktree, so that git can say what it tracks and ignores there.
    (folder / ".git").mkdir(parents=True, exist_ok=True)
    (folder / ".git/HEAD").write_text(sha)
    (folder / ".git/commondir").write_bytes(os.fsencode(repository.own_path("config").parent))
    index = str(folder / ".git/index")
    options = [*_PLAIN, f"--git-dir={repository.own_path('.')}", f"--work-tree={folder}"]
    git(folder, *options, "read-tree", sha, GIT_INDEX_FILE=index)
    listing = b"".join(os.fsencode(name) + b"\0" for name in names)
    try:
        git(folder, *options, "checkout-index", "-z", "--stdin", data=listing, GIT_INDEX_FILE=index)
    except GitFailed as error:
        remedy = f"If they are in Git LFS, run `git lfs fetch origin {sha}`."
        raise UsageError(f"{sha[:7]}: Its files cannot be written. {remedy}\n{error}") from None


def _keep_inside(link: Path, top: Path, folder: Path) -> None:
    """An absolute link into the working tree would give every revision today's file."""
    target = link.readlink()
    if target.is_relative_to(top):
        link.unlink()
        link.symlink_to(folder / target.relative_to(top))


def _check_out_submodule(place: Path, sha: str, folder: Path) -> Iterator[Diagnostic]:
    try:
        yield from check_out(Repository(place), sha, folder)
    except GitFailed:
        shown = os.path.relpath(place)
        raise UsageError(
            f"{shown}: This submodule lacks the commit {sha[:7]}. "
            f"Run `git -C {shlex.quote(shown)} fetch origin {sha}`."
        ) from None
