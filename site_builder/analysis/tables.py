"""One table: the implementations of a setting, ranked on each workload and over all."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from site_builder.analysis import cohorts, estimates
from site_builder.analysis.cohorts import Rows, WorkloadKey
from site_builder.analysis.results import Column, Entry, Estimate, Result, Setting, Table
from site_builder.analysis.rows import Method, cost, method_for
from site_builder.model.run import Run
from site_builder.report import wording

_Results = list[Result | None]


class Candidate(NamedTuple):
    """An implementation that asks for a place in a table."""

    impl: str
    runs: tuple[Run, ...]
    rows: Rows
    colour: int
    unranked: str = ""

    @property
    def contends(self) -> bool:
        """Code that is wrong on one workload cannot win on the strength of the others."""
        statuses = {row.record.status for row in self.rows.values()}
        return not self.unranked and "passed" in statuses and "wrong" not in statuses


def make_table(
    setting: Setting, candidates: Sequence[Candidate], label: str, differs: tuple[str, ...]
) -> Table:
    keys = cohorts.natural_order(candidate.rows for candidate in candidates)
    workloads = {key: row.record.wl for each in candidates for key, row in each.rows.items()}
    labels = cohorts.workload_labels(workloads)
    contends = [candidate.contends for candidate in candidates]
    columns, down = [], []
    for key in keys:
        method, results = _rank_workload(key, candidates)
        wanted = [result for result, counts in zip(results, contends, strict=True) if counts]
        shared = bool(wanted) and all(result and result.time for result in wanted)
        columns.append(Column(labels[key], workloads[key], method.basis, method.wall, shared))
        down.append(results)
    unplaced = _entries(candidates, zip(*down, strict=True))
    entries, leaders = _rank_overall(unplaced, contends, columns)
    verdicts = {entry.speedup and estimates.verdict_of(entry.speedup) for entry in leaders}
    baseline_wins = verdicts == {"slower"}
    summary = wording.summary(entries, leaders, columns)
    return Table(
        id=cohorts.short_id(setting),
        setting=setting,
        machine=cohorts.device_name(setting, candidates[0].runs[0].machine),
        label=label,
        differs=differs,
        columns=tuple(columns),
        entries=entries,
        leaders=leaders,
        baseline_wins=baseline_wins,
        summary=f"{summary} The baseline is faster." if baseline_wins else summary,
        notes=wording.notes(setting, entries, columns),
    )


def _rank_workload(key: WorkloadKey, candidates: Sequence[Candidate]) -> tuple[Method, _Results]:
    rows = [candidate.rows.get(key) for candidate in candidates]
    ranked = {i: row for i, row in enumerate(rows) if row and row.ok and not candidates[i].unranked}
    method = method_for(list(ranked.values()))
    results = {i: row.result(method.wall) for i, row in enumerate(rows) if row}
    places = estimates.ranks([cost(results[i], method.basis) for i in ranked])
    results |= {i: replace(results[i], rank=rank) for i, rank in zip(ranked, places, strict=True)}
    return method, [results.get(i) for i in range(len(rows))]


def _entries(
    candidates: Sequence[Candidate], across: Iterable[tuple[Result | None, ...]]
) -> list[Entry]:
    cells = Counter(impl for impl, _ in {(each.impl, each.runs[0].key) for each in candidates})
    return [
        Entry(
            label=each.impl if cells[each.impl] == 1 else f"{each.impl} ({each.runs[0].key})",
            impl=each.impl,
            cell=each.runs[0].key,
            runs=each.runs,
            colour=each.colour,
            results=results,
            unranked=each.unranked,
        )
        for each, results in zip(candidates, across, strict=True)
    ]


def _rank_overall(
    entries: list[Entry], contends: list[bool], columns: list[Column]
) -> tuple[tuple[Entry, ...], tuple[Entry, ...]]:
    """The entries in order, and the leaders: those that no other clearly beats."""
    scored, rest = [], []
    for entry, counts in zip(entries, contends, strict=True):
        pairs = [(r, c) for r, c in zip(entry.results, columns, strict=True) if r and c.shared]
        if counts and pairs:
            score = estimates.geometric_mean([cost(r, column.basis) for r, column in pairs])
            time, speedup = _mean([r.time for r, _ in pairs]), _mean([r.speedup for r, _ in pairs])
            scored.append((score, replace(entry, time=time, speedup=speedup)))
        else:
            rest.append(entry)
    scored.sort(key=lambda pair: (pair[0].value, pair[1].label))
    scores = [score for score, _ in scored]
    places = estimates.ranks(scores)
    ranked = [replace(entry, rank=rank) for (_, entry), rank in zip(scored, places, strict=True)]
    best = min((score.high for score in scores), default=0.0)
    leaders = [entry for entry, score in zip(ranked, scores, strict=True) if score.low <= best]
    rest.sort(key=lambda entry: (bool(entry.unranked), entry.label))
    return (*ranked, *rest), tuple(leaders)


def _mean(found: list[Estimate | None]) -> Estimate | None:
    known = [estimate for estimate in found if estimate]
    return estimates.geometric_mean(known) if len(known) == len(found) else None
