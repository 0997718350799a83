"""From a fence to a cell: its attributes and the front matter merge into its header."""

import os
import posixpath
import re
from pathlib import Path

from markdown_it.token import Token
from msgspec.structs import replace

from site_builder.errors import Diagnostic, SourceError
from site_builder.model.page import SOURCE_SUFFIXES, Cell, Header
from site_builder.pages.header import check_settings, read_header
from site_builder.pages.notebook_attributes import FenceAttributes, is_id, read_attributes
from site_builder.pages.notebook_front_matter import FrontMatter
from site_builder.pages.notebook_markdown import PYTHON
from site_builder.settings import Project
from site_builder.support.digests import digest_bytes, hex_of
from site_builder.support.text import read_source

_INFO = re.compile(rf"\s*{PYTHON}(?:\s+(.*))?")


class CellReader:
    """Reads one page's fences in order, and gathers their faults."""

    def __init__(self, path: str, project: Project, front: FrontMatter) -> None:
        self._path, self._project, self._front = path, project, front
        self._lines: dict[str, int] = {}
        self.problems: list[Diagnostic] = []

    def read(self, fence: Token, line: int) -> Cell | None:
        """None for a fence that is only shown. A faulty cell is kept, as others may need it."""
        info = _INFO.fullmatch(fence.info)
        if not info:
            return None
        attributes = read_attributes(info[1] or "", self._path, line)
        if not attributes.switches.get("run", True):
            return None
        if attributes.given:
            self.problems += attributes.problems
        cell = self._bare_cell(fence, line, attributes)
        try:
            if attributes.script:
                cell = self._name_script(cell, attributes.script)
                cell = replace(cell, code=self._read_script(cell))
            elif not cell.code.strip():
                return None
            header = read_header(cell.code, cell.script, cell.first_line)
            if not (header or attributes.given or self._project.settings.run_bare_fences):
                return None
            if header and not attributes.given:
                self.problems += attributes.problems
            if header and attributes.script:
                header = self._needs_from_page(header, cell.script)
            self._check_closed(fence, line)
            cell = replace(cell, header=self._merge(header or Header(), attributes, line))
        except SourceError as error:
            self.problems.append(error.problem)
        return self._identify(self._rebase(cell), line)

    def _bare_cell(self, fence: Token, line: int, attributes: FenceAttributes) -> Cell:
        switches = attributes.switches
        collapse_code = switches.get("collapse-code", self._front.collapse_code)
        collapse_output = switches.get("collapse-output", False)
        return Cell(
            id=attributes.id,
            code=fence.content,
            script=self._path,
            first_line=line + 1,
            fence_line=line,
            base=posixpath.join(posixpath.dirname(self._path), ".uvnote/cells"),
            collapse_code=switches.get("collapsed", collapse_code),
            collapse_output=switches.get("collapsed", collapse_output),
        )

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

    def _merge(self, header: Header, attributes: FenceAttributes, line: int) -> Header:
        own = header.settings
        settings = replace(
            own,
            timeout=attributes.timeout or own.timeout,
            outputs=_union(own.outputs, attributes.outputs),
            needs=_union(own.needs, attributes.needs),
            platforms=own.platforms or self._front.platforms,
            authors=own.authors or self._front.authors,
        )
        return replace(
            header,
            dependencies=_union(header.dependencies, attributes.deps),
            settings=check_settings(settings, self._path, line),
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
        name = stem = cell.id or self._default_id(cell)
        count = 1
        while name in self._lines:
            count += 1
            name = f"{stem}-{count}"
        self._lines[name] = line
        return replace(cell, id=name)

    def _default_id(self, cell: Cell) -> str:
        """A script's name, or else uvnote's id, so that links to its artifacts still work."""
        stem = Path(cell.script).stem
        if cell.script != self._path and is_id(stem):
            return stem
        return hex_of(digest_bytes(cell.code.removesuffix("\n").encode()))[:8]


def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*first, *second)))
