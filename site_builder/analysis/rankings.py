"""A ranking: the entries of one cohort, ranked on each workload and over all by their match."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from site_builder.analysis import workloads
from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.comparison import Comparison, compare, overall
from site_builder.analysis.entries import Entry, Unranked
from site_builder.analysis.estimates import weighted_sum
from site_builder.analysis.matches import BASELINE, Matches
from site_builder.analysis.measurements import Measurement, Rank, basis_of, timers_differ
from site_builder.analysis.wall_times import waits_longer, wall_time
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.machine import Machine
from site_builder.model.match import Match
from site_builder.model.record import Ceilings
from site_builder.support.grouping import grouped

_ANY_ANSWER = 1.0
"""Under so loose a tolerance, zeros pass."""


class Column(msgspec.Struct, frozen=True):
    """One workload of a ranking."""

    key: WorkloadKey
    name: str
    label: str
    """Its name, with the axes that differ where two have one name."""
    shared: bool
    """It counts in the overall figures."""
    axes: dict[str, Any]


class Ranking(msgspec.Struct, frozen=True, kw_only=True):
    cohort: CohortKey
    machine: Machine
    match: Match | None
    """Without its launches."""
    launches: int
    threshold: float
    columns: tuple[Column, ...]
    """In natural order, as are each entry's measurements."""
    lines: tuple[Entry, ...]
    """The entries and the baseline: by rank, then those with none by their figures."""

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry in self.lines if not entry.is_baseline]

    @property
    def baseline(self) -> Entry | None:
        return next((entry for entry in self.lines if entry.is_baseline), None)

    @property
    def leaders(self) -> list[Entry]:
        """Those that no other clearly beats, the baseline among them."""
        return [entry for entry in self.lines if entry.rank and entry.rank.place == 1]

    @property
    def has_calls(self) -> bool:
        """Its overall figures are then totals."""
        return any(entry.has_calls and entry.time for entry in self.lines)

    @property
    def ceilings(self) -> Ceilings | None:
        found = (each.ceilings for entry in self.lines for each in entry.measurements.values())
        return next(filter(None, found), None)

    def on(self, column: Column) -> list[Measurement]:
        """The measurements of one workload."""
        found = (entry.measurements.get(column.key) for entry in self.lines)
        return [measurement for measurement in found if measurement]

    def baseline_peak_bytes(self, column: Column) -> float | None:
        """It needs no match."""
        found = (each.baseline_peak_bytes for each in self._current(column))
        return next((size for size in found if size is not None), None)

    def baseline_out_of_memory(self, column: Column) -> bool:
        records = [each.record for each in self._current(column)]
        has_run = any(record.baseline for record in records)
        return not has_run and any(record.baseline_out_of_memory for record in records)

    def _current(self, column: Column) -> list[Measurement]:
        lines = sorted(self.lines, key=lambda entry: not entry.is_baseline)
        found = (entry.measurements.get(column.key) for entry in lines if not entry.excluded)
        return [measurement for measurement in found if measurement]


def rank_cohorts(entries: Iterable[Entry], matches: Matches) -> list[Ranking]:
    """A ranking for each cohort, in the order of their keys."""
    cohorts = grouped((entry.cohort, entry) for entry in entries)
    # A run in which nothing passed names no statistic, so it joins those that do.
    timed = {key for key, found in cohorts.items() if any(entry.passed for entry in found)}
    hosts = {cohort.untimed: cohort for cohort in sorted(timed)}
    for cohort in [key for key in cohorts if key not in timed and key.untimed in hosts]:
        cohorts[hosts[cohort.untimed]] += cohorts.pop(cohort)
    return [_ranking(cohort, cohorts[cohort], matches) for cohort in sorted(cohorts)]


def _ranking(cohort: CohortKey, given: Sequence[Entry], matches: Matches) -> Ranking:
    given = sorted(given, key=lambda entry: (entry.cell, entry.impl))
    contenders = [entry for entry in given if entry.plays]
    match = matches.current(contenders)
    entries = [matches.as_played(e, match) if match and e.plays else e for e in given]
    entries = _labelled(_on_one_timer(entries))
    shared = shared_workloads(entry.passed for entry in entries if _is_sound(entry))
    if match and (baseline := matches.baseline(match, contenders)):
        taken = any(entry.label == BASELINE for entry in entries)
        entries.append(replace(baseline, label=f"the {BASELINE}" if taken else BASELINE))
    columns = _columns(given, shared)
    entries = _ranked_on_each(entries, columns, _newest_ceilings(contenders))
    return Ranking(
        cohort=cohort,
        machine=given[0].run.machine,
        match=replace(match, launches=()) if match else None,
        launches=len(match.launches) if match else 0,
        threshold=matches.threshold,
        columns=columns,
        lines=_ranked_over_all(entries, [column.key for column in columns if column.shared]),
    )


def _is_sound(entry: Entry) -> bool:
    return entry.contends and not entry.unranked


def _on_one_timer(entries: list[Entry]) -> list[Entry]:
    """Where the timers of those that have not played differ, all of them show wall times."""
    current = (pair for e in entries if not e.excluded for pair in e.measurements.items())
    unplayed = grouped((key, each) for key, each in current if each.ok and not each.match)
    mixed = {key for key, found in unplayed.items() if timers_differ(found)}

    def adjusted(key: WorkloadKey, each: Measurement) -> Measurement:
        return each.reported(wall=True) if key in mixed and not each.match else each

    return [
        replace(entry, measurements={k: adjusted(k, m) for k, m in entry.measurements.items()})
        for entry in entries
    ]


def _labelled(entries: list[Entry]) -> list[Entry]:
    """Each with its label, and with the fault that bars its rank."""
    cells = Counter(impl for impl, _ in {(entry.impl, entry.cell) for entry in entries})
    rivals = [entry for entry in entries if entry.contends]
    return [
        replace(
            entry,
            label=entry.impl if cells[entry.impl] == 1 else f"{entry.impl} ({entry.cell})",
            unranked="" if entry.excluded else fault_of(entry, rivals),
        )
        for entry in entries
    ]


def _columns(entries: Sequence[Entry], shared: set[WorkloadKey]) -> tuple[Column, ...]:
    known = {key: workload for entry in entries for key, workload in entry.workloads.items()}
    labels = workloads.unique_names(known)
    keys = workloads.natural_order(entry.workloads for entry in entries)
    return tuple(Column(k, known[k].name, labels[k], k in shared, known[k].axes) for k in keys)


def _newest_ceilings(entries: Sequence[Entry]) -> Ceilings | None:
    """Shares of different ceilings could not be compared. Undisturbed ones come first."""
    found = (each.ceilings for e in entries for each in e.measurements.values() if each.ceilings)
    return max(found, key=lambda each: (not each.disturbed, each.measured), default=None)


def _ranked_on_each(
    entries: list[Entry], columns: Sequence[Column], ceilings: Ceilings | None
) -> list[Entry]:
    measured: list[dict[WorkloadKey, Measurement]] = [{} for _ in entries]
    for column in columns:
        key = column.key
        found = {n: e.measurements[key] for n, e in enumerate(entries) if key in e.measurements}
        sure = {n: each for n, each in found.items() if each.match and not each.disturbed}
        places = _places({n: [each] for n, each in sure.items() if _is_sound(entries[n])})
        for n, each in found.items():
            measured[n][key] = replace(
                each, workload=column.label, rank=places.get(n), ceilings=ceilings or each.ceilings
            )
    return [replace(e, measurements=found) for e, found in zip(entries, measured, strict=True)]


def _places(contenders: dict[int, list[Measurement]]) -> dict[int, Rank]:
    beaten_by = dict.fromkeys(contenders, 0)
    for one, other in itertools.combinations(contenders, 2):
        comparison = compare(contenders[one], contenders[other])
        if comparison.changed:
            beaten_by[other if comparison.verdict == "slower" else one] += 1
    return dict(zip(beaten_by, ranks(list(beaten_by.values())), strict=True))


def _ranked_over_all(entries: list[Entry], shared: list[WorkloadKey]) -> tuple[Entry, ...]:
    baseline = next((entry for entry in entries if entry.is_baseline), None)
    entries = [_with_means(entry, shared, baseline) for entry in entries]
    for number, entry in enumerate(entries):
        if _is_sound(entry):
            entries[number] = replace(entry, unranked=_why_no_rank(entry, set(shared)))
    sound = {n: e.over(shared) for n, e in enumerate(entries) if shared and _is_sound(e)}
    places = _places(sound)
    entries = [replace(entry, rank=places.get(number)) for number, entry in enumerate(entries)]
    return tuple(_in_order(entries, shared))


def _with_means(entry: Entry, shared: list[WorkloadKey], baseline: Entry | None) -> Entry:
    if not shared or not entry.contends or not entry.passed.issuperset(shared):
        return entry
    rows = entry.over(shared)
    mean = overall(rows)
    rivals = baseline.over(shared) if baseline and mean.verdict == "faster" else []
    # The figure of a lone workload is that of one call, and an entry's is a total.
    calls = [(len(rows) == 1 and mean.record.calls) or 1]
    return replace(
        entry,
        time=weighted_sum(calls, [mean.time]),
        wall_time=weighted_sum(calls, [wall_time(rows)]),
        loses_by_wall=bool(rivals) and waits_longer(rows, rivals),
        speedup=mean.speedup,
        verdict=mean.verdict,
    )


def _in_order(entries: list[Entry], shared: list[WorkloadKey]) -> list[Entry]:
    """Figures from different processes are steadier as speedups, where they have one baseline."""
    figures = [each for entry in entries if entry.time for each in entry.over(shared)]
    by_speedup = basis_of(figures) == "speedup"

    def order(entry: Entry) -> tuple[float, bool, bool, float, str]:
        cost = entry.time.value if entry.time else math.inf
        if by_speedup and entry.speedup:
            cost = 1 / entry.speedup.value
        place = entry.rank.place if entry.rank else math.inf
        doubted = entry.unranked not in ("", "unplayed", "disturbed")
        return place, bool(entry.excluded), doubted, cost, entry.label

    return sorted(entries, key=order)


class Lead(NamedTuple):
    first: Entry
    second: Entry
    comparison: Comparison
    """Its ratio is how much longer the second takes."""
    tied: tuple[Entry, ...]
    """Those besides the first that nothing clearly beats."""


def lead_of(ranking: Ranking, column: Column | None = None) -> Lead | None:
    """On one workload, or over those that are shared. None unless two have a rank there."""
    keys = [column.key] if column else [each.key for each in ranking.columns if each.shared]
    results = ((e, e.measurements.get(column.key) if column else e) for e in ranking.lines)
    placed = [
        (result.rank.place, result.time.value if result.time else math.inf, entry)
        for entry, result in results
        if result and result.rank
    ]
    if len(placed) < 2:
        return None
    first = min(placed, key=lambda each: each[:2])[2]
    others = sorted((each for each in placed if each[2] is not first), key=lambda each: each[1])
    second = others[0][2]
    tied = tuple(entry for place, _, entry in others if place == 1)
    return Lead(first, second, compare(first.over(keys), second.over(keys)), tied)


def fastest(found: Iterable[Entry | Measurement]) -> float | None:
    """The best time among those that are ranked, if there are two or more."""
    times = [each.time.value for each in found if each.rank and each.time]
    return min(times) if len(times) > 1 else None


def wall_winner(ranking: Ranking) -> Entry | None:
    """The entry whose caller waits least, if it clearly beats all that lead by device time."""
    keys = [column.key for column in ranking.columns if column.shared]
    timed = [(e.wall_time.value, e) for e in ranking.lines if e.rank and e.wall_time]
    _, best = min(timed, key=lambda pair: pair[0], default=(0, None))
    if best and all(waits_longer(each.over(keys), best.over(keys)) for each in ranking.leaders):
        return best
    return None


def heaviest(ranking: Ranking) -> Column | None:
    """The workload that takes the most memory, of those for which the most lines have a figure."""
    contenders = [entry for entry in ranking.entries if entry.contends]

    def weight(column: Column) -> tuple[int, float]:
        own = (entry.measurements.get(column.key) for entry in contenders)
        sizes = [each.peak_bytes for each in own if each] + [ranking.baseline_peak_bytes(column)]
        known = [size for size in sizes if size is not None]
        return len(known), max(known, default=0)

    column = max(ranking.columns, key=weight, default=None)
    return column if column and weight(column)[0] else None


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


def _why_no_rank(entry: Entry, shared: set[WorkloadKey]) -> Unranked:
    """What keeps an entry that has no fault out of the overall rank."""
    if not shared <= entry.passed or not entry.passed:
        return "partial"
    rows = entry.over(shared or entry.passed)
    if not all(each.match for each in rows):
        return "unplayed"
    return "disturbed" if any(each.disturbed for each in rows) else ""
