"""Deciding how a run went, and saying why in a sentence."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from site_builder import limits
from site_builder.execute.artifacts import CollectedArtifacts
from site_builder.execute.process import Exit
from site_builder.execute.provision import PythonEnvironment
from site_builder.model.job import Job
from site_builder.model.record import Record
from site_builder.model.requirements import name_of
from site_builder.model.run import ARTIFACTS, STDERR, Outcome
from site_builder.store.native_builds import BUILD_SUFFIX, read_native_build
from site_builder.store.records import read_records

_SKIP_STATUS = 77
_MOST_WARNINGS = 20
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")
_EXCEPTION = re.compile(r"[\w.]+(?:Error|Exception|Interrupt)\b")


class RunOutcome(NamedTuple):
    outcome: Outcome
    reason: str
    results: tuple[str, ...]
    warnings: tuple[str, ...]
    compilers: tuple[str, ...]


def decide_outcome(
    ended: Exit, timeout: float, collected: CollectedArtifacts, draft: Path
) -> RunOutcome:
    results: list[str] = []
    records: list[Record] = []
    warnings: list[str] = []
    compilers: set[str] = set()
    for name in (name for name, file in collected.files.items() if not file.private):
        if name.endswith(".jsonl"):
            found, problems = read_records(draft / name, name.removeprefix(ARTIFACTS))
            results += [name] if found else []
            records += found
            warnings += map(str, problems[:_MOST_WARNINGS])
        elif name.endswith(BUILD_SUFFIX) and (build := read_native_build(draft / name)):
            compilers.update(build.compilers)
    compilers.update(command for record in records for command in record.env.compilers)
    outcome, reason = _outcome(ended, timeout, collected.errors, records, draft)
    return RunOutcome(outcome, reason, tuple(results), tuple(warnings), tuple(sorted(compilers)))


def _outcome(
    ended: Exit, timeout: float, errors: list[str], records: list[Record], draft: Path
) -> tuple[Outcome, str]:
    if ended.stopped == "timeout":
        return "failed", f"The cell timed out after {timeout:g} s. Raise its `timeout` if need be."
    if ended.stopped:
        limit = limits.megabytes(limits.STREAM_BYTES)
        return "failed", f"The cell printed more than the limit of {limit}. Make it print less."
    bad = [record for record in records if record.failed]
    if ended.status == _SKIP_STATUS and not bad:
        return "skipped", "".join(last_lines(draft)[-1:]) or "The cell asked to be skipped."
    if ended.status not in (0, _SKIP_STATUS):
        said = _last_words(last_lines(draft))
        return "failed", f"The cell {ended.describe()}{f': {said}' if said else '.'}"
    if bad:
        first = f"{bad[0].impl} on {bad[0].wl.name}: {bad[0].reason}"
        return "wrong", f"{len(bad)} of {len(records)} results did not pass. {first}"[:1000]
    return ("failed", " ".join(errors[:5])) if errors else ("passed", "")


def last_lines(draft: Path) -> list[str]:
    """The end of stderr, as plain lines."""
    with (draft / STDERR).open("rb") as file:
        file.seek(max(0, file.seek(0, 2) - (1 << 16)))
        lines = file.read().decode(errors="replace").splitlines()
    return [plain[:500] for line in lines if (plain := _ESCAPES.sub("", line).rstrip())]


def _last_words(lines: list[str]) -> str:
    """The exception that ended the cell, whose message may run over many lines."""
    start = max((n for n, line in enumerate(lines) if line.startswith("Traceback")), default=None)
    named = (line for line in lines[start or 0 :] if _EXCEPTION.match(line))
    return (next(named, "") if start is not None else "") or "".join(lines[-1:]).strip()


def unmet_requirements(job: Job, environment: PythonEnvironment) -> Iterator[str]:
    """Under --system-env nothing enforces the header, so the page must not seem to."""
    from packaging.requirements import Requirement
    from packaging.specifiers import SpecifierSet

    if not SpecifierSet(job.requires_python).contains(environment.version, prereleases=True):
        yield f"The cell asks for Python {job.requires_python}, and ran on {environment.version}."
    local = {source.name for source in job.local_sources}
    for text in job.dependencies:
        wanted, found = Requirement(text), environment.packages.get(name_of(text))
        if name_of(text) in local or (wanted.marker and not wanted.marker.evaluate()):
            continue
        if found is None or not wanted.specifier.contains(found, prereleases=True):
            yield f"The cell asks for {text}; the system has {found or 'none'}."
