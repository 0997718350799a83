"""Writing a revision's files to a scratch folder, by an index of its own."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from site_builder.commands.revisions.git import SUBMODULE, GitFailed, Repository, git
from site_builder.errors import Diagnostic, UsageError

_LINK = "120000"
# With these, git would leave files out, write to the repository, or run the user's programs.
_PLAIN = [
    word
    for setting in (
        "core.sparseCheckout=false",
        "core.splitIndex=false",
        "core.fsmonitor=false",
        f"core.hooksPath={os.devnull}",
        "submodule.recurse=false",
    )
    for word in ("-c", setting)
]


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
