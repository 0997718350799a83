"""An artifact shown in place: an image, a table, or else a download."""

import csv
import re
from html import escape
from pathlib import Path, PurePosixPath

from site_builder.report import numbers
from site_builder.support.delimited import numbered_rows

TABLE_ROWS = 100
TABLE_COLUMNS = 50
_TABLE_BYTES = 1 << 20
_CELL_CHARACTERS = 500
_IMAGES = {".avif", ".gif", ".jpeg", ".jpg", ".png", ".svg", ".webp"}
_NUMBER = re.compile(r"[-+]?(?:\d[\d,]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?%?")


def artifact_html(name: str, path: Path, href: str, size: int, caption: str = "") -> str:
    """An SVG is shown as an image, so its scripts do not run and its styles stay inside it."""
    suffix = PurePosixPath(name).suffix.lower()
    label = (
        f'<a href="{escape(href)}" download>{escape(name)}</a> '
        f'<span class="size">{numbers.size(size)}</span>'
    )
    note = f" · {escape(caption)}" if caption else ""
    if suffix in _IMAGES:
        content = f'<img src="{escape(href)}" alt="{escape(name)}">'
    elif suffix in (".csv", ".tsv") and (table := _table(path, suffix)):
        content, left_out = table
        if left_out:
            note += f" · {left_out}"
    else:
        return f'<p class="artifact download">{label}{note}</p>'
    return f'<figure class="artifact">{content}<figcaption>{label}{note}</figcaption></figure>'


def _table(path: Path, suffix: str) -> tuple[str, str] | None:
    """The table and a note on what it leaves out, or None if the file is no table."""
    try:
        with path.open("rb") as file:
            data = file.read(_TABLE_BYTES + 1)
        rows = [row for _, row in numbered_rows(data[:_TABLE_BYTES], suffix)]
    except (OSError, csv.Error):
        return None
    cut = len(data) > _TABLE_BYTES
    if cut:
        rows = rows[:-1]
    if not rows:
        return None
    head, body = rows[0], rows[1 : TABLE_ROWS + 1]
    width = max(map(len, (head, *body)))
    notes = []
    if cut:
        notes.append(f"first {len(body)} rows")
    elif len(rows) - 1 > TABLE_ROWS:
        notes.append(f"first {len(body)} of {len(rows) - 1:,} rows")
    if width > TABLE_COLUMNS:
        notes.append(f"first {TABLE_COLUMNS} of {width:,} columns")
    return _table_html(head, body, min(width, TABLE_COLUMNS)), ", ".join(notes)


def _table_html(head: list[str], body: list[list[str]], width: int) -> str:
    head = _fit(head, width)
    body = [_fit(row, width) for row in body]
    columns = ([row[column] for row in body if row[column]] for column in range(width))
    numeric = [bool(values) and all(map(_NUMBER.fullmatch, values)) for values in columns]
    head_html = _row_html(head, "th", numeric)
    body_html = "".join(_row_html(row, "td", numeric) for row in body)
    return (
        '<div class="table-scroll" tabindex="0">'
        f"<table><thead>{head_html}</thead><tbody>{body_html}</tbody></table></div>"
    )


def _fit(row: list[str], width: int) -> list[str]:
    """Exactly `width` cells, without the space around them."""
    cells = [cell.strip() for cell in row[:width]]
    return cells + [""] * (width - len(cells))


def _row_html(row: list[str], tag: str, numeric: list[bool]) -> str:
    cells = []
    for text, is_number in zip(row, numeric, strict=True):
        if len(text) > _CELL_CHARACTERS:
            text = f"{text[:_CELL_CHARACTERS]}…"
        # A screen reader stumbles on an empty heading.
        name = tag if text else "td"
        attributes = ' class="number"' if is_number else ""
        cells.append(f"<{name}{attributes}>{escape(text)}</{name}>")
    return f"<tr>{''.join(cells)}</tr>"
