"""From a site's runs to all the numbers on its pages, in time linear in the runs."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import msgspec

from site_builder.analysis.entries import Entries, Entry, Exclusion
from site_builder.analysis.evidence import Evidence, best_of, evidence_of
from site_builder.analysis.history import Series, series_of
from site_builder.analysis.matches import Matches
from site_builder.analysis.rankings import Ranking, rank_cohorts
from site_builder.model.match import Match
from site_builder.model.page import CellKey
from site_builder.model.record import Record
from site_builder.model.run import Run
from site_builder.model.site import LatestRuns, Site
from site_builder.settings import THRESHOLD


class Analysis(msgspec.Struct, frozen=True, kw_only=True):
    """Runs and cells that have no records are in none of these."""

    rankings: list[Ranking]
    entries: dict[str, list[Entry]]
    """Each run's own, unranked, by run id, oldest first."""
    matches: Matches
    history: dict[CellKey, tuple[Series, ...]]
    evidence: dict[str, Evidence]
    """By run id."""

    def evidence_of(self, rounds: Iterable[Run]) -> Evidence | None:
        found = [self.evidence[run.id] for run in rounds if run.id in self.evidence]
        return best_of(found) if found else None


def analyse(
    site: Site,
    records: Mapping[str, Sequence[Record]],
    matches: Sequence[Match] = (),
    has_input: Callable[[str], bool] = lambda digest: True,
    threshold: float = THRESHOLD,
) -> Analysis:
    """`records` is by run id. `has_input` says whether the store holds the input with a digest."""

    def read(run: Run) -> Sequence[Record]:
        return records.get(run.id, ())

    entries, played = Entries(read), Matches(matches, threshold)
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
    stored = functools.cache(has_input)
    return Analysis(
        rankings=rank_cohorts(latest_entries(site, entries), played),
        entries=own,
        matches=played,
        history={cell: series_of(runs, played) for cell, runs in by_cell.items()},
        evidence={r.id: evidence_of(r, repeats.get(r.id, ()), read, stored) for r in measured},
    )


def list_alone(entries: Iterable[Entry]) -> list[Ranking]:
    """One run's own figures, with no ranks."""
    return rank_cohorts(entries, Matches())


def latest_entries(site: Site, entries: Entries) -> Iterator[Entry]:
    """Those of each cell's latest runs, each with the reason if it is not to be ranked."""
    latest_runs = [latest for state in site.states.values() for latest in state.latest_runs]
    entered: set[object] = set()
    position = {run.id: number for number, run in enumerate(site.runs)}
    for latest in sorted(latest_runs, key=lambda each: -position.get(each.newest.id, -1)):
        for entry in entries.of(latest.runs):
            # `--device cpu` and no `--device` have runs of their own, but may be one cohort.
            identity = (entry.cohort, entry.cell, entry.impl)
            excluded = _exclusion(latest, superseded=identity in entered)
            if not excluded:
                entered.add(identity)
            yield msgspec.structs.replace(entry, outdated=latest.outdated, excluded=excluded)


def _exclusion(latest: LatestRuns, superseded: bool) -> Exclusion:
    if latest.outdated:
        return "outdated"
    if latest.newest.outcome == "failed":
        return "failed"
    if latest.newest.outcome == "skipped":
        return "skipped"
    return "superseded" if superseded else ""
