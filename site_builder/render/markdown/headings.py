"""The anchors of a page's headings, and its table of contents."""

import itertools
import re
from collections.abc import Iterator

import msgspec

_DEEPEST_IN_TOC = 3


class TocEntry(msgspec.Struct, frozen=True):
    level: int
    id: str
    text: str


def slugify(text: str) -> str:
    """GitHub's rule, so that an anchor works both there and here."""
    return re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") or "section"


def anchors_for(slug: str) -> Iterator[str]:
    """Those that equal headings take, one after another."""
    yield slug
    yield from (f"{slug}-{count}" for count in itertools.count(1))


def table_of_contents(headings: list[TocEntry]) -> tuple[TocEntry, ...]:
    """Empty if the author has written one."""
    if any(heading.id in ("contents", "table-of-contents") for heading in headings):
        return ()
    return tuple(heading for heading in headings if heading.level <= _DEEPEST_IN_TOC)
