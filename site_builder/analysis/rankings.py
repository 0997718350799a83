"""A ranking: the entries of one cohort, ranked on each workload and over all."""

from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from site_builder.analysis import workloads
from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import geometric_mean, mean_of_all
from site_builder.analysis.measurements import Basis, Measurement, basis_of, timers_differ
from site_builder.analysis.pooling import FLOORS
from site_builder.analysis.ranks import ranks
from site_builder.analysis.verdicts import verdict_of
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.machine import Machine


class Column(msgspec.Struct, frozen=True, kw_only=True):
    """One workload of a ranking."""

    key: WorkloadKey
    name: str
    label: str
    """Its name, with the axes that differ where two have one name."""
    basis: Basis
    """What the ranks compare."""
    wall: bool
    """The timers differ, so all are read from the wall clock."""
    shared: bool
    """Every contender passed it, so it counts in the geometric means."""


class Ranking(msgspec.Struct, frozen=True, kw_only=True):
    cohort: CohortKey
    machine: Machine
    columns: tuple[Column, ...]
    """In natural order, as are each entry's measurements."""
    entries: tuple[Entry, ...]
    """Fastest first, then those with no rank."""
    leaders: tuple[Entry, ...]
    """Those that no other clearly beats: one winner, several that are tied, or none."""

    @property
    def baseline_wins(self) -> bool:
        """Every leader is clearly slower than the baseline."""
        return bool(self.leaders) and all(
            entry.speedup and verdict_of(entry.speedup, FLOORS.least) == "slower"
            for entry in self.leaders
        )

    def on(self, column: Column) -> list[Measurement]:
        """The measurements of one workload."""
        found = (entry.measurements.get(column.key) for entry in self.entries)
        return [measurement for measurement in found if measurement]


def rank_cohorts(entries: Iterable[Entry]) -> list[Ranking]:
    """A ranking for each cohort, in the order of their keys."""
    cohorts: dict[CohortKey, list[Entry]] = {}
    for entry in entries:
        cohorts.setdefault(entry.cohort, []).append(entry)
    # A run in which nothing passed names no statistic, so it joins those that do.
    timed = {key for key, found in cohorts.items() if any("passed" in e.statuses for e in found)}
    hosts = {cohort.untimed: cohort for cohort in sorted(timed)}
    for cohort in [key for key in cohorts if key not in timed and key.untimed in hosts]:
        cohorts[hosts[cohort.untimed]] += cohorts.pop(cohort)
    return [_rank(cohort, cohorts[cohort]) for cohort in sorted(cohorts)]


def _contends(entry: Entry) -> bool:
    """Code that is wrong on one workload cannot win on the strength of the others."""
    return not entry.excluded and "passed" in entry.statuses and "wrong" not in entry.statuses


def _rank(cohort: CohortKey, given: Sequence[Entry]) -> Ranking:
    given = sorted(given, key=lambda entry: (entry.cell, entry.impl))
    known = {key: workload for entry in given for key, workload in entry.workloads.items()}
    labels = workloads.unique_names(known)
    contenders = [entry for entry in given if _contends(entry)]
    measured: list[dict[WorkloadKey, Measurement]] = [{} for _ in given]
    columns = []
    for key in workloads.natural_order(entry.workloads for entry in given):
        basis, wall, found = _rank_workload(key, given)
        for index, measurement in found.items():
            measured[index][key] = replace(measurement, workload=labels[key])
        passed = [key in e.measurements and e.measurements[key].ok for e in contenders]
        shared = bool(passed) and all(passed)
        name, label = known[key].name, labels[key]
        columns.append(
            Column(key=key, name=name, label=label, basis=basis, wall=wall, shared=shared)
        )
    entries = [
        replace(entry, label=label, measurements=measurements)
        for entry, label, measurements in zip(given, _labels(given), measured, strict=True)
    ]
    ranked, leaders = _rank_overall(entries, [column for column in columns if column.shared])
    return Ranking(
        cohort=cohort,
        machine=given[0].run.machine,
        columns=tuple(columns),
        entries=ranked,
        leaders=leaders,
    )


def _rank_workload(
    key: WorkloadKey, entries: Sequence[Entry]
) -> tuple[Basis, bool, dict[int, Measurement]]:
    """What is compared, whether on the wall clock, and the measurements by their entry's index."""
    found = {i: e.measurements[key] for i, e in enumerate(entries) if key in e.measurements}
    ranked = [index for index in found if found[index].ok and not entries[index].excluded]
    wall = timers_differ(found[index] for index in ranked)
    if wall:
        found = {index: each.estimated(wall=True) for index, each in found.items()}
    basis = basis_of([found[index] for index in ranked])
    places = ranks([found[index].cost(basis) for index in ranked])
    for index, rank in zip(ranked, places, strict=True):
        found[index] = replace(found[index], rank=rank)
    return basis, wall, found


def _labels(entries: Sequence[Entry]) -> list[str]:
    cells = Counter(impl for impl, _ in {(entry.impl, entry.cell) for entry in entries})
    return [e.impl if cells[e.impl] == 1 else f"{e.impl} ({e.cell})" for e in entries]


def _rank_overall(
    entries: list[Entry], shared: list[Column]
) -> tuple[tuple[Entry, ...], tuple[Entry, ...]]:
    """The entries in order, and the leaders."""
    scored, rest = [], []
    for entry in entries:
        if shared and _contends(entry):
            costs = [entry.measurements[column.key].cost(column.basis) for column in shared]
            scored.append((geometric_mean(costs), _with_means(entry, shared)))
        else:
            rest.append(entry)
    scored.sort(key=lambda pair: (pair[0].value, pair[1].label))
    scores = [score for score, _ in scored]
    places = ranks(scores)
    ranked = [replace(entry, rank=rank) for (_, entry), rank in zip(scored, places, strict=True)]
    best = min((score.high for score in scores), default=0.0)
    leaders = [entry for entry, score in zip(ranked, scores, strict=True) if score.low <= best]
    rest.sort(key=lambda entry: (bool(entry.excluded), entry.label))
    return (*ranked, *rest), tuple(leaders)


def _with_means(entry: Entry, shared: list[Column]) -> Entry:
    measurements = [entry.measurements[column.key] for column in shared]
    time = mean_of_all([each.time for each in measurements])
    speedup = mean_of_all([each.speedup for each in measurements])
    return replace(entry, time=time, speedup=speedup)
