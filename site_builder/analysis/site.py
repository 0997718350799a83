"""From a site's runs to all the numbers on its pages, in time linear in the runs."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import msgspec

from site_builder.analysis.entries import Entries, Entry, Exclusion
from site_builder.analysis.evidence import Evidence, best_of, evidence_of
from site_builder.analysis.history import Series, series_of
from site_builder.analysis.rankings import Ranking, rank_cohorts
from site_builder.model.page import CellKey
from site_builder.model.record import Record
from site_builder.model.run import Run
from site_builder.model.site import LatestRuns, Site


class Analysis(msgspec.Struct, frozen=True, kw_only=True):
    """Runs and cells that have no records are in none of these."""

    rankings: list[Ranking]
    entries: dict[str, list[Entry]]
    """Each run's own, unranked, by run id, oldest first."""
    history: dict[CellKey, tuple[Series, ...]]
    evidence: dict[str, Evidence]
    """By run id."""

    def evidence_of(self, rounds: Iterable[Run]) -> Evidence | None:
        found = [self.evidence[run.id] for run in rounds if run.id in self.evidence]
        return best_of(found) if found else None


def analyse(
    site: Site,
    records: Mapping[str, Sequence[Record]],
    has_input: Callable[[str], bool] = lambda digest: True,
) -> Analysis:
    """`records` is by run id. `has_input` says whether the store holds the input with a digest."""

    def read(run: Run) -> Sequence[Record]:
        return records.get(run.id, ())

    entries = Entries(read)
    measured = [run for run in site.runs if read(run)]
    own = {run.id: entries.of([run]) for run in measured}
    by_cell: dict[CellKey, list[list[Entry]]] = {}
    for run in measured:
        if not run.reproduces:
            by_cell.setdefault(run.key, []).append(own[run.id])
    repeats: dict[str, list[Run]] = {}
    for run in site.runs:
        if run.reproduces:
            repeats.setdefault(run.reproduces, []).append(run)
    latest_runs = [latest for state in site.states.values() for latest in state.latest_runs]
    stored = functools.cache(has_input)
    return Analysis(
        rankings=rank_cohorts(_latest_entries(latest_runs, entries)),
        entries=own,
        history={cell: series_of(runs) for cell, runs in by_cell.items()},
        evidence={r.id: evidence_of(r, repeats.get(r.id, ()), read, stored) for r in measured},
    )


def rank_alone(entries: Iterable[Entry]) -> list[Ranking]:
    """One run's own figures. Its ranks are among the implementations in that run alone."""
    return rank_cohorts(
        msgspec.structs.replace(entry, excluded="failed" if entry.run.outcome == "failed" else "")
        for entry in entries
    )


def _latest_entries(latest_runs: Iterable[LatestRuns], entries: Entries) -> Iterator[Entry]:
    entered: set[object] = set()
    for latest in sorted(latest_runs, key=_age, reverse=True):
        for entry in entries.of(latest.runs):
            # `--device cpu` and no `--device` have runs of their own, but may be one cohort.
            identity = (entry.cohort, entry.cell, entry.impl)
            excluded = _exclusion(latest, superseded=identity in entered)
            if not excluded:
                entered.add(identity)
            yield msgspec.structs.replace(entry, outdated=latest.outdated, excluded=excluded)


def _age(latest: LatestRuns) -> tuple[str, str]:
    return latest.newest.started, latest.newest.id


def _exclusion(latest: LatestRuns, superseded: bool) -> Exclusion:
    if latest.outdated:
        return "outdated"
    if latest.newest.outcome == "failed":
        return "failed"
    return "superseded" if superseded else ""
