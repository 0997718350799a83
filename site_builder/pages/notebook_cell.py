"""From a fence to a cell: its attributes and the front matter merge into its header."""

import itertools
import os
import posixpath
import re
import shlex
from pathlib import Path
from typing import Any

import msgspec
from markdown_it.token import Token
from msgspec.structs import replace

from site_builder.errors import Diagnostic, SourceError
from site_builder.model.page import SOURCE_SUFFIXES, Cell, Header, Seconds
from site_builder.pages.header import check_settings, is_requirement, read_header
from site_builder.pages.notebook_front_matter import is_near, switch, unknown
from site_builder.pages.notebook_markdown import PYTHON
from site_builder.settings import Project
from site_builder.support.digests import digest_bytes, hex_of
from site_builder.support.text import read_source

_INFO = re.compile(rf"\s*{PYTHON}(?:\s+(.*))?")
_SWITCHES = ("collapse-code", "collapse-output", "collapsed", "run")
_NAMES = ("id", "deps", "outputs", "needs", "depends", "timeout", "script", *_SWITCHES)
_ID = re.compile(r"\w[\w.+-]{0,59}")
# Not the commas of `numpy>=1,<3`, nor those of `ray[data,train]`.
_BETWEEN_REQUIREMENTS = re.compile(r",(?!\s*[<>=!~])(?![^\[]*\])")


class CellReader:
    """Reads one page's fences in order, and gathers their faults."""

    def __init__(self, path: str, project: Project, front: dict[str, Any]) -> None:
        self._path, self._project, self._front = path, project, front
        self._lines: dict[str, int] = {}
        self.problems: list[Diagnostic] = []

    def read(self, fence: Token, line: int) -> Cell | None:
        """None for a fence that is only shown. A faulty cell is kept, as others may need it."""
        info = _INFO.fullmatch(fence.info)
        if not info:
            return None
        given, problems, is_marked = _read_attributes(info[1] or "", self._path, line)
        if not given.get("run", True):
            return None
        if is_marked:
            self.problems += problems
        collapse_code = given.get("collapse-code", self._front.get("collapse_code", False))
        cell = Cell(
            id=given.get("id", ""),
            code=fence.content,
            script=self._path,
            first_line=line + 1,
            fence_line=line,
            base=posixpath.join(posixpath.dirname(self._path), ".uvnote/cells"),
            collapse_code=given.get("collapsed", collapse_code),
            collapse_output=given.get("collapsed", given.get("collapse-output", False)),
        )
        try:
            if script := given.get("script"):
                cell = self._name_script(cell, script)
                cell = replace(cell, code=self._read_script(cell))
            elif not cell.code.strip():
                return None
            header = read_header(cell.code, cell.script, cell.first_line)
            if not (header or is_marked or self._project.settings.run_bare_fences):
                return None
            if header and not is_marked:
                self.problems += problems
            if header and script:
                header = self._needs_from_page(header, cell.script)
            self._check_closed(fence, line)
            cell = replace(cell, header=self._merge(header or Header(), given, line))
        except SourceError as error:
            self.problems.append(error.problem)
        return self._identify(self._rebase(cell), line)

    def _name_script(self, cell: Cell, written: str) -> Cell:
        root = self._project.root
        file = Path(os.path.normpath((root / self._path).parent / written))
        real = Path(os.path.realpath(file))
        for top, path in ((root, file), (root.resolve(), real)):
            if not path.is_relative_to(top) or "/." in f"/{path.relative_to(top)}":
                message = f"`script={written}` is hidden, or outside the project."
                remedy = "A cell's code is published: move the file beside the page."
                raise SourceError(self._path, message, remedy, cell.fence_line)
        if re.search(r"(?m)^\s*[^#\s]", cell.code):
            message = f"The code in this fence is ignored, because `{written}` runs in its place."
            self.problems.append(
                Diagnostic(self._path, message, "Empty the fence.", cell.fence_line, error=False)
            )
        return replace(cell, code="", script=self._project.relative(file), first_line=1)

    def _read_script(self, cell: Cell) -> str:
        file = self._project.root / cell.script
        if not os.path.isfile(file):  # noqa: PTH113 (pathlib raises on a name that is too long)
            remedy = "Write its path from the page's folder."
            message = f"The script {cell.script} does not exist."
            raise SourceError(self._path, message, remedy, cell.fence_line)
        return read_source(file, cell.script)

    def _needs_from_page(self, header: Header, script: str) -> Header:
        """A script writes them from its own folder. One that is not there is left as written."""
        folder = (self._project.root / self._path).parent
        needs = []
        for name in header.settings.needs:
            file = name if name.endswith(SOURCE_SUFFIXES) else name.rpartition(":")[0]
            beside = os.path.normpath((self._project.root / script).parent / file)
            is_there = file and os.path.isfile(beside)  # noqa: PTH113
            needs.append(os.path.relpath(beside, folder) + name[len(file) :] if is_there else name)
        return replace(header, settings=replace(header.settings, needs=tuple(needs)))

    def _check_closed(self, fence: Token, line: int) -> None:
        start, end = fence.map or (0, 0)
        body = fence.content.removesuffix("\n").split("\n") if fence.content else []
        if end - start < len(body) + 2:
            remedy = f"End it with a line of {fence.markup}, indented like the first."
            raise SourceError(self._path, "This fence is never closed.", remedy, line)

    def _merge(self, header: Header, given: dict[str, Any], line: int) -> Header:
        def with_given(own: tuple[str, ...], *names: str) -> tuple[str, ...]:
            more = (item for name in given if name in names for item in given[name])
            return tuple(dict.fromkeys((*own, *more)))

        own, front = header.settings, self._front
        settings = replace(
            own,
            timeout=given.get("timeout", own.timeout),
            outputs=with_given(own.outputs, "outputs"),
            needs=with_given(own.needs, "needs", "depends"),
            platforms=own.platforms or front.get("platforms", front.get("platform", ())),
            authors=own.authors or front.get("author", ()),
        )
        settings = check_settings(settings, self._path, line)
        return replace(
            header, dependencies=with_given(header.dependencies, "deps"), settings=settings
        )

    def _rebase(self, cell: Cell) -> Cell:
        """A script's sources are written from its folder, unless it was written for uvnote."""
        if cell.script == self._path:
            return cell
        sources = cell.header.uv.get("sources")
        entries = sources.values() if isinstance(sources, dict) else ()
        paths = [str(e["path"]) for e in entries if isinstance(e, dict) and "path" in e]

        def sources_found(base: str) -> int:
            places = (os.path.normpath(self._project.root / base / path) for path in paths)
            return sum(map(os.path.exists, places))

        own_folder = posixpath.dirname(cell.script)
        if sources_found(cell.base) > sources_found(own_folder):
            return cell
        return replace(cell, base=own_folder)

    def _identify(self, cell: Cell, line: int) -> Cell | None:
        if cell.id in self._lines:
            message = f"The id `{cell.id}` is also that of the cell on line {self._lines[cell.id]}."
            self.problems.append(Diagnostic(self._path, message, "Give each its own `id=`.", line))
            return None
        stem = cell.id or self._default_id(cell)
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        name = next(each for each in names if each not in self._lines)
        self._lines[name] = line
        return replace(cell, id=name)

    def _default_id(self, cell: Cell) -> str:
        """A script's name, or else uvnote's id, so that links to its artifacts still work."""
        stem = Path(cell.script).stem
        if cell.script != self._path and _ID.fullmatch(stem):
            return stem
        return hex_of(digest_bytes(cell.code.removesuffix("\n").encode()))[:8]


def _read_attributes(
    text: str, shown: str, line: int
) -> tuple[dict[str, Any], list[Diagnostic], bool]:
    """The values, their faults, and whether any is ours: `title=` is for other tools."""
    if "=" not in text and not set(text.split()) & set(_SWITCHES):
        return {}, [], False
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = lexer.escape = ""
    lexer.whitespace += "\N{NO-BREAK SPACE}"
    try:
        words = [word.partition("=") for word in lexer]
    except ValueError:
        return {}, [Diagnostic(shown, "A quote is never closed.", "Close it.", line)], True
    values: dict[str, Any] = {}
    problems, seen = [], set()
    for name, equals, value in words:
        try:
            if name in seen:
                raise SourceError(shown, f"`{name}` is given twice.", "Remove one.", line)
            if not name or (not equals and name not in _SWITCHES):
                remedy = 'Write `name=value`, and quote a value that holds spaces: `deps="a, b"`.'
                raise SourceError(
                    shown, f"`{name}{equals}{value}` is not an attribute.", remedy, line
                )
            seen.add(name)
            if name in _NAMES:
                values[name] = _attribute(name, value if equals else "true", shown, line)
            else:
                # A misspelt attribute would change how the cell runs.
                problem = unknown("attribute", name, _NAMES, shown, line)
                problems.append(replace(problem, error=is_near(name, _NAMES)))
        except SourceError as error:
            problems.append(error.problem)
    return values, problems, any(is_near(name, _NAMES) for name, _, _ in words)


def _attribute(name: str, value: str, shown: str, line: int) -> object:
    if name in _SWITCHES:
        return switch(name, value, shown, line)
    if name == "id" and not _ID.fullmatch(value):
        remedy = "Use up to 60 letters, digits, `_`, `-`, `+` and `.`, starting with a letter."
        raise SourceError(shown, f"The id `{value}` cannot name a folder.", remedy, line)
    if name in ("id", "script"):
        return value
    if name == "timeout":
        try:
            return msgspec.convert(float(value), Seconds)
        except ValueError:
            remedy = "Give a positive number of seconds, such as `timeout=600`."
            raise SourceError(shown, f"`timeout` is `{value}`.", remedy, line) from None
    parts = _BETWEEN_REQUIREMENTS.split(value) if name == "deps" else value.split(",")
    items = tuple(filter(None, map(str.strip, parts)))
    if name == "deps" and (bad := next((each for each in items if not is_requirement(each)), "")):
        remedy = "Write it as pip would take it, such as `numpy>=2`."
        raise SourceError(shown, f"`{bad}` in `deps` is no requirement.", remedy, line)
    return items
