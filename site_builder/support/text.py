"""Reading text and TOML as people really save them, and counting things in words."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from site_builder import limits
from site_builder.errors import SourceError, suggest

T = TypeVar("T", bound=msgspec.Struct)

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
CODING_LINE = re.compile(r"\A(?:[ \t\f]*(?:#.*)?\n)??[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)")


def count(amount: int, noun: str) -> str:
    """`1 run`, `1,200 runs`."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def read_source(path: Path, shown: str) -> str:
    """The text of a page, module or settings file. Errors call the file `shown`."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.SOURCE_BYTES + 1)
    except OSError as error:
        remedy = "Check that it exists and that you may read it."
        raise SourceError(shown, f"It cannot be read: {error.strerror}.", remedy) from None
    if len(data) > limits.SOURCE_BYTES:
        message = f"It is over the limit of {limits.megabytes(limits.SOURCE_BYTES)} for a source."
        raise SourceError(shown, message, "Move its data to a file of its own.")
    return decode(data, shown)


def decode(data: bytes, shown: str) -> str:
    """Honour a byte-order mark, or a Python file's `coding:` line; end every line with LF."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "")
    if not encoding and shown.endswith(".py"):
        declared = CODING_LINE.match(data[:1000].decode("latin-1").replace("\r\n", "\n"))
        encoding = declared[1] if declared else ""
    try:
        text = data.decode(encoding or "utf-8")
    except LookupError:
        raise SourceError(shown, f"Unknown encoding `{encoding}`.", "Save it as UTF-8.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = f"It is not valid {error.encoding.upper()}."
        raise SourceError(shown, message, "Save it as UTF-8.", line) from None
    if "\0" in text:
        raise SourceError(shown, "It holds NUL bytes, so it is not text.", "Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_toml(text: str, shown: str, first_line: int = 1) -> dict[str, Any]:
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r" \(at (?:line (\d+).*|end of document)\)$", str(error))
        line = int(place[1]) if place and place[1] else len(text.splitlines())
        cause = str(error)[: place.start()] if place else str(error)
        remedy = "Put text in straight quotes, and close every bracket."
        raise SourceError(shown, f"Bad TOML: {cause}.", remedy, first_line + line - 1) from None
    except (RecursionError, ValueError):
        table = None
    if table is None or _too_deep(table, limits.FOLDER_DEPTH):
        message = "The TOML is nested too deeply, or holds a huge number."
        raise SourceError(shown, message, "Simplify it.", first_line)
    return table


def _too_deep(value: object, allowed: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return allowed == 0 or any(_too_deep(child, allowed - 1) for child in children)


def line_of(word: str, text: str, first_line: int = 1) -> int:
    """The line that sets the key `word`, else the first that mentions it."""
    key = re.search(rf"(?m)^[ \t]*[\"']?{re.escape(word)}[\"']?[ \t]*=", text)
    offset = key.start() if key else max(text.find(word), 0)
    return first_line + text.count("\n", 0, offset)


def read_table(table: object, kind: type[T], text: str, shown: str, first_line: int = 1) -> T:
    """Check a `[tool.site-builder]` table. One string is taken for a list of one."""
    start = max(text.find("site-builder]"), 0)
    text, first_line = text[start:], first_line + text.count("\n", 0, start)
    if not isinstance(table, dict):
        message = "`tool.site-builder` is not a table."
        raise SourceError(shown, message, "Write it as `[tool.site-builder]`.", first_line)
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    values = {}
    for key, value in table.items():
        line = line_of(key, text, first_line)
        if key not in fields:
            raise SourceError(shown, f"Unknown setting `{key}`.", suggest(key, fields), line)
        field = fields[key]
        listed = [value] if isinstance(value, str) and field.default == () else value
        try:
            values[field.name] = msgspec.convert(listed, field.type)
        except msgspec.ValidationError as error:
            cause = str(error).replace(" | null", "").replace("`$", f"`{key}")
            message = f"Bad value for `{key}`: {cause}."
            raise SourceError(shown, message, "Correct or remove it.", line) from None
    return kind(**values)
