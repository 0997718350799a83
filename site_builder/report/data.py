"""Results as the site's JSON. Its shape is a promise: add keys, never change one."""

from typing import Any

from site_builder.analysis.comparison import Comparison
from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.history import Point, Series
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.ranks import Rank
from site_builder.report.history import break_reasons, series_label
from site_builder.report.tables import Table
from site_builder.report.wording import change_text, doubt_of, why_unranked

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
        "match": table.ranking.match.id if table.ranking.match else None,
        "imported_from": cohort.source or None,
    }


def entry_data(entry: Entry) -> Data:
    return {
        "impl": entry.impl,
        "page": entry.cell.page,
        "cell": entry.cell.cell,
        "runs": [run.id for run in entry.runs],
        "unranked": why_unranked(entry) or None,
        "doubt": doubt_of(entry) or None,
        **_results(entry),
    }


def _results(entry: Entry) -> Data:
    return {
        **_figures(entry),
        "rank": _rank(entry.rank),
        "workloads": [_measurement(each) for each in entry.measurements.values()],
    }


def table_summary_data(table: Table) -> Data:
    ranking = table.ranking
    leaders = [{"impl": e.impl, "page": e.cell.page} for e in ranking.leaders if not e.is_baseline]
    baseline_leads = any(entry.is_baseline for entry in ranking.leaders)
    found = {"summary": table.summary, "leaders": leaders, "baseline_leads": baseline_leads}
    return cohort_data(table) | found


def table_data(table: Table) -> Data:
    baseline = table.ranking.baseline
    return table_summary_data(table) | {
        "differs": table.differs,
        "entries": [entry_data(entry) for entry in table.ranking.entries],
        "baseline": _results(baseline) if baseline else None,
    }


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
        "disturbed": point.disturbed,
        "changes": [change_text(change) for change in point.changes],
        "breaks": break_reasons(point),
        "step": _step(point.step) if point.step else None,
    }


def _step(step: Comparison) -> Data:
    return {
        "from": step.before.run.id,
        "ratio": estimate_data(step.ratio),
        "verdict": step.verdict,
        "match": step.match,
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
        "disturbed": bool(measurement.played and measurement.played.disturbed),
    }


def _figures(of: Entry | Measurement | Point) -> Data:
    return {"time_ms": estimate_data(of.time), "speedup": estimate_data(of.speedup)}


def estimate_data(estimate: Estimate | None) -> Data | None:
    return {"value": estimate.value, "ci95": [estimate.low, estimate.high]} if estimate else None


def _rank(rank: Rank | None) -> Data | None:
    return {"place": rank.place, "of": rank.of, "tied": rank.tied} if rank else None
