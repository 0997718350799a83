"""Who may be ranked, over which workloads, and in which place."""

from collections.abc import Iterable, Sequence

from site_builder.analysis.entries import Entry, Unranked
from site_builder.analysis.measurements import Rank
from site_builder.analysis.workloads import WorkloadKey

_ANY_ANSWER = 1.0
"""Under so loose a tolerance, zeros pass."""


def ranks(beaten_by: list[int]) -> list[Rank]:
    """From how many are clearly faster than each."""
    return [Rank(count + 1, len(beaten_by), tied=beaten_by.count(count) > 1) for count in beaten_by]


def shared_workloads(by_entry: Iterable[set[WorkloadKey]]) -> set[WorkloadKey]:
    """Those of the overall rank. An entry that runs a few workloads cannot shrink them.

    They are the most that two entries both passed, if that is over half of what any one passed.
    """
    passed = sorted(by_entry, key=len, reverse=True)
    if not passed:
        return set()
    common = (one & other for n, one in enumerate(passed) for other in passed[n + 1 :])
    largest = max(common, key=len, default=passed[0])
    if 2 * len(largest) > len(passed[0]):
        return largest
    return passed[0] if len(passed[0]) > len(passed[1]) else largest


def fault_of(entry: Entry, rivals: Sequence[Entry]) -> Unranked:
    """What keeps it out of every rank. `rivals` are the entries that contend."""
    if "wrong" in entry.statuses:
        return "wrong"
    if "error" in entry.statuses:
        return "error"
    if entry.dropout:
        return "dropout"
    strictest = min((rival.tolerance for rival in rivals if not rival.dropout), default=0.0)
    if entry.is_unchecked:
        return "unchecked" if entry.tolerance > strictest else ""
    return "loose" if entry.tolerance > strictest or entry.tolerance >= _ANY_ANSWER else ""


def why_no_rank(entry: Entry, shared: set[WorkloadKey]) -> Unranked:
    """What keeps an entry that has no fault out of the overall rank."""
    if not shared <= entry.passed or not entry.passed:
        return "partial"
    rows = entry.over(shared or entry.passed)
    if not all(each.match for each in rows):
        return "unplayed"
    return "disturbed" if any(each.disturbed for each in rows) else ""
