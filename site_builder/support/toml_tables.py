"""Reading TOML, with errors that name the line."""

import re
import tomllib
from typing import Any, TypeVar

import msgspec

from site_builder import limits
from site_builder.errors import SourceError, suggest
from site_builder.support.nesting import too_deep

T = TypeVar("T", bound=msgspec.Struct)

_PLACE = re.compile(r" \(at (?:line (\d+).*|end of document)\)$")
# The parser's memory grows with the square of a key's parts.
_HUGE_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){200}""")


def parse_toml(text: str, shown: str, first_line: int = 1) -> dict[str, Any]:
    try:
        table = None if _HUGE_KEY.search(text) else tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, place = _PLACE.sub("", str(error)), _PLACE.search(str(error))
        line = int(place[1]) if place and place[1] else len(text.splitlines())
        remedy = "Put text in straight quotes, and close every bracket."
        raise SourceError(shown, f"Bad TOML: {cause}.", remedy, first_line + line - 1) from None
    except (RecursionError, ValueError):
        table = None
    if table is None or too_deep(table, limits.FOLDER_DEPTH):
        message = "The TOML is nested too deeply, or holds a huge number."
        raise SourceError(shown, message, "Simplify it.", first_line)
    return table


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
