"""What charts take from entries, and how they say what they leave out."""

from collections.abc import Callable, Iterable

from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.measurements import Measurement
from site_builder.render.charts.picture import Row
from site_builder.render.charts.scales import Unit
from site_builder.report import numbers
from site_builder.report.cautions import Caution, cautions_of, in_words

MOST_ENTRIES = 8
QUANTITIES = {"time": "time", "ratio": "speedup", "bytes": "memory"}
_COLUMNS = {"time": "time_ms", "ratio": "speedup", "bytes": "peak_bytes"}
SHOWN: dict[Unit, Callable[[float], str]] = {
    "time": numbers.duration,
    "ratio": numbers.ratio,
    "bytes": numbers.size,
}


def figure_of(result: Measurement | None, unit: Unit) -> Estimate | None:
    if not result:
        return None
    if unit == "bytes":
        return exactly(result.peak_bytes)
    return result.time if unit == "time" else result.speedup


def exactly(value: float | None) -> Estimate | None:
    return None if value is None else Estimate(value, value, value)


def ends_of(estimates: Iterable[Estimate | None]) -> list[float]:
    return [end for each in estimates if each for end in (each.low, each.high)]


def cautions_by_label(
    entries: Iterable[Entry], of: Callable[[Entry], list[Caution]] = cautions_of
) -> dict[str, str]:
    return {entry.label or entry.impl: words for entry in entries if (words := in_words(of(entry)))}


def part(shown: int, total: int, noun: str, which: str = "first") -> str:
    """What a title says when some are left out."""
    return f" (the {which} {shown} of {total:,} {noun})" if shown < total else ""


def range_text(estimates: Iterable[Estimate | None], unit: Unit) -> str:
    values, show = [each.value for each in estimates if each], SHOWN[unit]
    return f"from {show(min(values))} to {show(max(values))}. The table has each figure."


def headings(unit: Unit) -> Row:
    name = _COLUMNS[unit]
    return name, f"{name}_low", f"{name}_high"


def cells(estimate: Estimate | None) -> Row:
    """What stands below those headings."""
    return (estimate.value, *(estimate.interval or (None, None))) if estimate else (None,) * 3
