"""The cause of a run that did not pass: its line in a log, and its line in the source."""

import re
from collections.abc import Sequence
from urllib.parse import quote

import msgspec

from site_builder.model.jupyter import JUPYTER_SUFFIX, MARKER
from site_builder.model.run import STDERR, STDOUT, UV_LOG, Run
from site_builder.render.listings.lines import line_id, plain
from site_builder.render.reading.logs import LOG_TITLES, log_id, public_log
from site_builder.render.reading.sources import SourceFile, line_count
from site_builder.store import Store
from site_builder.support.causes import (
    Cause,
    Place,
    build_error,
    exception_after,
    find_cause,
    installer_cause,
    last_stack,
    own_file,
)

_HARNESS_SECTION = re.compile(r"(ERROR|CORRECTNESS FAILURE): .+ \| ")


class Failure(msgspec.Struct, frozen=True):
    text: str
    """Empty where the run's reason already says it."""
    log: str
    line: int
    links: list[tuple[str, str]]
    """The label and the anchor of each."""


def read_failure(store: Store, run: Run, code: str, files: list[SourceFile]) -> Failure | None:
    """A run that left a file unwritten has no cause in its logs."""
    if run.outcome == "wrong":
        name, find = STDOUT, _harness_cause
    elif run.outcome == "failed" and run.reason.startswith("The cell timed out"):
        name, find = STDERR, last_stack
    elif run.outcome == "failed" and run.exit_status is None and not run.python:
        name, find = UV_LOG, installer_cause
    elif run.outcome == "failed" and re.match(r"The cell (exited with|was ended by)", run.reason):
        name, find = STDERR, find_cause
    else:
        return None
    log = public_log(store, run, name)
    cause = find([plain(line) for line in log.lines.values()]) if log else None
    if not log or not cause:
        return None
    line = list(log.lines)[cause.position]
    links = [(f"{LOG_TITLES[name]}, line {line:,}", line_id(log_id(run, name), line))]
    places = (_in_source(run, place, code, files) for place in cause.places)
    links += [*filter(None, places)][:1]
    is_news = " ".join(cause.text.split()) not in " ".join(run.reason.split())
    text = (
        cause.text
        if is_news and name != STDOUT and not cause.text.startswith(("error:", "×"))
        else ""
    )
    return Failure(text, name, line, [(label, quote(anchor, safe="")) for label, anchor in links])


def _harness_cause(lines: Sequence[str]) -> Cause | None:
    """The harness goes on after a kernel's fault, and prints a section about it."""
    for number, line in enumerate(lines):
        if section := _HARNESS_SECTION.match(line):
            error = exception_after(lines, number + 1) if section[1] == "ERROR" else None
            return (build_error(lines, error) or error) if error else Cause(line, number)
    return None


def _in_source(
    run: Run, place: Place, code: str, files: list[SourceFile]
) -> tuple[str, str] | None:
    if run.job is None:
        return None
    if run.job.script.endswith(JUPYTER_SUFFIX) and place.path.startswith("In["):
        return _in_code_cell(run, place, code)
    first, code_lines = run.job.first_line, line_count(code)
    listings = {file.path: (file.id, range(1, file.lines + 1)) for file in files}
    listings[run.job.script] = f"code-{run.cell}", range(first, first + code_lines)
    path = own_file(place.path, listings)
    if path is None or place.line not in listings[path][1]:
        return None
    return f"{path}, line {place.line}", line_id(listings[path][0], place.line)


def _in_code_cell(run: Run, place: Place, code: str) -> tuple[str, str] | None:
    """As a line of the whole run's code, which the run's own page has too."""
    starts = [found.end() for found in re.finditer(MARKER, code)]
    number = int(place.path[3:-1])
    if not 0 < number <= len(starts):
        return None
    line = code.count("\n", 0, starts[number - 1]) + place.line
    label = f"Code cell {number}, line {place.line}"
    return (label, line_id(f"code-{run.cell}", line)) if line <= line_count(code) else None
