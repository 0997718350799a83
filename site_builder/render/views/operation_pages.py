"""An operation's page: every implementation of it, ranked within each cohort."""

import msgspec

from site_builder.analysis.entries import Entry
from site_builder.analysis.evidence import Level
from site_builder.analysis.memory import heaviest
from site_builder.analysis.rankings import Column
from site_builder.render import charts
from site_builder.render.contents import Contents
from site_builder.render.page_writer import PageContent
from site_builder.render.views.curves import CurveView, curve_views
from site_builder.render.views.results import worth_charting
from site_builder.render.views.versions import step_data, step_lines
from site_builder.report import data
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


def entry_line(contents: Contents, entry: Entry) -> EntryLine:
    if entry.is_baseline:
        return EntryLine(entry, "", None)
    evidence = contents.analysis.evidence_of(entry.runs)
    title = contents.pages[entry.cell.page].title
    return EntryLine(entry, title, evidence.level if evidence else None)


def operation_page(contents: Contents, operation: str) -> PageContent:
    tables, steps = contents.operations[operation], step_lines(contents, operation)
    entries = (entry for table in tables for entry in table.ranking.entries)
    runs = {(run.started, run.id) for entry in entries for run in entry.runs}
    context = {
        "views": [_table_view(contents, table) for table in tables],
        "absent": contents.unmeasured(operation),
        "steps": steps,
    }
    found = {
        "runs": [run_id for _, run_id in sorted(runs, reverse=True)],
        "operation": operation,
        "tables": [data.table_data(table) for table in tables],
        "steps": [*map(step_data, steps)],
    }
    return PageContent("operation", operation, context, found)


def _table_view(contents: Contents, table: Table) -> TableView:
    lines = [entry_line(contents, entry) for entry in table.ranking.lines]
    curves = curve_views(table)
    pictures = [] if any(found[0].is_whole for found in curves) else _charts(table)
    headline, roofline = charts.ranking_chart(table), charts.roofline_chart(table)
    return TableView(table, lines, headline, pictures, curves, roofline, heaviest(table.ranking))


def _charts(table: Table) -> list[charts.Chart]:
    if not worth_charting(table):
        return []
    return list(filter(None, (charts.latency_chart(table), charts.speedup_chart(table))))
