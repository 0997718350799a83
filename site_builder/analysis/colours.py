"""A colour for each implementation, which stays with it as others come and go."""

import zlib

from site_builder.model.page import CellKey

HUES = 7
_CLEAREST = 4
"""The first hues are the easiest to tell apart, so they are used up first."""


class Colours:
    """The name picks the hue. If an operation has used that one, the newcomer takes the next.

    Past `HUES` implementations the numbers go on, and charts tell them apart by their markers.
    """

    def __init__(self) -> None:
        self._given: dict[str, dict[tuple[CellKey, str], int]] = {}
        self._taken: dict[str, set[int]] = {}

    def of(self, op: str, cell: CellKey, impl: str) -> int:
        """Ask in the order in which implementations first ran."""
        given, taken = self._given.setdefault(op, {}), self._taken.setdefault(op, set())
        if (cell, impl) not in given:
            start, wish = len(given) // HUES * HUES, zlib.crc32(impl.encode())
            hues = [*((wish + step) % _CLEAREST for step in range(_CLEAREST)), *range(HUES)]
            given[cell, impl] = next(start + hue for hue in hues if start + hue not in taken)
            taken.add(given[cell, impl])
        return given[cell, impl]
