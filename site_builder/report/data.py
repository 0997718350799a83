"""Results as the site's JSON. Its shape is a promise: add keys, never change one."""

from collections.abc import Container
from typing import Any

import msgspec

from site_builder.analysis.curves import crossings, curves_of
from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.history import Point, Series
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.rankings import lead_of
from site_builder.analysis.roofline import share_of_peak
from site_builder.analysis.savings import Saving, savings_of
from site_builder.analysis.wall_times import wall_time
from site_builder.report.cautions import cautions_of, in_words, losses_of
from site_builder.report.cohorts import break_reasons, series_label
from site_builder.report.tables import Table
from site_builder.report.wording import change_text, why_unranked

Data = dict[str, Any]


def cohort_data(table: Table) -> Data:
    cohort = table.ranking.cohort
    return {
        "table": table.id,
        "operation": cohort.op,
        "pass": cohort.pass_,
        "machine": table.machine,
        "dtype": cohort.dtype,
        "threads": cohort.threads or None,
        "statistic": cohort.statistic,
        "requested_timer": cohort.timer or None,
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
        "doubt": in_words(cautions_of(entry)) or None,
        "losses": in_words(losses_of(entry)) or None,
        **_results(entry),
    }


def _results(entry: Entry) -> Data:
    return {
        **_figures(entry),
        "verdict": entry.verdict,
        "rank": msgspec.to_builtins(entry.rank),
        "workloads": [_measurement(each) for each in entry.measurements.values()],
        "model": {each.steps.scenario: saving_data(each) for each in savings_of(entry)},
    }


def saving_data(saving: Saving) -> Data:
    return {
        "step_ms": estimate_data(saving.step_ms),
        "saved_ms": estimate_data(saving.saved_ms),
        "predicted_ms": estimate_data(saving.predicted_ms),
        "calls": saving.steps.calls,
        "verdict": saving.share.verdict,
        "error": saving.steps.error,
        "baseline_error": saving.steps.baseline_error,
        "match": saving.match or None,
        "disturbed": saving.disturbed,
    }


def table_summary_data(table: Table) -> Data:
    ranking = table.ranking
    leaders = [{"impl": e.impl, "page": e.cell.page} for e in ranking.leaders if not e.is_baseline]
    baseline_leads = any(entry.is_baseline for entry in ranking.leaders)
    found = {"summary": table.summary, "leaders": leaders, "baseline_leads": baseline_leads}
    margin = None
    if lead := lead_of(ranking):
        margin = {
            "first": lead.first.impl,
            "second": lead.second.impl,
            "ratio": estimate_data(lead.comparison.ratio),
            "clear": lead.comparison.verdict == "slower",
        }
    return cohort_data(table) | found | {"lead": margin}


def table_data(table: Table) -> Data:
    baseline = table.ranking.baseline
    return table_summary_data(table) | {
        "differs": table.differs,
        "entries": [entry_data(entry) for entry in table.ranking.entries],
        "baseline": _results(baseline) if baseline else None,
        "ceilings": table.ranking.ceilings,
        "crossings": [
            {
                "axis": curve.axis,
                "at": curve.fixed,
                "winner": crossing.winner.label,
                "loser": crossing.loser.label,
                "between": [crossing.behind, crossing.ahead],
            }
            for curves in curves_of(table.ranking).values()
            for curve in curves
            for crossing in crossings(table.ranking, curve)
        ],
    }


def series_data(series: Series, current: Container[str]) -> Data:
    return {
        "operation": series.cohort.op,
        "pass": series.cohort.pass_,
        "impl": series.impl,
        "label": series_label(series),
        "points": [_point(point) | {"current": point.run.id in current} for point in series.points],
    }


def _point(point: Point) -> Data:
    data = {
        "run": point.run.id,
        "status": point.status,
        **_figures(point),
        "disturbed": point.disturbed,
        "changes": [change_text(change) for change in point.changes],
        "breaks": break_reasons(point),
        "step": None,
        "drift": None,
    }
    if step := point.step:
        since = {"from": step.before.run.id, "ratio": estimate_data(step.ratio)}
        data["step"] = since | {"verdict": step.verdict, "match": step.match}
    if drift := point.drift:
        since = {"from": drift.since.id, "ratio": estimate_data(drift.ratio)}
        data["drift"] = since | {"basis": drift.basis, "cause": drift.cause}
    return data


def _measurement(measurement: Measurement) -> Data:
    record, share = measurement.record, share_of_peak(measurement)
    peak, their_peak = measurement.peak_bytes, measurement.baseline_peak_bytes
    own = {
        "out_of_memory": record.out_of_memory,
        "baseline_out_of_memory": record.baseline_out_of_memory,
        "prepare_ms": record.prepare_ms,
        "config": record.config,
        "configs": record.configs,
        "framework": record.env.framework if record.env.framework_version else None,
        "counters": record.counters,
    }
    return {
        "name": record.wl.name,
        "axes": record.wl.axes,
        "calls": record.calls,
        "status": record.status,
        "timer": measurement.timer,
        **_figures(measurement),
        "wall_ms": estimate_data(wall_time([measurement])),
        "sustained": measurement.sustained,
        "verdict": measurement.verdict,
        "match": measurement.match or None,
        "rank": msgspec.to_builtins(measurement.rank),
        "disturbed": measurement.disturbed,
        "peak_bytes": None if peak is None else round(peak),
        "baseline_peak_bytes": None if their_peak is None else round(their_peak),
        "share_of_peak": share.value if share else None,
        "bound": share.bound if share else None,
        "threads_used": measurement.threads_used,
        "over_ceiling": bool(share and share.is_far_over),
        **({} if measurement.is_baseline else own),
    }


def _figures(of: Entry | Measurement | Point) -> Data:
    return {"time_ms": estimate_data(of.time), "speedup": estimate_data(of.speedup)}


def estimate_data(estimate: Estimate | None) -> Data | None:
    if not estimate:
        return None
    return {"value": estimate.value, "ci95": estimate.interval and list(estimate.interval)}
