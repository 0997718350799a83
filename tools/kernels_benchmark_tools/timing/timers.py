"""What a timer is, and two of them: the host's clock, and events on the device."""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..clock import perf_counter_ns

ArgumentSource = Callable[[int], Sequence[tuple[Any, ...]]]
"""Gives the arguments for so many calls. It runs outside the timed region."""

MAX_DELAY_MS = 50.0
_HANDOVER_MS = 0.02
"""For a launch to reach the device, and for word of its end to come back."""
_SHORTEST_KERNEL_MS = 0.0002

WAITS = "it waits for the device"
SLOW_HOST = "it waits for the device, or its work on the host takes too long to hide"
OTHER_STREAM = "it works on a stream that is not in step with the caller's"
NO_WORK = "it does no work on the device"
LOST = "readings were missing or impossible"
"""Unlike the other flaws, this one is the timer's, so another timer may do better."""


@dataclass(frozen=True)
class Sample:
    ms: float
    """For one call."""
    flaw: str | None = None
    kernels: int = 0
    """How many the call launched, where the timer can count them."""
    mhz: float = 0.0
    """The device's clock just before the call, where the timer can see it."""


class Timer(ABC):
    name: str
    cold_cache: bool
    launch_hidden: bool
    empty_ms = 0.0
    """What the timer reads with nothing in it."""
    min_sample_ms = 0.0
    """Shorter calls are batched up to this."""

    @abstractmethod
    def samples(
        self, call: Callable[..., object], arguments: ArgumentSource, batch: int, count: int
    ) -> list[Sample]:
        """So many, each of a batch of calls."""

    def typical(self, times: Sequence[float]) -> float:
        return statistics.median(times)


class Event(Protocol):
    def record(self) -> None: ...
    def query(self) -> bool: ...
    def elapsed_time(self, end_event: Any) -> float: ...


def no_arguments(count: int) -> list[tuple[Any, ...]]:
    return [()] * count


def _nothing() -> None:
    pass


class WallTimer(Timer):
    """Host time from an idle device to an idle device."""

    name = "wall"
    launch_hidden = False

    def __init__(
        self,
        synchronize: Callable[[], None] = _nothing,
        flush: Callable[[], object] | None = None,
        min_sample_ms: float = 0.0,
    ) -> None:
        self.synchronize = synchronize
        self.flush = flush or _nothing
        self.cold_cache = flush is not None
        self.min_sample_ms = min_sample_ms
        self.empty_ms = statistics.median(self.time(_nothing, [])[1] for _ in range(15))

    def samples(
        self, call: Callable[..., object], arguments: ArgumentSource, batch: int, count: int
    ) -> list[Sample]:
        times = [self.time(call, arguments(batch))[1] / batch for _ in range(count)]
        return [Sample(ms, None if ms > 0 else LOST) for ms in times]

    def time(
        self, call: Callable[..., object], calls: Sequence[tuple[Any, ...]]
    ) -> tuple[float, float]:
        """Milliseconds until the calls have returned, and until their work is done."""
        self.flush()
        self.synchronize()
        start = perf_counter_ns()
        for args in calls:
            call(*args)
        launched = perf_counter_ns()
        self.synchronize()
        return (launched - start) / 1e6, (perf_counter_ns() - start) / 1e6


class EventTimer(Timer):
    """Device time between two events, less that of an empty pair. It is about 1 µs too long.

    `delay(ms)` keeps the device busy while the host queues the calls, which hides launch time.
    Without one, short calls are batched instead.
    """

    name = "events"

    def __init__(
        self,
        wall: WallTimer,
        new_event: Callable[[], Event],
        delay: Callable[[float], object] | None = None,
    ) -> None:
        self._wall, self._delay = wall, delay
        self._start, self._end = new_event(), new_event()
        self.cold_cache = wall.cold_cache
        self.launch_hidden = delay is not None
        empty = [self._between_events(_nothing, [], 0.0)[0] for _ in range(15)]
        # Events sometimes read zero, a negative time or NaN.
        self.empty_ms = statistics.median([ms for ms in empty if 0 < ms < math.inf] or [0.0])
        self.min_sample_ms = 0.0 if delay else 10 * self.empty_ms

    def samples(
        self, call: Callable[..., object], arguments: ArgumentSource, batch: int, count: int
    ) -> list[Sample]:
        return [self._sample(call, arguments, batch) for _ in range(count)]

    def _sample(self, call: Callable[..., object], arguments: ArgumentSource, batch: int) -> Sample:
        launch, wall = self._wall.time(call, arguments(1))
        elapsed, exposed = self._between_events(call, arguments(batch), launch * batch)
        ms = (elapsed - self.empty_ms) / batch
        if not 0 < elapsed < math.inf:
            return Sample(ms, LOST)
        if exposed:
            return Sample(ms, SLOW_HOST)
        explained = launch + max(ms, 0) + self._wall.empty_ms + self.empty_ms
        if wall > 1.2 * explained + _HANDOVER_MS:
            return Sample(ms, OTHER_STREAM)
        return Sample(ms, NO_WORK if ms < _SHORTEST_KERNEL_MS else None)

    def _between_events(
        self, call: Callable[..., object], calls: Sequence[tuple[Any, ...]], launch_ms: float
    ) -> tuple[float, bool]:
        """The time, and whether the delay ran out before everything was queued."""
        self._wall.flush()
        if self._delay:
            self._delay(min(2 * launch_ms + 0.2, MAX_DELAY_MS))
        else:
            self._wall.synchronize()
        self._start.record()
        for args in calls:
            call(*args)
        self._end.record()
        exposed = self.launch_hidden and self._start.query()
        self._wall.synchronize()
        return self._start.elapsed_time(self._end), exposed
