"""A colour for each implementation, which stays with it as others come and go."""

import zlib

from site_builder.model.page import CellKey

HUES = 7
_CLEAREST = 4
"""The first hues are the easiest to tell apart, so they are used up first."""


class Colours:
    """A name picks a hue, and keeps it in every operation where no other took it first.

    Past `HUES` implementations the numbers go on, and charts tell them apart by their markers.
    """

    def __init__(self) -> None:
        self._given: dict[str, dict[tuple[CellKey, str], int]] = {}
        self._taken: dict[str, set[int]] = {}
        self._usual: dict[str, int] = {}

    def of(self, op: str, cell: CellKey, impl: str) -> int:
        """Ask in the order in which implementations first ran."""
        given, taken = self._given.setdefault(op, {}), self._taken.setdefault(op, set())
        if (cell, impl) not in given:
            start, wish = len(given) // HUES * HUES, zlib.crc32(impl.encode())
            hues = [*((wish + step) % _CLEAREST for step in range(_CLEAREST)), *range(HUES)]
            hues.insert(0, self._usual.get(impl, hues[0]))
            given[cell, impl] = next(start + hue for hue in hues if start + hue not in taken)
            taken.add(given[cell, impl])
            self._usual.setdefault(impl, given[cell, impl] % HUES)
        return given[cell, impl]
