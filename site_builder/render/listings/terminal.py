"""What a program wrote to a terminal, as safe HTML: coloured, and in its final state."""

import html
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rich.style import Style

WHOLE_BYTES = 16 * 2**20
"""A larger file is shown as its first and last `END_BYTES`."""
END_BYTES = 64 * 1024

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff]")
_CONTROL = re.compile(
    r"""
      \x1b\[ (?P<arguments>[0-?]{0,128}) [ -/]{0,4} (?:(?P<command>[@-~])|\Z)
    | \x1b[\]PX^_] [^\x07\x1b\n]* \x07?  # A title or a link's address.
    | \x1b [ -/]{0,4} [0-~]
    | (?P<key>[\r\n\x08])
    """,
    re.VERBOSE,
)
# The last letters of the control sequences that are obeyed.
_SET_STYLE = "m"
_MOVE_UP = ("A", "F")
_MOVE_DOWN = ("B", "E")
_MOVE_TO_COLUMN = "G"
_ERASE_LINE = "K"
_ERASE_SCREEN = "J"


class Excerpt(NamedTuple):
    """`head` and `tail` go inside a `<pre>`. `omitted` bytes lie between them."""

    head: str
    tail: str = ""
    omitted: int = 0
    tail_line: int = 0
    """The number of the line of the file on which `tail` starts."""


def file_to_html(path: Path) -> Excerpt:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size <= WHOLE_BYTES:
            return Excerpt(text_to_html(file.read(size)))
        head = _trim_head(file.read(END_BYTES))
        file.seek(size - END_BYTES)
        tail = _trim_tail(file.read(END_BYTES))
        file.seek(0)
        breaks = sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(END_BYTES), b""))
    omitted = size - len(head) - len(tail)
    return Excerpt(text_to_html(head), text_to_html(tail), omitted, breaks - tail.count(b"\n") + 1)


def _trim_head(data: bytes) -> bytes:
    """End at a line, or within a huge one at a character. A progress bar's middle is left out."""
    lines, newline, rest = data.rpartition(b"\n")
    if len(rest) < END_BYTES // 2 or b"\r" in rest:
        return lines + newline
    return re.sub(rb"[\xc0-\xff][\x80-\xbf]{0,3}\Z", b"", data)


def _trim_tail(data: bytes) -> bytes:
    """Start at a line, or within a huge one at an escape sequence or a character."""
    first_half = data[: END_BYTES // 2]
    if b"\n" in first_half:
        return data[first_half.index(b"\n") + 1 :]
    # The cut may have fallen inside an escape sequence, whose end would show as text.
    if b"\x1b" in first_half:
        return data[first_half.index(b"\x1b") :]
    return re.sub(rb"\A[\x80-\xbf]{1,3}", b"", data)


def text_to_html(written: bytes | str) -> str:
    data = written.encode(errors="replace") if isinstance(written, str) else written
    text = data.decode(errors="replace").replace("\r\n", "\n")
    if "\x1b" not in text and "\r" not in text and "\b" not in text:
        return html.escape(_UNPRINTABLE.sub("", text), quote=False)
    screen = _Screen()
    done = 0
    for control in _CONTROL.finditer(text):
        screen.write(text[done : control.start()])
        if control["key"]:
            screen.press(control["key"])
        elif control["command"]:
            screen.obey(control["command"], control["arguments"])
        done = control.end()
    screen.write(text[done:])
    return screen.html()


class _Span(NamedTuple):
    """Characters in one style."""

    attributes: str
    characters: list[str]

    def html(self) -> str:
        text = html.escape("".join(self.characters), quote=False)
        return f"<span {self.attributes}>{text}</span>" if self.attributes else text


class _Screen:
    """Enough of a terminal for progress bars. Text after a carriage return replaces the line."""

    def __init__(self) -> None:
        self._lines: list[list[_Span]] = [[]]
        self._row = 0
        self._at_start = True
        self._style: Style | None = None
        self._attributes = ""

    def write(self, text: str) -> None:
        text = _UNPRINTABLE.sub("", text)
        if not text:
            return
        line = self._lines[self._row]
        if self._at_start:
            line.clear()
        if not line or line[-1].attributes != self._attributes:
            line.append(_Span(self._attributes, []))
        line[-1].characters.extend(text)
        self._at_start = False

    def press(self, key: str) -> None:
        """A line feed, a carriage return or a backspace."""
        line = self._lines[self._row]
        if key == "\n":
            if self._row == len(self._lines) - 1:
                self._lines.append([])
            self._move(1)
        elif key == "\r":
            self._at_start = True
        elif line and not self._at_start:
            line[-1].characters.pop()
            if not line[-1].characters:
                line.pop()

    def obey(self, command: str, arguments: str) -> None:
        """A control sequence. Clearing the screen is ignored, so a log keeps its past."""
        amount = int(arguments) if arguments.isdigit() else 0
        if command == _SET_STYLE:
            # Imported here, as most output has no colour and rich takes a while to load.
            from site_builder.render.listings.terminal_styles import restyle

            self._style, self._attributes = restyle(self._style, arguments)
        elif command in _MOVE_UP:
            self._move(-max(amount, 1))
        elif command in _MOVE_DOWN:
            self._move(max(amount, 1))
        elif command == _MOVE_TO_COLUMN and amount <= 1:
            self._at_start = True
        elif command == _ERASE_LINE and (amount or self._at_start):
            self._lines[self._row].clear()
        elif command == _ERASE_SCREEN and amount == 0:
            del self._lines[self._row + 1 :]
            if self._at_start:
                self._lines[self._row].clear()

    def _move(self, rows: int) -> None:
        last_row = len(self._lines) - 1
        self._row = min(max(self._row + rows, 0), last_row)
        self._at_start = True

    def html(self) -> str:
        return "\n".join("".join(span.html() for span in line) for line in self._lines)
