"""An operation's page: every implementation of it, ranked within each cohort."""

import msgspec

from site_builder.analysis.entries import Entry
from site_builder.analysis.evidence import Level
from site_builder.analysis.memory import heaviest
from site_builder.analysis.rankings import Column
from site_builder.render import charts
from site_builder.render.page_writer import PageContent, PageDraft
from site_builder.render.views.contents import Contents
from site_builder.render.views.curves import CurveView, curve_views
from site_builder.render.views.results import worth_charting
from site_builder.render.views.versions import StepLine, step_data, step_lines
from site_builder.report import data, status
from site_builder.report.tables import Table


class EntryLine(msgspec.Struct, frozen=True):
    entry: Entry
    title: str
    """Its page's."""
    level: Level | None


class TableView(msgspec.Struct, frozen=True):
    table: Table
    lines: list[EntryLine]
    headline: charts.Chart | None
    pictures: list[charts.Chart]
    curves: list[list[CurveView]]
    roofline: charts.Chart | None
    heaviest: Column | None
    """The workload whose peak memory stands beside the ranks."""


class OperationInputs(msgspec.Struct, frozen=True):
    name: str
    tables: list[TableView]
    absent: list[tuple[str, str, status.Notice]]
    """The slug and title of each page beside the contenders' that gave no result."""
    steps: list[StepLine]


def entry_line(contents: Contents, entry: Entry) -> EntryLine:
    if entry.is_baseline:
        return EntryLine(entry, "", None)
    evidence = contents.analysis.evidence_of(entry.runs)
    title = contents.pages[entry.cell.page].title
    return EntryLine(entry, title, evidence.level if evidence else None)


def operation_inputs(contents: Contents, operation: str) -> OperationInputs:
    views = []
    for table in contents.operations[operation]:
        lines = [entry_line(contents, entry) for entry in table.ranking.lines]
        curves = curve_views(table)
        pictures = [] if any(found[0].is_whole for found in curves) else _charts(table)
        roofline = charts.roofline_chart(table)
        headline, largest = charts.ranking_chart(table), heaviest(table.ranking)
        views.append(TableView(table, lines, headline, pictures, curves, roofline, largest))
    steps = step_lines(contents, operation)
    return OperationInputs(operation, views, contents.unmeasured(operation), steps)


def _charts(table: Table) -> list[charts.Chart]:
    if not worth_charting(table):
        return []
    return list(filter(None, (charts.latency_chart(table), charts.speedup_chart(table))))


def draw_operation(_: PageDraft, inputs: OperationInputs) -> PageContent:
    tables = [view.table for view in inputs.tables]
    entries = (entry for table in tables for entry in table.ranking.entries)
    runs = {(run.started, run.id) for entry in entries for run in entry.runs}
    found = {
        "runs": [run_id for _, run_id in sorted(runs, reverse=True)],
        "operation": inputs.name,
        "tables": [data.table_data(table) for table in tables],
        "steps": [*map(step_data, inputs.steps)],
    }
    return PageContent("operation", inputs.name, {"operation": inputs}, found)
