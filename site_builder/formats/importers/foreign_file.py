"""A foreign file as a list of values, whether it is JSON, JSON Lines, YAML or CSV."""

import contextlib
import csv
import itertools
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from site_builder import limits
from site_builder.errors import SourceError
from site_builder.store.record_fields import Object
from site_builder.support.delimited import numbered_rows
from site_builder.support.nesting import containers
from site_builder.support.text import decode

T = TypeVar("T")
Name = Annotated[str, msgspec.Meta(pattern=r"\S", max_length=1000)]
Count = Annotated[int, msgspec.Meta(ge=1, le=2**53 - 1)]

TABLE_SUFFIXES = (".csv", ".tsv")

_MOST_TITLE_ROWS = 20
_MOST_DEPTH = 24
_MOST_VALUES = 50_000_000
# Files that were joined keep a byte-order mark at the start of each.
_BLANK = re.compile(r"[\s\ufeff\x1a]*")
_FROM_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_FIX = "Correct it, and import the file again."


class FileEntry(msgspec.Struct, frozen=True):
    """A value, and where it stands in its file."""

    value: Any
    shown: str
    line: int | None = None
    place: str = ""
    is_row: bool = False
    """Its value maps a table's headings to text."""

    def child(self, key: str | int) -> "FileEntry":
        step = f"[{key}]" if isinstance(key, int) else f".{key}"
        place = (self.place + step).removeprefix(".")
        return FileEntry(self.value[key], self.shown, self.line, place)

    def items(self) -> list["FileEntry"]:
        """The entries of a list."""
        return [self.child(index) for index in range(len(self.parse(list[Any])))]

    def get(self, path: str, kind: Any, default: object = msgspec.NODEFAULT) -> Any:
        """What lies at a dotted path. Without a default, it must be there."""
        key, _, rest = path.partition(".")
        if self.parse(Object).get(key) is not None:
            child = self.child(key)
            return child.get(rest, kind, default) if rest else child.parse(kind)
        if default is msgspec.NODEFAULT:
            raise self.error(f"it has no `{path}`")
        return default

    def text(self, path: str) -> str:
        return str(self.get(path, str, ""))

    def each(self, key: str) -> list["FileEntry"]:
        """The entries of the list under a key, which may be null."""
        return self.child(key).items() if self.get(key, Any, None) is not None else []

    def has(self, *keys: str) -> bool:
        return isinstance(self.value, dict) and all(key in self.value for key in keys)

    def parse(self, kind: type[T]) -> T:
        try:
            return msgspec.convert(self.value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise self.error(str(error).replace("`$.", "`")) from None

    def moment(self, text: str) -> datetime:
        """A time without a zone is read as UTC."""
        with contextlib.suppress(ValueError, OverflowError):
            found = datetime.fromisoformat(text.strip())
            found = found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
            if found.year >= 1970:
                return found
        raise self.error(f"{text!r} is not a time such as 2026-01-31T12:00:00Z")

    def error(self, cause: str, remedy: str = "") -> SourceError:
        record = f"Bad record `{self.place}`" if self.place else "Bad record"
        return SourceError(self.shown, f"{record}: {cause}.", remedy or _FIX, self.line)


class ForeignFile(msgspec.Struct, frozen=True):
    path: Path
    entries: tuple[FileEntry, ...]
    cell: str
    """The cell that wrote it, if it is an artifact."""

    @property
    def impl(self) -> str:
        """For a format that names no implementation."""
        return self.cell or self.path.stem


def numbered(name: str, seen: Counter[object], *within: object) -> str:
    """`name`, then `name #2`, and so on for each further namesake."""
    seen[name, within] += 1
    return name if seen[name, within] == 1 else f"{name} #{seen[name, within]}"


def parse_file(data: bytes, path: Path, cell: str = "") -> ForeignFile:
    shown = str(path)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return ForeignFile(path, tuple(_table_rows(data, path)), cell)
    text = decode(data, shown)
    try:
        values = list(itertools.islice(_values(text, path), limits.IMPORTED_ENTRIES + 1))
    except RecursionError:
        raise SourceError(shown, "It is nested too deeply.", _FIX) from None
    if len(values) > limits.IMPORTED_ENTRIES:
        message = f"It has over the limit of {limits.IMPORTED_ENTRIES:,} entries."
        raise SourceError(shown, message, "Split the file.")
    entries: list[FileEntry] = []
    for line, value in values:
        entry = FileEntry(value, shown, line if len(values) > 1 else None)
        _check_size(entry, len(text))
        entry = _as_strict_json(entry)
        entries += entry.items() if isinstance(value, list) else [entry]
    return ForeignFile(path, tuple(entries), cell)


def _table_rows(data: bytes, path: Path) -> Iterator[FileEntry]:
    """Each as an object, keyed by the headings. Those are the first of the fullest rows."""
    rows: list[tuple[int, list[str]]] = []
    try:
        for line, row in numbered_rows(data, path.suffix.lower()):
            rows.append((line, [_as_meant(cell) for cell in row]))
    except csv.Error as error:
        after = rows[-1][0] + 1 if rows else 1
        raise SourceError(str(path), f"It is not CSV: {error}.", _FIX, after) from None
    start, headings = max(
        rows[:_MOST_TITLE_ROWS], key=lambda each: sum(map(bool, each[1])), default=(0, [])
    )
    seen: Counter[object] = Counter()
    keys = {n: numbered(heading, seen) for n, heading in enumerate(headings) if heading}
    for line, row in rows:
        # Files that were joined repeat their headings.
        if line > start and row[1:] != headings[1:]:
            cells = {key: row[n] for n, key in keys.items() if n < len(row)}
            yield FileEntry(cells, str(path), line, is_row=True)


def _as_meant(cell: str) -> str:
    """Some keyboards type digits and letters in full width, and macOS spells accents apart."""
    return unicodedata.normalize("NFC", cell.translate(_FROM_FULL_WIDTH).strip())


def _values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    suffix = path.suffix.lower()
    bracketed = text.startswith(("{", "["), _skip_blank(text, 0))
    if suffix in (".yaml", ".yml") or (not bracketed and "apiVersion:" in text):
        from site_builder.formats.importers.yaml_documents import yaml_documents

        return yaml_documents(text, str(path))
    if bracketed or "json" in suffix:
        return _json_values(text, str(path))
    return iter(())


def _skip_blank(text: str, start: int) -> int:
    blank = _BLANK.match(text, start)
    return blank.end() if blank else start


def _json_values(text: str, shown: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_unique)
    line, counted = 1, 0
    start = _skip_blank(text, 0)
    while start < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # In JSON Lines, a line that was cut is noticed only on the next.
            one_line = start > 0 and not text.startswith("{\n", start)
            message = f"It is cut short, or is not JSON ({error.msg.removesuffix(' at')})."
            raise SourceError(shown, message, _FIX, line if one_line else error.lineno) from None
        except ValueError as error:
            raise SourceError(shown, f"Bad JSON: {str(error)[:120]}.", _FIX, line) from None
        yield line, value
        start = _skip_blank(text, end)


def _unique(pairs: list[tuple[str, Any]]) -> Object:
    """Google Benchmark writes its user's keys after its own, and does not mind a repeat."""
    found: Object = {}
    for key, value in pairs:
        if key not in found:
            found[key] = value
        elif "num_cpus" in found or ("cpu_time" in found and "time_unit" in found):
            found[f"{key} (user's)"] = value
        else:
            raise ValueError(f"the key {key!r} appears twice")
    return found


def _check_size(entry: FileEntry, text_length: int) -> None:
    """A few YAML aliases can stand for billions of values."""
    allowed = min(10_000 + 10 * text_length, _MOST_VALUES)
    for depth, container in containers(entry.value):
        if len(container) > limits.IMPORTED_ENTRIES:
            cause = f"a list has over the limit of {limits.IMPORTED_ENTRIES:,} entries"
            raise entry.error(cause, "Split the file.")
        parts = [*container, *container.values()] if isinstance(container, dict) else container
        allowed -= len(parts) + sum(len(part) // 100 for part in parts if isinstance(part, str))
        if allowed < 0 or (parts and depth >= _MOST_DEPTH):
            raise entry.error("it is nested too deeply, or its aliases expand too far")


def _as_strict_json(entry: FileEntry) -> FileEntry:
    """NaN and infinity become null, and half of a surrogate pair becomes `?`."""
    try:
        text = json.dumps(entry.value, ensure_ascii=False).encode(errors="replace").decode()
    except ValueError:
        raise entry.error("it holds a number of thousands of digits") from None
    value = json.loads(text, parse_constant=lambda _: None, parse_int=_storable_integer)
    return FileEntry(value, entry.shown, entry.line)


def _storable_integer(digits: str) -> int | float | None:
    number = int(digits)
    if abs(number) < 2**63:
        return number
    return float(number) if number.bit_length() < 1000 else None
