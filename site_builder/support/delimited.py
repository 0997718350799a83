"""The rows of a CSV or TSV file, as a spreadsheet in any language saves and opens it."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator

from site_builder.support.text import as_text

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Excel saves a plain CSV in that encoding."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("excel", _as_windows_1252)


def numbered_rows(data: bytes, suffix: str) -> Iterator[tuple[int, list[str]]]:
    """Those that hold anything, each with the line on which it ends. Raises `csv.Error`."""
    text = as_text(data, "excel")
    if "\0" in text:
        return
    if declared := re.match(r"sep=([,;\t|])\r?\n", text):
        delimiter, text = declared[1], "\n" + text[declared.end() :]
    else:
        delimiter = "\t" if suffix == ".tsv" else _delimiter(text)
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    for row in rows:
        if any(cell.strip() for cell in row):
            yield rows.line_num, row


def _delimiter(text: str) -> str:
    """The one that splits the most of the first lines. Decimal commas leave the header whole."""
    lines = re.sub(r'"[^"]*"', "", text[:10_000]).splitlines()[:20]
    return max(",;\t", key=lambda mark: sum(mark in line for line in lines))


def encode_csv(rows: Iterable[Iterable[object]]) -> bytes:
    table = io.StringIO()
    csv.writer(table).writerows(map(_quoted_if_formula, row) for row in rows)
    text = table.getvalue()
    # Excel reads UTF-8 only after a byte-order mark, which other readers take for part of a name.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "replace")


def _quoted_if_formula(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, unless a quote comes first."""
    if not isinstance(value, str):
        return value
    text = value.replace("\0", "\ufffd")
    risky = text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r", "\n"))
    return f"'{text}" if risky else text
