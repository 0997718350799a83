"""Reading the end of what a cell printed."""

import re
from pathlib import Path

from site_builder import limits
from site_builder.model.run import STDERR, STDOUT
from site_builder.support.causes import find_cause

_TAIL_BYTES = 1 << 16
_STDERR_BYTES = 1 << 22
"""A compiler's first error may be followed by megabytes of others."""
_LINE_CHARACTERS = 500
_STEP = re.compile(r"^(?:Now (\w+ing .+ on .+)\.$|Implementation: )", re.MULTILINE)
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


def read_tail(path: Path, size: int = _TAIL_BYTES) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read().decode(errors="replace")


def keep_ends(path: Path) -> None:
    """Cut the middle from a log that is longer than its two ends."""
    size, end = path.stat().st_size, limits.STREAM_END_BYTES
    if size > 2 * end:
        with path.open("r+b") as file:
            file.seek(size - end)
            tail = file.read()
            file.seek(end)
            file.write(f"\n[{size - 2 * end:,} bytes were left out here]\n".encode() + tail)
            file.truncate()


def last_lines(run_folder: Path) -> list[str]:
    """The end of stderr, as plain lines."""
    lines = read_tail(run_folder / STDERR, _STDERR_BYTES).splitlines()
    plain = [_ESCAPES.sub("", line).rstrip() for line in lines]
    return [line[:_LINE_CHARACTERS] for line in plain if line]


def last_error(lines: list[str]) -> str:
    cause = find_cause(lines)
    return cause.text if cause else ""


def step_under_way(run_folder: Path) -> str:
    """What the harness last said that it was doing, unless that benchmark's summary followed."""
    steps = _STEP.findall(read_tail(run_folder / STDOUT, _STDERR_BYTES))
    return steps[-1][:_LINE_CHARACTERS] if steps else ""
