"""The C library's heap, where that is glibc's: keeping it warm, and measuring its use."""

import ctypes
import mmap
import platform
import resource
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from ..sampler import chance
from . import host

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_MOST_MAPPINGS = 65536
_LEAST_MAPPED, _LARGEST_HOLE = 2**16, 2**30
_USUAL_LEAST_MAPPED = 2**25
_IS_MAPPED = 2
"""A bit of the size that stands before each block."""
_USABLE_SHARE, _KEPT_SHARE = 0.9, 0.1
"""Of the free memory."""
_SMALL_SIZES, _MOST_OF_A_SIZE = range(24, 2048, 16), 16


def keep_pages() -> None:
    """Large blocks would go back to the system, and the next call would then time page faults."""
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def return_pages() -> None:
    """Undo `keep_pages`, with the limits at which glibc's own adjustments end."""
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, _MOST_MAPPINGS)
        libc.mallopt(_M_MMAP_THRESHOLD, _USUAL_LEAST_MAPPED)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _USUAL_LEAST_MAPPED)


def trim() -> None:
    """Unless it holds little, as the next workload would have to touch the pages anew."""
    held, free = host.own_bytes("RssAnon") or 0, host.free_bytes() or 0
    if (libc := _glibc()) and held > _KEPT_SHARE * free:
        libc.malloc_trim(0)


@contextmanager
def within_free_memory() -> Iterator[None]:
    """An allocation beyond the free memory raises. Otherwise the system would end the process."""
    free, usual = host.free_bytes(), resource.getrlimit(resource.RLIMIT_DATA)
    held = host.own_bytes("VmData")
    if free is not None and held is not None and usual[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (held + int(_USABLE_SHARE * free), usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, usual)


def resident_peak(lead_in: Callable[[], Callable[[], object]], *, counting: bool) -> int | None:
    """The most that the call which `lead_in` gives adds to the process's resident memory.

    The system's mark lags by some pages for each core. `counting` the pages is exact, but it takes
    milliseconds, and sees only what the call still holds at its end.
    """

    def pages() -> int:
        return (host.own_bytes("Rss", "smaps_rollup") or 0) if counting else 0

    libc = _glibc()
    if libc is None:
        return None
    # What an earlier call left on its inputs is freed now, or it would make new holes.
    lead_in()
    with _blocks_mapped(libc):
        call = lead_in()
        try:
            # This sets the high-water mark back to the present size.
            Path("/proc/self/clear_refs").write_text("5")
        except OSError:
            return None
        before, pages_before = host.own_bytes("VmRSS"), pages()
        result = call()
        after, pages_after = host.own_bytes("VmHWM"), pages()
        del result
    if before is None or after is None:
        return None
    return max(after - before, pages_after - pages_before)


@contextmanager
def _blocks_mapped(libc: ctypes.CDLL) -> Iterator[None]:
    """Each large block gets pages of its own, which go back to the system when it is freed.

    The heap's holes would be used first, so they are taken up meanwhile, and left untouched.
    """
    holes = _take_holes(libc, _LEAST_MAPPED)
    try:
        yield
    finally:
        keep_pages()
        for block in holes:
            libc.free(block)


def plug_holes() -> None:
    """Before a fork, which would fault in each hole's pages as its outputs wandered over them."""
    if libc := _glibc():
        _take_holes(libc, mmap.PAGESIZE)
        keep_pages()


def shuffle_small_blocks() -> None:
    """After a fork, take some at random, so that later ones lie elsewhere than in other forks.

    Their places decide which cache lines a call's threads fight for, which can cost it 0.5 µs.
    Left alone, all forks of a parent would have the same luck, and no interval would show it.
    """
    if libc := _glibc():
        for size in _SMALL_SIZES:
            for _ in range(chance.randrange(_MOST_OF_A_SIZE)):
                libc.malloc(size)


def _take_holes(libc: ctypes.CDLL, least: int) -> list[int]:
    """Allocate the heap's free blocks. Blocks of this size or more then get pages of their own."""
    libc.malloc_trim(0)
    libc.mallopt(_M_MMAP_MAX, _MOST_MAPPINGS)
    libc.mallopt(_M_MMAP_THRESHOLD, least)
    holes, size = [], _LARGEST_HOLE
    while size >= least:
        block = libc.malloc(size)
        header = ctypes.sizeof(ctypes.c_size_t)
        if block and not ctypes.c_size_t.from_address(block - header).value & _IS_MAPPED:
            holes.append(block)
        else:
            libc.free(block)
            size //= 2
    return holes


@cache
def _glibc() -> ctypes.CDLL | None:
    if platform.libc_ver()[0] != "glibc":
        return None
    # By name, so that `malloc` is glibc's even where another allocator has been preloaded.
    libc = ctypes.CDLL("libc.so.6")
    libc.malloc.argtypes, libc.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
    libc.free.argtypes, libc.free.restype = [ctypes.c_void_p], None
    return libc
