"""Where a turn on the CPU takes place: its buffers in memory, and its threads on the cores.

Left alone, a process keeps its luck in both for all of its turns. Two copies of one kernel then
differ by up to 15%, however many turns they take.
"""

import mmap
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import torch

from ..frameworks.base import Inputs
from ..sampler import chance
from ..threads import threads

ARENA_BYTES = 48 * 2**20
_ALIGNMENT = 64
_MOST_GAP = 2**13
_MOST_SPACERS, _MOST_SPACER_BYTES = 8, 2**21
_HEAP_BYTES = 24 * 2**20

_shared: list[mmap.mmap] = []
_spacers: list[torch.Tensor] = []


def share_arena() -> None:
    """With this process's forks. They must take turns, as each scatter overwrites the others'."""
    _shared.append(mmap.mmap(-1, ARENA_BYTES))


def has_shared_arena() -> bool:
    return bool(_shared)


def fits_arena(inputs: Inputs) -> bool:
    """Larger inputs have so many pages that their luck evens out."""
    return inputs.nbytes <= ARENA_BYTES // 4


def scatter(inputs: Inputs) -> None:
    """Copy the inputs to a random place, and shift what the calls will allocate.

    A buffer's pages decide which cache lines it fights for.
    """
    _spacers.clear()
    arena = _arena(os.getpid())
    offset = chance.randrange(0, ARENA_BYTES - 2 * inputs.nbytes, _ALIGNMENT)

    def place(size: int) -> torch.Tensor:
        nonlocal offset
        start = offset + chance.randrange(0, _MOST_GAP, _ALIGNMENT)
        if start + size > ARENA_BYTES:
            return torch.empty(size, dtype=torch.uint8, device="cpu")
        offset = start + size + -size % _ALIGNMENT
        storage = arena.untyped_storage()[start : start + size]
        return torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)

    inputs.move(place)
    for _ in range(chance.randint(1, _MOST_SPACERS)):
        size = chance.randrange(1, _MOST_SPACER_BYTES)
        _spacers.append(torch.empty(size, dtype=torch.uint8, device="cpu"))


@cache
def _arena(process: int) -> torch.Tensor:
    with torch.inference_mode(False):
        if _shared:
            # Here the heap is steady, so a turn's untimed call touches the pages of its timed ones.
            return torch.frombuffer(_shared[0], dtype=torch.uint8)
        arena = torch.empty(ARENA_BYTES, dtype=torch.uint8, device="cpu")
    # Outputs will wander over the heap, and the first touch of a page must not be timed.
    torch.zeros(_HEAP_BYTES, dtype=torch.uint8, device="cpu")
    return arena


@contextmanager
def leading_from(core: int) -> Iterator[None]:
    """Hold this thread on one of the allowed cores, and the others off it, for a call.

    They stay where they are afterwards, though free to move. Cores differ from moment to moment,
    and a call does its serial part on this thread, so rivals must have it on the same core.
    """
    if not hasattr(os, "sched_setaffinity") or len(allowed := os.sched_getaffinity(0)) < 2:
        yield
        return
    own = {sorted(allowed)[core % len(allowed)]}
    chosen = {thread: _affinity(thread) for thread in threads()}
    for thread, cores in chosen.items():
        # A thread that its library has bound stays so.
        if cores == allowed:
            _bind(thread, own if thread == threading.get_native_id() else allowed - own)
    try:
        yield
    finally:
        for thread in threads():
            _bind(thread, chosen.get(thread, allowed))


def _affinity(thread: int) -> set[int]:
    with suppress(OSError):
        return os.sched_getaffinity(thread)
    return set()


def _bind(thread: int, cores: set[int]) -> None:
    # It may have ended.
    with suppress(OSError):
        os.sched_setaffinity(thread, cores)
