"""The page of an archived run: its figures, in brief, at the address that it always had."""

import msgspec

from site_builder.analysis.entries import Entries
from site_builder.analysis.evidence import Evidence, Gap
from site_builder.model.run import RunSummary, failed_if_records_were_lost
from site_builder.model.site import LatestRuns
from site_builder.render.page_writer import PageContent, PageDraft
from site_builder.render.raw import publish_run, published_files
from site_builder.render.views.results import MachineResults
from site_builder.render.views.run_pages import entry_views, run_page_data
from site_builder.store import Store
from site_builder.store.records import read_run_records


class ArchivedInputs(msgspec.Struct, frozen=True):
    run: RunSummary
    page_title: str
    trail: list[tuple[str, str]]


def draw_archived_run(draft: PageDraft, store: Store, inputs: ArchivedInputs) -> PageContent:
    stored = failed_if_records_were_lost(store.describe(inputs.run.id))
    run = msgspec.structs.replace(stored, page=inputs.run.page, cell=inputs.run.cell)
    entries = Entries(lambda run: read_run_records(store, run)).of([run])
    evidence = Evidence("reported", (Gap("unpublished"),)) if entries else None
    measured = MachineResults(LatestRuns((run,)), evidence, entry_views(entries))
    publish_run(run, store, draft, raw=False)
    files = published_files(run, raw=False)
    context = {"run": run, "inputs": inputs, "measured": measured, "files": files, "archived": True}
    found = run_page_data(measured, raw=False)
    return PageContent("run", f"Run of {inputs.page_title}", context, found)
