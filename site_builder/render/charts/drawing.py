"""How each kind of chart is drawn."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import StepPatch
from matplotlib.transforms import blended_transform_factory

from site_builder.render.charts import specs
from site_builder.render.charts.axes import FORMATTERS, ends_of, lay_out, marks, set_scale
from site_builder.render.charts.labels import fitted
from site_builder.render.charts.plots import draw_curves, draw_roofline
from site_builder.render.charts.specs import KEY, LANE, LINE, WIDTH, Chart, TurnDot, Unit, colour
from site_builder.render.charts.svg import MUTED, RULE, TEXT, own_settings, themed_svg

_HOLLOW: dict[str, Any] = {"linestyle": "", "fillstyle": "none", "markeredgewidth": 1, "alpha": 0.6}


def draw_chart(chart: Chart) -> bytes:
    with own_settings():
        figure = Figure((WIDTH / 72, chart.height / 72), dpi=72, frameon=False)
        match chart:
            case specs.DotChart():
                _dots(figure, chart)
            case specs.RankingChart():
                _ranking(figure, chart)
            case specs.SamplesChart():
                _samples(figure, chart)
            case specs.HistoryChart():
                _history(figure, chart)
            case specs.TurnsChart():
                _turns(figure, chart)
            case specs.CurveChart():
                draw_curves(figure, chart)
            case specs.RooflineChart():
                draw_roofline(figure, chart)
        if chart.legend:
            keys = [Line2D([], [], linestyle="", **marks(number, 8)) for number in chart.colours]
            names = [fitted(chart.starred(name), WIDTH - KEY) for name in chart.legend]
            figure.legend(keys, names, loc="upper left", ncols=chart.legend_columns)
        return themed_svg(figure)


def _rows(figure: Figure, chart: specs.RowChart, axes: Axes, unit: Unit, caption: str) -> list[int]:
    """Labels, rules and the caption. Gives each row's bottom, in pixels from the first's top."""
    height = chart.row_height
    bottoms = [height * (index + 1) for index in range(len(chart.rows))]
    axes.set(ylim=(bottoms[-1], 0), yticks=[])
    across = blended_transform_factory(figure.transFigure, axes.transData)
    axes.hlines([0, *bottoms], 0, 1, RULE, transform=across, clip_on=False, in_layout=False)
    rise = height / 2 if chart.gutter else height - 11
    for row, bottom in zip(chart.rows, bottoms, strict=True):
        label = fitted(chart.starred(row.label), WIDTH)
        figure.text(0, bottom - rise + 4, label, transform=across)
    # Unlike a grid, these stop short of a label that stands above its row.
    ys = [y for bottom in bottoms for y in (bottom - chart.marks_height, bottom, math.nan)]
    for tick in axes.get_xticks():
        ink = MUTED if unit == "ratio" and math.isclose(tick, 1) else RULE
        axes.plot([tick] * len(ys), ys, color=ink, zorder=0.5, clip_on=False)
    figure.text(0.5, 6 / chart.height, caption, ha="center", color=MUTED)
    lay_out(figure, chart, left=chart.gutter, bottom=LINE, right=chart.margin)
    return bottoms


def _scaled_rows(
    figure: Figure, chart: specs.DotChart | specs.RankingChart
) -> tuple[Axes, list[int]]:
    axes = figure.subplots()
    ends = ends_of(estimate for row in chart.rows for estimate in row.estimates)
    caption = chart.axis_label
    if set_scale(axes, axes.xaxis, ends, chart.unit, WIDTH - chart.gutter - chart.margin - 40):
        caption += " (log scale)"
    return axes, _rows(figure, chart, axes, chart.unit, caption)


def _ranking(figure: Figure, chart: specs.RankingChart) -> None:
    axes, bottoms = _scaled_rows(figure, chart)
    across = blended_transform_factory(figure.transFigure, axes.transData)
    for text, bottom in zip(chart.figures, bottoms, strict=True):
        figure.text(1, bottom - LANE + 4, text, ha="right", transform=across)
    for row, number, bottom in zip(chart.rows, chart.colours, bottoms, strict=True):
        for estimate in filter(None, row.estimates):
            xs = [estimate.low, estimate.value, estimate.high]
            axes.plot(xs, [bottom - LANE] * 3, linewidth=2, markevery=[1], **marks(number))


def _dots(figure: Figure, chart: specs.DotChart) -> None:
    axes, bottoms = _scaled_rows(figure, chart)
    for lane, number in enumerate(chart.colours):
        xs: list[float] = []
        ys: list[float] = []
        for row, bottom in zip(chart.rows, bottoms, strict=True):
            if estimate := row.estimates[lane]:
                # One line holds every interval: a NaN parts them, and each middle has the marker.
                xs += [estimate.low, estimate.value, estimate.high, math.nan]
                ys += [bottom - chart.marks_height + (lane + 1) * LANE] * 4
        axes.plot(xs, ys, linewidth=2, markevery=(1, 4), **marks(number))


def _samples(figure: Figure, chart: specs.SamplesChart) -> None:
    axes = figure.subplots()
    low, high = 1 / chart.reach, chart.reach
    axes.set(xscale="log", xlim=(low, high), xticks=[low, 1, high])
    axes.minorticks_off()
    axes.xaxis.set_major_formatter(FORMATTERS["ratio"])
    bottoms = _rows(figure, chart, axes, "ratio", chart.axis_label)
    for row, bottom in zip(chart.rows, bottoms, strict=True):
        per_sample = (chart.marks_height - 5) / max(row.counts)
        edges, tops = [low], []
        # Equal neighbours share a step, which keeps the file small.
        for count, bins in groupby(row.counts):
            edges.append(edges[-1] * (high / low) ** (len(list(bins)) / len(row.counts)))
            # A lone sample stays visible beside a tall peak.
            tops.append(bottom - max(count * per_sample, 1.5) if count else bottom)
        ink = colour(chart.colours[0])
        # Axes.stairs would also walk the outline to find limits, which is slow.
        axes.add_artist(StepPatch(tops, edges, baseline=bottom, color=ink, linewidth=0))


def _history(figure: Figure, chart: specs.HistoryChart) -> None:
    panels = figure.subplots(len(chart.panels), squeeze=False)[:, 0]
    for axes, (unit, name) in zip(panels, chart.panels, strict=True):
        axes.set(title=name, xlim=(-0.5, len(chart.points) - 0.5), xticks=[])
        _panel(axes, chart, unit)
    last = panels[-1]
    marked = {x: "\n".join(point.marks) for x, point in enumerate(chart.points) if point.marks}
    last.set_xticks(list(marked), list(marked.values()), color=TEXT)
    caption = last.set_xlabel("runs, in order")
    for x, side, point in ((0, "left", chart.points[0]), (1, "right", chart.points[-1])):
        beside = ("axes fraction", caption)
        last.annotate(point.label, (x, 0), xycoords=beside, ha=side, va="bottom", color=MUTED)
    for index, note in enumerate(reversed(chart.notes)):
        figure.text(0, (index * LINE + 5) / chart.height, note, color=MUTED)
    lay_out(figure, chart, bottom=len(chart.notes) * LINE)


def _panel(axes: Axes, chart: specs.HistoryChart, unit: Unit) -> None:
    estimates = [point.time if unit == "time" else point.speedup for point in chart.points]
    set_scale(axes, axes.yaxis, ends_of(estimates), unit, 100)
    axes.grid(axis="y")
    if unit == "ratio":
        axes.axhline(1, color=MUTED)
    xs: list[float] = []
    ys: list[float] = []
    for x, (point, estimate) in enumerate(zip(chart.points, estimates, strict=True)):
        if x and (point.breaks or (point.rebased and unit == "ratio")):
            axes.axvline(x - 0.5, color=MUTED, linestyle=(0, (4, 3)))
            xs.append(x)
            ys.append(math.nan)
        xs.append(x)
        ys.append(estimate.value if estimate else math.nan)
    _separators(axes, [x for x, point in enumerate(chart.points) if point.marks])
    passed = {x: estimate for x, estimate in enumerate(estimates) if estimate}
    ends = ends_of(passed.values())
    number = chart.colours[0]
    axes.vlines(list(passed), ends[::2], ends[1::2], colour(number), linewidth=2, alpha=0.55)
    axes.plot(xs, ys, linewidth=1.2, **marks(number, 7 if len(estimates) < 27 else 5))


def _separators(axes: Axes, xs: Sequence[float]) -> None:
    axes.vlines(xs, 0, 1, RULE, transform=axes.get_xaxis_transform(), zorder=1, clip_on=False)


def _turns(figure: Figure, chart: specs.TurnsChart) -> None:
    axes = figure.subplots()
    numbers = range(1, chart.launches + 1)
    axes.set(xlim=(0.5, chart.launches + 0.5), xticks=numbers)
    axes.grid(axis="y")
    _separators(axes, [number + 0.5 for number in numbers[:-1]])
    times = []
    for place, (contender, number) in enumerate(zip(chart.contenders, chart.colours, strict=True)):
        line: list[TurnDot] = []
        starts = []
        for launch in filter(None, contender.launches):
            # Each has its marker at another turn, so that equal lines can be told apart.
            starts.append(len(line) + len(launch) * place // len(chart.contenders))
            line += [*launch, TurnDot(math.nan, math.nan)]
            times += [turn.ms for turn in launch]
        axes.plot(*_coordinates(line), markevery=starts, **marks(number, 4.5))
        axes.plot(*_coordinates(contender.retaken), **_HOLLOW, **marks(number, 5))
        times += [turn.ms for turn in contender.retaken]
    caption = "turns, by launch"
    if set_scale(axes, axes.yaxis, times, "time", 160):
        caption += " · log time scale"
    if any(contender.retaken for contender in chart.contenders):
        caption += " · hollow: retaken"
    axes.set_xlabel(caption)
    lay_out(figure, chart)


def _coordinates(turns: Sequence[TurnDot]) -> tuple[list[float], list[float]]:
    return [turn.place for turn in turns], [turn.ms for turn in turns]
