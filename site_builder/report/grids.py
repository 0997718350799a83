"""Tables of figures, ready to be drawn as HTML, Markdown or text."""

from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import msgspec

from site_builder.report import numbers


class Value(msgspec.Struct, frozen=True, gc=False):
    text: str = numbers.ABSENT
    order: float | None = None
    """What it sorts by, where that is not its text."""
    tone: str = ""
    """A CSS class."""
    note: str = ""
    match: str = ""
    """The id of the match that it links to."""
    explanation: str = ""
    """Of the note."""


class Heading(msgspec.Struct, frozen=True, gc=False):
    text: str
    numeric: bool = True
    hint: str = ""
    stacked: bool = False
    """On a page its last word has a line of its own, which keeps the column narrow."""
    minor: bool = False
    """A terminal has no room for it."""


class Grid(NamedTuple):
    headings: list[Heading]
    rows: list[list[Value]]


Row = list[tuple[Heading, Value]]


def grid(rows: Iterable[Row]) -> Grid:
    """All have the same headings. A column that would be empty throughout is left out."""
    headings: tuple[Heading, ...] = ()
    table: list[tuple[Value, ...]] = []
    for row in rows:
        headings, values = zip(*row, strict=True)
        table.append(values)
    columns = zip(*table, strict=True)
    kept = [{value.text for value in column} != {numbers.ABSENT} for column in columns]
    return Grid([*compress(headings, kept)], [[*compress(values, kept)] for values in table])


def workload(name: str) -> tuple[Heading, Value]:
    return words("Workload"), Value(name, tone="name")


def words(text: str, hint: str = "") -> Heading:
    return Heading(text, numeric=False, hint=hint)


def time(ms: float | None, tone: str = "", note: str = "") -> Value:
    return Value(numbers.duration(ms), ms, tone, note)


def ratio(value: float | None, tone: str = "") -> Value:
    return Value(numbers.ratio(value), value, tone)


def number(value: float | None) -> Value:
    return Value(numbers.number(value), value)


def size(count: float | None) -> Value:
    return Value(numbers.size(count), count)


def whole(value: int | None) -> Value:
    return Value() if value is None else Value(f"{value:,}", value)


def text(value: str, tone: str = "") -> Value:
    return Value(value or numbers.ABSENT, tone=tone)
