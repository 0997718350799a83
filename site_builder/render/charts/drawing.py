"""How each kind of chart is drawn."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from site_builder.analysis.estimates import Estimate
from site_builder.render.charts.canvas import MUTED, RULE, TEXT, Canvas, own_settings
from site_builder.render.charts.layout import Scale, scale_for, text_width
from site_builder.render.charts.specs import (
    HISTOGRAM,
    LANE,
    LINE,
    PANEL,
    Chart,
    DotChart,
    HistoryChart,
    RowChart,
    SamplesChart,
    Unit,
    colour,
)

_Place = Callable[[float], float]
_MARGIN = 22
"""Room for half of the label of a tick at an axis's end."""
_HISTORY_GUTTER = 58


def draw_chart(chart: Chart) -> bytes:
    with own_settings():
        canvas = Canvas(chart)
        if isinstance(chart, DotChart):
            _dots(canvas, chart)
        elif isinstance(chart, SamplesChart):
            _samples(canvas, chart)
        elif isinstance(chart, HistoryChart):
            _history(canvas, chart)
        return canvas.svg()


def _placer(scale: Scale, start: float, end: float) -> _Place:
    measure: _Place = math.log if scale.log else float
    low, span = measure(scale.low), measure(scale.high) - measure(scale.low)
    return lambda value: start + (measure(value) - low) / span * (end - start)


def _tick_label(value: float, unit: Unit) -> str:
    if unit == "ratio":
        return f"{value:.3g}×" if value < 999.5 else f"{value:,.0f}×"
    for least, name in ((1e3, "s"), (1, "ms"), (1e-3, "µs"), (1e-6, "ns")):
        if value >= least * 0.9995:
            return f"{value / least:.4g} {name}"
    return f"{value * 1e6:.3g} ns" if value else "0"


def _extent(estimates: Iterable[Estimate], unit: Unit) -> list[float]:
    ends = [end for estimate in estimates for end in (estimate.low, estimate.high)]
    return [*ends, 1.0] if unit == "ratio" else ends


def _strokes(ends: Iterable[tuple[float, float, float, float]]) -> tuple[list[float], list[float]]:
    """Separate straight lines, each as x, y, x, y, as one path."""
    xs, ys = [], []
    for x0, y0, x1, y1 in ends:
        xs += [x0, x1, math.nan]
        ys += [y0, y1, math.nan]
    return xs, ys


def _rows(
    canvas: Canvas, chart: RowChart, labels: Sequence[str], scale: Scale, unit: Unit
) -> _Place:
    """Labels, rules and the axis. Rules stop short of a label that stands above its row."""
    left, right = _axis_ends(chart)
    place = _placer(scale, left, right)
    edges = [chart.top + index * chart.row_height for index in range(len(labels) + 1)]
    for top, label in zip(edges, labels, strict=False):
        canvas.text(0, top + (chart.row_height / 2 if chart.gutter else 11), label, ink=TEXT)
    canvas.line(*_strokes((0, y, chart.width, y) for y in edges), RULE)
    spans = [(top + LINE, top + chart.row_height) for top in edges[:-1]]
    spans = [(edges[0], edges[-1])] if chart.gutter else spans
    canvas.line(*_strokes((place(t), a, place(t), b) for t in scale.ticks for a, b in spans), RULE)
    if unit == "ratio":
        canvas.line(*_strokes((place(1), a, place(1), b) for a, b in spans), MUTED, zorder=1.5)
    for tick in scale.ticks:
        canvas.text(place(tick), edges[-1] + 12, _tick_label(tick, unit), "center")
    logarithmic = " (log scale)" * (scale.log and scale.high / scale.low >= 4)
    caption = chart.axis_label + logarithmic * isinstance(chart, DotChart)
    canvas.text(
        min((left + right) / 2, chart.width - text_width(caption) / 2),
        edges[-1] + 30,
        caption,
        "center",
    )
    return place


def _axis_ends(chart: RowChart) -> tuple[int, int]:
    return max(chart.gutter + 4, _MARGIN), chart.width - _MARGIN


def _labels_fit(chart: DotChart, scale: Scale) -> bool:
    place = _placer(scale, *_axis_ends(chart))
    found = [(place(tick), text_width(_tick_label(tick, chart.unit))) for tick in scale.ticks]
    return all(b - a >= (one + other) / 2 + 10 for (a, one), (b, other) in pairwise(found))


def _dots(canvas: Canvas, chart: DotChart) -> None:
    for key in chart.keys:
        y = (key.line + 0.5) * LINE
        canvas.marks([key.left + 5], [y], key.colour, size=8)
        canvas.text(key.left + 14, y, key.label, ink=TEXT)
    estimates = [dot.estimate for row in chart.rows for dot in row.dots]
    scales = [
        scale_for(_extent(estimates, chart.unit), chart.unit, most) for most in (6, 5, 4, 3, 2)
    ]
    scale = next((each for each in scales if _labels_fit(chart, each)), scales[-1])
    place = _rows(canvas, chart, [row.label for row in chart.rows], scale, chart.unit)
    lanes: dict[int, list[tuple[Estimate, float]]] = {}
    for index, row in enumerate(chart.rows, 1):
        for dot in row.dots:
            y = chart.top + index * chart.row_height - 5 - (chart.lanes - dot.lane - 0.5) * LANE
            lanes.setdefault(dot.colour, []).append((dot.estimate, y))
    for number, dots in lanes.items():
        bars = _strokes((place(each.low), y, place(each.high), y) for each, y in dots)
        canvas.line(*bars, colour(number), linewidth=2, zorder=2)
        canvas.marks([place(each.value) for each, _ in dots], [y for _, y in dots], number)


def _samples(canvas: Canvas, chart: SamplesChart) -> None:
    reach = chart.reach
    scale = Scale(1 / reach, reach, (1 / reach, 1, reach), log=True)
    place = _rows(canvas, chart, [row.label for row in chart.rows], scale, "ratio")
    left, right = place(1 / reach), place(reach)
    for index, row in enumerate(chart.rows, 1):
        ground, step = chart.top + index * chart.row_height, (right - left) / len(row.counts)
        corners = [(left, float(ground))]
        for bin_, count in enumerate(row.counts):
            # A lone sample stays visible beside a tall peak.
            y = ground - max(count / max(row.counts) * (HISTOGRAM - 5), 1.5 * bool(count))
            if y != corners[-1][1]:
                corners += [(left + bin_ * step, corners[-1][1]), (left + bin_ * step, y)]
        canvas.area([*corners, (right, corners[-1][1]), (right, ground)], colour(chart.colour))


def _history(canvas: Canvas, chart: HistoryChart) -> None:
    pitch = (chart.width - _HISTORY_GUTTER) / len(chart.steps)
    xs = [_HISTORY_GUTTER + (index + 0.5) * pitch for index in range(len(chart.steps))]
    y = 0
    for unit, name in chart.panels:
        canvas.text(0, y + LINE / 2, name, ink=TEXT)
        _panel(canvas, chart, unit, xs, y + LINE + 6)
        y += LINE + PANEL + 8
    for x, step in zip(xs, chart.steps, strict=True):
        for index, letter in enumerate(step.marks):
            canvas.text(x, y + 7 + 12 * index, letter, "center", TEXT)
    y += 12 * max(len(step.marks) for step in chart.steps) + 2
    canvas.text(_HISTORY_GUTTER, y + LINE / 2, chart.steps[0].label)
    canvas.text((_HISTORY_GUTTER + chart.width) / 2, y + LINE / 2, "runs, in order", "center")
    canvas.text(chart.width, y + LINE / 2, chart.steps[-1].label, "right")
    for index, line in enumerate(chart.legend, 1):
        canvas.text(0, y + (index + 0.5) * LINE + 2, line)


def _panel(canvas: Canvas, chart: HistoryChart, unit: Unit, xs: list[float], top: int) -> None:
    found = [step.time if unit == "time" else step.speedup for step in chart.steps]
    scale = scale_for(_extent(filter(None, found), unit), unit, 4)
    bottom, half = top + PANEL - 4, (xs[1] - xs[0]) / 2
    place = _placer(scale, bottom, top)
    for tick in scale.ticks:
        ink = MUTED if unit == "ratio" and math.isclose(tick, 1) else RULE
        canvas.line([_HISTORY_GUTTER, chart.width], [place(tick)] * 2, ink)
        canvas.text(_HISTORY_GUTTER - 5, place(tick), _tick_label(tick, unit), "right")
    path: list[tuple[float, float]] = []
    for x, step, estimate in zip(xs, chart.steps, found, strict=True):
        if step.marks:
            canvas.line([x, x], [top, bottom], RULE)
        if path and (step.breaks or (step.rebased and unit == "ratio")):
            canvas.line([x - half] * 2, [top, bottom], MUTED, linestyle=(0, (4, 3)))
            path.append((math.nan, math.nan))
        path.append((x, place(estimate.value) if estimate else math.nan))
    ink, (across, down) = colour(chart.colour), zip(*path, strict=True)
    bars = ((x, place(e.low), x, place(e.high)) for x, e in zip(xs, found, strict=True) if e)
    canvas.line(*_strokes(bars), ink, linewidth=2, alpha=0.55, zorder=2)
    canvas.line(across, down, ink, linewidth=1.2, zorder=2)
    canvas.marks(across, down, chart.colour, size=7 if half > 6 else 5)
