"""Bytes as text, and counting things in words.

Text is UTF-8. The exceptions are all here: PowerShell saves UTF-16, Excel saves Windows-1252, and
a Python file may declare its encoding.
"""

import codecs
import io
import json
import tokenize
from pathlib import Path

from site_builder import limits
from site_builder.errors import SourceError

_SAVE_AS_UTF8 = "Save it as UTF-8."


def count(amount: int, noun: str, plural: str = "") -> str:
    """`1 run`, `1,200 runs`."""
    if amount == 1:
        return f"1 {noun}"
    return f"{amount:,} {plural or noun + 's'}"


def read_source(path: Path, shown: str, limit: int = limits.SOURCE_BYTES) -> str:
    """The text of a page, module or settings file. Errors call the file `shown`."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        remedy = "Check that it exists and that you may read it."
        raise SourceError(shown, f"It cannot be read: {error.strerror}.", remedy) from None
    if len(data) > limit:
        message = f"It is over the limit of {limits.megabytes(limit)} for a source."
        raise SourceError(shown, message, "Move its data to a file of its own.")
    return decode(data, shown)


def decode(data: bytes, shown: str) -> str:
    """Honour a byte-order mark, or a Python file's `coding:` line; end every line with LF."""
    encoding = _marked_encoding(data)
    try:
        if encoding == "utf-8" and shown.endswith(".py"):
            encoding = _declared_encoding(data[:1000].decode("ascii", "replace"))
        text = data.decode(encoding)
    except (SyntaxError, LookupError) as error:
        name = error.msg.rpartition(" ")[2] if isinstance(error, SyntaxError) else encoding
        raise SourceError(shown, f"Unknown encoding `{name}`.", _SAVE_AS_UTF8) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = f"It is not valid {error.encoding.upper()}."
        raise SourceError(shown, message, _SAVE_AS_UTF8, line) from None
    if "\0" in text:
        raise SourceError(shown, "It holds NUL bytes, so it is not text.", _SAVE_AS_UTF8)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode_table(data: bytes) -> str:
    """The start of a spreadsheet's export, which may end in the middle of a character."""
    try:
        return codecs.getincrementaldecoder(_marked_encoding(data))().decode(data)
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def json_as_utf8(data: bytes) -> bytes:
    """JSON Lines without byte-order marks, of which files that were joined have several.

    Bad UTF-8 is left as it is, so that the reader can name the line that holds it.
    """
    encoding = json.detect_encoding(data)
    if not encoding.startswith("utf-8"):
        data = data.decode(encoding, "replace").encode()
    for line_end in (b"\n", b"\r"):
        data = data.replace(line_end + codecs.BOM_UTF8, line_end)
    return data.removeprefix(codecs.BOM_UTF8)


def encode_script(code: str) -> bytes:
    """Python obeys a `coding:` line, so the bytes must."""
    try:
        return code.encode(_declared_encoding(code))
    except (SyntaxError, LookupError, UnicodeError):
        return code.encode()


def _marked_encoding(data: bytes) -> str:
    """The encoding that a byte-order mark names. `json`'s guesses hold only for JSON."""
    encoding = json.detect_encoding(data)
    return encoding if encoding in ("utf-8-sig", "utf-16", "utf-32") else "utf-8"


def _declared_encoding(code: str) -> str:
    """`tokenize` is given ASCII, as it refuses a comment above the line that is not UTF-8."""
    lines = io.BytesIO(code.encode("ascii", "replace"))
    encoding, _ = tokenize.detect_encoding(lines.readline)
    return encoding
