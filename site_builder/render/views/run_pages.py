"""The page of one run: what it measured, printed and used."""

import msgspec
from msgspec.structs import replace

from site_builder.analysis import run_results
from site_builder.analysis.results import Entry, Evidence
from site_builder.model.run import Run
from site_builder.model.site import LatestRuns
from site_builder.render import paths
from site_builder.render.page_writer import PageContent, PageDraft
from site_builder.render.raw import published_files
from site_builder.render.views import cards, sources
from site_builder.render.views.contents import Contents
from site_builder.render.views.results import Measurement, Placing
from site_builder.report import data


class RunInputs(msgspec.Struct, frozen=True):
    run: Run
    raw: bool
    page_title: str | None
    """None if the site has no such page."""
    trail: list[tuple[str, str]]
    current: bool
    """Its page shows it."""
    outdated: str
    evidence: Evidence | None
    original_known: bool
    inputs_held: list[bool]


def run_inputs(contents: Contents, run: Run) -> RunInputs:
    page, state = contents.pages.get(run.page), contents.site.states.get(run.key)
    latest_runs = state.latest_runs if state else ()
    own = [latest for latest in latest_runs if any(r.id == run.id for r in latest.runs)]
    return RunInputs(
        run,
        run.id in contents.raw,
        page.title if page else None,
        contents.trail(run.page) if page else [],
        bool(own),
        own[0].outdated if own else "",
        contents.analysis.evidence.get(run.id),
        run.reproduces in contents.run_ids,
        contents.inputs_held(run),
    )


def _unranked(entry: Entry) -> Entry:
    """A run's page knows no rivals, so a rank there would contradict the operation's page."""
    results = tuple(result and replace(result, rank=None) for result in entry.results)
    return replace(entry, rank=None, results=results)


def draw_run(draft: PageDraft, contents: Contents, inputs: RunInputs) -> PageContent:
    run, raw, store = inputs.run, inputs.raw, contents.store
    tables = run_results(run, contents.records[run.id]) if run.results else ()
    placings = tuple(
        Placing(table, _unranked(entry)) for table in tables for entry in table.entries
    )
    measured = Measurement(LatestRuns((run,), inputs.outdated), inputs.evidence, placings)
    files = published_files(run, raw=raw)
    context = {
        "run": run,
        "inputs": inputs,
        "measured": measured,
        "code": cards.run_code(draft, store, run) if raw else None,
        "outputs": cards.run_outputs(draft, store, run, measured.traces) if raw else None,
        "report": cards.machine_report(draft, store, run) if raw else None,
        "sources": sources.run_sources(draft, store, run) if raw else [],
        "source": sources.ran_link(run),
        "files": sorted(files)[: sources.LISTED_FILES],
    }
    found = {
        "runs": [run.id],
        **measured.as_data(),
        **data.run_data(run, raw=raw),
        "files": [paths.run_file(run.id, name) for name in files],
    }
    return PageContent(
        "run", f"Run of {inputs.page_title or run.title or run.page}", context, found
    )
