"""The charts with two measured axes: time, speedup or memory against a size, and the roofline."""

import math
from collections.abc import Sequence
from itertools import pairwise

from site_builder.analysis.curves import Curve
from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.matches import BASELINE
from site_builder.analysis.roofline import bandwidth_at
from site_builder.render.charts import figures
from site_builder.render.charts.figures import MOST_ENTRIES, cautions_by_label, exactly, part
from site_builder.render.charts.labels import fitted, text_width
from site_builder.render.charts.picture import (
    LINE,
    MUTED,
    TEXT,
    WIDTH,
    Chart,
    Picture,
    Spot,
    colour,
)
from site_builder.render.charts.scales import Scale, Unit, scale_of
from site_builder.report import numbers
from site_builder.report.ceilings import operations_unit
from site_builder.report.colours import BASELINE_COLOUR, HUES
from site_builder.report.leads import value_text
from site_builder.report.tables import Table

MOST_POINTS = 64
_PLOT, _BELOW, _RIGHT = 256, 42, WIDTH - 8
_LINEAR_MEMORY = 1000
"""A saving of memory is plainest on a linear scale, until that hides the smaller workloads."""
_ABREAST = 20
"""The most pixels over which equal points are spread."""
_DASHED, _DOTTED = "stroke-dasharray:8 3", "stroke-dasharray:1.6 3"
_COUNTABLE = 1e24
_Line = list[Estimate | None]


def curve_charts(table: Table, curve: Curve) -> list[Chart]:
    """Those that have anything to show."""
    statistic: str = table.ranking.cohort.statistic
    if any(each.wall for column in curve.columns for each in table.ranking.on(column)):
        statistic += " on the wall clock"
    wanted: list[tuple[Unit, str, str]] = [
        ("time", "Time", f"time, {statistic}"),
        ("ratio", "Speedup", "speedup"),
        ("bytes", "Peak memory", "peak memory"),
    ]
    shown = Curve(curve.axis, curve.columns[:MOST_POINTS])
    fewer = part(len(shown.columns), len(curve.columns), "points")
    return list(filter(None, (_chart(table, shown, *each, fewer) for each in wanted)))


def _chart(
    table: Table, curve: Curve, unit: Unit, name: str, y_label: str, fewer: str
) -> Chart | None:
    ranking = table.ranking
    # A kernel that is wrong elsewhere must not look like the fastest here.
    drawable = [e for e in ranking.entries if e.contends and any(_line(e, curve, unit))]
    entries = drawable[:MOST_ENTRIES]
    lines = [_line(entry, curve, unit) for entry in entries]
    if not any(sum(map(bool, line)) > 1 for line in lines):
        return None
    legend = [(entry.label, table.colours[entry.label]) for entry in entries]
    unfit = [[_is_out_of_memory(e, column.key) for e in entries] for column in curve.columns]
    if any(baseline := _baseline_line(table, curve, unit)):
        lines.append(baseline)
        legend.append((ranking.baseline.label if ranking.baseline else BASELINE, BASELINE_COLOUR))
        for own, column in zip(unfit, curve.columns, strict=True):
            own.append(ranking.baseline_out_of_memory(column))
    picture = Picture(_PLOT + LINE * any(map(any, unfit)), cautions_by_label(entries), legend)
    _draw_curves(picture, curve, lines, unfit, (unit, y_label))
    intervals = "" if unit == "bytes" else ", with 95% intervals"
    fewer += part(len(entries), len(drawable), "implementations")
    values = curve.values if curve.is_numeric else map(value_text, curve.values)
    data = (
        (value, label, *figures.cells(lines[place][point]), unfit[point][place])
        for point, value in enumerate(values)
        for place, (label, _) in enumerate(legend)
    )
    return picture.chart(
        name=f"{figures.QUANTITIES[unit]} against {curve.axis}",
        title=f"{name} against {curve.axis}{intervals}{fewer}",
        alt=f"{name} of {', '.join(label for label, _ in legend)} against {curve.axis}, "
        + figures.range_text((estimate for line in lines for estimate in line), unit),
        table=[(curve.axis, "implementation", *figures.headings(unit), "out_of_memory"), *data],
    )


def _is_out_of_memory(entry: Entry, key: str) -> bool:
    return key in entry.measurements and entry.measurements[key].record.out_of_memory


def _line(entry: Entry, curve: Curve, unit: Unit) -> _Line:
    return [figures.figure_of(entry.measurements.get(each.key), unit) for each in curve.columns]


def _baseline_line(table: Table, curve: Curve, unit: Unit) -> _Line:
    ranking = table.ranking
    if unit == "bytes":
        return [exactly(ranking.baseline_peak_bytes(column)) for column in curve.columns]
    if unit == "ratio":
        paired = (any(each.speedup for each in ranking.on(column)) for column in curve.columns)
        return [exactly(1) if is_paired else None for is_paired in paired]
    return _line(ranking.baseline, curve, unit) if ranking.baseline else []


def _draw_curves(
    picture: Picture,
    curve: Curve,
    lines: list[_Line],
    unfit: list[list[bool]],
    quantity: tuple[Unit, str],
) -> None:
    """`unfit` says, for each point, which lines ran out of memory there."""
    (unit, y_label), bottom = quantity, picture.height - _BELOW
    is_log = curve.is_numeric and _is_more_even_in_logs(curve.values)
    linear = _LINEAR_MEMORY if unit == "bytes" else 2 if is_log else 6
    ends = figures.ends_of(estimate for line in lines for estimate in line)
    up = scale_of(ends, unit, bottom, picture.height - _PLOT + 10, linear)
    across = _across(curve, _left_of(up), is_log=is_log)
    _draw_frame(picture, across, up, curve.axis, y_label)
    xs = [across(value) for value, _ in across.ticks]
    heights = [[up(each.value) if each else math.nan for each in line] for line in lines]
    # The first is the leader, and is drawn on top.
    for place in reversed(range(len(lines))):
        number = picture.legend[place][1]
        if curve.is_numeric:
            aside = _join(picture, xs, heights, place)
        else:
            aside = 0.6 * ((place + 0.5) / len(lines) - 0.5) * (xs[1] - xs[0])
        known = [(x + aside, each) for x, each in zip(xs, lines[place], strict=True) if each]
        bars = (_bar(x, up(each.low), up(each.high)) for x, each in known if each.interval)
        picture.lines(bars, colour(number), 1.2)
        picture.marks(((x, up(e.value)) for x, e in known), number, 6 if len(xs) <= 12 else 4)
    # A point that ran out of memory has no value, so it stands in a row above the plot.
    for x, flags in zip(xs, unfit, strict=True):
        # They gather towards the middle, so that the last point's stay within the picture.
        step = -9 if x > xs[len(xs) // 2 - 1] else 9
        hues = (n for (_, n), is_out in zip(picture.legend, flags, strict=True) if is_out)
        for order, number in enumerate(hues):
            picture.marks([(x + step * order, up.end - 11)], number, hollow=True)
    if any(map(any, unfit)):
        picture.text(2, up.end - 7, "out of memory:", MUTED)


def _bar(x: float, low: float, high: float) -> list[Spot | None]:
    caps = [(x - 3.5, low), (x + 3.5, low), None, (x - 3.5, high), (x + 3.5, high)]
    return [(x, low), (x, high), None, *caps]


def _join(picture: Picture, xs: list[float], heights: list[list[float]], place: int) -> float:
    """Lines that would hide each other share out their dashes, and their marks stand abreast.

    Gives the distance by which this one's marks are moved.
    """

    def runs_along(other: int) -> bool:
        both = zip(heights[place], heights[other], strict=True)
        return any(map(all, pairwise(abs(own - theirs) < 2 for own, theirs in both)))

    alike = [other for other in range(len(heights)) if other == place or runs_along(other)]
    number, order, others = picture.legend[place][1], alike.index(place), len(alike) - 1
    dashes = _DASHED if number == BASELINE_COLOUR else _DOTTED if number >= HUES else ""
    if others:
        dashes = f"stroke-dasharray:8 {8 * others};stroke-dashoffset:{8 * order}"
    line = (None if math.isnan(y) else (x, y) for x, y in zip(xs, heights[place], strict=True))
    picture.lines([line], colour(number), 1.6, dashes)
    return min(6, _ABREAST / max(others, 1)) * (order - others / 2)


def _across(curve: Curve, left: float, *, is_log: bool) -> Scale:
    """Ticks stand at the sizes that were measured. Values that have no order stand evenly."""
    points = len(curve.columns)
    xs: Sequence[float] = curve.values if curve.is_numeric else range(points)
    room = int(_RIGHT - left) // (2 if curve.is_numeric else points) - 4
    ticks = [(x, fitted(value_text(v), room)) for x, v in zip(xs, curve.values, strict=True)]
    if is_log:
        margin = (xs[-1] / xs[0]) ** 0.07
        return Scale(xs[0] / margin, xs[-1] * margin, left, _RIGHT, is_log, ticks)
    margin = (xs[-1] - xs[0]) * 0.07 if curve.is_numeric else 0.5
    return Scale(xs[0] - margin, xs[-1] + margin, left, _RIGHT, is_log, ticks)


def _is_more_even_in_logs(xs: Sequence[float]) -> bool:
    def least_gap(places: Sequence[float]) -> float:
        gaps = (after - before for before, after in pairwise(places))
        return min(gaps) / (places[-1] - places[0])

    is_wide = 0 < 4 * xs[0] <= xs[-1] < _COUNTABLE * xs[0]
    return is_wide and least_gap([math.log(x) for x in xs]) > least_gap(xs)


def _left_of(up: Scale) -> int:
    return LINE + up.label_width + 7


def _draw_frame(picture: Picture, across: Scale, up: Scale, x_label: str, y_label: str) -> None:
    left, bottom = across.start, up.start
    up.label_beside(picture, left, across.end, TEXT)
    across.label_below(picture, bottom + 17, TEXT)
    notches = [[(across(x), bottom), (across(x), bottom + 3)] for x, _ in across.ticks]
    picture.lines([[(left, up.end), (left, bottom), (across.end, bottom)], *notches], MUTED)
    x_label = fitted(x_label, int(across.end - left) - text_width(across.note)) + across.note
    picture.text((left + across.end) / 2, bottom + 36, x_label, anchor="middle")
    y_label = fitted(y_label, _PLOT - 26 - text_width(up.note)) + up.note
    picture.upright_text(13, (bottom + up.end) / 2, y_label)


def roofline_chart(table: Table) -> Chart | None:
    ranking, ceilings = table.ranking, table.ranking.ceilings
    dtype = ranking.cohort.dtype
    top = ceilings.arithmetic.get(dtype) if ceilings else None
    drawable = [(e, work) for e in ranking.lines if e.contends and (work := _work(e))]
    if not ceilings or not top or not drawable:
        return None
    shown, unit = drawable[: MOST_ENTRIES + 1], operations_unit(dtype)
    sizes = [moved for _, work in shown for _, moved, _ in work]
    rates = {size: bandwidth_at(ceilings, size) for size in (max(sizes), min(sizes))}
    roofs = [f"{numbers.rate(top, 1e3, unit)} in {dtype}"]
    for size, rate in rates.items():
        roofs.append(f"{numbers.rate(rate, 1e3, 'B')} for a working set of {numbers.size(size)}")
    legend = [(entry.label, table.colours[entry.label]) for entry, _ in shown]
    points = [[(flops / moved, flops / s) for flops, moved, s in work] for _, work in shown]
    every = [point for own in points for point in own]
    picture = Picture(_PLOT + LINE * len(roofs), cautions_by_label(e for e, _ in shown), legend)
    intensities = [x for x, _ in every] + [top / rate for rate in rates.values()]
    low, high = min(intensities) / 3, max(intensities) * 3
    ends = [*(y for _, y in every), min(rates.values()) * low, top * 1.3]
    up = scale_of(ends, "rate", picture.top + _PLOT - _BELOW, picture.top + 10, linear=0)
    across = scale_of([low, high], "number", _left_of(up), _RIGHT, linear=0)
    _draw_frame(picture, across, up, f"{unit} per byte", f"{unit}/s")
    lines = [[(top / max(rates.values()), top), (high, top)]]
    lines += [[(low, low * rate), (top / rate, top)] for rate in rates.values()]
    for row, (roof, line) in enumerate(zip(roofs, lines, strict=True)):
        y = picture.top + _PLOT + LINE * row + 9
        drawn: list[list[Spot]] = [[(across(x), up(rate)) for x, rate in line], [(2, y), (24, y)]]
        picture.lines(drawn, TEXT, 1.4, ("", _DASHED, _DOTTED)[row])
        picture.text(29, y + 4, fitted(roof, WIDTH - 29), MUTED)
    for own, (_, number) in reversed(list(zip(points, legend, strict=True))):
        picture.marks(((across(x), up(y)) for x, y in own), number, 6)
    data = ((name, *point) for (name, _), own in zip(legend, points, strict=True) for point in own)
    return picture.chart(
        name="Roofline",
        title=f"Roofline{part(len(shown), len(drawable), 'implementations')}",
        alt=f"The rate of {', '.join(name for name, _ in legend)} on each workload, under "
        f"ceilings of {roofs[0]} and {roofs[1]}. The table has each share of peak.",
        table=[("implementation", f"{unit.lower()}_per_byte", f"{unit.lower()}_per_second"), *data],
    )


def _work(entry: Entry) -> list[tuple[float, float, float]]:
    """The FLOPs, bytes and seconds of each workload that has all three."""
    timed = [(m.record, m.time.value / 1e3) for m in entry.measurements.values() if m.time]
    counts = [(record.flops or 0, record.bytes or 0, seconds) for record, seconds in timed]
    usable = [each for each in counts if 1 <= min(each[:2]) <= max(each[:2]) < _COUNTABLE]
    return usable[:MOST_POINTS]
