"""The project's files as one build sees them: each listed and hashed once."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from site_builder import limits
from site_builder.errors import SourceError
from site_builder.model.job import HARNESS, Content, File, LocalSource
from site_builder.model.site import MANIFEST
from site_builder.pages.header import check_uv_table
from site_builder.plan.repository import git_converts_line_ends
from site_builder.settings import Project
from site_builder.store.index import Index, stamp
from site_builder.support.digests import digest_bytes, digest_file
from site_builder.support.files import bundled, harness_package, is_recent
from site_builder.support.ignore import GitIgnore
from site_builder.support.text import read_source
from site_builder.support.toml_tables import parse_toml

_SMALL = limits.MB
_KEPT_IN_MEMORY = 32 * limits.MB
_CONVERTED_BYTES = 64 * limits.MB
SUPPLIED_HARNESS = f".site-builder/{HARNESS}"
# These describe the project as a package, and uv does not apply them to its scripts either.
_PROJECT_ONLY = {
    *("sources", "workspace", "package", "managed", "build-backend", "cache-keys", "conflicts"),
    *("dev-dependencies", "default-groups", "dependency-groups", "exclude-dependencies"),
    *("override-dependencies", "constraint-dependencies", "build-constraint-dependencies"),
    *("environments", "required-environments"),
}
_TRIM = "Name fewer or smaller files, and have the cell download or generate large data."


class ProjectFiles:
    def __init__(self, project: Project, index: Index) -> None:
        self.project = project
        self.index = index
        self.contents: dict[str, Content] = {}
        """By digest. Small files are held, so that an edit during a long build cannot reach it."""
        self._files: dict[Path, File] = {}
        self._names: dict[Path, frozenset[str]] = {}
        self._packages: dict[Path, dict[str, tuple[Path, File]]] = {}
        self._documents: dict[Path, dict[str, Any]] = {}
        self._held = 0
        self._builder_folders = (project.results, project.output, project.cache, project.templates)

    @cached_property
    def gitignore(self) -> GitIgnore:
        return GitIgnore(self.project.root)

    def belongs_to_builder(self, path: Path) -> bool:
        """Whether it is in a folder that the builder writes, or in its templates."""
        return any(
            path.is_relative_to(folder) and not self.project.root.is_relative_to(folder)
            for folder in self._builder_folders
        )

    def names(self, folder: Path) -> frozenset[str]:
        if folder not in self._names:
            try:
                self._names[folder] = frozenset(os.listdir(folder))  # noqa: PTH208
            except (OSError, ValueError):
                self._names[folder] = frozenset()
        return self._names[folder]

    def walk(self, top: Path, keep: Callable[[Path], bool] = lambda _: True) -> list[Path]:
        """The files in a folder, without dotfiles, bytecode, environments or sites."""
        found = []
        for path in self._walk(top, keep, ()):
            found.append(path)
            if len(found) > limits.INPUT_FILES:
                message = f"It holds more than the limit of {limits.INPUT_FILES:,} input files."
                raise SourceError(self.project.relative(top), message, _TRIM)
        return found

    def _walk(
        self, folder: Path, keep: Callable[[Path], bool], above: tuple[Path, ...]
    ) -> Iterator[Path]:
        real = folder.resolve()
        if real in above or self.names(folder) & {"pyvenv.cfg", MANIFEST}:
            return
        if len(above) > limits.FOLDER_DEPTH:
            message = f"Folders are nested over the limit of {limits.FOLDER_DEPTH}."
            raise SourceError(self.project.relative(folder), message, "Flatten them.")
        if not os.access(folder, os.R_OK | os.X_OK):
            message = "This folder of inputs cannot be read."
            raise SourceError(self.project.relative(folder), message, "Check its mode.")
        for name in sorted(self.names(folder)):
            path = folder / name
            if name.startswith(".") or name == "__pycache__" or not keep(path):
                continue
            if path.is_dir():
                if not self.belongs_to_builder(path):
                    yield from self._walk(path, keep, (*above, real))
            elif path.is_file():
                yield path

    def describe(self, path: Path) -> File:
        if path not in self._files:
            shown = os.fsencode(self.project.relative(path)).decode(errors="replace")
            if shown != self.project.relative(path):
                raise SourceError(shown, "The name of this input is not UTF-8.", "Rename it.")
            try:
                self._files[path] = self._hash(path, shown)
            except OSError as error:
                message = f"This input cannot be read: {error.strerror}."
                raise SourceError(shown, message, "Check that you may read it.") from None
        return self._files[path]

    def _hash(self, path: Path, shown: str) -> File:
        status = path.stat()
        size = status.st_size
        if size > limits.INPUT_BYTES:
            message = f"It is over the limit of {limits.megabytes(limits.INPUT_BYTES)} for inputs."
            raise SourceError(shown, message, _TRIM)
        content: Content = path
        is_held = size <= _SMALL and self._held < _KEPT_IN_MEMORY
        with path.open("rb") as file:
            start = file.read() if is_held else file.read(1 << 16)
        converted = size <= _CONVERTED_BYTES and self._was_checked_out_with_crlf(path, start)
        if is_held or converted:
            content = path.read_bytes().replace(b"\r\n", b"\n") if converted else start
            digest, size = digest_bytes(content), len(content)
            self._held += size
        elif is_recent(status):
            digest = digest_file(path)
        else:
            digest = self.index.recall(["digest", stamp([path])], str, lambda: digest_file(path))
        self.contents.setdefault(digest, content)
        return File(digest, size, executable=bool(status.st_mode & stat.S_IXUSR))

    def _was_checked_out_with_crlf(self, path: Path, start: bytes) -> bool:
        """It then counts, and reaches the cell, as it is in the repository."""
        if b"\r\n" not in start or b"\0" in start:
            return False
        return self.index.recall(
            ["crlf", stamp([path])], bool, lambda: git_converts_line_ends(path)
        )

    def text(self, path: Path) -> str:
        """A source that is only scanned, so a wrong encoding does no harm."""
        file = self.describe(path)
        content = self.contents[file.digest]
        if file.size > 8 * limits.SOURCE_BYTES:
            return ""
        data = content if isinstance(content, bytes) else content.read_bytes()
        return data.decode("utf-8-sig", "replace")

    @cached_property
    def project_settings(self) -> dict[str, Any]:
        """uv's settings for the project, which a job must carry to stand alone."""
        root = self.project.root
        name = "uv.toml" if (root / "uv.toml").is_file() else "pyproject.toml"
        document = self.document(root / name)
        table = document if name == "uv.toml" else document.get("tool", {}).get("uv", {})
        return {
            k: v for k, v in check_uv_table(table, name, None).items() if k not in _PROJECT_ONLY
        }

    @cached_property
    def supplied_harness(self) -> LocalSource:
        package = harness_package()
        text = (package / "version.py").read_text()
        versions = dict(re.findall(r"(?m)^(\w+)_VERSION = (\d+)", text))
        found = self.package(package, with_ignored=True)
        files = {f"{package.name}/{name}": file for name, (_, file) in found.items()}
        files["pyproject.toml"] = self.describe(bundled("harness") / "pyproject.toml")
        return LocalSource(
            name=HARNESS,
            path=SUPPLIED_HARNESS,
            files=files,
            protocol=int(versions["PROTOCOL"]),
            check=int(versions.get("CHECK", 0)),
        )

    def document(self, path: Path) -> dict[str, Any]:
        if path not in self._documents:
            shown = self.project.relative(path)
            text = read_source(path, shown) if path.is_file() else ""
            self._documents[path] = parse_toml(text, shown)
        return self._documents[path]

    def package(self, top: Path, *, with_ignored: bool = False) -> dict[str, tuple[Path, File]]:
        if top not in self._packages:
            gitignore, cells = GitIgnore(top), self.project.cells

            def keep(path: Path) -> bool:
                built = path.name.endswith(".egg-info") or path == top / "build"
                hidden = not with_ignored and gitignore.ignores(path)
                return not (built or hidden or path == cells)

            paths = self.walk(top, keep) if top.is_dir() else [top]
            self._packages[top] = {
                path.relative_to(top).as_posix(): (path, self.describe(path)) for path in paths
            }
        return self._packages[top]


def check_totals(files: dict[str, File], shown: str) -> None:
    size = sum(file.size for file in files.values())
    if len(files) > limits.INPUT_FILES or size > limits.INPUT_BYTES:
        message = (
            f"The cell has {len(files):,} inputs of {limits.megabytes(size)}; the limits are "
            f"{limits.INPUT_FILES:,} and {limits.megabytes(limits.INPUT_BYTES)}."
        )
        raise SourceError(shown, message, _TRIM)
