"""A page's prose once it is HTML, with a place for each of its cells."""

from collections.abc import Mapping

import msgspec

from site_builder.errors import Diagnostic
from site_builder.render.markdown.headings import TocEntry
from site_builder.render.markdown.links import LinkQuery, LinkTarget

SLOT = "\0"
"""Stands on each side of a cell's id. Markdown turns an author's NUL into U+FFFD."""


def code_cell_slot(number: int) -> str:
    """Stands for a Jupyter notebook's code cell. No id holds a slash."""
    return f"/{number}"


class Prose(msgspec.Struct, frozen=True, kw_only=True):
    intro: str = ""
    """What comes before a notebook's first heading or cell; all of a script's prose."""
    rest: str = ""
    toc: tuple[TocEntry, ...] = ()
    problems: tuple[Diagnostic, ...] = ()
    embedded: tuple[str, ...] = ()
    """The artifacts that the prose shows."""
    links: dict[LinkQuery, LinkTarget] = {}

    @property
    def placed(self) -> tuple[str, ...]:
        """The ids of the cells that have a place."""
        return tuple(self.rest.split(SLOT)[1::2])

    def body(self, cells: Mapping[str, str]) -> str:
        """All after the intro, with each cell's HTML in the place of its fence."""
        parts = self.rest.split(SLOT)
        parts[1::2] = [cells.get(cell, "") for cell in parts[1::2]]
        return "".join(parts)
