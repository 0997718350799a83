"""From tables, histories and turns to specs. Only current results that passed are ever drawn."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.history import Point, Series
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.rankings import wall_winner
from site_builder.model.run import Run
from site_builder.render.charts.specs import (
    Chart,
    DotChart,
    DotRow,
    Histogram,
    HistoryChart,
    HistoryPoint,
    RankingChart,
    SamplesChart,
    TurnDot,
    TurnLines,
    TurnsChart,
    Unit,
)
from site_builder.report import numbers
from site_builder.report.cautions import (
    Caution,
    cautions_of,
    code_cautions,
    in_words,
    mean_cautions,
)
from site_builder.report.tables import Table
from site_builder.report.wording import joined
from site_builder.support.text import count

MOST_ROWS = 24
MOST_ENTRIES = 8
MOST_STEPS = 40
_MOST_RANKED = 10
_BINS = 45
_REACHES = (1.02, 1.05, 1.1, 1.25, 1.5, 2.0)
_MARKS = {"code": "C", "packages": "P", "driver": "D"}
_MEANINGS = {"C": "C code", "P": "P packages", "D": "D driver", "O": "O other", "F": "F failed"}
MOST_LAUNCHES = 16
_MOST_TURNS = 700
_MOST_RETAKEN = 36


def cautions_by_label(
    entries: Iterable[Entry], of: Callable[[Entry], list[Caution]] = cautions_of
) -> dict[str, str]:
    return {entry.label or entry.impl: words for entry in entries if (words := in_words(of(entry)))}


def latency_chart(table: Table, only: Entry | None = None) -> Chart | None:
    name: str = table.ranking.cohort.statistic
    if any(each.wall for entry in table.ranking.lines for each in entry.measurements.values()):
        name += " on the wall clock"
    return _dot_chart(table, only, "time", "Latency", f"{name}, lower is better")


def speedup_chart(table: Table, only: Entry | None = None) -> Chart | None:
    return _dot_chart(table, only, "ratio", "Speedup over the baseline", "higher is better")


def ranking_chart(table: Table) -> Chart | None:
    """The overall figures of those that have a rank."""
    ranked = [entry for entry in table.ranking.lines if entry.rank and entry.time]
    if len(ranked) < 2:
        return None
    entries = ranked[:_MOST_RANKED]
    is_sped = all(entry.speedup for entry in entries)
    name = "Speedup over the baseline" if is_sped else "Time"
    better = "higher" if is_sped else "lower"
    workloads = count(sum(column.shared for column in table.ranking.columns), "workload")
    fewer = part(len(entries), len(ranked), "first", "implementations")
    estimates = [entry.speedup if is_sped else entry.time for entry in entries]
    show = numbers.ratio if is_sped else numbers.duration
    cautions = cautions_by_label(entries, mean_cautions)
    if winner := wall_winner(table.ranking):
        for label in (leader.label for leader in table.ranking.leaders):
            beaten = f"{winner.label} wins by wall time"
            cautions[label] = joined(", ", cautions.get(label, ""), beaten)
    return RankingChart(
        title=f"{name}, with 95% intervals{fewer}",
        alt=f"{name} of {', '.join(entry.label for entry in entries)}, from fastest to slowest. "
        "The table has each figure.",
        colours=tuple(table.colours[entry.label] for entry in entries),
        cautions=cautions,
        unit="ratio" if is_sped else "time",
        rows=tuple(
            DotRow(entry.label, (estimate,))
            for entry, estimate in zip(entries, estimates, strict=True)
        ),
        figures=tuple(show(estimate.value) for estimate in estimates if estimate),
        axis_label=f"over {workloads}; {better} is better",
    )


def figure_of(result: Measurement | None, unit: Unit) -> Estimate | None:
    if not result:
        return None
    if unit == "bytes":
        return exactly(result.peak_bytes)
    return result.time if unit == "time" else result.speedup


def exactly(value: float | None) -> Estimate | None:
    return None if value is None else Estimate(value, value, value)


def _dot_chart(table: Table, only: Entry | None, unit: Unit, name: str, axis: str) -> Chart | None:
    everyone = table.ranking.lines if unit == "time" else table.ranking.entries
    # A kernel that is wrong elsewhere must not look like the fastest here.
    asked = [only] if only else [entry for entry in everyone if entry.contends]
    current = (entry for entry in asked if not entry.excluded)
    drawable = [e for e in current if any(figure_of(m, unit) for m in e.measurements.values())]
    entries = drawable[:MOST_ENTRIES]
    found = []
    for column in table.ranking.columns:
        estimates = [figure_of(entry.measurements.get(column.key), unit) for entry in entries]
        if any(estimates):
            found.append(DotRow(column.label, tuple(estimates)))
    if len(_values(found)) < 2:
        return None
    rows = found[:MOST_ROWS]
    values = _values(rows)
    fewer = part(len(rows), len(found), "first", "workloads")
    fewer += part(len(entries), len(drawable), "first", "implementations")
    show = numbers.duration if unit == "time" else numbers.ratio
    return DotChart(
        title=f"{name}, with 95% intervals{fewer}",
        alt=f"{name} of {', '.join(entry.label for entry in entries)} on "
        f"{count(len(rows), 'workload')}, from {show(min(values))} to {show(max(values))}. "
        "The table has each figure.",
        legend=() if only else tuple(entry.label for entry in entries),
        cautions=cautions_by_label(entries),
        colours=tuple(table.colours[entry.label] for entry in entries),
        unit=unit,
        rows=tuple(rows),
        axis_label=axis,
    )


def _values(rows: Iterable[DotRow]) -> list[float]:
    return [estimate.value for row in rows for estimate in row.estimates if estimate]


def part(shown: int, total: int, which: str, noun: str) -> str:
    """What a title says when some are left out."""
    return f" (the {which} {shown} of {total:,} {noun})" if shown < total else ""


def samples_chart(table: Table, entry: Entry) -> Chart | None:
    """The samples, each as a multiple of its workload's own figure."""
    found = []
    for result in entry.measurements.values():
        if result.time and not entry.excluded and len(result.samples) > 1:
            logs = [math.log(sample / result.time.value) for sample in result.samples]
            found.append((result.workload, logs))
    if not found:
        return None
    shown = found[:MOST_ROWS]
    distances = sorted(abs(log) for _, logs in shown for log in logs)
    wanted = math.exp(distances[len(distances) * 95 // 100])
    reach = min((each for each in _REACHES if each >= wanted), default=4.0)
    rows = tuple(Histogram(name, _bins(logs, reach)) for name, logs in shown)
    statistic = table.ranking.cohort.statistic
    return SamplesChart(
        title=f"Distribution of samples{part(len(rows), len(found), 'first', 'workloads')}",
        alt=f"Histograms of the {len(distances):,} samples of {entry.label}. Of these, 95% lie "
        f"within a factor of {numbers.number(wanted)} of their workload's {statistic}.",
        colours=(table.colours[entry.label],),
        cautions=cautions_by_label([entry]),
        reach=reach,
        rows=rows,
        axis_label=f"sample ÷ {statistic}; end bins hold all beyond",
    )


def _bins(logs: Iterable[float], reach: float) -> tuple[int, ...]:
    counts = [0] * _BINS
    for log in logs:
        share_of_axis = (log / math.log(reach) + 1) / 2
        index = math.floor(share_of_axis * _BINS)
        counts[min(max(index, 0), _BINS - 1)] += 1
    return tuple(counts)


def history_chart(
    series: Series, colour: int, archived: int = 0, rows: Sequence[Point | Run] = ()
) -> Chart | None:
    """Runs stand at equal distances, so that rounds a minute apart do not hide each other.

    `rows` has the series' points, with the runs that failed among them.
    """
    rows = rows or series.points
    shown = rows[-MOST_STEPS:]
    points = [row for row in shown if isinstance(row, Point)]
    times = [point.time.value for point in points if point.time]
    if len(times) < 2:
        return None
    drawn = tuple(map(_history_point, shown))
    averaged = any(len(point.entry.measurements) > 1 for point in points)
    kind = "total" if points[-1].entry.has_calls else "geometric mean"
    mean = f", {kind}" if averaged else ""
    panels: list[tuple[Unit, str]] = [("time", f"{series.cohort.statistic}{mean}")]
    if any(point.speedup for point in drawn):
        panels.append(("ratio", f"speedup{mean}"))
    fewer = part(len(shown), len(rows), "last", "runs")
    if archived:
        fewer = f" ({len(shown)} of {len(rows) + archived:,} runs; fewer of the older)"
    return HistoryChart(
        title=f"History, with 95% intervals{fewer}",
        alt=f"The {series.cohort.statistic} of {series.impl} over {len(points)} runs, between "
        f"{numbers.duration(min(times))} and {numbers.duration(max(times))}. "
        "The table has each run and what changed.",
        colours=(colour,),
        cautions=cautions_by_label([points[-1].entry], code_cautions),
        panels=tuple(panels),
        points=drawn,
        notes=_notes(drawn),
    )


def _notes(points: tuple[HistoryPoint, ...]) -> tuple[str, ...]:
    marks = "".join(point.marks for point in points)
    letters = [meaning for mark, meaning in _MEANINGS.items() if mark in marks]
    lines = []
    if any(point.breaks or point.rebased for point in points[1:]):
        lines.append("dashed: not comparable")
    if not all(point.time for point in points):
        lines.append("a gap: did not pass")
    return tuple(" · ".join(phrases) for phrases in (letters, lines) if phrases)


def _history_point(point: Point | Run) -> HistoryPoint:
    if isinstance(point, Run):
        return HistoryPoint(point.started[:10], None, None, "F", breaks=False, rebased=False)
    marks = {_MARKS.get(change.kind, "O") for change in point.changes}
    return HistoryPoint(
        label=point.run.started[:10] if point.run.dated else "undated",
        time=point.time,
        speedup=point.speedup,
        marks="".join(mark for mark in _MEANINGS if mark in marks),
        breaks=bool(point.broken),
        rebased=point.rebased,
    )


def turns_chart(
    workload: str,
    turns: Mapping[str, Sequence[Sequence[float]]],
    colours: Mapping[str, int],
    retaken: Mapping[str, Sequence[tuple[int, float]]] = {},
) -> Chart | None:
    """Thinned until its file is small. `turns[label][launch]` holds ms. Launches count from 0."""
    shown = {label: each[:MOST_LAUNCHES] for label, each in turns.items()}
    shown = {label: each for label, each in shown.items() if any(each)}
    all_launches = [launch for each in shown.values() for launch in each]
    times = [ms for launch in all_launches for ms in launch]
    if len(times) < 2:
        return None
    launches = max(map(len, shown.values()))
    longest = max(map(len, all_launches))
    title = f"Turns on {workload}"
    title += part(launches, max(map(len, turns.values())), "first", "launches")
    group = 1
    if len(times) > _MOST_TURNS:
        group = math.ceil(2 * len(times) / _MOST_TURNS)
        title += f" (the fastest and slowest of every {group} turns)"
    again = {label: _retaken(retaken.get(label, ()), launches) for label in shown}
    stride = max(math.ceil(sum(map(len, again.values())) / _MOST_RETAKEN), 1)
    if stride > 1:
        title += f" (1 in {stride} of the retaken turns)"
    contenders = []
    for label, own in shown.items():
        lines = [_thinned(_placed(each, index, longest), group) for index, each in enumerate(own)]
        contenders.append(TurnLines(tuple(lines), tuple(again[label][::stride])))
    return TurnsChart(
        title=title,
        alt=f"The time of each turn of {', '.join(shown)} on {workload}, launch by launch, "
        f"between {numbers.duration(min(times))} and {numbers.duration(max(times))}.",
        legend=tuple(shown),
        colours=tuple(colours[label] for label in shown),
        launches=launches,
        contenders=tuple(contenders),
    )


def _placed(times: Sequence[float], launch: int, slots: int) -> list[TurnDot]:
    """They keep clear of the separators, which stand half way between launches' numbers."""
    start = launch + 0.6
    return [TurnDot(start + 0.8 * (index + 0.5) / slots, ms) for index, ms in enumerate(times)]


def _retaken(retaken: Sequence[tuple[int, float]], launches: int) -> list[TurnDot]:
    """Only their launch is known, so they are spread across it."""
    placed = []
    for launch in range(launches):
        times = [ms for index, ms in retaken if index == launch]
        placed += _placed(times, launch, len(times))
    return placed


def _thinned(turns: Sequence[TurnDot], group: int) -> tuple[TurnDot, ...]:
    """The extremes of each group stay, so that no spike is lost."""
    kept: set[TurnDot] = set()
    for start in range(0, len(turns), group):
        by_time = sorted(turns[start : start + group], key=lambda turn: turn.ms)
        kept.update((by_time[0], by_time[-1]))
    return tuple(turn for turn in turns if turn in kept)
