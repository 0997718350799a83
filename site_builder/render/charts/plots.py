"""How curves and rooflines are drawn: the charts that have two measured axes."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory, offset_copy

from site_builder.analysis.estimates import Estimate
from site_builder.render.charts.axes import ends_of, lay_out, marks, set_scale
from site_builder.render.charts.labels import fitted, text_width
from site_builder.render.charts.specs import LINE, WIDTH, CurveChart, RooflineChart, Unit, colour
from site_builder.render.charts.svg import MUTED, TEXT
from site_builder.report.colours import BASELINE_COLOUR, HUES

_ACROSS, _UP = WIDTH - 75, 200
"""About how many pixels the axes span."""
_LINEAR_MEMORY = 1000
"""A saving of memory is plainest on a linear scale, until that hides the smaller workloads."""
_ABREAST = 20
"""The most pixels over which equal points are spread."""
_DASHES = ("solid", (0, (5, 2)), (0, (1, 2)))
_OUT_OF_MEMORY = "out of memory"


def _framed(figure: Figure) -> Axes:
    axes = figure.subplots()
    axes.grid(axis="y")
    for side in ("left", "bottom"):
        axes.spines[side].set(visible=True, color=MUTED, linewidth=1)
    axes.tick_params(left=True, bottom=True, length=3, width=1, color=MUTED, labelcolor=TEXT)
    return axes


def _labelled(text: str, is_log: bool, room: int) -> str:
    scale = " (log scale)" if is_log else ""
    return fitted(text, room - text_width(scale)) + scale


def draw_curves(figure: Figure, chart: CurveChart) -> None:
    axes = _framed(figure)
    xs, x_is_log = _set_across(axes, chart)
    linear = {"bytes": _LINEAR_MEMORY}.get(chart.unit, 2 if x_is_log else 6)
    ends = ends_of(estimate for line in chart.lines for estimate in line)
    y_is_log = set_scale(axes, axes.yaxis, ends, chart.unit, _UP, linear)
    axes.set_xlabel(_labelled(chart.x_label, x_is_log, _ACROSS), color=TEXT)
    axes.set_ylabel(_labelled(chart.y_label, y_is_log, _UP + 30), color=TEXT)
    # The first is the leader, and is drawn on top.
    for place in reversed(range(len(chart.lines))):
        aside = 0.0 if chart.xs else 0.6 * ((place + 0.5) / len(chart.lines) - 0.5)
        _draw_line(figure, axes, chart, place, [x + aside for x in xs])
    _draw_out_of_memory(figure, axes, chart, xs)
    lay_out(figure, chart, top=6 + LINE * any(chart.out_of_memory))


def _set_across(axes: Axes, chart: CurveChart) -> tuple[Sequence[float], bool]:
    """Ticks stand at the sizes that were measured. Gives their places, and if the scale is log."""
    xs: Sequence[float] = chart.xs or range(len(chart.ticks))
    is_log = chart.xs is not None and xs[0] > 0 and _is_more_even_in_logs(xs)
    places = [math.log(x) for x in xs] if is_log else xs
    margin = (places[-1] - places[0]) * 0.07 if chart.xs else 0.5
    low, high = places[0] - margin, places[-1] + margin
    limits = (math.exp(low), math.exp(high)) if is_log else (low, high)
    axes.set(xscale="log" if is_log else "linear", xlim=limits)
    axes.minorticks_off()
    ticks = [fitted(tick, _ACROSS // (2 if chart.xs else len(xs)) - 4) for tick in chart.ticks]
    pixels = [(place - low) / (high - low) * _ACROSS for place in places]
    axes.set_xticks(xs, _thinned(ticks, pixels) if chart.xs else ticks)
    return xs, is_log


def _is_more_even_in_logs(xs: Sequence[float]) -> bool:
    def least_gap(places: Sequence[float]) -> float:
        gaps = (after - before for before, after in pairwise(places))
        return min(gaps) / (places[-1] - places[0])

    return xs[-1] >= 4 * xs[0] and least_gap([math.log(x) for x in xs]) > least_gap(xs)


def _thinned(ticks: list[str], pixels: list[float]) -> list[str]:
    """From the last backwards, a label is kept if it stands clear of the one kept before."""
    kept, edge = [], math.inf
    for tick, pixel in zip(reversed(ticks), reversed(pixels), strict=True):
        half = text_width(tick) / 2 + 3
        kept.append(tick if pixel + half <= edge else "")
        edge = pixel - half if kept[-1] else edge
    return kept[::-1]


def _draw_line(figure: Figure, axes: Axes, chart: CurveChart, place: int, xs: list[float]) -> None:
    """Lines that would hide each other share out their dashes, and their marks stand abreast."""
    number, line = chart.colours[place], chart.lines[place]
    alike = _overlapping(axes, chart, place) if chart.xs else [place]
    order, others = alike.index(place), len(alike) - 1
    step = min(6, _ABREAST / max(others, 1))
    aside = offset_copy(axes.transData, figure, step * (order - others / 2), 0, "points")
    ink: dict[str, Any] = {"color": colour(number), "clip_on": False}
    spans = [(x, e.low, e.high) for x, e in zip(xs, line, strict=True) if e and e.low < e.high]
    if spans:
        at, lows, highs = zip(*spans, strict=True)
        axes.vlines(at, lows, highs, linewidth=1.2, transform=aside, **ink)
        caps: dict[str, Any] = {"marker": "_", "markersize": 7, "markeredgewidth": 1.2}
        axes.plot(at * 2, lows + highs, linestyle="", transform=aside, **ink, **caps)
    dashes = _DASHES[1] if number == BASELINE_COLOUR else _DASHES[2 if number >= HUES else 0]
    ys = [estimate.value if estimate else math.nan for estimate in line]
    if chart.xs:
        shared = (5 * order, (5, 5 * others))
        axes.plot(xs, ys, linewidth=1.6, linestyle=shared if others else dashes, **ink)
    axes.plot(xs, ys, linestyle="", transform=aside, **marks(number, 6 if len(xs) <= 12 else 4))


def _overlapping(axes: Axes, chart: CurveChart, place: int) -> list[int]:
    """The places of the lines that run along this one from any point to the next, with its own."""
    scale = axes.yaxis.get_transform().transform
    low, high = scale(axes.get_ylim())

    def heights(line: Sequence[Estimate | None]) -> list[float]:
        values = scale([estimate.value if estimate else math.nan for estimate in line])
        return [_UP * value / (high - low) for value in values]

    def overlaps(other: int) -> bool:
        both = zip(heights(chart.lines[place]), heights(chart.lines[other]), strict=True)
        return any(map(all, pairwise(abs(own - theirs) < 2 for own, theirs in both)))

    return [other for other in range(len(chart.lines)) if other == place or overlaps(other)]


def _draw_out_of_memory(figure: Figure, axes: Axes, chart: CurveChart, xs: Sequence[float]) -> None:
    """In a row above the plot, since such a point has no value."""
    above = axes.get_xaxis_transform()
    for x, places in zip(xs, chart.out_of_memory, strict=True):
        for order, place in enumerate(places):
            # They gather towards the middle, so that the last point's stay within the picture.
            aside = 9 * order * (-1 if x > xs[len(xs) // 2 - 1] else 1)
            moved = offset_copy(above, figure, aside, LINE * 0.6, "points")
            style = marks(chart.colours[place], 7)
            style.update(fillstyle="none", markeredgewidth=1.3)
            axes.plot([x], [1], transform=moved, in_layout=False, **style)
    if any(chart.out_of_memory):
        at_the_edge = blended_transform_factory(figure.transFigure, axes.transAxes)
        beside = offset_copy(at_the_edge, figure, 2, LINE * 0.6 - 4, "points")
        axes.text(0, 1, f"{_OUT_OF_MEMORY}:", transform=beside, in_layout=False, color=MUTED)


def draw_roofline(figure: Figure, chart: RooflineChart) -> None:
    axes = _framed(figure)
    top = chart.arithmetic.rate
    points = [point for own in chart.points for point in own]
    ridges = [top / roof.rate for roof in chart.bandwidths]
    across = [x for x, _ in points] + ridges
    low, high = min(across) / 3, max(across) * 3
    floor = min(roof.rate for roof in chart.bandwidths) * low
    scales: list[tuple[Any, list[float], Unit, int]] = [
        (axes.xaxis, [low, high], "number", _ACROSS),
        (axes.yaxis, [y for _, y in points] + [floor, top * 1.3], "rate", _UP),
    ]
    for axis, values, unit, length in scales:
        set_scale(axes, axis, values, unit, length, linear=0)
    axes.set_xlabel(f"{chart.operations} per byte (log scale)", color=TEXT)
    axes.set_ylabel(f"{chart.operations}/s (log scale)", color=TEXT)
    keys = axes.plot([min(ridges), high], [top, top], color=TEXT, linewidth=1.4)
    for roof, ridge, dashes in zip(chart.bandwidths, ridges, _DASHES[1:], strict=False):
        style: dict[str, Any] = {"color": TEXT, "linewidth": 1.4, "linestyle": dashes}
        keys += axes.plot([low, ridge], [low * roof.rate, top], **style)
    for own, number in reversed(list(zip(chart.points, chart.colours, strict=True))):
        axes.plot([x for x, _ in own], [y for _, y in own], linestyle="", **marks(number, 6))
    labels = [roof.label for roof in (chart.arithmetic, *chart.bandwidths)]
    figure.legend(keys, labels, loc="lower left", handlelength=1.8, labelcolor=MUTED)
    lay_out(figure, chart, top=6, bottom=LINE * len(keys))
