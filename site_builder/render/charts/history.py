"""The chart of a history. Runs stand at equal distances, so that rounds do not hide each other."""

from collections.abc import Sequence

from site_builder.analysis.estimates import Estimate
from site_builder.analysis.history import Point, Series
from site_builder.model.run import Run
from site_builder.render.charts.figures import cautions_by_label, cells, ends_of, headings, part
from site_builder.render.charts.picture import (
    LINE,
    MUTED,
    RULE,
    WIDTH,
    Chart,
    Picture,
    Spot,
    colour,
)
from site_builder.render.charts.scales import Scale, Unit, scale_of
from site_builder.report import numbers
from site_builder.report.cautions import code_cautions

MOST_STEPS = 40
_PANEL, _LETTER = 136, 12
_LETTERS = {"code": "C", "packages": "P", "driver": "D"}
_MEANINGS = {"C": "C code", "P": "P packages", "D": "D driver", "O": "O other", "F": "F failed"}


def history_chart(
    series: Series, number: int, archived: int = 0, rows: Sequence[Point | Run] = ()
) -> Chart | None:
    """`rows` has the series' points, with the runs that failed among them."""
    rows = rows or series.points
    shown = rows[-MOST_STEPS:]
    points = [row for row in shown if isinstance(row, Point)]
    times = [point.time.value for point in points if point.time]
    if len(times) < 2:
        return None
    kind = "total" if points[-1].entry.has_calls else "geometric mean"
    mean = f", {kind}" if any(len(point.entry.measurements) > 1 for point in points) else ""
    titles: dict[Unit, str] = {"time": f"{series.cohort.statistic}{mean}"}
    if any(point.speedup for point in points):
        titles["ratio"] = f"speedup{mean}"
    picture = Picture(0, cautions_by_label([points[-1].entry], code_cautions))
    _draw(picture, shown, titles, number)
    fewer = part(len(shown), len(rows), "runs", "last")
    if archived:
        fewer = f" ({len(shown)} of {len(rows) + archived:,} runs; fewer of the older)"
    data = (
        (_date(row), *cells(_figure(row, "time")), *cells(_figure(row, "ratio")), _letters(row))
        for row in shown
    )
    return picture.chart(
        name="History",
        title=f"History, with 95% intervals{fewer}",
        alt=f"The {series.cohort.statistic} of {series.impl} over {len(points)} runs, between "
        f"{numbers.duration(min(times))} and {numbers.duration(max(times))}. "
        "The table has each run and what changed.",
        table=[("date", *headings("time"), *headings("ratio"), "changes"), *data],
    )


def _draw(
    picture: Picture, rows: Sequence[Point | Run], titles: dict[Unit, str], number: int
) -> None:
    scales = {
        unit: scale_of(ends_of(_figure(r, unit) for r in rows), unit, top + _PANEL - 8, top + 22)
        for top, unit in zip((0, _PANEL), titles, strict=False)
    }
    left = max(scale.label_width for scale in scales.values()) + 6
    across = Scale(-0.5, len(rows) - 0.5, left, WIDTH - 4)
    for unit, scale in scales.items():
        picture.text(left, scale.end - 8, titles[unit])
        _draw_panel(picture, rows, unit, (across, scale), number)
    y = len(scales) * _PANEL - 6
    for place, row in enumerate(rows):
        for line, letter in enumerate(_letters(row), 1):
            picture.text(across(place), y + line * _LETTER, letter, anchor="middle")
    y += max(len(_letters(row)) for row in rows) * _LETTER + LINE
    picture.text(left, y, _date(rows[0]), MUTED)
    picture.text((left + across.end) / 2, y, "runs, in order", MUTED, "middle")
    picture.text(across.end, y, _date(rows[-1]), MUTED, "end")
    for note in _notes(rows):
        y += LINE
        picture.text(0, y, note, MUTED)
    picture.height = y + 6


def _draw_panel(
    picture: Picture,
    rows: Sequence[Point | Run],
    unit: Unit,
    axes: tuple[Scale, Scale],
    number: int,
) -> None:
    across, up = axes

    def rule(place: float) -> list[Spot]:
        return [(across(place), up.start), (across(place), up.end)]

    up.label_beside(picture, across.start, across.end)
    picture.lines((rule(place) for place, row in enumerate(rows) if _letters(row)), RULE)
    if unit == "ratio":
        picture.lines([[(across.start, up(1)), (across.end, up(1))]], MUTED)
    line: list[Spot | None] = []
    intervals = []
    for place, row in enumerate(rows):
        if place and _breaks(row, unit):
            picture.lines([rule(place - 0.5)], MUTED, style="stroke-dasharray:4 3")
            line.append(None)
        x, estimate = across(place), _figure(row, unit)
        line.append((x, up(estimate.value)) if estimate else None)
        intervals.append([(x, up(end)) for end in ends_of([estimate])])
    picture.lines(intervals, colour(number), 2, "opacity:.55")
    picture.lines([line], colour(number), 1.2)
    picture.marks(line, number, 7 if len(rows) < 27 else 5)


def _figure(row: Point | Run, unit: Unit) -> Estimate | None:
    if isinstance(row, Run):
        return None
    return row.time if unit == "time" else row.speedup


def _breaks(row: Point | Run, unit: Unit) -> bool:
    return isinstance(row, Point) and (bool(row.broken) or (row.rebased and unit == "ratio"))


def _date(row: Point | Run) -> str:
    run = row if isinstance(row, Run) else row.run
    return run.started[:10] if run.dated else "undated"


def _letters(row: Point | Run) -> str:
    """One for each kind of change."""
    if isinstance(row, Run):
        return "F"
    found = {_LETTERS.get(change.kind, "O") for change in row.changes}
    return "".join(letter for letter in _MEANINGS if letter in found)


def _notes(rows: Sequence[Point | Run]) -> list[str]:
    used = "".join(map(_letters, rows))
    letters = [meaning for letter, meaning in _MEANINGS.items() if letter in used]
    lines = []
    if any(_breaks(row, "ratio") for row in rows[1:]):
        lines.append("dashed: not comparable")
    if not all(_figure(row, "time") for row in rows):
        lines.append("a gap: did not pass")
    return [" · ".join(phrases) for phrases in (letters, lines) if phrases]
