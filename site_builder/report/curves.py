"""Curves and their crossings in words."""

from typing import Any

from site_builder.analysis.curves import Crossing, Curve
from site_builder.report.leads import name_of
from site_builder.report.wording import plain


def value_text(value: Any) -> str:
    if type(value) is int:
        return f"{value:,}"
    return f"{value:,.6g}" if type(value) is float else plain(value)


def fixed_text(curve: Curve) -> str:
    return ", ".join(f"{axis} = {value_text(value)}" for axis, value in curve.fixed.items())


def crossing_text(crossing: Crossing, axis: str) -> str:
    winner, loser = name_of(crossing.winner), name_of(crossing.loser)
    if crossing.winner.is_baseline:
        winner = winner.capitalize()
    behind, ahead = value_text(crossing.behind), value_text(crossing.ahead)
    return f"{winner} overtakes {loser} between {axis} = {behind} and {ahead}."
