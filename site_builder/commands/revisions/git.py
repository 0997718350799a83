"""Reading a repository. Nothing here writes to it."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from site_builder.errors import UsageError
from site_builder.model.run import Revision
from site_builder.support.git import GitFailed, git

SUBMODULE = "160000"
"""The mode of one in a tree."""
_UNSHALLOW = (
    "This clone is shallow: run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`."
)


class Repository:
    def __init__(self, folder: Path) -> None:
        """The one that holds the folder."""
        try:
            self.top = Path(git(folder, "rev-parse", "--show-toplevel"))
        except GitFailed as error:
            raise UsageError(
                f"{folder}: It is in no git repository that can be read. Commit the project to "
                f"one, or build twice and use `site-builder compare`.\n{error}"
            ) from None

    def own_path(self, name: str) -> Path:
        """A file in git's own folder."""
        return self.top / git(self.top, "rev-parse", "--git-path", name)

    def revision(self, name: str) -> Revision:
        try:
            sha = git(self.top, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        except GitFailed:
            remedy = "Name a branch, a tag or a commit, such as HEAD, or fetch it first."
            raise self._error(f"{name}: There is no such revision.", remedy) from None
        subject = git(self.top, "rev-list", "-1", "--no-commit-header", "--format=%s", sha, "--")
        return Revision(sha, subject.encode(errors="replace").decode())

    def range(self, text: str) -> tuple[Revision, Revision | None]:
        """`OLD`, `OLD..NEW`, or `OLD...NEW` from their merge base. A missing end is HEAD."""
        old, dots, new = text.partition("..." if "..." in text else "..")
        if not dots:
            return self.revision(text), None
        start, end = self.revision(old or "HEAD"), self.revision(new or "HEAD")
        if dots == "..":
            return start, end
        if base := self.merge_base(start, end):
            return base, end
        cause = f"{start} and {end} have no commit in common."
        raise self._error(cause, "Write OLD..NEW to compare them as they are.")

    def merge_base(self, one: Revision, other: Revision) -> Revision | None:
        try:
            return self.revision(git(self.top, "merge-base", one.sha, other.sha))
        except GitFailed:
            return None

    def parents(self, revision: Revision) -> list[Revision]:
        return [*map(self.revision, git(self.top, "rev-parse", f"{revision.sha}^@").split())]

    def path(self, start: Revision, end: Revision) -> list[str]:
        """The ids from `start` to `end`, with both. It keeps to first parents where it can."""
        span = f"{start.sha}..{end.sha}"
        lines = git(self.top, "rev-list", "--ancestry-path", "--parents", span, "--").splitlines()
        parents = {sha: rest for sha, *rest in map(str.split, lines)}
        if end.sha not in parents:
            cause = f"{end} does not descend from {start}."
            raise self._error(cause, "Write GOOD..BAD, with the older commit first.")
        path = [end.sha]
        while path[-1] != start.sha:
            path.append(
                next(sha for sha in parents[path[-1]] if sha in parents or sha == start.sha)
            )
        return path[::-1]

    def changes(self, old: Revision, new: Revision | None) -> dict[str, str]:
        """The new mode of each path that differs. Without `new`, it is the working tree's."""
        options = ["--raw", "-z", "--no-renames", "--no-relative"]
        options.append("--ignore-submodules=untracked")
        ends = [old.sha, new.sha] if new else [old.sha]
        # `git diff` refreshes the index that it reads, so it gets a copy.
        with tempfile.TemporaryDirectory() as folder:
            index = f"{folder}/index"
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(self.own_path("index"), index)
            command = ["--no-optional-locks", "diff", *options, *ends, "--"]
            listing = git(self.top, *command, GIT_INDEX_FILE=index)
        fields = listing.split("\0")
        pairs = zip(fields[::2], fields[1::2], strict=False)
        return {name: about.split()[1] for about, name in pairs}

    def _error(self, cause: str, remedy: str) -> UsageError:
        is_shallow = git(self.top, "rev-parse", "--is-shallow-repository") == "true"
        return UsageError(f"{cause} {remedy} {_UNSHALLOW}" if is_shallow else f"{cause} {remedy}")
