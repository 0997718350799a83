"""A ranking's workloads as curves along one axis, and where one contender overtakes another."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from site_builder.analysis.comparison import compare
from site_builder.analysis.entries import Entry
from site_builder.analysis.rankings import Column, Ranking

_MOST_AXES = 32
_MOST_CATEGORIES = 8
_LARGEST = 1e15
"""Beyond it, neighbouring whole numbers are too close for a chart's floats."""


class Curve(msgspec.Struct, frozen=True):
    """Workloads that differ in one axis alone: by its value if that is a number."""

    axis: str
    columns: tuple[Column, ...]

    @property
    def values(self) -> list[Any]:
        return [column.axes[self.axis] for column in self.columns]

    @property
    def is_numeric(self) -> bool:
        return all(map(_is_number, self.values))

    @property
    def fixed(self) -> dict[str, Any]:
        return _without(self.columns[0], self.axis)


class Crossing(NamedTuple):
    winner: Entry
    loser: Entry
    behind: float
    """The last value at which the winner is clearly slower."""
    ahead: float
    """The first at which it is clearly faster."""


def curves_of(ranking: Ranking) -> dict[str, list[Curve]]:
    """By axis. The longest comes first, and then the one with the largest other sizes."""
    axes = dict.fromkeys(axis for column in ranking.columns for axis in column.axes)
    found = {axis: _curves(ranking, axis) for axis in itertools.islice(axes, _MOST_AXES)}
    return {axis: curves for axis, curves in found.items() if curves}


def _curves(ranking: Ranking, axis: str) -> list[Curve]:
    groups: dict[bytes, dict[object, Column]] = {}
    for column in ranking.columns:
        value = column.axes.get(axis)
        if _is_number(value) or isinstance(value, str | bool):
            others = msgspec.json.encode(_without(column, axis), order="sorted")
            groups.setdefault(others, {}).setdefault(value, column)
    curves = [_in_order(axis, group) for group in groups.values() if len(group) > 1]
    drawable = [c for c in curves if c.is_numeric or len(c.columns) <= _MOST_CATEGORIES]
    return sorted(drawable, key=_prominence, reverse=True)


def _in_order(axis: str, group: dict[Any, Column]) -> Curve:
    values = sorted(group) if all(map(_is_number, group)) else list(group)
    return Curve(axis, tuple(group[value] for value in values))


def _prominence(curve: Curve) -> tuple[int, list[float]]:
    return len(curve.columns), [value for value in curve.fixed.values() if _is_number(value)]


def crossings(ranking: Ranking, curve: Curve) -> list[Crossing]:
    """Only where a match shows each of the two to be clearly faster at some point."""
    if not curve.is_numeric:
        return []
    pairs = itertools.combinations(ranking.lines, 2)
    return [crossing for one, other in pairs for crossing in _crossings(one, other, curve)]


def _crossings(one: Entry, other: Entry, curve: Curve) -> Iterator[Crossing]:
    decided = []
    for column, value in zip(curve.columns, curve.values, strict=True):
        first, second = one.measurements.get(column.key), other.measurements.get(column.key)
        if first and second and first.rank and second.rank:
            comparison = compare([first], [second])
            if comparison.changed:
                decided.append((value, comparison.verdict))
    for (behind, was), (ahead, now) in itertools.pairwise(decided):
        if was != now:
            winner, loser = (other, one) if now == "faster" else (one, other)
            yield Crossing(winner, loser, behind, ahead)


def _without(column: Column, axis: str) -> dict[str, Any]:
    return {name: value for name, value in column.axes.items() if name != axis}


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and bool(abs(value) < _LARGEST)
