"""The specs of time, speedup and memory against an axis, and of a roofline."""

from collections.abc import Callable

from site_builder.analysis.curves import Curve
from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.matches import BASELINE
from site_builder.analysis.roofline import bandwidth_at
from site_builder.render.charts.content import (
    MOST_ENTRIES,
    cautions_by_label,
    exactly,
    figure_of,
    part,
)
from site_builder.render.charts.specs import Chart, CurveChart, Roof, RooflineChart, Unit
from site_builder.report import numbers
from site_builder.report.ceilings import operations_unit
from site_builder.report.colours import BASELINE_COLOUR
from site_builder.report.leads import value_text
from site_builder.report.tables import Table

MOST_POINTS = 64
_Line = tuple[Estimate | None, ...]
_SHOWN: dict[Unit, Callable[[float], str]] = {
    "time": numbers.duration,
    "ratio": numbers.ratio,
    "bytes": numbers.size,
}
_COUNTABLE = 1e24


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
    fewer = part(len(shown.columns), len(curve.columns), "first", "points")
    return list(filter(None, (_chart(table, shown, *each, fewer) for each in wanted)))


def _chart(
    table: Table, curve: Curve, unit: Unit, name: str, y_label: str, fewer: str
) -> Chart | None:
    ranking = table.ranking
    # A kernel that is wrong elsewhere must not look like the fastest here.
    sound = [entry for entry in ranking.entries if entry.contends]
    drawable = [entry for entry in sound if any(_line(entry, curve, unit))]
    entries = drawable[:MOST_ENTRIES]
    lines = [_line(entry, curve, unit) for entry in entries]
    if not any(sum(map(bool, line)) > 1 for line in lines):
        return None
    legend = [entry.label for entry in entries]
    colours = [table.colours[entry.label] for entry in entries]
    unfit = [[_is_out_of_memory(e, column.key) for e in entries] for column in curve.columns]
    if any(baseline := _baseline_line(table, curve, unit)):
        lines.append(baseline)
        legend.append(ranking.baseline.label if ranking.baseline else BASELINE)
        colours.append(BASELINE_COLOUR)
        for own, column in zip(unfit, curve.columns, strict=True):
            own.append(ranking.baseline_out_of_memory(column))
    values = [estimate.value for line in lines for estimate in line if estimate]
    intervals = "" if unit == "bytes" else ", with 95% intervals"
    fewer += part(len(entries), len(drawable), "first", "implementations")
    return CurveChart(
        title=f"{name} against {curve.axis}{intervals}{fewer}",
        alt=f"{name} of {', '.join(legend)} against {curve.axis}, from "
        f"{_SHOWN[unit](min(values))} to {_SHOWN[unit](max(values))}. The table has each figure.",
        legend=tuple(legend),
        cautions=cautions_by_label(entries),
        colours=tuple(colours),
        unit=unit,
        x_label=curve.axis,
        y_label=y_label,
        xs=tuple(curve.values) if curve.is_numeric else None,
        ticks=tuple(map(value_text, curve.values)),
        lines=tuple(lines),
        out_of_memory=tuple(tuple(n for n, is_out in enumerate(own) if is_out) for own in unfit),
    )


def _is_out_of_memory(entry: Entry, key: str) -> bool:
    return key in entry.measurements and entry.measurements[key].record.out_of_memory


def _line(entry: Entry, curve: Curve, unit: Unit) -> _Line:
    return tuple(figure_of(entry.measurements.get(column.key), unit) for column in curve.columns)


def _baseline_line(table: Table, curve: Curve, unit: Unit) -> _Line:
    ranking = table.ranking
    if unit == "bytes":
        return tuple(exactly(ranking.baseline_peak_bytes(column)) for column in curve.columns)
    if unit == "ratio":
        paired = (any(each.speedup for each in ranking.on(column)) for column in curve.columns)
        return tuple(exactly(1) if is_paired else None for is_paired in paired)
    return _line(ranking.baseline, curve, unit) if ranking.baseline else ()


def roofline_chart(table: Table) -> Chart | None:
    ranking, ceilings = table.ranking, table.ranking.ceilings
    dtype = ranking.cohort.dtype
    top = ceilings.arithmetic.get(dtype) if ceilings else None
    drawable = [
        (entry, work) for entry in ranking.lines if entry.contends if (work := _work(entry))
    ]
    if not ceilings or not top or not drawable:
        return None
    shown = drawable[: MOST_ENTRIES + 1]
    unit = operations_unit(dtype)
    sizes = [moved for _, work in shown for _, moved, _ in work]
    roofs = []
    for size in dict.fromkeys((max(sizes), min(sizes))):
        rate = bandwidth_at(ceilings, size)
        label = f"{numbers.rate(rate, 1e3, 'B')} for a working set of {numbers.size(size)}"
        roofs.append(Roof(label, rate))
    arithmetic = Roof(f"{numbers.rate(top, 1e3, unit)} in {dtype}", top)
    legend = tuple(entry.label for entry, _ in shown)
    return RooflineChart(
        title=f"Roofline{part(len(shown), len(drawable), 'first', 'implementations')}",
        alt=f"The rate of {', '.join(legend)} on each workload, under ceilings of "
        f"{arithmetic.label} and {roofs[0].label}. The table has each share of peak.",
        legend=legend,
        cautions=cautions_by_label(entry for entry, _ in shown),
        colours=tuple(table.colours[entry.label] for entry, _ in shown),
        operations=unit,
        arithmetic=arithmetic,
        bandwidths=tuple(roofs),
        points=tuple(
            tuple((flops / moved, flops / seconds) for flops, moved, seconds in work)
            for _, work in shown
        ),
    )


def _work(entry: Entry) -> list[tuple[float, float, float]]:
    """The FLOPs, bytes and seconds of each workload that has all three."""
    timed = [(m.record, m.time.value / 1e3) for m in entry.measurements.values() if m.time]
    counts = [(record.flops or 0, record.bytes or 0, seconds) for record, seconds in timed]
    usable = [each for each in counts if 1 <= min(each[:2]) <= max(each[:2]) < _COUNTABLE]
    return usable[:MOST_POINTS]
