"""The anchors of a page's headings, and its table of contents."""

import re
from collections.abc import Collection

import msgspec

_DEEPEST_IN_TOC = 3


class TocEntry(msgspec.Struct, frozen=True):
    level: int
    id: str
    text: str


def slugify(text: str) -> str:
    """GitHub's rule, so that an anchor works both there and here."""
    return re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") or "section"


def unused_anchor(text: str, taken: Collection[str], reserved: Collection[str]) -> str:
    anchor = slugify(text)
    count = 0
    while anchor in taken or anchor in reserved:
        count += 1
        anchor = f"{slugify(text)}-{count}"
    return anchor


def table_of_contents(headings: list[TocEntry]) -> tuple[TocEntry, ...]:
    """Empty if the author has written one."""
    if any(heading.id in ("contents", "table-of-contents") for heading in headings):
        return ()
    return tuple(heading for heading in headings if heading.level <= _DEEPEST_IN_TOC)
