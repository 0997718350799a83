"""The processor. Caches stay warm, and the timer is the wall clock."""

import ctypes
import platform
from collections.abc import Callable
from functools import cache
from itertools import accumulate

import torch

from ..timing.timers import Timer, WallTimer
from .base import Device, Watch
from .host import Load
from .kineto import profiler

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_MIN_SAMPLE_MS = 0.05


class Cpu(Device):
    backend = "cpu"
    torch_type = "cpu"
    default_dtype = torch.float32

    def __init__(self, index: int | None) -> None:
        self.torch_device = torch.device("cpu")

    @classmethod
    def count(cls) -> int:
        return 1

    def synchronize(self) -> None:
        pass

    def activate(self) -> None:
        # glibc returns large blocks to the system, and the next call then times page faults.
        if libc := _glibc():
            libc.mallopt(_M_MMAP_MAX, 0)
            libc.mallopt(_M_TRIM_THRESHOLD, -1)

    def release(self) -> None:
        if libc := _glibc():
            libc.malloc_trim(0)

    def wall_timer(self) -> Timer:
        return WallTimer(min_sample_ms=_MIN_SAMPLE_MS)

    def watch(self) -> Watch:
        start = Load.now()
        return lambda: Load.now().warnings_since(start)

    def peak_bytes(self, call: Callable[[], object]) -> int | None:
        """Of tensors only, and None if the profiler saw none being allocated."""
        with profiler(None, profile_memory=True) as session:
            call()
        events = [event for event in session.kineto_results.events() if event.name() == "[memory]"]
        events.sort(key=lambda event: event.start_ns())
        if not events:
            return None
        changes = [event.nbytes() for event in events]
        return int(max(accumulate(changes, initial=0)))


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
