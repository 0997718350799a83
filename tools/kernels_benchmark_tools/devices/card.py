"""What CUDA, ROCm and XPU share: torch gives their modules the same functions."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import torch

from ..frameworks.base import Inputs
from ..sampler import chance
from ..timing.timers import Event, EventTimer, Timer, WallTimer
from ..timing.timestamps import TimestampTimer
from ..warnings import BenchmarkWarning
from . import kineto, self_test
from .base import Device, LeadIn, Peak, Timers

UNKNOWN_CACHE_BYTES = 128 * 2**20
_COPIED_BYTES = 128 * 2**20
_MOST_SPACERS, _MOST_SPACER_BYTES = 8, 2**21


class Card(Device):
    has_own_timer = True

    def __init__(self, index: int | None) -> None:
        self.api: Any = getattr(torch, self.torch_type)
        self.index: int = self.api.current_device() if index is None else index
        self._spacers: list[torch.Tensor] = []
        super().__init__(self.index)

    @cached_property
    def properties(self) -> Any:
        """From the runtime, whose indices already follow the variables that hide cards."""
        return self.api.get_device_properties(self.index)

    @abstractmethod
    def cache_bytes(self) -> int:
        """The size of the last cache before memory, or 0 if torch does not say."""

    @property
    def has_profiled(self) -> bool:
        return self.profiler_device in kineto.profiled

    def activate(self) -> None:
        self.api.set_device(self.index)

    def synchronize(self) -> None:
        self.api.synchronize(self.index)

    def release(self) -> None:
        self._spacers.clear()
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

    def scatter(self, inputs: Inputs) -> None:
        """The spacers change which blocks the allocator gives to the inputs and the outputs."""
        self._spacers.clear()
        for _ in range(chance.randint(1, _MOST_SPACERS)):
            self._spacers.append(self._bytes(chance.randrange(1, _MOST_SPACER_BYTES)))
        inputs.move(self._bytes)

    def occupy(self, ms: float) -> None:
        if spin := self._spinner():
            spin(ms)

    def flush(self) -> None:
        """By reading: a write would leave dirty lines, which the next kernel pays to write back."""
        self._scratch.max()

    def wall_timer(self) -> WallTimer:
        return WallTimer(self.synchronize, self.flush)

    def timers(self, *, profiling: bool = True) -> Timers:
        wall, spin = self.wall_timer(), self._spinner()
        work = self_test.KnownWork(wall, self._new_copy, spin, None)
        events = EventTimer(wall, self.new_event, spin)
        faults: dict[Timer, str | None] = {events: self_test.fault_of(events, work, self._identity)}
        if profiling and spin and self.profiler_device:
            stamps = TimestampTimer(wall, spin, partial(kineto.trace, self.profiler_device))
            work = work._replace(events=None if faults[events] else events)
            faults = {stamps: self_test.fault_of(stamps, work, self._identity), **faults}
        passed = [*(timer for timer, fault in faults.items() if not fault), wall]
        failed = list(faults)[: [*faults, wall].index(passed[0])]
        messages = [
            f"The {passed[0].name} timer was used, because the {timer.name} timer failed its "
            f"self-test: {faults[timer]}."
            for timer in failed
        ]
        return Timers(passed, [BenchmarkWarning("timer_failed", each) for each in messages])

    def new_event(self) -> Event:
        event: Event = self.api.Event(enable_timing=True)
        return event

    def _spinner(self) -> Callable[[float], int] | None:
        """A function that keeps the card busy for so many milliseconds, and gives its cycles."""
        return None

    @cached_property
    def _identity(self) -> list[object]:
        return [self.describe(), str(getattr(self.properties, "uuid", "")), str(torch.__version__)]

    @cached_property
    def _scratch(self) -> torch.Tensor:
        size = 2 * (self.cache_bytes() or UNKNOWN_CACHE_BYTES)
        return torch.zeros(size // 4, dtype=torch.int32, device=self.torch_device)

    def _bytes(self, size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device=self.torch_device)

    def _new_copy(self) -> Callable[[], object]:
        size = max(2 * self.cache_bytes(), _COPIED_BYTES)
        return partial(self._bytes(size).copy_, self._bytes(size))
