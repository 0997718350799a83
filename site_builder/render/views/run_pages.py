"""The page of one run: what it measured, printed and used."""

from collections.abc import Iterable

import msgspec

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.entries import Entry
from site_builder.analysis.evidence import Evidence, Gap, without_files
from site_builder.analysis.site import list_alone
from site_builder.model.run import Run, RunSummary
from site_builder.model.site import LatestRuns
from site_builder.render import paths
from site_builder.render.contents import Contents
from site_builder.render.drafts import PageContent
from site_builder.render.reading.diffs import FileDiff
from site_builder.render.reading.raw import published_files
from site_builder.render.reading.sources import LISTED_FILES
from site_builder.render.reading.transcripts import Transcript
from site_builder.render.views import repository
from site_builder.render.views.results import EntryView, MachineResults
from site_builder.report import data
from site_builder.report.colours import Colours
from site_builder.report.tables import tables_by_operation


class RunView(msgspec.Struct, frozen=True):
    run: Run
    raw: bool
    page_title: str | None
    """None if the site has no such page."""
    trail: list[tuple[str, str]]
    current: bool
    """Its page shows it."""
    outdated: str
    cohorts: list[CohortKey]
    """Earlier runs have a say in these: see `Definitions`."""
    evidence: Evidence | None
    original_known: bool
    inputs_held: list[bool]
    previous: Run | None
    """The version before, if this run began another."""
    matches: list[tuple[str, str]]
    """Their titles and ids."""


def run_view(contents: Contents, run: Run) -> RunView:
    page, state = contents.pages.get(run.page), contents.site.states.get(run.key)
    latest_runs = state.latest_runs if state else ()
    own = [latest for latest in latest_runs if any(r.id == run.id for r in latest.runs)]
    evidence = contents.analysis.evidence.get(run.id)
    if evidence and run.id not in contents.raw:
        evidence = without_files(evidence)
    steps = contents.steps.get(run.key, ())
    previous = [step.before for _, step in steps if step.point.run.id == run.id]
    return RunView(
        run,
        run.id in contents.raw,
        page.title if page else None,
        paths.trail(run.page) if page else [],
        bool(own),
        own[0].outdated if own else "",
        [entry.cohort for entry in contents.analysis.entries.get(run.id, ())],
        evidence,
        run.reproduces in contents.page_of,
        contents.inputs_held(run),
        previous[-1] if previous else None,
        sorted(contents.newest_matches[run.id].items()),
    )


def _views(entries: Iterable[Entry]) -> tuple[EntryView, ...]:
    rankings = list_alone(entries)
    return tuple(
        EntryView(table.only(entry))
        for tables in tables_by_operation(rankings, Colours()).values()
        for table in tables
        for entry in table.ranking.entries
    )


def run_data(run: Run | RunSummary, *, raw: bool) -> data.Data:
    return {
        "id": run.id,
        "raw": raw,
        "page": run.page,
        "cell": run.cell,
        "started": run.started,
        "outcome": run.outcome,
        "machine": run.place,
        "reproduces": run.reproduces,
        "records": [paths.run_file(run.id, name) for name in run.results],
    }


def run_page(
    view: RunView,
    entries: Iterable[Entry],
    transcript: Transcript,
    report: str | None,
    diffs: list[FileDiff],
) -> PageContent:
    run, job, before = view.run, view.run.job, view.previous
    measured = MachineResults(LatestRuns((run,), view.outdated), view.evidence, _views(entries))
    context = {
        "run": run,
        "view": view,
        "measured": measured,
        "transcript": transcript,
        "report": report,
        "source": job and repository.source_link(job.script, job.first_line, run.commit, None),
        "files": sorted(published_files(run, raw=view.raw))[:LISTED_FILES],
        "diffs": diffs,
        "compare_url": repository.compare_url(before.commit if before else None, run.commit),
    }
    title = f"Run of {view.page_title or run.title or run.page}"
    return PageContent("run", title, context, _data(measured, raw=view.raw))


def archived_page(run: Run, entries: list[Entry], page_title: str) -> PageContent:
    """Its figures, in brief, at the address that it always had."""
    evidence = Evidence("reported", (Gap("unpublished"),)) if entries else None
    measured = MachineResults(LatestRuns((run,)), evidence, _views(entries))
    context = {
        "run": run,
        "trail": [*paths.trail(run.page), (page_title, f"{run.page}.html")],
        "measured": measured,
        "files": published_files(run, raw=False),
        "archived": True,
    }
    return PageContent("run", f"Run of {page_title}", context, _data(measured, raw=False))


def _data(measured: MachineResults, *, raw: bool) -> data.Data:
    run = measured.run
    return {
        "runs": [run.id],
        **measured.as_data(),
        **run_data(run, raw=raw),
        "files": [paths.run_file(run.id, name) for name in published_files(run, raw=raw)],
    }
