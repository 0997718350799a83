"""Why a program failed, read from what it printed."""

import itertools
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_LONGEST, _MOST_LINES = 1000, 12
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
_TRACEBACK = "Traceback (most recent call last)"
_IGNORED, _IN_A_THREAD = "Exception ignored", "Exception in thread"
_EXCEPTION = re.compile(r"[\w.]*(?:Error|Exception): ")
_WARNING = re.compile(r"(?:\S.*:\d+: )?\w*Warning: |WARNING\b|(?:\[rank\d+\]:)?\[?W\d{3,4} ")
_NO_MESSAGE = (_TRACEBACK, _IGNORED, _IN_A_THREAD, "During handling", "The above exc", "=====")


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
        start = _fatal_traceback(lines)
        exception = None if start is None else exception_after(lines, start)
        cause = build_error(lines, exception) or exception or _last_words(lines)
    return cause and cause._replace(text=_shortened(cause.text))


def _shortened(text: str) -> str:
    text = text.strip()
    kept = "\n".join(text.split("\n")[:_MOST_LINES])[:_LONGEST]
    return text if kept == text else f"{kept} …"


def _fatal_traceback(lines: Sequence[str]) -> int | None:
    """Python survives an exception in a finaliser, and usually one in a thread."""
    before = {
        n: lines[n - 1] if n else "" for n, line in enumerate(lines) if line.startswith(_TRACEBACK)
    }
    starts = [n for n in before if not before[n].startswith(_IGNORED)]
    return max(starts, key=lambda n: (not before[n].startswith(_IN_A_THREAD), n), default=None)


def installer_cause(lines: Sequence[str]) -> Cause | None:
    """Where a package failed to build, uv quotes what its build printed, indented."""
    quote = max((n + 1 for n, line in enumerate(lines) if line.strip() == "[stderr]"), default=0)
    if quote:
        quoted = itertools.takewhile(lambda line: not line[:1].strip(), lines[quote:])
        said = textwrap.dedent("\n".join(quoted)).partition("\nhint: ")[0]
        if cause := find_cause(said.split("\n")):
            return cause._replace(position=quote + cause.position)
    number = next((n for n, line in enumerate(lines) if _INSTALLER.match(line)), None)
    return _last_words(lines) if number is None else Cause(lines[number].strip(), number)


def exception_after(lines: Sequence[str], start: int) -> Cause | None:
    """That of the traceback whose heading is at `start`, with all the lines of its message."""
    first = next((n for n in range(start + 1, len(lines)) if lines[n][:1].strip()), None)
    if first is None:
        return None
    message = [lines[first], *itertools.takewhile(_is_message, lines[first + 1 :])]
    inner = _innermost(message)
    text = "\n".join(line.rstrip() for line in message[inner:] if line.strip())
    return Cause(text, first + inner, _frames(reversed(lines[start : first + inner])))


def _is_message(line: str) -> bool:
    return not (line.startswith(_NO_MESSAGE) or _WARNING.match(line))


def innermost_error(message: str) -> str:
    lines = message.strip().split("\n")
    return "\n".join(lines[_innermost(lines) :])


def _innermost(message: Sequence[str]) -> int:
    """TorchScript and data loaders wrap an exception's message in a traceback of their own."""
    inner = max((n for n, line in enumerate(message) if "Traceback " in line), default=len(message))
    return next((n for n in range(inner, len(message)) if _EXCEPTION.match(message[n])), 0)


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
    if fatal is None or (_fatal_traceback(lines) or 0) > fatal:
        return None
    return Cause(lines[fatal].removeprefix(_FATAL), fatal, frames)


def last_stack(lines: Sequence[str]) -> Cause | None:
    """What a cell that timed out was doing."""
    start = _last(lines, "Stack (most recent call first)")
    return None if start is None else Cause("", start, _frames(lines[start:]))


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
    """Warnings aside. A syntax error has a place, but no traceback."""
    last, is_harmless, is_ignored = None, False, False
    for number, line in enumerate(lines):
        # What is indented belongs to the line above, and an ignored exception ends at its message.
        if line[:1].strip() and not line.startswith(_TRACEBACK):
            is_harmless = is_ignored or line.startswith(_IGNORED) or bool(_WARNING.match(line))
            is_ignored = line.startswith(_IGNORED)
        if line.strip() and not is_harmless:
            last = number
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
