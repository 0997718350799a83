"""A history in words."""

from site_builder.analysis.entries import Entry
from site_builder.analysis.history import Point, Series, timers_of
from site_builder.model.record import with_pass
from site_builder.report import cohorts


def series_label(series: Series) -> str:
    newest = series.points[-1].entry
    return with_pass(cohorts.label_of(newest.cohort, newest.run.machine), newest.cohort.pass_)


def break_reasons(point: Point) -> list[str]:
    """Why it cannot be compared with the points before it."""
    if not point.broken:
        return []
    before, after = point.broken.before, point.entry
    match point.broken.cause:
        case "cohort":
            return cohorts.differences(before, after, timed=False)
        case "statistic":
            return [f"statistic: {before.cohort.statistic} → {after.cohort.statistic}"]
        case "timer":
            return [f"timer: {_timers(before)} → {_timers(after)}"]
        case "workloads":
            return ["the workloads changed"]


def _timers(entry: Entry) -> str:
    return ", ".join(sorted(set(timers_of(entry).values())))
