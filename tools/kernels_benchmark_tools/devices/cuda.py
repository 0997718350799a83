"""NVIDIA cards."""

import operator
import os
import re
from functools import cached_property, reduce

import torch

from ..timing.timers import EventTimer, Timer, median_reading
from ..warnings import BenchmarkWarning
from . import nvidia_smi
from .base import Watch
from .card import Card

_LEAST_DRIVER = {"12": 525, "13": 580}
"""For each major version of CUDA."""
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
        # Throttling ends with the work, so it is read while that goes on.
        poll = nvidia_smi.Poll(self._id, "--query-gpu=clocks_throttle_reasons.active")
        return lambda: _throttling(poll.stop()) + self._sharing()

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
        listed = nvidia_smi.ask(self._id, "--query-compute-apps=pid")
        processes = re.findall(r"(?m)^\s*\d+\s*$", listed)
        if len(processes) <= ours:
            return []
        return [BenchmarkWarning("busy_device", f"{len(processes)} processes were using the card.")]

    @property
    def _id(self) -> str:
        """By UUID, because nvidia-smi's indices ignore CUDA_VISIBLE_DEVICES."""
        return f"--id=GPU-{getattr(self.properties, 'uuid', '')}"


def why_unusable() -> str | None:
    """For a torch that finds no CUDA device: what is amiss, if the machine does have a card."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (
        card := nvidia_smi.first_card()
    ):
        return None
    name, driver = card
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


def _throttling(answers: list[str]) -> list[BenchmarkWarning]:
    masks = [int(mask, 16) for mask in re.findall(r"(?m)^0x[0-9a-fA-F]+", "".join(answers))]
    active = reduce(operator.or_, masks, 0)
    causes = [why for bits, why in _THROTTLE_BITS.items() if active & bits]
    if not causes:
        return []
    return [BenchmarkWarning("throttled", f"The card was slowed by {' and '.join(causes)}.")]
