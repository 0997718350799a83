"""What a program wrote to a terminal, as safe HTML: coloured, and in its final state."""

import html
import os
import re
from pathlib import Path
from typing import NamedTuple

WHOLE_BYTES = 256 * 1024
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


class Excerpt(NamedTuple):
    """`head` and `tail` go inside a `<pre>`. `omitted` bytes lie between them."""

    head: str
    tail: str = ""
    omitted: int = 0


def file_to_html(path: Path) -> Excerpt:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size <= WHOLE_BYTES:
            return Excerpt(text_to_html(file.read(size)))
        head = _trim_head(file.read(END_BYTES))
        file.seek(size - END_BYTES)
        tail = _trim_tail(file.read(END_BYTES))
    return Excerpt(text_to_html(head), text_to_html(tail), size - len(head) - len(tail))


def _trim_head(data: bytes) -> bytes:
    """End at a line, or within a huge one at a character. A progress bar's middle is left out."""
    lines, newline, rest = data.rpartition(b"\n")
    if len(rest) < END_BYTES // 2 or b"\r" in rest:
        return lines + newline
    return re.sub(rb"[\xc0-\xff][\x80-\xbf]{0,3}\Z", b"", data)


def _trim_tail(data: bytes) -> bytes:
    if 0 <= (newline := data.find(b"\n")) < END_BYTES // 2:
        return data[newline + 1 :]
    # The cut may have fallen inside an escape sequence, whose end would show as text.
    if 0 <= (escape := data.find(b"\x1b")) < END_BYTES // 2:
        return data[escape:]
    return re.sub(rb"\A[\x80-\xbf]{1,3}", b"", data)


def text_to_html(written: bytes | str) -> str:
    data = written.encode(errors="replace") if isinstance(written, str) else written
    text = data.decode(errors="replace").replace("\r\n", "\n")
    if "\x1b" not in text and "\r" not in text and "\b" not in text:
        return _escape(text)
    screen, done = _Screen(), 0
    for control in _CONTROL.finditer(text):
        screen.write(text[done : control.start()])
        screen.obey(control["key"] or control["command"] or "", control["arguments"] or "")
        done = control.end()
    screen.write(text[done:])
    return screen.html()


def _escape(text: str) -> str:
    return html.escape(_UNPRINTABLE.sub("", text), quote=False)


class _Screen:
    """Enough of a terminal for progress bars. Text after a carriage return replaces the line."""

    def __init__(self) -> None:
        self._lines: list[list[tuple[str, list[str]]]] = [[]]
        self._row = 0
        self._at_start = True
        self._style: object = None
        self._attributes = ""

    def write(self, text: str) -> None:
        if not (text := _UNPRINTABLE.sub("", text)):
            return
        line = self._lines[self._row]
        if self._at_start:
            line.clear()
        if not line or line[-1][0] != self._attributes:
            line.append((self._attributes, []))
        line[-1][1].extend(text)
        self._at_start = False

    def obey(self, command: str, arguments: str) -> None:
        amount = int(arguments) if arguments.isdigit() else 0
        if command == "m":
            # Imported here, as most output has no colour and rich takes a while to load.
            from site_builder.render.listings.terminal_styles import restyle

            self._style, self._attributes = restyle(self._style, arguments)
        elif command == "\n":
            self._row += 1
            self._lines += [[]] * (self._row == len(self._lines))
            self._at_start = True
        elif command in ("A", "F", "B", "E"):
            row = self._row + max(amount, 1) * (-1 if command in "AF" else 1)
            self._row, self._at_start = min(max(row, 0), len(self._lines) - 1), True
        elif command == "\r" or (command == "G" and amount <= 1):
            self._at_start = True
        else:
            self._erase(command, amount)

    def _erase(self, command: str, amount: int) -> None:
        """Clearing the whole screen is ignored: a log should keep what came before."""
        line = self._lines[self._row]
        if command == "\b" and line and not self._at_start:
            line[-1][1].pop()
            if not line[-1][1]:
                line.pop()
        elif command == "K" and (amount or self._at_start):
            line.clear()
        elif command == "J" and not amount:
            del self._lines[self._row + 1 :]
            self._erase("K", 0)

    def html(self) -> str:
        return "\n".join("".join(_span(*part) for part in line) for line in self._lines)


def _span(attributes: str, characters: list[str]) -> str:
    text = html.escape("".join(characters), quote=False)
    return f"<span {attributes}>{text}</span>" if attributes else text
