"""Reading the end of what a cell printed."""

import re
from pathlib import Path

from site_builder.model.run import STDERR

_TAIL_BYTES = 1 << 16
_LINE_CHARACTERS = 500
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")
_EXCEPTION = re.compile(r"[\w.]+(?:Error|Exception|Interrupt)\b")


def read_tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return file.read().decode(errors="replace")


def last_lines(run_folder: Path) -> list[str]:
    """The end of stderr, as plain lines."""
    lines = read_tail(run_folder / STDERR).splitlines()
    plain = [_ESCAPES.sub("", line).rstrip() for line in lines]
    return [line[:_LINE_CHARACTERS] for line in plain if line]


def last_error(lines: list[str]) -> str:
    """The exception that ended the cell, whose message may run over many lines; else the last."""
    tracebacks = [number for number, line in enumerate(lines) if line.startswith("Traceback")]
    if tracebacks:
        for line in lines[tracebacks[-1] :]:
            if _EXCEPTION.match(line):
                return line
    return lines[-1].strip() if lines else ""
