"""NVIDIA cards."""

import ctypes
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property

import torch

from .. import nvml
from ..timing.graphs import Call
from ..warnings import BenchmarkWarning
from . import cuda_graphs
from .base import Watch
from .card import Card
from .clocks import Clocks

_LEAST_DRIVER = {"12": 525, "13": 580}
"""For each major version of CUDA."""
_PROBE_CYCLES, _LEAST_PROBE_MS = 2_000_000, 0.4
"""A shorter reading would mean a clock of over 5 GHz."""


class Cuda(Card):
    backend = "cuda"
    torch_type = "cuda"
    profiler_device = "cuda"

    @classmethod
    def count(cls) -> int:
        usable = torch.cuda.is_available() and not torch.version.hip
        return torch.cuda.device_count() if usable else 0

    def cache_bytes(self) -> int:
        return int(getattr(self.properties, "L2_cache_size", 0))

    def describe(self) -> dict[str, str]:
        capability = f"{self.properties.major}.{self.properties.minor}"
        return super().describe() | {"cuda": torch.version.cuda or "", "sm": capability}

    @cached_property
    def clocks(self) -> Clocks | None:
        return None if torch.version.hip else Clocks(self._monitor)

    def flush(self) -> None:
        # Lines that a kernel has marked as persisting would outlast the flush.
        if driver := _driver():
            driver.cuCtxResetPersistingL2Cache()
        super().flush()

    def capture(self, ready: Callable[[], Call]) -> Call:
        return cuda_graphs.capture(ready, self._spinner())

    def watch(self) -> Watch:
        return self.watch_match(1)

    def watch_match(self, processes: int) -> Watch:
        return lambda: self._findings(processes)

    def _spinner(self) -> Callable[[float], int] | None:
        # The spin kernel is private to torch; without it, launch time shows and the record says so.
        return self._spin if hasattr(self.api, "_sleep") else None

    def _spin(self, ms: float) -> int:
        cycles = max(1, int(ms * self._cycles_per_ms))
        self.api._sleep(cycles)
        return cycles

    @cached_property
    def _cycles_per_ms(self) -> float:
        start, end = self.new_event(), self.new_event()
        times = []
        for _ in range(7):
            start.record()
            self.api._sleep(_PROBE_CYCLES)
            end.record()
            self.synchronize()
            times.append(start.elapsed_time(end))
        # An idle card is slow at first, and a delay reckoned from that would be too short.
        return _PROBE_CYCLES / min((ms for ms in times if ms > _LEAST_PROBE_MS), default=1.0)

    def _findings(self, ours: int) -> list[BenchmarkWarning]:
        if self._monitor.mhz() is None:
            message = "NVML could not read the card, so throttling and other work would go unseen."
            return [BenchmarkWarning("no_clocks", message)]
        if (count := self._monitor.processes()) > ours:
            return [BenchmarkWarning("busy_device", f"{count} processes were using the card.")]
        return []

    @cached_property
    def _monitor(self) -> nvml.Monitor:
        return nvml.Monitor(str(getattr(self.properties, "uuid", "")))

    @cached_property
    def _identity(self) -> list[object]:
        return [*super()._identity, nvml.listing().driver]


@cache
def _driver() -> ctypes.CDLL | None:
    """CUDA's own library, for what torch does not wrap."""
    with suppress(OSError):
        if not torch.version.hip:
            return ctypes.CDLL("libcuda.so.1")
    return None


def why_unusable() -> str | None:
    """For a torch that finds no CUDA device: what is amiss, if the machine does have a card."""
    # CUDA hides every card if the list begins with something that names none, such as -1.
    if not re.match(r"\s*(\d|GPU-|MIG-)", os.environ.get("CUDA_VISIBLE_DEVICES", "0")):
        return None
    driver, cards = nvml.listing()
    if not cards:
        return None
    name = cards[0][0]
    built_for, major = torch.version.cuda, driver.partition(".")[0]
    fitting = [
        cuda for cuda, least in _LEAST_DRIVER.items() if major.isdigit() and int(major) >= least
    ]
    needed = (built_for or "").partition(".")[0]
    if built_for and needed in fitting:
        remedy = "Check CUDA_VISIBLE_DEVICES, and that this process may use the card"
    elif fitting:
        remedy = f"Build with --torch-backend {'cu130' if '13' in fitting else 'cu126'}"
    else:
        remedy = f"Upgrade the driver to {_LEAST_DRIVER.get(needed, 580)} or later"
    wheel = f"built for CUDA {built_for}" if built_for else "built without CUDA"
    if needed in _LEAST_DRIVER and needed not in fitting:
        wheel += f", which needs driver {_LEAST_DRIVER[needed]} or later"
    return (
        f"This machine has a card ({name}, driver {driver}), but torch {torch.__version__}, "
        f"{wheel}, cannot use it. {remedy}. To measure the CPU, pass --device cpu."
    )
