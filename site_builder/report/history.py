"""A history in words."""

from site_builder.analysis.drift import Drift
from site_builder.analysis.entries import Entry
from site_builder.analysis.history import Point, Series, timers_of
from site_builder.model.record import with_pass
from site_builder.report import cohorts, numbers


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


def drift_text(drift: Drift) -> str:
    slower = drift.ratio.value > 1
    factor = numbers.ratio((drift.ratio if slower else drift.ratio.inverse).value)
    against = ", against the baseline," if drift.basis == "speedup" else ""
    return (
        f"{factor} {'slower' if slower else 'faster'}{against} than on {drift.since.started[:10]}, "
        f"with the same code. The change is the {drift.cause}’s."
    )


def _timers(entry: Entry) -> str:
    return ", ".join(sorted(set(timers_of(entry).values())))
