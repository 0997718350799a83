"""A page's prose once it is HTML, with a place for each of its cells."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import msgspec

from site_builder.errors import Diagnostic

SLOT = "\0"
"""Stands on each side of a cell's id. Markdown turns an author's NUL into U+FFFD."""
# So much prose leaves room for the p50 table on a laptop's first screen.
_LEAD_CHARACTERS = 900
# However short it is, a paragraph takes the room of so many characters.
_PARAGRAPH_CHARACTERS = 150


def code_cell_slot(number: int) -> str:
    """Stands for a Jupyter notebook's code cell. No id holds a slash."""
    return f"/{number}"


class LinkQuery(NamedTuple):
    kind: Literal["path", "artifact", "anchor"]
    slug: str
    """The page that holds the path or the artifact's name, or should hold the anchor."""
    text: str


class LinkTarget(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str = ""
    """The file of the site. Empty if there is none, in which case `fault` says why."""
    fault: str = ""
    pending: bool = False
    """It is an artifact of a cell that has yet to pass, so the link itself is not at fault."""
    source: str = ""
    """The project's file that was looked for, to be published as `name`."""
    size: int = 0
    caption: str = ""


class TocEntry(msgspec.Struct, frozen=True):
    level: int
    id: str
    html: str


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


def split_lead(intro: str) -> tuple[str, str]:
    """The opening paragraphs, and what would push the results off the first screen."""
    from selectolax.lexbor import LexborHTMLParser

    lead = ""
    room = _LEAD_CHARACTERS
    for piece in intro.split("</p>")[:-1]:
        if not piece.lstrip().startswith("<p>"):
            break
        paragraph = LexborHTMLParser(piece)
        room -= max(len(paragraph.text()), _PARAGRAPH_CHARACTERS)
        if room < 0 or paragraph.css_first("img, br"):
            break
        lead += f"{piece}</p>"
    return lead, intro.removeprefix(lead).strip()
