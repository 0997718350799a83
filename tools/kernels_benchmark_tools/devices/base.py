"""What the protocol needs from a back end."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar, NamedTuple

import torch

from ..timing.timers import Timer, WallTimer
from ..warnings import BenchmarkWarning

Watch = Callable[[], list[BenchmarkWarning]]
LeadIn = Callable[[], Callable[[], object]]
"""Does what comes before a call, such as the forward pass, and gives the call."""


class Peak(NamedTuple):
    """The most memory that a call holds at once, beyond what was allocated before it."""

    total: int
    outside: int | None = None
    """The part that is not in torch's tensors. None where that cannot be seen."""


class Device(ABC):
    backend: ClassVar[str]
    torch_type: ClassVar[str]
    default_dtype: ClassVar[torch.dtype] = torch.bfloat16
    profiler_device: ClassVar[str | None] = None
    """What torch's profiler calls the device, if it can see work on it."""

    def __init__(self, index: int | None) -> None:
        self.torch_device = torch.device(self.torch_type, index or 0)

    @classmethod
    @abstractmethod
    def count(cls) -> int:
        """How many such devices torch can use."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work on every stream."""

    @abstractmethod
    def peak(self, lead_in: LeadIn) -> Peak | None:
        """It may make the call more than once."""

    @abstractmethod
    def release(self) -> None:
        """Give back cached memory, between workloads."""

    def activate(self) -> None:  # noqa: B027
        """Get ready to measure."""

    def within_memory(self) -> AbstractContextManager[None]:
        """A context in which running out of memory raises an error."""
        return nullcontext()

    def describe(self) -> dict[str, str]:
        """The device's fields of a record's `env`."""
        return {"cuda": "", "gpu": "", "sm": "", "backend": self.backend}

    def has_float64(self) -> bool:
        return True

    def wall_timer(self) -> Timer:
        return WallTimer(self.synchronize)

    def timer(self) -> Timer:
        """The best timer that the back end has."""
        return self.wall_timer()

    def watch(self) -> Watch:
        """Start watching for other work and for throttling. Call the result to get the findings."""
        return lambda: []

    def watch_match(self, processes: int) -> Watch:
        """Start watching for other work on a card that so many processes of a match share."""
        return lambda: []
