"""The templates and assets of a site: ours, with the user's in place of those of the same name."""

import functools
import glob
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from site_builder.errors import Diagnostic, SourceError
from site_builder.settings import Project
from site_builder.support.digests import digest_file, digest_value
from site_builder.support.files import bundled
from site_builder.support.text import read_source

if TYPE_CHECKING:
    from site_builder.render.templating import Templates

# A project may keep other templates in the same folder, so only these kinds are published.
_ASSET = re.compile(r"(?i)\.(?:css|js|svg|png|jpe?g|webp|gif|ico|woff2?)")
_LIBRARY = re.compile(
    r"(?i)(?:jinja2|markdown_it_py|math_core|mdit_py_plugins|nh3|pygments|rich|selectolax|tinycss2)-"
)


@functools.cache
def code_fingerprint() -> str:
    """Of the builder's modules, and the versions of the libraries that draw."""
    package = Path(__file__).parents[1]
    modules = {str(path.relative_to(package)): digest_file(path) for path in package.rglob("*.py")}
    # These folders' names hold the versions, which `importlib.metadata` is slow to give.
    installed = (name for each in sys.path for name in glob.glob("*-info", root_dir=each or "."))  # noqa: PTH207
    return digest_value([modules, sorted(filter(_LIBRARY.match, installed))])


class Theme:
    def __init__(self, project: Project) -> None:
        self.problems: list[Diagnostic] = []
        self._project, self.site_title = project, project.settings.title
        self._templates = functools.cache(self._load)
        self._ours = _visible_files(bundled("templates"))
        self._theirs: dict[str, Path] = {}
        if project.templates.resolve() != bundled("templates").resolve():
            self._theirs = _visible_files(project.templates)
        self._replacements: dict[str, str] = {}
        for name, path in self._theirs.items():
            if path.suffix == ".html" and (text := self._read(path)) is not None:
                self._replacements[name] = text
        ours = [digest_file(path) for path in self._ours.values() if path.suffix == ".html"]
        self.digest = digest_value([code_fingerprint(), ours, self._replacements, self.site_title])

    def assets(self) -> dict[str, bytes]:
        found = {n: p.read_bytes() for n, p in self._ours.items() if _ASSET.fullmatch(p.suffix)}
        # Modules cannot be loaded from `file://`, so the script's parts are joined in one scope.
        parts = [found.pop(name) for name in list(found) if name.startswith("script/")]
        found["site.js"] = b'(() => {\n"use strict";\n%s})();\n' % b"\n".join(parts)
        for name, path in self._theirs.items():
            if _ASSET.fullmatch(path.suffix) and (content := self._read_asset(path)) is not None:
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

        return Templates(
            self._replacements if with_theirs else {}, self._project.cache, code_fingerprint()
        )

    def _read(self, path: Path) -> str | None:
        try:
            return read_source(path, self._project.relative(path))
        except SourceError as error:
            self.problems.append(error.problem)
            return None

    def _read_asset(self, path: Path) -> bytes | None:
        if path.suffix in (".css", ".js"):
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
