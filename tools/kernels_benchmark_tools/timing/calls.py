"""Warms contenders up, chooses their timer, and makes the calls of a turn."""

import gc
import itertools
import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import ClassVar

from ..clock import perf_counter
from ..frameworks.base import Arguments, Inputs
from ..operation import Kernel
from ..threads import wait_until_idle
from ..warnings import BenchmarkWarning
from .contender import Contender, Role
from .graphs import Replayed
from .input_buffers import InputBuffers
from .timers import LOST, ArgumentSource, Sample, Timer

SETTLING_SECONDS = 0.16
"""The least warm-up on a benchmark's first workload, for a machine that was idle."""
WARM_CAP_SECONDS = 1.0
WINDOW_SECONDS = 0.01
STEADY = 0.015
"""Warm-up ends with a window that is no more than this much faster than the best before it."""

UNTIMED_MS, TIMED_MS = 0.5, 1.0
"""How long each part of a turn lasts, for a quick call."""
LEAST_UNTIMED, MOST_UNTIMED_MS = 4, 3.0
"""A call needs so many to get its caches and threads back, unless they would take longer."""
COLD_MS = 50.0
"""A slower call gets no untimed one, as what the last turn left in the caches no longer matters."""
MOST_CALLS, MOST_COLD_CALLS = 30, 16
PROBES, _SOUND_PROBES = 5, 2
WAKING_CALLS, WAKING_MS = 64, 6.0
"""JAX's threads have slept through the others' turns, and take this long to settle."""


@dataclass
class Calls:
    """How one contender is called. Times are in milliseconds for one call."""

    contender: Contender
    buffers: InputBuffers
    warmup: int = 0
    batch: int = 1
    sampled: int = 0
    dropped: int = 0
    latest_ms: float = 0.0
    """On the wall clock."""
    untimed_ms: float = 0.0
    """What the contender did before its latest call, such as the forward pass."""
    always_faults: bool = False
    """It asks for fresh pages on every call."""

    last_inputs: Inputs | None = None
    last_result: object = None
    """Of the last call that `keeping` made."""

    _last_framework: ClassVar[str] = "torch"
    """That of the process's latest turn, whose threads may still be spinning."""

    def turn(self) -> AbstractContextManager[Kernel]:
        if self.contender.framework.name != Calls._last_framework:
            Calls._last_framework = self.contender.framework.name
            wait_until_idle()
        return self.contender.turn()

    def arguments(self, count: int) -> list[Arguments]:
        _collect_if_due()
        taken = self.buffers.take(count)
        self.last_inputs = taken[-1]
        start = perf_counter()
        calls = [self.contender.arguments(inputs) for inputs in taken]
        self.untimed_ms = (perf_counter() - start) * 1e3 / count
        return calls

    def keeping(self, call: Kernel) -> Kernel:
        def kept(*args: object) -> None:
            # The last result's memory is free for this call, as it would be if none were kept.
            self.last_result = None
            self.last_result = call(*args)

        return kept

    @property
    def converts_ahead(self) -> bool:
        """Converting between two calls takes long enough for JAX's threads to fall asleep."""
        return self.contender.framework.name == "jax" and self.buffers.is_constant

    def source(self, calls: int) -> ArgumentSource:
        """For so many calls in a row, and the one more that an `EventTimer` makes."""
        if not self.converts_ahead:
            return self.arguments
        ready = iter(self.arguments(calls + 1))
        return lambda count: list(itertools.islice(ready, count))

    @property
    def call_ms(self) -> float:
        """What each call adds to a turn. A backward pass brings its forward pass."""
        return max(self.latest_ms + self.untimed_ms, 1e-3)

    @property
    def in_a_turn(self) -> tuple[int, int]:
        """How many untimed calls, and how many samples."""
        ms = self.call_ms
        timed = min(max(round(TIMED_MS / (ms * self.batch)), 1), MOST_CALLS)
        if ms > COLD_MS:
            return 0, timed
        if self.converts_ahead:
            return min(WAKING_CALLS, math.ceil(WAKING_MS / ms)) + 1, timed
        untimed = max(min(LEAST_UNTIMED, math.ceil(MOST_UNTIMED_MS / ms)), int(UNTIMED_MS / ms))
        return min(untimed, MOST_CALLS), timed


class Timing:
    """Contenders that share a timer and input buffers. The implementation is given first."""

    def __init__(
        self, timers: Sequence[Timer], contenders: Sequence[Contender], buffers: InputBuffers
    ) -> None:
        """The best timer comes first, and the wall timer last."""
        self.timer, self._timers = timers[0], timers
        self.buffers = buffers
        self.calls = {contender.role: Calls(contender, buffers) for contender in contenders}
        self.warnings: list[BenchmarkWarning] = []

    @property
    def name(self) -> str:
        """Of the timer, for a record. Only times with one name may be compared."""
        is_graph = any(isinstance(each.contender, Replayed) for each in self.calls.values())
        names = {"device": "graph", "events": "graph events"} if is_graph else {}
        return names.get(self.timer.name, self.timer.name)

    @property
    def on_wall(self) -> bool:
        return self.timer is self._timers[-1]

    def warm_up(self, count: int | None, least_seconds: float) -> None:
        """Make so many calls, or go on until the time is steady. Then settle timer and batches."""
        with _collector_off():
            # On the wall timer, with no delay queued: a first call may compile and synchronise.
            for calls in reversed(self.calls.values()):
                is_baseline = calls.contender.role is Role.BASELINE
                _warm_up(calls, self._timers[-1], count, 0.0 if is_baseline else least_seconds)
            for calls in self.calls.values():
                if isinstance(calls.contender, Replayed) and self.timer.name == "device":
                    with calls.turn():
                        calls.contender.require_whole(self.timer, self.buffers.take(1)[0])
            self._choose_batches()
            while not self.on_wall and self._gives_up_timer():
                self._choose_batches()

    def call(self, role: Role, untimed: int, timed: int, *, keep: bool = False) -> list[Sample]:
        """One contender alone. Some of the samples may be flawed.

        With `keep`, the result of the last timed call is left in its `Calls`.
        """
        calls = self.calls[role]
        timed = min(timed, MOST_COLD_CALLS) if self.timer.cold_cache else timed
        with _collector_off(), calls.turn() as call:
            arguments = calls.source(untimed + timed * (calls.batch + 1))
            for _ in range(untimed):
                call(*arguments(1)[0])
            # Keeping a result takes 0.1 µs, which only the wall clock sees.
            kept = 0 if not keep else 1 if self.on_wall else timed
            samples = self.timer.samples(call, arguments, calls.batch, timed - kept)
            samples += self.timer.samples(calls.keeping(call), arguments, calls.batch, kept)
        if self.on_wall:
            calls.latest_ms = min((sample.ms for sample in samples), default=calls.latest_ms)
        return samples

    @property
    def is_cold(self) -> bool:
        """Within a batch only the inputs are cold: weights and outputs stay in the cache."""
        return self.timer.cold_cache and all(each.batch == 1 for each in self.calls.values())

    def _choose_batches(self) -> None:
        batches = [self._batch_for(calls) for calls in self.calls.values()]
        if max(batches) <= 4 * min(batches):
            # Unlike batches would share the timer's cost unequally between like contenders.
            batches = [max(batches)] * len(batches)
        for calls, batch in zip(self.calls.values(), batches, strict=True):
            calls.batch = batch

    def _batch_for(self, calls: Calls) -> int:
        if not (least := self.timer.min_sample_ms):
            return 1
        times = []
        for _ in range(PROBES):
            (sample,) = self.call(calls.contender.role, 0, 1)
            if not sample.flaw:
                times.append(sample.ms)
                if sample.ms > 100 * least:
                    break
        wanted = math.ceil(least / statistics.median(times)) if times else PROBES
        return max(1, min(wanted, self.buffers.max_batch))

    def _gives_up_timer(self) -> bool:
        """For another one, if it cannot time a contender."""
        for role, calls in self.calls.items():
            if not (flaw := self._usual_flaw(calls)):
                continue
            if flaw == LOST:
                code, why = "timer_failed", f"the {self.timer.name} timer's {flaw}"
                self.timer = self._timers[self._timers.index(self.timer) + 1]
            else:
                code, why = "wall_timer", f"the {role.value} has no device time: {flaw}"
                self.timer = self._timers[-1]
            message = f"The {self.timer.name} timer was used, because {why}."
            self.warnings.append(BenchmarkWarning(code, message))
            return True
        return False

    def _usual_flaw(self, calls: Calls) -> str | None:
        """What keeps spoiling the samples, if anything."""
        votes: Counter[str | None] = Counter()
        while votes[None] < _SOUND_PROBES and max(votes.values(), default=0) < PROBES:
            (sample,) = self.call(calls.contender.role, 0, 1)
            votes[sample.flaw] += 1
        return None if votes[None] == _SOUND_PROBES else max(votes, key=votes.__getitem__)


def _warm_up(calls: Calls, wall: Timer, count: int | None, least_seconds: float) -> None:
    with calls.turn() as call:
        if count is None:
            _warm_until_steady(calls, wall, call, least_seconds)
        else:
            for _ in range(count):
                _warm_call(calls, wall, call)


def _warm_until_steady(calls: Calls, wall: Timer, call: Kernel, least_seconds: float) -> None:
    start = perf_counter()
    best = math.inf
    while (elapsed := perf_counter() - start) < WARM_CAP_SECONDS:
        window = [_warm_call(calls, wall, call)]
        while perf_counter() - start < elapsed + WINDOW_SECONDS:
            window.append(_warm_call(calls, wall, call))
        latest = statistics.median(window)
        if perf_counter() - start >= least_seconds and latest >= best * (1 - STEADY):
            return
        best = min(best, latest)


def _warm_call(calls: Calls, wall: Timer, call: Kernel) -> float:
    calls.warmup += 1
    calls.latest_ms = wall.samples(call, calls.arguments, 1, 1)[0].ms
    return calls.latest_ms


def _collect_if_due() -> None:
    """Between timed calls, so that tensors caught in reference cycles do not fill the memory."""
    if gc.get_count()[0] > gc.get_threshold()[0]:
        gc.collect(0)


@contextmanager
def _collector_off() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
