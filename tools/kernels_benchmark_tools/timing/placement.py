"""Moving a turn's buffers about in memory.

Where a buffer lies decides which cache lines it fights for. Left in one place, a process would keep
its luck, good or bad, for all of its turns.
"""

import random
from collections.abc import Callable

_MOST_BLOCKS = 8
_LEAST_BYTES = 2**12
_MOST_BYTES = 2**22


class Placement:
    """Holds blocks of random sizes, around which the allocator must place everything else."""

    def __init__(self, reserve: Callable[[int], object]) -> None:
        self._reserve = reserve
        self._chance = random.Random()
        self._blocks: list[object] = []

    def shuffle(self, move_inputs: Callable[[], None]) -> None:
        self._blocks = []
        self._blocks += self._some_blocks()
        move_inputs()
        # These shift the outputs and temporaries that the calls allocate.
        self._blocks += self._some_blocks()

    def _some_blocks(self) -> list[object]:
        count = self._chance.randint(1, _MOST_BLOCKS)
        sizes = (self._chance.randrange(_LEAST_BYTES, _MOST_BYTES) for _ in range(count))
        return [self._reserve(size) for size in sizes]
