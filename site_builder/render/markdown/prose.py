"""A page's prose as HTML, with a place for each of its cells."""

import re
from collections.abc import Collection, Mapping
from html import escape

import msgspec

from site_builder.errors import Diagnostic
from site_builder.model.page import Page
from site_builder.render.markdown.links import LinkResolver, LinkTarget

SLOT = "\0"
"""Stands on each side of a cell's id. Markdown turns an author's NUL into U+FFFD."""

# Lines that start with a letter and hold nothing that Markdown gives a meaning.
_PLAIN_LINE = r"[^\W\d_](?:(?:[^\W_]|[ ,.;:'()%/=+?-])*(?:[^\W_]|[,.;:')%?]))?"
_PLAIN = re.compile(rf"{_PLAIN_LINE}(?:\n+{_PLAIN_LINE})*")


class TocEntry(msgspec.Struct, frozen=True):
    level: int
    id: str
    text: str


class Prose(msgspec.Struct, frozen=True, kw_only=True):
    intro: str = ""
    """What comes before a notebook's first heading or cell; all of a script's prose."""
    rest: str = ""
    toc: tuple[TocEntry, ...] = ()
    files: dict[str, str] = {}
    """The project's files to publish, by their names in the site."""
    sources: tuple[str, ...] = ()
    problems: tuple[Diagnostic, ...] = ()
    embedded: tuple[str, ...] = ()
    """The artifacts that the prose shows."""
    asked: dict[str, LinkTarget] = {}

    @property
    def placed(self) -> tuple[str, ...]:
        return tuple(self.rest.split(SLOT)[1::2])

    def body(self, cells: Mapping[str, str]) -> str:
        """All after the intro, with each cell's HTML in the place of its fence."""
        parts = self.rest.split(SLOT)
        parts[1::2] = [cells.get(cell, "") for cell in parts[1::2]]
        return "".join(parts)


def render_prose(page: Page, resolver: LinkResolver, reserved: Collection[str] = ()) -> Prose:
    """`reserved` holds the ids that the page's template uses."""
    text = page.prose.strip("\n")
    if not text or (page.kind == "script" and _PLAIN.fullmatch(text)):
        paragraphs = filter(None, re.split(r"\n\n+", text))
        return Prose(intro="".join(f"<p>{escape(p, quote=False)}</p>\n" for p in paragraphs))
    from site_builder.render.markdown.tokens import Document

    return Document(page, reserved).render(resolver)


def anchors_of(page: Page) -> set[str]:
    from site_builder.render.markdown.tokens import Document

    return Document(page, ()).anchors
