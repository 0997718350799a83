"""An operation's page: every implementation of it, ranked within each cohort."""

import msgspec

from site_builder.analysis.entries import Entry
from site_builder.analysis.evidence import Level
from site_builder.analysis.memory import heaviest
from site_builder.render import charts
from site_builder.render.contents import Contents
from site_builder.render.page_writer import PageContent
from site_builder.render.views.curves import curve_views
from site_builder.render.views.results import worth_charting
from site_builder.render.views.versions import newest_steps, step_data, step_line
from site_builder.report import data
from site_builder.report.tables import Table


class EntryLine(msgspec.Struct, frozen=True):
    entry: Entry
    title: str
    """Its page's."""
    level: Level | None


def entry_line(contents: Contents, entry: Entry) -> EntryLine:
    if entry.is_baseline:
        return EntryLine(entry, "", None)
    evidence = contents.analysis.evidence_of(entry.runs)
    title = contents.pages[entry.cell.page].title
    return EntryLine(entry, title, evidence.level if evidence else None)


def operation_page(contents: Contents, operation: str) -> PageContent:
    tables, steps = contents.operations[operation], newest_steps(contents, operation)
    entries = (entry for table in tables for entry in table.ranking.entries)
    runs = {(run.started, run.id) for entry in entries for run in entry.runs}
    context = {
        "views": [_table_view(contents, table) for table in tables],
        "absent": contents.unmeasured(operation),
        "steps": [step_line(*each) for each in steps],
    }
    found = {
        "runs": [run_id for _, run_id in sorted(runs, reverse=True)],
        "operation": operation,
        "tables": [data.table_data(table) for table in tables],
        "steps": [step_data(*each) for each in steps],
    }
    return PageContent("operation", operation, context, found)


def _table_view(contents: Contents, table: Table) -> dict[str, object]:
    curves = curve_views(table)
    is_charted = worth_charting(table) and not any(found[0].is_whole for found in curves)
    pictures = [charts.latency_chart(table), charts.speedup_chart(table)] if is_charted else []
    return {
        "table": table,
        "lines": [entry_line(contents, entry) for entry in table.ranking.lines],
        "headline": charts.ranking_chart(table),
        "pictures": [chart for chart in pictures if chart],
        "curves": curves,
        "roofline": charts.roofline_chart(table),
        "heaviest": heaviest(table.ranking),
    }
