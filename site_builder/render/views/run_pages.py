"""The page of one run: what it measured, printed and used."""

from collections.abc import Iterable

import msgspec

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.entries import Entry
from site_builder.analysis.evidence import Evidence, without_files
from site_builder.analysis.site import list_alone
from site_builder.model.run import Run, RunSummary
from site_builder.model.site import LatestRuns
from site_builder.render import paths
from site_builder.render.page_writer import PageContent, PageDraft
from site_builder.render.raw import publish_run, published_files
from site_builder.render.views import cards, sources, versions
from site_builder.render.views.contents import Contents
from site_builder.render.views.logs import log_pages
from site_builder.render.views.results import EntryView, MachineResults
from site_builder.report import data
from site_builder.report.colours import Colours
from site_builder.report.tables import tables_by_operation


class RunInputs(msgspec.Struct, frozen=True):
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


def run_inputs(contents: Contents, run: Run) -> RunInputs:
    page, state = contents.pages.get(run.page), contents.site.states.get(run.key)
    latest_runs = state.latest_runs if state else ()
    own = [latest for latest in latest_runs if any(r.id == run.id for r in latest.runs)]
    evidence = contents.analysis.evidence.get(run.id)
    if evidence and run.id not in contents.raw:
        evidence = without_files(evidence)
    previous = [step.before for _, step in contents.steps(run.key) if step.point.run.id == run.id]
    return RunInputs(
        run,
        run.id in contents.raw,
        page.title if page else None,
        contents.trail(run.page) if page else [],
        bool(own),
        own[0].outdated if own else "",
        [entry.cohort for entry in contents.analysis.entries.get(run.id, ())],
        evidence,
        run.reproduces in contents.page_of,
        contents.inputs_held(run),
        previous[-1] if previous else None,
        contents.matches_of(run),
    )


def entry_views(entries: Iterable[Entry]) -> tuple[EntryView, ...]:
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


def draw_run(draft: PageDraft, contents: Contents, inputs: RunInputs) -> PageContent:
    run, raw, store = inputs.run, inputs.raw, contents.store
    alone = LatestRuns((run,), inputs.outdated)
    views = entry_views(contents.analysis.entries.get(run.id, ()))
    measured = MachineResults(alone, inputs.evidence, views)
    if not raw:
        publish_run(run, store, draft, raw=False)
    files = published_files(run, raw=raw)
    code = cards.run_code(draft, store, run) if raw else None
    outputs = cards.run_outputs(draft, store, run, measured.traces) if raw else None
    read = sources.run_sources(draft, store, run) if raw else []
    context: dict[str, object] = {
        "run": run,
        "inputs": inputs,
        "measured": measured,
        "code": code,
        "outputs": outputs,
        "failure": cards.failure(run, code, outputs, read),
        "report": cards.machine_report(store, run) if raw else None,
        "sources": read,
        "source": sources.ran_link(run),
        "files": sorted(files)[: sources.LISTED_FILES],
    }
    if before := inputs.previous:
        context["diffs"] = versions.code_diff(store, before, run, raw=raw)
        context["compare_url"] = versions.compare_url(before.commit, run.commit)
    title = f"Run of {inputs.page_title or run.title or run.page}"
    found = run_page_data(measured, raw=raw)
    return PageContent("run", title, context, found, log_pages(store, run) if raw else ())


def run_page_data(measured: MachineResults, *, raw: bool) -> data.Data:
    run = measured.run
    return {
        "runs": [run.id],
        **measured.as_data(),
        **run_data(run, raw=raw),
        "files": [paths.run_file(run.id, name) for name in published_files(run, raw=raw)],
    }
