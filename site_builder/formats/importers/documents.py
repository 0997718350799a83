"""A foreign file as a list of values, whether it is JSON, JSON Lines or YAML."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from site_builder import limits
from site_builder.errors import SourceError
from site_builder.formats.importers.location import Folder, read
from site_builder.support.text import decode

T = TypeVar("T")
Object = dict[str, Any]
Name = Annotated[str, msgspec.Meta(pattern=r"\S", max_length=1000)]
Milliseconds = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
Count = Annotated[int, msgspec.Meta(ge=1, le=2**53 - 1)]

_MOST_DEPTH = 24
_MOST_VALUES = 50_000_000
# Files that were joined keep a byte-order mark at the start of each.
_BLANK = re.compile(r"[\s\ufeff\x1a]*")
_FIX = "Correct it, and import the file again."


@dataclass(frozen=True)
class Entry:
    """A value, and where it stands in its file."""

    value: Any
    shown: str
    line: int | None = None
    place: str = ""

    def child(self, key: str | int) -> "Entry":
        step = f"[{key}]" if isinstance(key, int) else f".{key}"
        place = (self.place + step).removeprefix(".")
        return Entry(self.value[key], self.shown, self.line, place)

    def has(self, *keys: str) -> bool:
        return isinstance(self.value, dict) and all(key in self.value for key in keys)

    def parse(self, kind: type[T]) -> T:
        try:
            return msgspec.convert(self.value, kind, strict=False)
        except msgspec.ValidationError as error:
            raise self.error(str(error).replace("`$.", "`")) from None

    def error(self, cause: str, remedy: str = "") -> SourceError:
        record = f"Bad record `{self.place}`" if self.place else "Bad record"
        return SourceError(self.shown, f"{record}: {cause}.", remedy or _FIX, self.line)


@dataclass(frozen=True, eq=False)
class Document:
    path: Path
    entries: tuple[Entry, ...]


def read_document(path: Path) -> Document:
    shown, real = str(path), path.resolve()
    text = decode(read(Folder(real.parent), real.name, limits.RECORD_FILE_BYTES), shown)
    try:
        values = list(_values(text, path))
    except RecursionError:
        raise SourceError(shown, "It is nested too deeply.", _FIX) from None
    entries: list[Entry] = []
    for line, value in values:
        entry = Entry(value, shown, line if len(values) > 1 else None)
        entry = Entry(_Cleaner(entry, len(text)).clean(value), shown, entry.line)
        listed = isinstance(value, list)
        entries += map(entry.child, range(len(value))) if listed else [entry]
    return Document(path, tuple(entries))


def _values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    suffix = path.suffix.lower()
    bracketed = text.startswith(("{", "["), _skip_blank(text, 0))
    if suffix in (".yaml", ".yml") or (not bracketed and "apiVersion:" in text):
        from site_builder.formats.importers.yaml_core import yaml_values

        return yaml_values(text, str(path))
    return _json_values(text, str(path)) if bracketed or "json" in suffix else iter(())


def _skip_blank(text: str, start: int) -> int:
    blank = _BLANK.match(text, start)
    return blank.end() if blank else start


def _json_values(text: str, shown: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_unique)
    line, counted, start = 1, 0, _skip_blank(text, 0)
    while start < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # In JSON Lines, a line that was cut is noticed only on the next.
            one_line = counted > 0 and text[start : start + 2] != "{\n"
            message = f"It is cut short, or is not JSON ({error.msg.removesuffix(' at')})."
            raise SourceError(shown, message, _FIX, line if one_line else error.lineno) from None
        except ValueError as error:
            raise SourceError(shown, f"Bad JSON: {str(error)[:120]}.", _FIX, line) from None
        yield line, value
        start = _skip_blank(text, end)


def _unique(pairs: list[tuple[str, Any]]) -> Object:
    found: Object = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} appears twice")
        found[key] = value
    return found


class _Cleaner:
    """Copies a value into one that has a strict JSON form, in which NaN and infinity are null."""

    def __init__(self, entry: Entry, text_length: int) -> None:
        self._entry = entry
        # A few YAML aliases can stand for billions of values.
        self._left = min(10_000 + 10 * text_length, _MOST_VALUES)

    def clean(self, value: Any, depth: int = 0) -> Any:
        self._left -= 1 + (len(value) // 100 if isinstance(value, str) else 0)
        if depth > _MOST_DEPTH or self._left < 0:
            raise self._entry.error("it is nested too deeply, or its aliases expand too far")
        if isinstance(value, dict):
            return {self.clean(str(k), depth): self.clean(v, depth + 1) for k, v in value.items()}
        if isinstance(value, list):
            return [self.clean(item, depth + 1) for item in value]
        if isinstance(value, str):
            return value.encode(errors="replace").decode()
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if isinstance(value, int) and abs(value) >= 2**63:
            return float(value) if value.bit_length() < 1000 else None
        return value
