"""How far a run can be believed. The level is derived from what is there, never declared."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

import msgspec

from site_builder.analysis.matches import Matches
from site_builder.analysis.reproduction import Agreement, agreement
from site_builder.model.record import Record
from site_builder.model.run import SCRIPT, Run

Level = Literal["reported", "reproducible", "replicated"]
LEVELS: tuple[Level, ...] = ("reported", "reproducible", "replicated")


class Gap(msgspec.Struct, frozen=True):
    """Something that keeps a run from the next level."""

    kind: Literal[
        "source",
        "unpublished",
        "packages",
        "withheld",
        "not stored",
        "samples",
        "no repeat",
        "no agreement",
    ]
    files: tuple[str, ...] = ()


class Evidence(msgspec.Struct, frozen=True):
    level: Level
    gaps: tuple[Gap, ...] = ()
    repeats: tuple[Agreement, ...] = ()
    """Every reproduction, whether or not it agreed."""


def evidence_of(
    run: Run,
    repeats: Sequence[Run],
    records: Mapping[str, Sequence[Record]],
    matches: Matches,
    has_input: Callable[[str], bool],
) -> Evidence:
    found = tuple(agreement(run, repeat, records, matches) for repeat in repeats)
    if any(each.agrees for each in found):
        return Evidence("replicated", (), found)
    if gaps := tuple(_gaps(run, records.get(run.id, ()), has_input)):
        return Evidence("reported", gaps, found)
    return Evidence("reproducible", (Gap("no agreement" if found else "no repeat"),), found)


def without_files(evidence: Evidence) -> Evidence:
    """That of a run whose numbers are all that the site publishes."""
    if evidence.level != "reproducible":
        return evidence
    return Evidence("reported", (Gap("unpublished"),), evidence.repeats)


def best_of(rounds: Sequence[Evidence]) -> Evidence:
    """The best level among rounds, with the reproductions of all of them."""
    best = max(rounds, key=lambda evidence: LEVELS.index(evidence.level))
    repeats = tuple(repeat for evidence in rounds for repeat in evidence.repeats)
    return Evidence(best.level, best.gaps, repeats)


def _gaps(run: Run, records: Sequence[Record], has_input: Callable[[str], bool]) -> Iterator[Gap]:
    script = run.files.get(SCRIPT)
    if not run.job or not script or script.private:
        yield Gap("source")
    if not run.packages and (not run.job or run.job.dependencies):
        yield Gap("packages")
    files = run.job.files() if run.job else {}
    if private := tuple(name for name, file in files.items() if file.private):
        yield Gap("withheld", private)
    public = {name: file for name, file in files.items() if not file.private}
    if lost := tuple(name for name, file in public.items() if not has_input(file.digest)):
        yield Gap("not stored", lost)
    if any(record.lat_ms and not record.lat_ms.raw_times for record in records):
        yield Gap("samples")
