"""NVIDIA cards."""

import re
import subprocess
from functools import cached_property

import torch

from ..timing.timers import EventTimer, Timer, median_reading
from ..warnings import BenchmarkWarning
from .base import Watch
from .card import Card

PROGRAM = "nvidia-smi"
_PROBE_CYCLES = 2_000_000
_THROTTLE_BITS = {
    0x04: "its power cap",
    0x08: "a hardware slowdown",
    0x60: "heat",
    0x80: "a power brake",
}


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

    def timer(self) -> Timer:
        # The spin kernel is private to torch; without it, launch time shows and the record says so.
        delay = self._delay if hasattr(self.api, "_sleep") else None
        return EventTimer(self.wall_timer(), self.new_event, delay)

    def watch(self) -> Watch:
        # Throttling ends soon after the work does, so it is asked about first.
        return lambda: self._throttling() + self._sharing()

    def watch_match(self, processes: int) -> Watch:
        return lambda: self._sharing(processes)

    def _delay(self, ms: float) -> None:
        self.api._sleep(int(ms * self._cycles_per_ms))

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
        return _PROBE_CYCLES / median_reading(times, default=1.0)

    def _sharing(self, ours: int = 1) -> list[BenchmarkWarning]:
        processes = re.findall(r"(?m)^\s*\d+\s*$", self._ask("--query-compute-apps=pid"))
        if len(processes) <= ours:
            return []
        return [BenchmarkWarning("busy_device", f"{len(processes)} processes were using the card.")]

    def _throttling(self) -> list[BenchmarkWarning]:
        mask = re.match(r"0x[0-9a-fA-F]+", self._ask("--query-gpu=clocks_throttle_reasons.active"))
        active = int(mask[0], 16) if mask else 0
        causes = [why for bits, why in _THROTTLE_BITS.items() if active & bits]
        if not causes:
            return []
        return [BenchmarkWarning("throttled", f"The card was slowed by {' and '.join(causes)}.")]

    def _ask(self, query: str) -> str:
        """By UUID, because nvidia-smi's indices ignore CUDA_VISIBLE_DEVICES."""
        card = f"--id=GPU-{getattr(self.properties, 'uuid', '')}"
        command = [PROGRAM, card, query, "--format=csv,noheader"]
        try:
            return subprocess.check_output(command, text=True, timeout=5, stderr=subprocess.DEVNULL)
        except (OSError, subprocess.SubprocessError):
            return ""
