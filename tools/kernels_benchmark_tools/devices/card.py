"""What CUDA, ROCm and XPU share: torch gives their modules the same functions."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import torch

from ..timing.timers import Event, WallTimer
from .base import Device, LeadIn, Peak

UNKNOWN_CACHE_BYTES = 128 * 2**20


class Card(Device):
    def __init__(self, index: int | None) -> None:
        self.api: Any = getattr(torch, self.torch_type)
        self.index: int = self.api.current_device() if index is None else index
        super().__init__(self.index)

    @cached_property
    def properties(self) -> Any:
        """From the runtime, whose indices already follow the variables that hide cards."""
        return self.api.get_device_properties(self.index)

    @abstractmethod
    def cache_bytes(self) -> int:
        """The size of the last cache before memory, or 0 if torch does not say."""

    def activate(self) -> None:
        self.api.set_device(self.index)

    def synchronize(self) -> None:
        self.api.synchronize(self.index)

    def release(self) -> None:
        self.api.empty_cache()

    def describe(self) -> dict[str, str]:
        return super().describe() | {"gpu": self.properties.name}

    def peak(self, lead_in: LeadIn) -> Peak:
        call = lead_in()
        self.synchronize()
        before = self.api.memory_allocated(self.index)
        self.api.reset_peak_memory_stats(self.index)
        call()
        self.synchronize()
        return Peak(int(self.api.max_memory_allocated(self.index) - before))

    def wall_timer(self) -> WallTimer:
        size = 2 * (self.cache_bytes() or UNKNOWN_CACHE_BYTES)
        scratch = torch.empty(size, dtype=torch.uint8, device=self.torch_device)
        return WallTimer(self.synchronize, flush=scratch.zero_)

    def new_event(self) -> Event:
        event: Event = self.api.Event(enable_timing=True)
        return event
