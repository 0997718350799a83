"""Warms contenders up, chooses their timer, and samples them in pairs or alone."""

import gc
import itertools
import math
import random
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import ClassVar

from ..clock import perf_counter
from ..frameworks.base import Arguments
from ..operation import Kernel
from ..threads import wait_until_idle
from ..warnings import BenchmarkWarning
from . import stats
from .contender import Contender, Role
from .input_buffers import InputBuffers
from .stopping import reason_to_stop
from .timers import NO_WORK, ArgumentSource, Sample, Timer

WARM_SECONDS = {Role.IMPLEMENTATION: 0.16, Role.BASELINE: 0.02}
WARM_CAP_SECONDS = 1.0
WINDOW_SECONDS = 0.02
STEADY = 0.03
"""Warm-up ends with a window that is no more than this much faster than the best before it."""

PROBES = 5
LEAD_IN_MS = 20
"""Quicker calls are sampled straight after an untimed one, where caches are meant to be warm."""
WAKING_CALLS, WAKING_MS = 64, 6.0
"""JAX's threads have slept through the others' turns, and take this long to settle."""


class TimerFailed(Exception):
    """The timer gives no usable samples."""


@dataclass
class Series:
    """One contender's samples, in milliseconds for one call."""

    contender: Contender
    buffers: InputBuffers
    warmup: int = 0
    batch: int = 1
    dropped: int = 0
    latest_ms: float = 0.0
    untimed_ms: float = 0.0
    """What the contender did before its latest call, such as the forward pass."""
    lat: list[float] = field(default_factory=list)
    wall: list[float] = field(default_factory=list)

    _last_framework: ClassVar[str] = "torch"
    """That of the process's latest turn, whose threads may still be spinning."""

    def turn(self) -> AbstractContextManager[Kernel]:
        if self.contender.framework.name != Series._last_framework:
            Series._last_framework = self.contender.framework.name
            wait_until_idle()
        return self.contender.turn()

    def arguments(self, count: int) -> list[Arguments]:
        taken = self.buffers.take(count)
        start = perf_counter()
        calls = [self.contender.arguments(inputs) for inputs in taken]
        self.untimed_ms = (perf_counter() - start) * 1e3 / count
        return calls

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
    def lead_in(self) -> int:
        """The untimed calls before a sample."""
        if self.latest_ms >= LEAD_IN_MS:
            return 0
        affordable = math.ceil(WAKING_MS / max(self.latest_ms, 1e-3))
        return min(WAKING_CALLS, affordable) if self.converts_ahead else 1


class Timing:
    """Contenders that share a timer and input buffers. The implementation is given first."""

    def __init__(
        self, timer: Timer, contenders: Sequence[Contender], buffers: InputBuffers
    ) -> None:
        self.timer = timer
        self.buffers = buffers
        self.series = {contender.role: Series(contender, buffers) for contender in contenders}
        self.stopped = ""
        self.warnings: list[BenchmarkWarning] = []

    def warm_up(self, wall: Timer, calls: int | None) -> None:
        """Make so many calls, or go on until the time is steady. Then settle timer and batches."""
        with _collector_off():
            # On the wall timer, with no delay queued: a first call may compile and synchronise.
            for series in reversed(self.series.values()):
                _warm_up(series, wall, calls)
            on_events = self.timer.name != wall.name
            if on_events or self.timer.min_sample_ms:
                self._choose_batches()
            if on_events:
                self._give_up_misleading_events(wall)

    def sample(self, reps: int | None) -> None:
        """Add rounds of one sample each until there are `reps`, or else until there are enough."""
        everyone = list(self.series.values())
        times = everyone[0].lat
        baseline_times = everyone[1].lat if len(everyone) > 1 else None
        start = perf_counter()
        lost = 0
        with _collector_off():
            for order in _orders(everyone):
                if not self._add_round(order):
                    lost += 1
                    if lost > 50 + 10 * len(times):
                        name = self.timer.name
                        raise TimerFailed(f"the {name} timer gave {lost} unusable samples")
                    continue
                if reason := reason_to_stop(times, baseline_times, perf_counter() - start, reps):
                    self.stopped = reason
                    return

    def take_turn(self, role: Role, untimed: int, timed: int) -> list[Sample]:
        """One contender alone. The samples, valid or not, are the caller's and join no series."""
        series = self.series[role]
        samples = []
        with _collector_off(), series.turn() as call:
            if timed and series.converts_ahead:
                untimed = max(untimed, series.lead_in)
            arguments = series.source(untimed + timed * (series.batch + 1))
            for _ in range(untimed):
                _collect_if_due()
                call(*arguments(1)[0])
            for _ in range(timed):
                _collect_if_due()
                samples.append(self.timer.sample(call, arguments, series.batch))
        return samples

    @property
    def is_cold(self) -> bool:
        """Within a batch only the inputs are cold: weights and outputs stay in the cache."""
        return self.timer.cold_cache and all(each.batch == 1 for each in self.series.values())

    def speedup(self) -> stats.Speedup | None:
        """None without a baseline."""
        if Role.BASELINE not in self.series:
            return None
        return stats.speedup(self.series[Role.IMPLEMENTATION].lat, self.series[Role.BASELINE].lat)

    def _add_round(self, order: Sequence[Series]) -> bool:
        """One bad sample costs the whole round, so that the series stay paired."""
        taken = [(series, self._take(series, series.batch)) for series in order]
        spoiled = [series for series, sample in taken if not sample.valid]
        for series in spoiled:
            series.dropped += 1
        if spoiled:
            return False
        for series, sample in taken:
            series.lat.append(sample.lat)
            series.wall.append(sample.wall)
        return True

    def _take(self, series: Series, batch: int) -> Sample:
        _collect_if_due()
        with series.turn() as call:
            # The other has left its data in the caches, and may have let threads sleep.
            lead_in = 0 if self.timer.cold_cache else series.lead_in
            arguments = series.source(lead_in + batch)
            for _ in range(lead_in):
                call(*arguments(1)[0])
            sample = self.timer.sample(call, arguments, batch)
        series.latest_ms = sample.wall
        return sample

    def _choose_batches(self) -> None:
        batches = [self._batch_for(series) for series in self.series.values()]
        if max(batches) <= 4 * min(batches):
            # Unlike batches would share the timer's cost unequally between like contenders.
            batches = [max(batches)] * len(batches)
        for series, batch in zip(self.series.values(), batches, strict=True):
            series.batch = batch

    def _batch_for(self, series: Series) -> int:
        least = self.timer.min_sample_ms
        times = []
        for _ in range(PROBES):
            sample = self._take(series, 1)
            if sample.valid:
                times.append(sample.lat)
                if sample.lat > 100 * least:
                    break
        wanted = math.ceil(least / statistics.median(times)) if times else PROBES
        return max(1, min(wanted, self.buffers.max_batch))

    def _give_up_misleading_events(self, wall: Timer) -> None:
        for role, series in self.series.items():
            if flaw := self._usual_flaw(series):
                message = f"Times are wall times, because events cannot time the {role.value}"
                self.warnings.append(BenchmarkWarning("wall_timer", f"{message}: {flaw}."))
                self.timer = wall
                for each in self.series.values():
                    each.batch = 1
                return

    def _usual_flaw(self, series: Series) -> str | None:
        """What is wrong with most samples, if anything."""
        votes: Counter[str | None] = Counter()
        while max(votes.values(), default=0) < PROBES:
            sample = self._take(series, series.batch)
            flaw = sample.flaw
            if flaw is None and not sample.valid:
                flaw = NO_WORK
            votes[flaw] += 1
        return max(votes, key=votes.__getitem__)


def _warm_up(series: Series, wall: Timer, calls: int | None) -> None:
    with series.turn() as call:
        if calls is None:
            _warm_until_steady(series, wall, call)
        else:
            for _ in range(calls):
                _warm_call(series, wall, call)


def _warm_until_steady(series: Series, wall: Timer, call: Kernel) -> None:
    least_seconds = WARM_SECONDS[series.contender.role]
    start = perf_counter()
    best = math.inf
    while (elapsed := perf_counter() - start) < WARM_CAP_SECONDS:
        window = [_warm_call(series, wall, call)]
        while perf_counter() - start < elapsed + WINDOW_SECONDS:
            window.append(_warm_call(series, wall, call))
        latest = statistics.median(window)
        if perf_counter() - start >= least_seconds and latest >= best * (1 - STEADY):
            return
        best = min(best, latest)


def _warm_call(series: Series, wall: Timer, call: Kernel) -> float:
    _collect_if_due()
    series.warmup += 1
    series.latest_ms = wall.sample(call, series.arguments, 1).wall
    return series.latest_ms


def _orders(forward: list[Series]) -> Iterator[list[Series]]:
    """Who goes first is random, and evens out over every four pairs."""
    chance = random.Random()
    backward = forward[::-1]
    while True:
        yield from chance.sample([forward, forward, backward, backward], 4)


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
