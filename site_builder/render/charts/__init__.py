"""Charts: a spec is cheap to make and to compare; only `draw` loads Matplotlib."""

from site_builder.render.charts.content import (
    history_chart,
    latency_chart,
    ranking_chart,
    samples_chart,
    speedup_chart,
)
from site_builder.render.charts.curves import curve_charts, roofline_chart
from site_builder.render.charts.specs import Chart, colour
from site_builder.render.charts.turns import turns_chart

__all__ = [
    "Chart",
    "colour",
    "curve_charts",
    "draw",
    "history_chart",
    "latency_chart",
    "ranking_chart",
    "roofline_chart",
    "samples_chart",
    "speedup_chart",
    "turns_chart",
]


def draw(chart: Chart) -> bytes:
    """An SVG with both themes in it. The same spec gives the same bytes."""
    from site_builder.render.charts.drawing import draw_chart

    return draw_chart(chart)
