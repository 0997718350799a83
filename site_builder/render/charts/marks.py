"""What the drawings of every kind of chart share."""

from collections.abc import Iterable
from typing import Any

from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from site_builder.analysis.estimates import Estimate
from site_builder.render.charts.specs import BASELINE, WIDTH, Chart, colour
from site_builder.report.colours import HUES

# One more than there are hues, so that two implementations of one hue differ in shape.
_MARKERS = "osD^v<>p"
assert len(_MARKERS) > HUES


def marks(number: int, size: float = 7) -> dict[str, Any]:
    marker = "X" if number == BASELINE else _MARKERS[number % len(_MARKERS)]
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
