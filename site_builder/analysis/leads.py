"""Who is ahead in a ranking, and by how much."""

import math
from typing import NamedTuple

from site_builder.analysis.comparison import Comparison, compare
from site_builder.analysis.entries import Entry
from site_builder.analysis.rankings import Column, Ranking


class Lead(NamedTuple):
    first: Entry
    second: Entry
    comparison: Comparison
    """Its ratio is how much longer the second takes."""
    tied: tuple[Entry, ...]
    """Those besides the first that nothing clearly beats."""


def lead_of(ranking: Ranking, column: Column | None = None) -> Lead | None:
    """On one workload, or over those that are shared. None unless two have a rank there."""
    keys = [column.key] if column else [each.key for each in ranking.columns if each.shared]
    placed = []
    for entry in ranking.lines:
        result = entry.measurements.get(column.key) if column else entry
        if result and result.rank:
            placed.append(
                (result.rank.place, result.time.value if result.time else math.inf, entry)
            )
    if len(placed) < 2:
        return None
    first = min(placed, key=lambda each: each[:2])[2]
    others = sorted((each for each in placed if each[2] is not first), key=lambda each: each[1])
    second = others[0][2]
    tied = tuple(entry for place, _, entry in others if place == 1)
    return Lead(first, second, compare(first.over(keys), second.over(keys)), tied)
