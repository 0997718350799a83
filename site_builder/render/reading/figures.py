"""Runs' records and matches, read when the analysis first asks for them."""

import functools
import itertools

import msgspec

from site_builder.analysis.entries import Entries, Entry
from site_builder.analysis.site import analyse
from site_builder.analysis.thinning import matches_in_full
from site_builder.errors import Diagnostic
from site_builder.model.record import Record, without_samples
from site_builder.model.run import Run, RunSummary, failed_if_records_were_lost
from site_builder.model.site import Site
from site_builder.render.contents import Contents
from site_builder.store import Store
from site_builder.store.calls import with_call
from site_builder.store.records import read_run_records, read_subjects
from site_builder.support.lazy import Lazy


def read_contents(
    site: Site, store: Store, threshold: float, raw: set[str]
) -> tuple[Contents, list[Diagnostic]]:
    latest_runs = (latest for state in site.states.values() for latest in state.latest_runs)
    shown = {run.id for latest in latest_runs for run in latest.runs}
    measured = {run.id: run for run in site.runs if run.results}

    def read(run_id: str) -> list[Record]:
        found = read_run_records(store, measured[run_id])
        if run_id not in shown:
            return [*map(without_samples, found)]
        return [with_call(store, measured[run_id], record) for record in found]

    records, has_input = Lazy(measured, read), functools.cache(store.has_input)
    subjects = {run.id: read_subjects(store, run, records) for run in measured.values()}
    page_of = {run.id: run.page for run in site.runs} | {run.id: run.page for run in site.archived}
    stored, problems = store.match_summaries()
    matches = [each for each in stored if each.match.runs & page_of.keys()]
    in_full = matches_in_full(matches, {run.id for run in site.archived})
    distinct = [*dict.fromkeys(itertools.chain(*subjects.values()))]
    played, ids = store.matches_by_run(in_full), {each.match.id for each in in_full}
    analysis = analyse(site, records, played, has_input, threshold, distinct)
    contents = Contents(site, analysis, records, subjects, page_of, matches, ids, raw, has_input)
    return contents, problems


def read_archived(store: Store, summary: RunSummary) -> tuple[Run, list[Entry]]:
    stored = failed_if_records_were_lost(store.describe(summary.id))
    run = msgspec.structs.replace(stored, page=summary.page, cell=summary.cell)
    return run, Entries(functools.partial(read_run_records, store)).of([run])
