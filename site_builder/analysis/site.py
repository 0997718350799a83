"""From a site's runs to all the numbers on its pages. A run is read when it is asked for."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import msgspec

from site_builder.analysis.entries import Entries, Entry, Exclusion
from site_builder.analysis.evidence import Evidence, best_of, evidence_of
from site_builder.analysis.history import Series, series_of
from site_builder.analysis.matches import Matches, MatchSource
from site_builder.analysis.rankings import Ranking, rank_cohorts
from site_builder.model.page import CellKey
from site_builder.model.record import Record, Subject, subjects_of
from site_builder.model.run import Run
from site_builder.model.site import LatestRuns, Site
from site_builder.settings import THRESHOLD
from site_builder.support.grouping import grouped
from site_builder.support.lazy import Lazy


class Analysis(msgspec.Struct, frozen=True, kw_only=True):
    """Runs and cells that have no records are in none of these."""

    rankings: list[Ranking]
    entries: Mapping[str, list[Entry]]
    """Each run's own, unranked, by run id, oldest first."""
    matches: Matches
    history: Mapping[CellKey, tuple[Series, ...]]
    evidence: Mapping[str, Evidence]
    """By run id."""
    definitions: dict[Subject, tuple[str, str]]
    """The ids of each subject's operation and baseline."""

    def evidence_of(self, rounds: Iterable[Run]) -> Evidence | None:
        found = [self.evidence[run.id] for run in rounds if run.id in self.evidence]
        return best_of(found) if found else None


def analyse(
    site: Site,
    records: Mapping[str, Sequence[Record]],
    matches: MatchSource = (),
    has_input: Callable[[str], bool] = lambda digest: True,
    threshold: float = THRESHOLD,
    subjects: Sequence[Subject] | None = None,
) -> Analysis:
    """`records` is by run id. `has_input` says whether the store holds the input with a digest.

    `subjects` are those of all the records, oldest first. Without them every run is read at once.
    """

    def read(run: Run) -> Sequence[Record]:
        return records.get(run.id, ())

    measured = {run.id: run for run in site.runs if run.results and run.id in records}
    if subjects is None:
        subjects = subjects_of(record for run in measured.values() for record in read(run))
    entries, played = Entries(read, subjects), Matches(matches, threshold)
    by_cell = grouped((run.key, run.id) for run in measured.values() if not run.reproduces)
    repeats = grouped((run.reproduces, run) for run in site.runs if run.reproduces)
    stored = functools.cache(has_input)
    own = Lazy(measured, lambda run_id: entries.of([measured[run_id]]))
    return Analysis(
        rankings=rank_cohorts(latest_entries(site, entries), played),
        entries=own,
        matches=played,
        history=Lazy(by_cell, lambda cell: series_of([own[run] for run in by_cell[cell]], played)),
        evidence=Lazy(
            measured,
            lambda run: evidence_of(measured[run], repeats.get(run, ()), records, played, stored),
        ),
        definitions={subject: entries.definitions_of(subject) for subject in subjects},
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
            yield msgspec.structs.replace(
                entry, outdated=latest.outdated, older_check=latest.older_check, excluded=excluded
            )


def _exclusion(latest: LatestRuns, superseded: bool) -> Exclusion:
    if latest.outdated:
        return "outdated"
    outcome = latest.newest.outcome
    return outcome if outcome in ("failed", "skipped") else "superseded" if superseded else ""
