"""Which of a table's curves a page shows."""

import msgspec

from site_builder.analysis.curves import Curve, crossings, curves_of
from site_builder.render import charts
from site_builder.report.leads import crossing_text, fixed_text
from site_builder.report.tables import Table

_MOST_AXES, _MOST_SLICES = 4, 4
_MOST_CROSSINGS = 8
_LEAST_POINTS = 3
"""Of any curve but an axis's first."""


class CurveView(msgspec.Struct, frozen=True):
    axis: str
    fixed: str
    pictures: list[charts.Chart]
    crossings: list[str]
    is_whole: bool
    """It has all of the table's workloads."""


def curve_views(table: Table) -> list[list[CurveView]]:
    """For each axis that varies, its most telling curve, and then a few others."""
    found = []
    for first, *others in list(curves_of(table.ranking).values())[:_MOST_AXES]:
        curves = [first, *(curve for curve in others if len(curve.columns) >= _LEAST_POINTS)]
        views = [_view(table, curve) for curve in curves[:_MOST_SLICES]]
        found.append([view for view in views if view.pictures])
    return [views for views in found if views]


def whole_curve_charts(table: Table) -> list[charts.Chart]:
    """Those of the one curve that has every workload, if there is such a curve."""
    curves = (curve for found in curves_of(table.ranking).values() for curve in found)
    whole = next((curve for curve in curves if _is_whole(table, curve)), None)
    return charts.curve_charts(table, whole) if whole else []


def _is_whole(table: Table, curve: Curve) -> bool:
    return len(curve.columns) == len(table.ranking.columns)


def _view(table: Table, curve: Curve) -> CurveView:
    said = [crossing_text(each, curve.axis) for each in crossings(table.ranking, curve)]
    if len(said) > _MOST_CROSSINGS:
        said[_MOST_CROSSINGS:] = [f"The page’s JSON has {len(said) - _MOST_CROSSINGS:,} more."]
    pictures = charts.curve_charts(table, curve)
    return CurveView(curve.axis, fixed_text(curve), pictures, said, _is_whole(table, curve))
