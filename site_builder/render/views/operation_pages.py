"""An operation's page: its implementations, ranked within each cohort, and their versions."""

from collections.abc import Iterator

import msgspec

from site_builder.analysis.changes import changes_between
from site_builder.analysis.entries import Entry
from site_builder.analysis.evidence import Level
from site_builder.analysis.history import Series, Step
from site_builder.analysis.rankings import Column, fastest, heaviest
from site_builder.render import paths
from site_builder.render.charts.curves import roofline_chart
from site_builder.render.charts.rows import latency_chart, ranking_chart, speedup_chart
from site_builder.render.contents import Contents
from site_builder.render.drafts import PageContent
from site_builder.render.views.results import curve_views, worth_charting
from site_builder.render.views.why import lead_reason
from site_builder.report import data
from site_builder.report.cohorts import series_label
from site_builder.report.tables import Table
from site_builder.report.wording import change_text, pairs

LISTED_STEPS = 30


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


class WorkloadLine(msgspec.Struct, frozen=True):
    column: Column
    id: str
    words: str
    """Those by which the filter finds it."""
    marks: list[tuple[str, str]]
    """Each with its CSS class."""
    axes: str
    quickest: float | None
    has_losers: bool


def _workload_lines(table: Table) -> Iterator[WorkloadLine]:
    ranking, anchor, named = table.ranking, table.id, set[str]()
    any_shared = any(column.shared for column in ranking.columns)
    for number, column in enumerate(ranking.columns, 1):
        row, name = ranking.on(column), paths.slug(column.label)
        words = [column.label, column.name, ranking.cohort.backend, table.label]
        words += [each.impl for each in row if each.time]
        words += [f"{axis}={value}" for axis, value in column.axes.items()]
        marks = {
            ("wall", "warn"): any(each.wall for each in row),
            ("manual", "muted"): any(each.timer == "manual" for each in row),
            ("sustained", "warn"): any(each.sustained for each in row),
            ("not shared", "muted"): any_shared and not column.shared,
        }
        yield WorkloadLine(
            column,
            f"{anchor}-{name}-{number}" if name in named else f"{anchor}-{name}",
            " ".join(words),
            [mark for mark, applies in marks.items() if applies],
            pairs(row[0].record.wl.axes) if row else "",
            fastest(row),
            any(each.rank and each.rank.place > 1 for each in row),
        )
        named.add(name)


def operation_page(contents: Contents, operation: str) -> PageContent:
    tables, steps = contents.operations[operation], newest_steps(contents, operation)
    entries = (entry for table in tables for entry in table.ranking.entries)
    runs = {(run.started, run.id) for entry in entries for run in entry.runs}
    context = {
        "views": [_table_view(contents, table) for table in tables],
        "absent": contents.unmeasured(operation),
        "steps": [_step_line(*each) for each in steps],
    }
    found = {
        "runs": [run_id for _, run_id in sorted(runs, reverse=True)],
        "operation": operation,
        "tables": [data.table_data(table) for table in tables],
        "steps": [_step_data(*each) for each in steps],
    }
    return PageContent("operation", operation, context, found)


def _table_view(contents: Contents, table: Table) -> dict[str, object]:
    curves = curve_views(table)
    is_charted = worth_charting(table) and not any(found[0].is_whole for found in curves)
    pictures = [latency_chart(table), speedup_chart(table)] if is_charted else []
    return {
        "table": table,
        "lines": [entry_line(contents, entry) for entry in table.ranking.lines],
        "workloads": [*_workload_lines(table)],
        "reason": lead_reason(contents, table),
        "headline": ranking_chart(table),
        "pictures": [chart for chart in pictures if chart],
        "curves": curves,
        "roofline": roofline_chart(table),
        "heaviest": heaviest(table.ranking),
    }


def newest_steps(contents: Contents, operation: str) -> list[tuple[Series, Step]]:
    found = (pair for cell in contents.cells[operation] for pair in contents.steps[cell])
    own = [(series, step) for series, step in found if series.cohort.op == operation]
    return sorted(own, key=lambda pair: pair[1].point.run.started, reverse=True)[:LISTED_STEPS]


def step_sides(series: Series, step: Step) -> list[str]:
    """The two versions, as the side-by-side page calls them."""
    cohort = step.point.entry.cohort
    return [paths.version_id(series.impl, cohort, run.id) for run in (step.before, step.after)]


def _step_data(series: Series, step: Step) -> data.Data:
    before, after, met = step.before, step.point.run, step.comparison
    return {
        "impl": series.impl,
        "page": after.page,
        "machine": series_label(series),
        "run": after.id,
        "status": step.point.status,
        "changes": [*map(change_text, changes_between(before, after))],
        "verdict": met.verdict if met else None,
        "match": met.match if met else None,
        "commits": [run.commit.sha or None if run.commit else None for run in (before, after)],
        "ratio": data.estimate_data(met.ratio if met else None),
    }


def _step_line(series: Series, step: Step) -> data.Data:
    """For the operation's page, which shows more than its JSON does."""
    return _step_data(series, step) | {
        "started": step.point.run.started,
        "before": step.before.commit,
        "after": step.point.run.commit,
        "ratio": step.comparison.ratio if step.comparison else None,
        "sides": [] if series.cohort.source else step_sides(series, step),
    }
