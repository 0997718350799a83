"""Captures a call as a CUDA graph."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from ..clock import perf_counter
from ..errors import describe, says_out_of_memory
from ..timing.graphs import Call, not_captured
from ..timing.timers import WAITS

_WARM_CALLS = 2
_LEAST_DELAY_MS = 20.0


def capture(ready: Callable[[], Call], spin: Callable[[float], object] | None) -> Call:
    """Raises `Unsupported`, with the reason, if the call cannot be captured."""
    cuda: Any = torch.cuda
    for _ in range(_WARM_CALLS):
        call = ready()
        cuda.synchronize()
        start = perf_counter()
        call()
    # This is the usual obstacle. It is found beforehand, as a failed capture leaves a mess.
    if spin and _waits(ready(), spin, 2e3 * (perf_counter() - start) + _LEAST_DELAY_MS):
        raise not_captured(WAITS)
    graph, pool, stream = cuda.CUDAGraph(), cuda.graph_pool_handle(), cuda.current_stream()
    call = ready()
    try:
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            with cuda.graph(graph, pool=pool):
                result = call()
    except Exception as error:
        cuda.set_stream(stream)
        _recover(pool)
        # Ending the capture raises too, and says only that something went wrong earlier.
        first = error.__context__ or error
        if says_out_of_memory(describe(first)):
            raise
        raise not_captured(describe(first).rstrip(".")) from None
    if any("Graph is empty" in str(each.message) for each in warned):
        raise not_captured("it launches nothing on the current stream")

    def replay(_arguments: Call = call) -> object:
        """It holds on to the call's arguments, whose addresses are in the graph."""
        graph.replay()
        return result

    return replay


def _waits(call: Call, spin: Callable[[float], object], ms: float) -> bool:
    cuda: Any = torch.cuda
    spun = cuda.Event(enable_timing=True)
    spin(ms)
    spun.record()
    call()
    has_waited = bool(spun.query())
    cuda.synchronize()
    return has_waited


def _recover(pool: object) -> None:
    """Torch's allocator and its random generator both think that the capture is still going on."""
    cuda: Any = torch.cuda
    private: Any = torch._C
    with suppress(RuntimeError, AttributeError):
        private._cuda_endAllocateToPool(cuda.current_device(), pool)
    with suppress(RuntimeError), cuda.stream(cuda.current_stream()), cuda.graph(cuda.CUDAGraph()):
        cuda._sleep(1)


def is_being_captured(tensor: torch.Tensor) -> bool:
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()
