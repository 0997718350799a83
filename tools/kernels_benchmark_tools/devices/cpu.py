"""The processor. Caches stay warm, and the timer is the wall clock."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import accumulate
from pathlib import Path

import torch

from ..frameworks.base import Inputs
from ..timing.timers import WallTimer
from . import heap, placement
from .base import Device, LeadIn, Peak, Watch
from .host import Load
from .kineto import profiler

_MIN_SAMPLE_MS = 0.05
_CALL_LABEL = "the measured call"
_LEAST_OUTSIDE = 2**20
_PAGES_IN_DOUBT = 2**18
"""For each thread: Linux adds up resident pages in batches."""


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
        heap.keep_pages()

    def release(self) -> None:
        heap.trim()

    def within_memory(self) -> AbstractContextManager[None]:
        return heap.within_free_memory()

    def scatter(self, inputs: Inputs) -> None:
        placement.scatter(inputs)

    def wall_timer(self) -> WallTimer:
        return WallTimer(min_sample_ms=_MIN_SAMPLE_MS)

    def watch(self) -> Watch:
        start = Load.now()
        return lambda: Load.now().warnings_since(start)

    def peak(self, lead_in: LeadIn) -> Peak | None:
        """Tensors are counted exactly. Other memory shows as resident pages, if there is enough."""
        changes = _allocations(lead_in)
        tensors = max(accumulate(changes, initial=0))
        allocated = sum(size for size in changes if size > 0)
        lag = _PAGES_IN_DOUBT * torch.get_num_threads()
        doubt = max(_LEAST_OUTSIDE, lag)
        resident = heap.resident_peak(lead_in, counting=False)
        if resident is None:
            # The call may well allocate in other ways, if it makes no tensor.
            return Peak(tensors, None, allocated) if tensors else None
        if resident + lag > tensors + doubt:
            # What a library sets up once, and keeps, is no part of a call.
            resident = min(heap.resident_peak(lead_in, counting=True) or 0 for _ in range(2))
        outside = resident - tensors if resident > tensors + doubt else 0
        return Peak(tensors + outside, outside, allocated + outside)


@contextmanager
def _without_stderr() -> Iterator[None]:
    """The profiler complains there when a call frees what an earlier call left, as many do."""
    with os.fdopen(os.dup(2), "wb") as usual, Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(usual.fileno(), 2)


def _allocations(lead_in: LeadIn) -> list[int]:
    # The profiler sees a tensor freed only if it saw it allocated, so it watches the lead-in too.
    with _without_stderr(), profiler(None, profile_memory=True) as session:
        call = lead_in()
        with torch.profiler.record_function(_CALL_LABEL):
            call()
        del call
    events = sorted(session.kineto_results.events(), key=lambda event: event.start_ns())
    start = next(event.start_ns() for event in events if event.name() == _CALL_LABEL)
    return [e.nbytes() for e in events if e.name() == "[memory]" and e.start_ns() >= start]
