"""An operation's page: every implementation of it, ranked within each cohort."""

import msgspec

from site_builder.analysis.results import Entry, Level, Operation, Table
from site_builder.model.site import LatestRuns
from site_builder.render import charts
from site_builder.render.page_writer import PageContent, PageDraft
from site_builder.render.views.contents import Contents
from site_builder.render.views.results import worth_charting
from site_builder.report import data, status


class Contender(msgspec.Struct, frozen=True):
    entry: Entry
    title: str
    """Its page's."""
    level: Level | None


class Ranking(msgspec.Struct, frozen=True):
    table: Table
    contenders: list[Contender]
    pictures: list[charts.Chart]


class OperationInputs(msgspec.Struct, frozen=True):
    name: str
    rankings: list[Ranking]
    absent: list[tuple[str, str, status.Notice]]
    """The slug and title of each page beside the contenders' that gave no result."""


def contender(contents: Contents, entry: Entry) -> Contender:
    evidence = contents.analysis.evidence_of(LatestRuns(entry.runs))
    title = contents.pages[entry.cell.page].title
    return Contender(entry, title, evidence.level if evidence else None)


def operation_inputs(contents: Contents, operation: Operation) -> OperationInputs:
    rankings = [
        Ranking(table, [contender(contents, entry) for entry in table.entries], _charts(table))
        for table in operation.tables
    ]
    return OperationInputs(operation.name, rankings, contents.unmeasured(operation))


def _charts(table: Table) -> list[charts.Chart]:
    if not worth_charting(table):
        return []
    return list(filter(None, (charts.latency_chart(table), charts.speedup_chart(table))))


def draw_operation(_: PageDraft, inputs: OperationInputs) -> PageContent:
    tables = [ranking.table for ranking in inputs.rankings]
    runs = {(run.started, run.id) for t in tables for entry in t.entries for run in entry.runs}
    found = {
        "runs": [run_id for _, run_id in sorted(runs, reverse=True)],
        "operation": inputs.name,
        "tables": [data.table_data(table) for table in tables],
    }
    return PageContent("operation", inputs.name, {"operation": inputs}, found)
