"""Which cells need which, and an order that honours it."""

import graphlib
import posixpath
import unicodedata
from collections import defaultdict

from site_builder.errors import Diagnostic, SourceError, suggest
from site_builder.model.page import SOURCE_SUFFIXES, Cell, CellKey, Page


class NeedsGraph:
    def __init__(self, pages: list[Page]) -> None:
        self._pages = {unicodedata.normalize("NFC", page.path): page for page in pages}
        self.needs: dict[CellKey, tuple[CellKey, ...]] = {}
        self.problems: dict[str, list[Diagnostic]] = defaultdict(list)
        """By the slug of the page that each breaks."""
        self._places: dict[CellKey, tuple[str, int]] = {}
        for page in pages:
            for cell in page.cells:
                key = CellKey(page.slug, cell.id)
                self._places[key] = (page.path, _line(cell))
                self.needs[key] = self._resolve_all(page, cell)
        self.levels = self._sort()
        """Each level needs only those before it."""
        self.dependants: dict[CellKey, list[CellKey]] = defaultdict(list)
        for key, needs in self.needs.items():
            for need in needs:
                self.dependants[need].append(key)

    def with_needs(self, keys: set[CellKey]) -> set[CellKey]:
        wanted = set(keys)
        for level in reversed(self.levels):
            for key in level:
                if key in wanted:
                    wanted.update(self.needs[key])
        return wanted

    def _resolve_all(self, page: Page, cell: Cell) -> tuple[CellKey, ...]:
        keys: list[CellKey] = []
        for name in cell.header.settings.needs:
            try:
                keys += self._resolve(page, name, _line(cell))
            except SourceError as error:
                self.problems[page.slug].append(error.problem)
        return tuple(dict.fromkeys(keys))

    def _resolve(self, page: Page, name: str, line: int) -> list[CellKey]:
        file, _, cell = name.rpartition(":")
        if name.endswith(SOURCE_SUFFIXES):
            file, cell = name, ""
        folder = posixpath.dirname(page.path)
        path = unicodedata.normalize("NFC", posixpath.normpath(posixpath.join(folder, file)))
        target = self._pages.get(path) if file else page
        if target is None:
            others = (posixpath.relpath(other, folder or ".") for other in self._pages)
            message = f"`needs` names `{file}`, which is not a page."
            raise SourceError(page.path, message, suggest(file, others), line)
        ids = [other.id for other in target.cells]
        if target.broken and target is not page:
            # Its cells may be unknown. The dependant is not at fault, and will say why it waits.
            return [CellKey(target.slug, cell or posixpath.basename(target.slug))]
        if cell and cell not in ids:
            beside = [posixpath.basename(p) for p in self._pages if posixpath.dirname(p) == folder]
            message = f"`needs` names `{cell}`, which is not a cell of {target.path}."
            choices = ids if file else ids + beside
            raise SourceError(page.path, message, suggest(cell, choices), line)
        if cell:
            return [CellKey(target.slug, cell)]
        return [CellKey(target.slug, other) for other in ids]

    def _sort(self) -> list[list[CellKey]]:
        while True:
            sorter = graphlib.TopologicalSorter(self.needs)
            try:
                sorter.prepare()
                break
            except graphlib.CycleError as error:
                self._break_cycle(error.args[1][::-1])
        position = {key: number for number, key in enumerate(self.needs)}
        levels = []
        while ready := sorter.get_ready():
            # A need on a broken page may name a cell that is not there.
            known = [key for key in ready if key in position]
            levels.append(sorted(known, key=lambda key: position[key]))
            sorter.done(*ready)
        return levels

    def _break_cycle(self, cycle: list[CellKey]) -> None:
        message = f"`needs` makes a cycle: {' → '.join(map(str, cycle))}."
        for key in cycle[1:]:
            path, line = self._places[key]
            self.problems[key.page].append(Diagnostic(path, message, "Remove one link.", line))
            self.needs[key] = ()


def _line(cell: Cell) -> int:
    if cell.fence_line or not cell.header.settings.needs:
        return cell.fence_line or 1
    return cell.first_line + cell.code.count("\n", 0, max(cell.code.find("needs"), 0))
