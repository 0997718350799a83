"""Tables of figures, ready to be drawn as HTML, Markdown or text."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from site_builder.report import numbers

T = TypeVar("T")


class Value(NamedTuple):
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


class Heading(NamedTuple):
    text: str
    numeric: bool = True
    hint: str = ""
    stacked: bool = False
    """On a page its last word has a line of its own, which keeps the column narrow."""


class Grid(NamedTuple):
    headings: list[Heading]
    rows: list[list[Value]]


def grid(items: Iterable[T], columns: Sequence[tuple[Heading, Callable[[T], Value]]]) -> Grid:
    """A row for each item. A column that would be empty throughout is left out."""
    rows = [[read(item) for _, read in columns] for item in items]
    kept = [i for i in range(len(columns)) if any(row[i].text != numbers.ABSENT for row in rows)]
    return Grid([columns[i][0] for i in kept], [[row[i] for i in kept] for row in rows])


def words(text: str, hint: str = "") -> Heading:
    return Heading(text, numeric=False, hint=hint)


def time(ms: float | None, tone: str = "", note: str = "") -> Value:
    return Value(numbers.duration(ms), ms, tone, note)


def ratio(value: float | None, tone: str = "") -> Value:
    return Value(numbers.ratio(value), value, tone)


def number(value: float | None) -> Value:
    return Value(numbers.number(value), value)


def whole(value: int | None) -> Value:
    return Value() if value is None else Value(f"{value:,}", value)


def text(value: str, tone: str = "") -> Value:
    return Value(value or numbers.ABSENT, tone=tone)
