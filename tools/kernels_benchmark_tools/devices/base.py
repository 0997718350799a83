"""What the protocol needs from a back end."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar, NamedTuple

import torch

from ..frameworks.base import Inputs
from ..timing.graphs import Call, not_captured
from ..timing.timers import Timer, WallTimer
from ..warnings import BenchmarkWarning
from .clocks import Clocks

Watch = Callable[[], list[BenchmarkWarning]]
LeadIn = Callable[[], Callable[[], object]]
"""Does what comes before a call, such as the forward pass, and gives the call."""


class Peak(NamedTuple):
    """The most memory that a call holds at once, beyond what was allocated before it."""

    total: int
    outside: int | None = None
    """The part that is not in torch's tensors. None where that cannot be seen."""
    allocated: int | None = None
    """All that it allocates, whether or not it frees it again."""


class Timers(NamedTuple):
    usable: list[Timer]
    """The best first, and the wall timer last."""
    warnings: list[BenchmarkWarning]
    """Why a better one is not among them."""


class Device(ABC):
    backend: ClassVar[str]
    torch_type: ClassVar[str]
    default_dtype: ClassVar[torch.dtype] = torch.bfloat16
    profiler_device: ClassVar[str | None] = None
    """What torch's profiler calls the device, if it can see work on it."""
    has_own_timer: ClassVar[bool] = False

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

    @property
    def has_profiled(self) -> bool:
        """Whether a profile has left this process's launches slower than they would be."""
        return False

    @property
    def clocks(self) -> Clocks | None:
        return None

    def scatter(self, inputs: Inputs) -> None:  # noqa: B027
        """Move the buffers, so that where they happen to lie favours nobody for long."""

    def occupy(self, ms: float) -> None:  # noqa: B027
        """Queue work that lasts so long on the current stream, if the back end has a way to."""

    def wall_timer(self) -> WallTimer:
        return WallTimer(self.synchronize)

    def timers(self, *, profiling: bool = True) -> Timers:
        """Those that work here. Without `profiling`, none that would slow later launches."""
        return Timers([self.wall_timer()], [])

    def capture(self, ready: Callable[[], Call]) -> Call:
        """The replay of a graph of the call that `ready` gives."""
        raise not_captured(f"graphs need CUDA or ROCm, and this is {self.backend}")

    def watch(self) -> Watch:
        """Start watching for other work and for a quota. Call the result to get the findings."""
        return lambda: []

    def watch_match(self, processes: int) -> Watch:
        """Start watching for other work on a card that so many processes of a match share."""
        return lambda: []
