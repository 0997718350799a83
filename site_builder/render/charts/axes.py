"""What every kind of chart shares: its axes' scales and ticks, its markers and its layout."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from site_builder.analysis.estimates import Estimate
from site_builder.render.charts.labels import text_width
from site_builder.render.charts.specs import LINE, WIDTH, Chart, Unit, colour
from site_builder.report.colours import BASELINE_COLOUR, HUES

# One more than there are hues, so that two implementations of one hue differ in shape.
_MARKERS = "osD^v<>p"
assert len(_MARKERS) > HUES


def _formatter(unit: str) -> Callable[..., str]:
    prefixed = ticker.EngFormatter(unit, usetex=False, useMathText=False)
    return lambda value, _position=None: prefixed(value) if value else "0"


_SECONDS = _formatter("s")


def _ratio(value: float, _position: float | None = None) -> str:
    return f"{value:.3g}×" if value < 999.5 else f"{value:,.0f}×"


FORMATTERS: dict[Unit, Callable[..., str]] = {
    "time": lambda ms, _position=None: _SECONDS(ms / 1000),
    "ratio": _ratio,
    "bytes": _formatter("B"),
    "rate": _formatter(""),
    "number": lambda value, _position=None: f"{value:,g}",
}


def set_scale(
    axes: Axes, axis: Axis, values: Sequence[float], unit: Unit, length: int, linear: float = 6
) -> bool:
    """Amounts start at zero while they lie within a factor of `linear`. Ratios never do.

    The axis will be about `length` pixels long. True if a reader must be told of a log scale.
    """
    if unit == "ratio":
        values = [*values, 1]
    low, high = min(values), max(values)
    if unit != "ratio" and (high <= linear * low or low == 0):
        scale, low, high = "linear", 0, high * 1.05 or 1
    else:
        margin = max((high / low) ** 0.05, 1.03)
        scale, low, high = "log", low / margin, high * margin
    if isinstance(axis, XAxis):
        axes.set(xscale=scale, xlim=(low, high))
    else:
        axes.set(yscale=scale, ylim=(low, high))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(FORMATTERS[unit])
    far_apart = scale == "log" and high >= 4 * low
    for locator in _locators(far_apart):
        ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
        if _labels_fit(axis, ticks, unit, length):
            break
    axis.set_major_locator(ticker.FixedLocator(ticks))
    return far_apart


def _locators(far_apart: bool) -> list[ticker.Locator]:
    """From the most ticks to the fewest. Matplotlib's own choice ignores how wide labels are."""
    if not far_apart:
        return [ticker.MaxNLocator(bins, steps=[1, 2, 5, 10]) for bins in range(6, 0, -1)]
    digits = [(1, 2, 3, 5), (1, 2, 5), (1, 3)]
    within_decades = [ticker.LogLocator(subs=subs, numticks=99) for subs in digits]
    decades = [ticker.LogLocator(10**power, numticks=99) for power in (1, 2, 3, 6, 12)]
    return [*within_decades, *decades]


def _labels_fit(axis: Axis, ticks: list[float], unit: Unit, length: int) -> bool:
    room = LINE + 2
    if isinstance(axis, XAxis):
        room = max((text_width(FORMATTERS[unit](tick)) for tick in ticks), default=0) + 8
    start, end, *places = axis.get_transform().transform([*axis.get_view_interval(), *ticks])
    return all((b - a) / (end - start) * length >= room for a, b in pairwise(places))


def marks(number: int, size: float = 7) -> dict[str, Any]:
    marker = "X" if number == BASELINE_COLOUR else _MARKERS[number % len(_MARKERS)]
    # At one nominal size, some shapes look heavier than others.
    size *= {"s": 0.88, "D": 0.8, "o": 1}.get(marker, 1.15)
    return {"color": colour(number), "marker": marker, "markersize": size, "clip_on": False}


def lay_out(
    figure: Figure, chart: Chart, left: int = 0, bottom: int = 0, top: int = 0, right: int = 0
) -> None:
    """Fit the axes below the legend, leaving so many pixels free at each side."""
    above = (chart.legend_height + top) / chart.height
    area = (left / WIDTH, bottom / chart.height, 1 - right / WIDTH, 1 - above)
    figure.set_layout_engine(TightLayoutEngine(pad=0.35, h_pad=0.6, rect=area))


def ends_of(estimates: Iterable[Estimate | None]) -> list[float]:
    return [end for each in estimates if each for end in (each.low, each.high)]
