"""A colour for each implementation, which stays with it as others come and go."""

import zlib
from collections.abc import Iterable

from site_builder.analysis.entries import Entry
from site_builder.model.page import CellKey

HUES = 7
BASELINE_COLOUR = -1
_CLEAREST = 4
"""The first hues are the easiest to tell apart, so they are used up first."""


class Colours:
    """A name picks a hue, and keeps it in every operation where no other took it first.

    Past `HUES` implementations the numbers go on, and charts tell them apart by their markers.
    """

    def __init__(self, oldest_first: Iterable[tuple[str, CellKey, str]] = ()) -> None:
        """Each is an operation, a cell and an implementation."""
        self._given: dict[str, dict[tuple[CellKey, str], int]] = {}
        self._taken: dict[str, set[int]] = {}
        self._usual: dict[str, int] = {}
        for op, cell, impl in oldest_first:
            self.of_name(op, cell, impl)

    def of(self, entry: Entry) -> int:
        if entry.is_baseline:
            return BASELINE_COLOUR
        return self.of_name(entry.cohort.op, entry.cell, entry.impl)

    def of_name(self, op: str, cell: CellKey, impl: str) -> int:
        given, taken = self._given.setdefault(op, {}), self._taken.setdefault(op, set())
        if (cell, impl) not in given:
            first = len(given) // HUES * HUES
            wanted = (first + hue for hue in self._preferences(impl))
            given[cell, impl] = next(colour for colour in wanted if colour not in taken)
            taken.add(given[cell, impl])
            self._usual.setdefault(impl, given[cell, impl] % HUES)
        return given[cell, impl]

    def _preferences(self, impl: str) -> list[int]:
        usual = [self._usual[impl]] if impl in self._usual else []
        start = zlib.crc32(impl.encode())
        clearest = [(start + step) % _CLEAREST for step in range(_CLEAREST)]
        return [*usual, *clearest, *range(HUES)]
