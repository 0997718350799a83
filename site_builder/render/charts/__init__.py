"""Charts: a spec is cheap to make and to compare; only `draw` loads Matplotlib."""

from site_builder.render.charts.specs import Chart


def draw(chart: Chart) -> bytes:
    """An SVG with both themes in it. The same spec gives the same bytes."""
    from site_builder.render.charts.drawing import draw_chart

    return draw_chart(chart)
