"""Which files git would ignore, read from its files so that a copy of a project agrees with it."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from site_builder.plan.repository import global_ignore_file

Rules = Callable[[str], bool | None]
"""Whether one folder's rules ignore a name, or None if none of them matches it."""


class GitIgnore:
    """Judges paths below `root`. Rules above it count, unless they ignore `root` itself."""

    def __init__(self, root: Path) -> None:
        self._rules: dict[Path, Rules | None] = {}
        self._folders: dict[Path, bool] = {}
        self._top = next((p for p in (root, *root.parents) if (p / ".git").exists()), root)
        if self._top != root and self.ignores(root, is_folder=True):
            self._top = root
            self._folders = {}

    def ignores(self, path: Path, *, is_folder: bool = False) -> bool:
        if path == self._top or not path.is_relative_to(self._top):
            return False
        if path.parent not in self._folders:
            self._folders[path.parent] = self.ignores(path.parent, is_folder=True)
        if self._folders[path.parent]:
            return True
        depth = len(path.parts) - len(self._top.parts)
        for folder in path.parents[:depth]:
            rules = self._rules_of(folder)
            if rules is None:
                continue
            name = path.relative_to(folder).as_posix()
            is_ignored = rules(f"{name}/" if is_folder else name)
            if is_ignored is not None:
                return is_ignored
        return False

    def _rules_of(self, folder: Path) -> Rules | None:
        if folder not in self._rules:
            files = [folder / ".gitignore"]
            if os.path.exists(folder / ".git"):  # noqa: PTH110 (the folder may be unreadable)
                files = [global_ignore_file(folder), folder / ".git/info/exclude", *files]
            texts = [
                f.read_text("utf-8-sig", "replace")
                for f in files
                if os.access(f, os.R_OK) and f.is_file()
            ]
            self._rules[folder] = _compile("\n".join(texts).splitlines()) if texts else None
        return self._rules[folder]


def _compile(lines: list[str]) -> Rules:
    from pathspec import GitIgnoreSpec

    def is_sound(line: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([line])
        except (ValueError, re.error):
            return False  # git passes over a malformed line too
        return True

    spec = GitIgnoreSpec.from_lines(filter(is_sound, lines))
    return lambda name: spec.check_file(name).include
