"""Small phrases that every kind of report uses."""

from collections.abc import Mapping, Sequence

import msgspec

from site_builder.analysis.changes import Change
from site_builder.analysis.entries import Entry
from site_builder.analysis.evidence import Gap
from site_builder.analysis.measurements import Rank
from site_builder.model.record import NOT_TIMED, Record
from site_builder.report import numbers

OUT_OF_MEMORY = "out of memory"
VERDICT_TONES = {"faster": "good", "slower": "bad"}
_EXCLUSIONS = {
    "failed": "The cell failed.",
    "skipped": "The cell skipped itself before its end.",
    "superseded": "A newer run of this cell is ranked in its place.",
}
_UNRANKED = {
    "wrong": "A result is wrong.",
    "error": "A workload ended in an error.",
    "unchecked": "Nothing checked its output.",
    "loose": "Its check allows more error than its rivals' do.",
    "partial": "Partial: it does not run all of the shared workloads.",
    "unplayed": "It has not played a match.",
    "disturbed": "Other work disturbed the match. The next build plays it again.",
}
_GAPS = {
    "source": "The source is not here.",
    "unpublished": "Its code and inputs are no longer published here.",
    "packages": "The package versions are not recorded.",
    "withheld": "Inputs are withheld: {files}.",
    "not stored": "Inputs are not in the store: {files}.",
    "samples": "The raw samples are not recorded.",
    "no repeat": "Nobody has reproduced it yet.",
    "no agreement": "No reproduction has agreed.",
}


def listed(names: Sequence[str], most: int = 4) -> str:
    """`a`, `a and b`, `a, b, c and 9 more`."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def joined(separator: str, *parts: str) -> str:
    """The parts that are not empty."""
    return separator.join(part for part in parts if part)


def plain(value: object) -> str:
    """A value of any type from a record."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def pairs(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={plain(value)}" for name, value in values.items())


def rank_text(rank: Rank) -> str:
    return f"#{rank.place} of {rank.of}" + (", tied" if rank.tied else "")


def status_text(record: Record) -> str:
    if record.err and record.err.type == NOT_TIMED:
        rates = [(unit, rate) for unit, rate in record.counters.items() if isinstance(rate, float)]
        return joined(
            ", ", *(f"{numbers.number(rate)} {unit}" for unit, rate in rates), "not timed"
        )
    return OUT_OF_MEMORY if record.out_of_memory and not record.ok else record.status


def change_text(change: Change) -> str:
    if not change.before and not change.after:
        return f"{change.name} changed"
    return f"{change.name}: {change.before or 'none'} → {change.after or 'none'}"


def why_unranked(entry: Entry) -> str:
    if entry.excluded:
        return entry.outdated or _EXCLUSIONS[entry.excluded]
    if entry.dropout:
        return f"It is out of the match. {entry.dropout.reason}"
    return _UNRANKED.get(entry.unranked, "")


def gap_text(gap: Gap) -> str:
    return _GAPS[gap.kind].format(files=listed(gap.files))
