"""Asking git which files it ignores. A file that it tracks is never among them."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from site_builder.errors import UsageError
from site_builder.support.grouping import grouped

# These would lead git to another index, as in a hook, or change how it reads a name.
_NOT_INHERITED = ("GIT_COMMON_DIR", "GIT_INDEX_FILE", "_PATHSPECS")
_PIPE_BYTES = 4096
"""So much can always be written to git before any of its answer is read."""


class GitIgnore:
    """Judges paths, which need not exist. Rules above `root` count, unless they ignore it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._trees: dict[Path, _WorkTree] = {}
        self._places: dict[str, tuple[_WorkTree, str] | bool] = {}
        self._answers: dict[str, bool] = {}
        self._lock = threading.RLock()

    def ignores(self, path: Path | str) -> bool:
        name = str(path)
        if name not in self._answers:
            self.ask([name])
        return self._answers[name]

    def ask(self, paths: Iterable[str]) -> None:
        """Ahead of `ignores`, so that git is asked once for each folder."""
        with self._lock:
            for folder, own in grouped((os.path.dirname(path), path) for path in paths).items():
                if folder not in self._places:
                    self._places[folder] = self._place(Path(folder))
                if isinstance(place := self._places[folder], bool):
                    self._answers |= dict.fromkeys(own, place)
                else:
                    tree, inside = place
                    answers = tree.ignores([inside + os.path.basename(path) for path in own])
                    self._answers.update(zip(own, answers, strict=True))

    @cached_property
    def _top(self) -> Path:
        root = self._root
        top = next(filter(_is_repository, (root, *root.parents)), root)
        if top == root or not root.resolve().is_relative_to(top.resolve()):
            return root
        name = root.resolve().relative_to(top.resolve()).as_posix()
        return root if _has_git([top]) and self._tree(top.resolve()).ignores([name])[0] else top

    def _place(self, folder: Path) -> "tuple[_WorkTree, str] | bool":
        """The work tree that answers for a folder, and its name there; or the answer for all."""
        if not folder.is_relative_to(self._top):
            return False
        if folder != self._top and self.ignores(folder):
            return True
        real, own = Path(os.path.realpath(folder)), self._top.resolve()
        top = next((p for p in (real, *real.parents) if p == own or _is_repository(p)), None)
        if (top or own) not in self._trees and not _has_git([top or own, folder]):
            return False
        # Git follows no link, so for one that leads out, it is asked about names alone.
        parts = real.relative_to(top).parts if top else ("linked folder",)
        return self._tree(top or own), "".join(f"{part}/" for part in parts)

    def _tree(self, top: Path) -> "_WorkTree":
        if top not in self._trees:
            self._trees[top] = _WorkTree(top)
        return self._trees[top]


class _WorkTree:
    """One process answers every question, since starting one for each would slow an idle build."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._is_repository = _is_repository(top) and self._start(top / ".git")
        if not self._is_repository:
            # Git reads `.gitignore` files only for a repository, so it is lent an empty one.
            with tempfile.TemporaryDirectory() as empty:
                for folder in ("objects", "refs"):
                    Path(empty, folder).mkdir()
                Path(empty, "HEAD").write_text("ref: refs/heads/main\n")
                self._start(Path(empty))

    def ignores(self, names: list[str]) -> list[bool]:
        patterns = self._last_matches(names)
        if patterns is None:
            raise self._failure()
        return [
            bool(pattern) and not pattern.startswith(b"!") and name not in self._forced
            for name, pattern in zip(names, patterns, strict=True)
        ]

    @cached_property
    def _forced(self) -> set[str]:
        """The tracked files that a rule matches, as after `git add -f`, and their folders."""
        if not self._is_repository:
            return set()
        options = ("-z", "--cached", "--ignored", "--exclude-standard")
        process = self._git(self._top / ".git", "ls-files", *options)
        listing = process.communicate()[0]
        if process.returncode:
            raise self._failure()
        names = set()
        for name in os.fsdecode(listing).split("\0"):
            while name and name not in names:
                names.add(name)
                name = name.rpartition("/")[0]
        return names

    def _start(self, repository: Path) -> bool:
        """False if git cannot read it, as for a worktree that was copied without its repository."""
        # With the index, git would take each name for a glob, and search the whole index for it.
        options = ("-z", "--stdin", "--verbose", "--non-matching", "--no-index")
        self._process = self._git(repository, "check-ignore", *options)
        weakref.finalize(self, _end, self._process)
        return self._last_matches([".gitignore"]) is not None

    def _last_matches(self, names: list[str]) -> list[bytes] | None:
        """The pattern that decides each, which is empty if there is none. None if git has ended."""
        assert self._process.stdin and self._process.stdout
        questions, answers = b"".join(b"./%s\0" % os.fsencode(name) for name in names), []
        for start in range(0, len(questions), _PIPE_BYTES):
            part = questions[start : start + _PIPE_BYTES]
            with contextlib.suppress(BrokenPipeError):
                self._process.stdin.write(part)
            # Each answer has four fields.
            awaited = 4 * part.count(b"\0")
            while awaited:
                answers.append(self._process.stdout.read(1 << 16))
                if not answers[-1]:
                    return None
                awaited -= answers[-1].count(b"\0")
        return b"".join(answers).split(b"\0")[2::4]

    def _git(self, repository: Path, *arguments: str) -> "subprocess.Popen[bytes]":
        places = (f"--git-dir={repository}", f"--work-tree={self._top}")
        variables = {n: v for n, v in os.environ.items() if not n.endswith(_NOT_INHERITED)}
        return subprocess.Popen(
            ["git", "-c", "core.fsmonitor=", *places, *arguments],
            bufsize=0,
            cwd=self._top,
            env=variables | {"GIT_FLUSH": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _failure(self) -> UsageError:
        return UsageError(
            f"{self._top}: Git cannot say which files it ignores here, so nothing is known to be "
            "public. Run `git status` there, and mend what it reports."
        )


def _end(process: "subprocess.Popen[bytes]") -> None:
    with process:
        process.kill()


def _is_repository(folder: Path) -> bool:
    return os.path.exists(f"{folder}/.git")


def _has_git(folders: list[Path]) -> bool:
    """Only a project that has no rules can do without it."""
    if shutil.which("git"):
        return True
    for rules in (folder / name for folder in folders for name in (".gitignore", ".git")):
        if os.path.exists(rules):
            raise UsageError(f"{rules}: It says which files are private. Install git to read it.")
    return False
