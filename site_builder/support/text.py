"""Bytes as text, and counting things in words.

Text is UTF-8, or UTF-16 as PowerShell saves it. A Python file may declare another encoding.
"""

import io
import json
import tokenize
from collections.abc import Sequence
from pathlib import Path

from site_builder import limits
from site_builder.errors import SourceError

_SAVE_AS_UTF8 = "Save it as UTF-8."
_USUAL_BYTES = 1 << 16


def count(amount: int, noun: str, plural: str = "") -> str:
    """`1 run`, `1,200 runs`."""
    if amount == 1:
        return f"1 {noun}"
    return f"{amount:,} {plural or noun + 's'}"


def first_few(names: Sequence[str], most: int = 1) -> str:
    """`a`, `a, b`, `a, b and 9 more`."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if names[most:] else shown


def read_source(path: Path, shown: str, limit: int = limits.SOURCE_BYTES) -> str:
    """The text of a page, module or settings file. Errors call the file `shown`."""
    try:
        with path.open("rb") as file:
            # Python allocates all that is asked for, which takes longer than reading a page.
            data = file.read(_USUAL_BYTES)
            if len(data) == _USUAL_BYTES:
                data += file.read(limit)
    except OSError as error:
        remedy = "Check that it exists and that you may read it."
        raise SourceError(shown, f"It cannot be read: {error.strerror}.", remedy) from None
    if len(data) > limit:
        message = f"It is over the limit of {limits.megabytes(limit)} for a source."
        raise SourceError(shown, message, "Move its data to a file of its own.")
    return decode(data, shown)


def as_text(data: bytes, errors: str = "strict") -> str:
    """In the form of Unicode that its first bytes show, without its byte-order mark."""
    return data.decode(json.detect_encoding(data), errors)


def decode(data: bytes, shown: str) -> str:
    """The text of a source, with every line ended by LF. Errors call the file `shown`."""
    declared = "utf-8"
    try:
        if shown.endswith(".py") and data[:1].isascii():
            declared = _declared_encoding(data[:1000].decode("ascii", "replace"))
        text = as_text(data) if declared == "utf-8" else data.decode(declared)
    except (SyntaxError, LookupError) as error:
        name = error.msg.rpartition(" ")[2] if isinstance(error, SyntaxError) else declared
        raise SourceError(shown, f"Unknown encoding `{name}`.", _SAVE_AS_UTF8) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = f"It is not valid {error.encoding.upper()}."
        raise SourceError(shown, message, _SAVE_AS_UTF8, line) from None
    if "\0" in text:
        raise SourceError(shown, "It holds NUL bytes, so it is not text.", _SAVE_AS_UTF8)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encode_script(code: str) -> bytes:
    """Python obeys a `coding:` line, so the bytes must."""
    try:
        return code.encode(_declared_encoding(code))
    except (SyntaxError, LookupError, UnicodeError):
        return code.encode()


def _declared_encoding(code: str) -> str:
    """`tokenize` is given ASCII, as it refuses a comment above the line that is not UTF-8."""
    lines = io.BytesIO(code.encode("ascii", "replace"))
    encoding, _ = tokenize.detect_encoding(lines.readline)
    return encoding
