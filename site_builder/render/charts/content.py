"""From tables and histories to specs. Only what has a rank is ever drawn."""

import math
from collections.abc import Iterable, Sequence
from typing import TypedDict

from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.history import Point, Series
from site_builder.analysis.measurements import Measurement
from site_builder.render.charts import layout
from site_builder.render.charts.specs import (
    AXIS,
    HISTOGRAM,
    LANE,
    LINE,
    PANEL,
    WIDTH,
    Chart,
    Dot,
    DotChart,
    DotRow,
    Histogram,
    HistoryChart,
    SamplesChart,
    Step,
    Unit,
)
from site_builder.report import numbers
from site_builder.report.tables import Table
from site_builder.support.text import count

MOST_ROWS = 24
MOST_ENTRIES = 8
MOST_STEPS = 40
_BINS = 45
_MARKS = {"code": "C", "packages": "P", "driver": "D"}
_MEANINGS = {"C": "C code", "P": "P packages", "D": "D driver", "O": "O other change"}


def latency_chart(table: Table, only: Entry | None = None) -> Chart | None:
    wall = any(column.wall for column in table.ranking.columns)
    name = f"{table.ranking.cohort.statistic}{' on the wall clock' * wall}"
    return _dot_chart(table, only, "time", "Latency", f"{name}, lower is better")


def speedup_chart(table: Table, only: Entry | None = None) -> Chart | None:
    return _dot_chart(table, only, "ratio", "Speedup over the baseline", "higher is better")


def _estimate(result: Measurement | None, unit: Unit) -> Estimate | None:
    if not result or not result.rank:
        return None
    return result.time if unit == "time" else result.speedup


def _dot_chart(table: Table, only: Entry | None, unit: Unit, name: str, axis: str) -> Chart | None:
    asked = [only] if only else table.ranking.entries
    drawable = [
        e for e in asked if any(_estimate(result, unit) for result in e.measurements.values())
    ]
    entries = drawable[:MOST_ENTRIES]
    found = [
        (column.label, dots)
        for column in table.ranking.columns
        if (dots := tuple(_dots(table, entries, column.key, unit)))
    ]
    if sum(len(dots) for _, dots in found) < 2:
        return None
    rows = tuple(DotRow(layout.fitted(label, WIDTH), dots) for label, dots in found[:MOST_ROWS])
    keys = (
        ()
        if only
        else layout.legend((entry.label, table.colours[entry.label]) for entry in entries)
    )
    fewer = _part(len(rows), len(found), "first", "workloads")
    fewer += _part(len(entries), len(drawable), "first", "implementations")
    ends = [dot.estimate.value for row in rows for dot in row.dots]
    show = numbers.duration if unit == "time" else numbers.ratio
    return DotChart(
        title=f"{name}, with 95% intervals{fewer}",
        alt=f"{name} of {', '.join(entry.label for entry in entries)} on "
        f"{count(len(rows), 'workload')}, from {show(min(ends))} to {show(max(ends))}. "
        "The table has each figure.",
        unit=unit,
        keys=keys,
        lanes=len(entries),
        rows=rows,
        axis_label=axis,
        **_frame(
            [row.label for row in rows], len(entries) * LANE + 10, keys[-1].line + 1 if keys else 0
        ),
    )


def _dots(table: Table, entries: Sequence[Entry], key: str, unit: Unit) -> Iterable[Dot]:
    for lane, entry in enumerate(entries):
        if estimate := _estimate(entry.measurements.get(key), unit):
            yield Dot(lane, table.colours[entry.label], estimate)


def _part(shown: int, total: int, which: str, noun: str) -> str:
    return f" (the {which} {shown} of {total:,} {noun})" if shown < total else ""


class _Frame(TypedDict):
    gutter: int
    top: int
    row_height: int
    height: int


def _frame(labels: Sequence[str], marks_height: int, legend_lines: int) -> _Frame:
    gutter = layout.gutter_for(labels)
    row_height = marks_height + (0 if gutter else LINE)
    top = legend_lines * LINE + 6
    height = top + row_height * len(labels) + AXIS
    return {"gutter": gutter, "top": top, "row_height": row_height, "height": height}


def samples_chart(table: Table, entry: Entry) -> Chart | None:
    """The newest round's samples, each as a multiple of its workload's own figure."""
    found = [
        (result.workload, [math.log(sample / timing.value) for sample in timing.raw_times])
        for result in entry.measurements.values()
        if result.rank and (timing := result.record.lat_ms) and timing.raw_times[1:]
    ]
    if not found:
        return None
    shown = found[:MOST_ROWS]
    distances = sorted(abs(log) for _, logs in shown for log in logs)
    wanted = math.exp(distances[len(distances) * 95 // 100])
    reach = next((r for r in (1.02, 1.05, 1.1, 1.25, 1.5, 2.0) if r >= wanted), 4.0)
    rows = tuple(Histogram(layout.fitted(name, WIDTH), _bins(logs, reach)) for name, logs in shown)
    statistic = table.ranking.cohort.statistic
    return SamplesChart(
        title=f"Distribution of samples{_part(len(rows), len(found), 'first', 'workloads')}",
        alt=f"Histograms of the {len(distances):,} samples of {entry.label}. Of these, 95% lie "
        f"within a factor of {numbers.number(wanted)} of their workload's {statistic}.",
        colour=table.colours[entry.label],
        reach=reach,
        rows=rows,
        axis_label=f"sample ÷ {statistic}; end bins hold all beyond",
        **_frame([row.label for row in rows], HISTOGRAM, 0),
    )


def _bins(logs: Iterable[float], reach: float) -> tuple[int, ...]:
    counts = [0] * _BINS
    for log in logs:
        counts[min(max(math.floor((log / math.log(reach) + 1) / 2 * _BINS), 0), _BINS - 1)] += 1
    return tuple(counts)


def history_chart(series: Series, colour: int) -> Chart | None:
    """Runs stand at equal distances, so that rounds a minute apart do not hide each other."""
    points = series.points[-MOST_STEPS:]
    times = [point.time.value for point in points if point.time]
    if len(times) < 2:
        return None
    steps = tuple(_step(point) for point in points)
    mean = ", geometric mean" * any(len(point.entry.measurements) > 1 for point in points)
    panels: list[tuple[Unit, str]] = [("time", f"{series.cohort.statistic}{mean}")]
    if any(step.speedup for step in steps):
        panels.append(("ratio", f"speedup{mean}"))
    phrases = [text for mark, text in _MEANINGS.items() if any(mark in s.marks for s in steps)]
    phrases += ["dashed: not comparable"] * any(s.breaks or s.rebased for s in steps[1:])
    phrases += ["a gap: did not pass"] * (len(times) < len(steps))
    legend = layout.wrapped(phrases)
    marks = max(len(step.marks) for step in steps)
    fewer = _part(len(points), len(series.points), "last", "runs")
    return HistoryChart(
        title=f"History, with 95% intervals{fewer}",
        alt=f"The {series.cohort.statistic} of {series.impl} over {len(points)} runs, between "
        f"{numbers.duration(min(times))} and {numbers.duration(max(times))}. "
        "The table has each run and what changed.",
        colour=colour,
        panels=tuple(panels),
        steps=steps,
        legend=legend,
        height=len(panels) * (PANEL + LINE + 8) + 12 * marks + (len(legend) + 1) * LINE + 6,
    )


def _step(point: Point) -> Step:
    marks = {_MARKS.get(change.kind, "O") for change in point.changes}
    return Step(
        label=point.run.started[:10] if point.run.dated else "undated",
        time=point.time,
        speedup=point.speedup,
        marks="".join(mark for mark in _MEANINGS if mark in marks),
        breaks=bool(point.broken),
        rebased=point.rebased,
    )
