"""Numbers and dates as spreadsheets spell them.

One cell can be ambiguous, as `1.024` and `1/2/2026` are. The other cells of its table decide.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from site_builder.formats.importers.foreign_file import FileEntry

_SEPARATORS = {".": r"[,\s'’]", ",": r"[.\s'’]"}
"""Of thousands, for each decimal mark."""
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}({separator}\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, separator in _SEPARATORS.items()
}
_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?\d\d")
_MONTHS = 12
_SERIAL = re.compile(r"\d{5}([.,]\d+)?")
_SERIAL_ZERO = datetime.fromisoformat("1899-12-30")
"""A date that has lost its format is saved as the days since then."""


class Numbers:
    def __init__(self, cells: Iterable[str]) -> None:
        self._marks = {mark for text in cells if (mark := _decimal_mark(text))}

    def read(self, text: str, column: str, entry: FileEntry) -> float | None:
        """None for text that is no number."""
        readings = _readings(text)
        if not readings:
            return float(text) if re.fullmatch(r"(?i)[-+]?(nan|inf|infinity)", text) else None
        marks = {_decimal_mark(text)} - {""} or self._marks or {"."}
        found = {readings.get(mark) for mark in marks}
        if len(found) > 1 or None in found or ("," in text and not self._marks):
            raise entry.error(
                f"`{column}` is {text!r}, which may have a thousands separator",
                "Save the numbers without one, and with a decimal point.",
            )
        return found.pop()

    def figure(self, text: str, column: str, entry: FileEntry) -> float:
        """NaN for an empty cell."""
        if (number := self.read(text or "nan", column, entry)) is None:
            raise entry.error(f"`{column}` is {text!r}, which is not a number")
        return number

    def size(self, text: str, column: str, entry: FileEntry) -> int | float | str:
        """A value on an axis, which may be a name."""
        number = self.read(text, column, entry)
        if number is None or not math.isfinite(number):
            return text
        return int(number) if number.is_integer() and abs(number) < 2**63 else number


def _readings(text: str) -> dict[str, float]:
    """By the decimal mark under which the text is a number."""
    return {
        mark: float(re.sub(_SEPARATORS[mark], "", text).replace(mark, "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }


def _decimal_mark(text: str) -> str:
    """Empty unless the text has one that can be nothing else."""
    marks = list(_readings(text))
    return marks[0] if len(marks) == 1 and marks[0] in text else ""


def dates(cells: Sequence[tuple[str, FileEntry]], column: str) -> Iterator[datetime]:
    """Those of a column, given each cell's text and its row."""
    from dateutil import parser

    orders = {_is_day_first(text) for text, _ in cells} - {None}
    for text, entry in cells:
        if _SERIAL.fullmatch(text):
            seconds = round(86_400 * float(text.replace(",", ".")))
            text = (_SERIAL_ZERO + timedelta(seconds=seconds)).isoformat()
        day_first, parts = _is_day_first(text), _DAY_AND_MONTH.match(text)
        if parts and day_first is None and int(parts[1]) != int(parts[3]):
            if len(orders) != 1:
                cause = f"`{column}` is {text!r}, which may begin with the day or with the month"
                raise entry.error(cause, "Save the column in the format yyyy-mm-dd hh:mm:ss.")
            (day_first,) = orders
        try:
            # A cell that lacks its year keeps the default's, and is refused for it.
            found = parser.parse(text, default=datetime.min, dayfirst=bool(day_first))
        except (ValueError, OverflowError):
            found = datetime.min
        yield entry.moment(text if found.year == datetime.min.year else found.isoformat())


def _is_day_first(text: str) -> bool | None:
    """None if the text does not show it."""
    if not (parts := _DAY_AND_MONTH.match(text)):
        return None
    if parts[2] == "." or int(parts[1]) > _MONTHS:
        return True
    return False if int(parts[3]) > _MONTHS else None
