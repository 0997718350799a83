"""Results as the site's JSON. Its shape is a promise: add keys, never change one."""

from typing import Any

from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.history import Point, Series
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.ranks import Rank
from site_builder.report.history import break_reasons, series_label
from site_builder.report.tables import Table
from site_builder.report.wording import change_text, why_unranked

Data = dict[str, Any]


def cohort_data(table: Table) -> Data:
    cohort = table.ranking.cohort
    return {
        "table": table.id,
        "operation": cohort.op,
        "machine": table.machine,
        "dtype": cohort.dtype,
        "threads": cohort.threads or None,
        "statistic": cohort.statistic,
        "imported_from": cohort.source or None,
    }


def entry_data(entry: Entry) -> Data:
    return {
        "impl": entry.impl,
        "page": entry.cell.page,
        "cell": entry.cell.cell,
        "runs": [run.id for run in entry.runs],
        "unranked": why_unranked(entry) or None,
        **_figures(entry),
        "rank": _rank(entry.rank),
        "workloads": [_measurement(each) for each in entry.measurements.values()],
    }


def table_summary_data(table: Table) -> Data:
    leaders = [{"impl": entry.impl, "page": entry.cell.page} for entry in table.ranking.leaders]
    return cohort_data(table) | {"summary": table.summary, "leaders": leaders}


def table_data(table: Table) -> Data:
    entries = [entry_data(entry) for entry in table.ranking.entries]
    return table_summary_data(table) | {"differs": table.differs, "entries": entries}


def series_data(series: Series) -> Data:
    return {
        "operation": series.cohort.op,
        "impl": series.impl,
        "label": series_label(series),
        "points": [_point(point) for point in series.points],
    }


def _point(point: Point) -> Data:
    return {
        "run": point.run.id,
        "status": point.status,
        **_figures(point),
        "changes": [change_text(change) for change in point.changes],
        "breaks": break_reasons(point),
    }


def _measurement(measurement: Measurement) -> Data:
    record = measurement.record
    return {
        "name": record.wl.name,
        "axes": record.wl.axes,
        "status": record.status,
        "timer": "wall" if measurement.wall else record.timer,
        **_figures(measurement),
        "verdict": measurement.verdict,
        "rank": _rank(measurement.rank),
    }


def _figures(of: Entry | Measurement | Point) -> Data:
    return {"time_ms": _estimate(of.time), "speedup": _estimate(of.speedup)}


def _estimate(estimate: Estimate | None) -> Data | None:
    return {"value": estimate.value, "ci95": [estimate.low, estimate.high]} if estimate else None


def _rank(rank: Rank | None) -> Data | None:
    return {"place": rank.place, "of": rank.of, "tied": rank.tied} if rank else None
