"""Warms up, chooses a timer, and samples the implementation and the baseline in pairs."""

import gc
import math
import random
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter

from .cautions import Caution
from .devices import Device
from .devices.timers import NO_WORK, Sample, Timer
from .feeds import NewValues, SameValues
from .operation import Kernel
from .sides import Side
from .stopping import reason_to_stop

WARM_SECONDS = 0.16
BASELINE_WARM_SECONDS = 0.02
WARM_CAP_SECONDS = 1.0
WINDOW_SECONDS = 0.02
STEADY = 0.03
"""Warm-up ends with a window that is no more than this much faster than the best before it."""

PROBES = 5
LEAD_IN_MS = 20
"""Quicker calls are sampled straight after an untimed one, where caches are meant to be warm."""


class TimerFailed(Exception):
    """The timer gives no usable samples."""


@dataclass
class Series:
    """One side's samples."""

    side: Side
    warmup: int = 0
    batch: int = 1
    dropped: int = 0
    latest_ms: float = 0.0
    samples: list[Sample] = field(default_factory=list)

    @property
    def lat(self) -> list[float]:
        return [sample.lat for sample in self.samples]

    @property
    def wall(self) -> list[float]:
        return [sample.wall for sample in self.samples]


class Timing:
    """One measurement. `series` holds the implementation's, then the baseline's if there is one."""

    def __init__(
        self, device: Device, timer: Timer, sides: Sequence[Side], feed: SameValues | NewValues
    ) -> None:
        self._device, self.timer, self.feed = device, timer, feed
        self.series = [Series(side) for side in sides]
        self.stopped = ""
        self.cautions: list[Caution] = []

    def run(self, reps: int | None, warmup: int | None) -> None:
        wall = self._device.wall_timer()
        with _collector_off():
            # On the wall timer, with no delay queued: a first call may compile and synchronise.
            for series in reversed(self.series):
                self._warm_up(series, wall, warmup)
            if self.timer.min_sample_ms or self.timer.name != wall.name:
                self._calibrate(wall)
            findings = self._device.watch()
            self._sample(reps)
        self.cautions += findings()

    def _take(self, series: Series, timer: Timer, batch: int) -> Sample:
        _collect_if_due()
        with series.side.turn() as call:
            if not timer.cold_cache and series.latest_ms < LEAD_IN_MS:
                # The other side has left its data in the caches, and may have let threads sleep.
                call(*self.feed(1)[0])
            sample = timer.sample(call, self.feed, batch)
        series.latest_ms = sample.wall
        return sample

    def _warm_call(self, series: Series, wall: Timer, call: Kernel) -> float:
        _collect_if_due()
        series.warmup += 1
        series.latest_ms = wall.sample(call, self.feed, 1).wall
        return series.latest_ms

    def _warm_up(self, series: Series, wall: Timer, calls: int | None) -> None:
        with series.side.turn() as call:
            if calls is not None:
                for _ in range(calls):
                    self._warm_call(series, wall, call)
                return
            least = BASELINE_WARM_SECONDS if series.side.is_baseline else WARM_SECONDS
            start, best = perf_counter(), math.inf
            while (elapsed := perf_counter() - start) < WARM_CAP_SECONDS:
                window = [self._warm_call(series, wall, call)]
                while perf_counter() - start < elapsed + WINDOW_SECONDS:
                    window.append(self._warm_call(series, wall, call))
                latest = statistics.median(window)
                if perf_counter() - start >= least and latest >= best * (1 - STEADY):
                    return
                best = min(best, latest)

    def _calibrate(self, wall: Timer) -> None:
        """Choose the batches, and give up events if they would mislead for either side."""
        batches = [self._batch_for(series) for series in self.series]
        if max(batches) <= 4 * min(batches):
            # Unlike batches would share the timer's cost unequally between sides that are alike.
            batches = [max(batches)] * len(batches)
        for series, batch in zip(self.series, batches, strict=True):
            series.batch = batch
        if self.timer.name == wall.name:
            return
        for series in self.series:
            if flaw := self._flaw(series):
                who = "the baseline" if series.side.is_baseline else "the implementation"
                message = f"Times are wall times, because events cannot time {who}: {flaw}."
                self.cautions.append(Caution("wall_timer", message))
                self.timer = wall
                for each in self.series:
                    each.batch = 1
                return

    def _batch_for(self, series: Series) -> int:
        least, times = self.timer.min_sample_ms, []
        for _ in range(PROBES):
            if (sample := self._take(series, self.timer, 1)).valid:
                times.append(sample.lat)
            if times and times[-1] > 100 * least:
                break
        wanted = math.ceil(least / statistics.median(times)) if times else PROBES
        return max(1, min(wanted, self.feed.max_batch))

    def _flaw(self, series: Series) -> str | None:
        """What is wrong with most samples, if anything."""
        votes: Counter[str | None] = Counter()
        while max(votes.values(), default=0) < PROBES:
            sample = self._take(series, self.timer, series.batch)
            votes[sample.flaw or (None if sample.valid else NO_WORK)] += 1
        return votes.most_common(1)[0][0]

    def _sample(self, reps: int | None) -> None:
        ours, *others = self.series
        times: list[list[float]] = [[] for _ in self.series]
        start, lost = perf_counter(), 0
        for order in _orders(len(self.series)):
            taken = {i: self._take(self.series[i], self.timer, self.series[i].batch) for i in order}
            if not all(sample.valid for sample in taken.values()):
                for i, sample in taken.items():
                    self.series[i].dropped += not sample.valid
                if (lost := lost + 1) > 50 + 10 * len(ours.samples):
                    raise TimerFailed(f"the {self.timer.name} timer gave {lost} unusable samples")
                continue
            for i, sample in taken.items():
                self.series[i].samples.append(sample)
                times[i].append(sample.lat)
            seconds = perf_counter() - start
            if reason := reason_to_stop(times[0], times[1] if others else None, seconds, reps):
                self.stopped = reason
                return


def _orders(sides: int) -> Iterator[list[int]]:
    """Who goes first is random, and evens out over every four pairs."""
    chance, forward = random.Random(), list(range(sides))
    while True:
        yield from chance.sample([forward, forward[::-1]] * 2, 4)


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
