"""The figures that a reproduction compares: a run's own, and those of its match."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from site_builder.analysis.comparison import overall
from site_builder.analysis.entries import Entry
from site_builder.analysis.matches import Matches
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.match import Dropout, Match
from site_builder.model.record import Record

_Key = tuple[str, str, WorkloadKey, str, int]


class Figures(NamedTuple):
    """One side's, on one workload."""

    own: Measurement
    played: Measurement | None
    """From an undisturbed match against its own baseline."""
    mean: Measurement | None
    """From that match, over all of the implementation's workloads."""
    dropout: Dropout | None


def match_to_repeat(
    entry: Entry, records: Mapping[str, Sequence[Record]], matches: Matches
) -> Match | None:
    """Its newest, unless that had a rival's different baseline, which a reader cannot play."""

    def baselines(run_id: str) -> set[tuple[str, str]]:
        found = (r for r in records.get(run_id, ()) if r.op == entry.cohort.op)
        return {
            (r.baseline.fingerprint or r.baseline.digest, r.env.torch) for r in found if r.baseline
        }

    match = next((match for match, _ in matches.as_current(entry)), None)
    if match is None or match.baseline is None:
        return None
    # A host that was pruned or archived has no records, and is taken to have been alike.
    host = match.contenders[match.baseline].run
    return match if baselines(host) <= baselines(entry.run.id) else None


def figures_of(
    entries: Sequence[Entry], records: Mapping[str, Sequence[Record]], matches: Matches
) -> Iterator[tuple[_Key, Figures]]:
    """The device is no part of the key, so that rows still stand side by side on another."""
    seen: Counter[object] = Counter()
    for entry in entries:
        match = match_to_repeat(entry, records, matches)
        in_match = matches.as_played(entry, match) if match else entry
        mean = _mean(in_match)
        for workload, own in entry.measurements.items():
            key = (entry.cohort.title, entry.impl, workload, entry.cohort.dtype)
            played = in_match.measurements[workload]
            sure = played if _is_sure(played) else None
            yield (*key, seen[key]), Figures(own, sure, mean, in_match.dropout)
            seen[key] += 1


def _is_sure(measurement: Measurement) -> bool:
    return bool(measurement.match and measurement.speedup and not measurement.disturbed)


def _mean(entry: Entry) -> Measurement | None:
    passed = entry.over(sorted(entry.passed))
    return overall(passed) if len(passed) > 1 and all(map(_is_sure, passed)) else None
