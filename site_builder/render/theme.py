"""The templates and assets of a site: ours, with the user's in place of those of the same name."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from site_builder.errors import Diagnostic, SourceError
from site_builder.render.fingerprint import code_fingerprint
from site_builder.settings import Project
from site_builder.support.digests import digest_file, digest_value
from site_builder.support.files import bundled
from site_builder.support.text import read_source

if TYPE_CHECKING:
    from site_builder.render.templating import Templates

# A project may keep other templates in the same folder, so only these kinds are published.
_ASSETS = (
    ".css",
    ".js",
    ".svg",
    ".png",
    ".jpg",
    ".jpeg",
    ".webp",
    ".gif",
    ".ico",
    ".woff",
    ".woff2",
)
_TEXT_ASSETS = (".css", ".js")


class Theme:
    def __init__(self, project: Project) -> None:
        self.problems: list[Diagnostic] = []
        self._project = project
        self._templates = functools.cache(self._load)
        self._ours = _visible_files(bundled("templates"))
        self._theirs: dict[str, Path] = {}
        if project.templates.resolve() != bundled("templates").resolve():
            self._theirs = _visible_files(project.templates)
        self._replacements: dict[str, str] = {}
        for name, path in self._theirs.items():
            if path.suffix == ".html" and (text := self._read(path)) is not None:
                self._replacements[name] = text
        ours = {
            name: digest_file(path) for name, path in self._ours.items() if path.suffix == ".html"
        }
        self.fingerprint = digest_value([code_fingerprint(), ours, self._replacements])

    def assets(self) -> dict[str, bytes]:
        found = {
            name: path.read_bytes() for name, path in self._ours.items() if path.suffix in _ASSETS
        }
        # Modules cannot be loaded from `file://`, so the script's parts are joined in one scope.
        parts = [found.pop(name) for name in list(found) if name.startswith("script/")]
        found["site.js"] = b'(() => {\n"use strict";\n%s})();\n' % b"\n".join(parts)
        for name, path in self._theirs.items():
            if path.suffix.lower() in _ASSETS and (content := self._read_asset(path)) is not None:
                found[name] = content
        return found

    def render(self, template: str, context: dict[str, Any]) -> tuple[str, list[Diagnostic]]:
        """A page. Where a template of the user's fails, ours draw it and the fault is given."""
        try:
            return self._templates(bool(self._replacements)).render(template, context), []
        except SourceError as error:
            return self._templates(False).render(template, context), [error.problem]

    def _load(self, with_theirs: bool) -> "Templates":
        from site_builder.render.templating import Templates

        return Templates(self._replacements if with_theirs else {}, self._project.cache)

    def _read(self, path: Path) -> str | None:
        try:
            return read_source(path, self._project.relative(path))
        except SourceError as error:
            self.problems.append(error.problem)
            return None

    def _read_asset(self, path: Path) -> bytes | None:
        if path.suffix in _TEXT_ASSETS:
            text = self._read(path)
            return None if text is None else text.encode()
        try:
            return path.read_bytes()
        except OSError as error:
            message = f"It cannot be read: {error.strerror}."
            remedy = "Check that you may read it."
            self.problems.append(Diagnostic(self._project.relative(path), message, remedy))
            return None


def _visible_files(folder: Path) -> dict[str, Path]:
    files = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        hidden = any(part.startswith(".") for part in name.split("/"))
        if not hidden and name.isprintable() and path.is_file():
            files[name] = path
    return files
