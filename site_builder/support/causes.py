"""Why a program failed, read from what it printed."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_LONGEST = 500
_FRAME = re.compile(r'\s*(?:File "(?P<path>.+)"|Cell (?P<cell>In\[\d+\])), line (?P<line>\d+)')
_COMPILER = re.compile(
    r"(?P<path>[^\s:(][^:(]*)[:(](?P<line>\d+)(?::\d+|\))?: (?:fatal |catastrophic )?error\b"
)
_LINKER = re.compile(r"undefined reference to|multiple definition of|ld: cannot find")
_ASSERTION = re.compile(r"\S+: (?P<path>[^:]+):(?P<line>\d+): .*Assertion .* failed")
_UNCAUGHT = re.compile(r"terminate called|libc\+\+abi: terminating")
_FATAL = "Fatal Python error: "
_RAN_A_COMPILER = re.compile(r"CalledProcessError|Error building|CompileError|did not build")
_INSTALLER = re.compile(r"\s*(?:×|error:)")


class Place(NamedTuple):
    path: str
    line: int


class Cause(NamedTuple):
    text: str
    position: int
    """Among the lines that were searched."""
    places: tuple[Place, ...] = ()
    """In the source, innermost first."""


def find_cause(lines: Sequence[str]) -> Cause | None:
    """A crash, a compiler's first error, or the last exception; else the last line."""
    cause = _crash(lines)
    if cause is None:
        start = _last(lines, "Traceback")
        exception = None if start is None else exception_after(lines, start)
        cause = build_error(lines, exception) or exception or _last_words(lines)
    return cause and cause._replace(text=cause.text.strip()[:_LONGEST])


def installer_cause(lines: Sequence[str]) -> Cause | None:
    number = next((n for n, line in enumerate(lines) if _INSTALLER.match(line)), None)
    return _last_words(lines) if number is None else Cause(lines[number].strip(), number)


def exception_after(lines: Sequence[str], start: int) -> Cause | None:
    """That of the traceback whose heading is at `start`."""
    for number in range(start + 1, len(lines)):
        if lines[number][:1].strip():
            return Cause(lines[number], number, _frames(reversed(lines[start:number])))
    return None


def _crash(lines: Sequence[str]) -> Cause | None:
    fatal = _last(lines, _FATAL)
    thread = None if fatal is None else _last(lines, "Current thread")
    frames = () if thread is None else _frames(lines[thread:])
    end = len(lines) if fatal is None else fatal
    for number in range(end - 1, max(end - 200, 0) - 1, -1):
        line = lines[number]
        if line.startswith("Traceback"):
            break
        if failed := _ASSERTION.match(line):
            return Cause(line, number, (_place(failed), *frames))
        if _UNCAUGHT.match(line):
            what = lines[number + 1].strip() if number + 1 < end else ""
            if what.startswith("what():"):
                thrown = line.rpartition("instance of ")[2].strip("'")
                return Cause(f"uncaught {thrown}: {what[7:].strip()}", number + 1, frames)
            return Cause(line, number, frames)
    if fatal is None or (_last(lines, "Traceback") or 0) > fatal:
        return None
    return Cause(lines[fatal].removeprefix(_FATAL), fatal, frames)


def build_error(lines: Sequence[str], exception: Cause | None) -> Cause | None:
    """One that came before an unrelated exception was survived."""
    starts = [exception.position] if exception else [0]
    if exception and _RAN_A_COMPILER.search(exception.text):
        starts.append(0)
    frames = exception.places if exception else ()
    for start in starts:
        for number in range(start, len(lines)):
            if error := _COMPILER.match(lines[number]):
                return Cause(lines[number], number, (_place(error), *frames))
            if _LINKER.search(lines[number]):
                return Cause(lines[number], number, frames)
    return None


def _last_words(lines: Sequence[str]) -> Cause | None:
    """A syntax error has a place, but no traceback."""
    last = max((number for number, line in enumerate(lines) if line.strip()), default=None)
    if last is None:
        return None
    return Cause(lines[last], last, _frames(lines[max(last - 3, 0) : last]))


def _frames(lines: Iterable[str]) -> tuple[Place, ...]:
    found = filter(None, map(_FRAME.match, lines))
    return tuple(Place(each["path"] or each["cell"], int(each["line"][:9])) for each in found)


def _place(found: re.Match[str]) -> Place:
    return Place(found["path"], int(found["line"][:9]))


def _last(lines: Sequence[str], start: str) -> int | None:
    return max((n for n, line in enumerate(lines) if line.startswith(start)), default=None)


def own_file(path: str, files: Iterable[str]) -> str | None:
    """The one that a log means. A compiler names a file from the folder in which it ran."""
    ending = "/" + re.sub(r"^(?:\.\.?/)+", "", path)
    alike = [name for name in files if f"/{name}".endswith(ending)]
    return path if path in alike else alike[0] if len(alike) == 1 else None
