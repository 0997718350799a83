"""The device's own timestamps, from the start of a call's first kernel to the end of its last.

Each call is queued as: a flush, a long spin that hides its launches, the call, and a short spin.
Work belongs to the call if it was launched between the two spins, whenever and wherever it ran.
Correlation ids give that order, as they count the launches of all the process's threads.
"""

import math
import re
import statistics
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from .timers import (
    LOST,
    MAX_DELAY_MS,
    NO_WORK,
    OTHER_STREAM,
    SLOW_HOST,
    WAITS,
    ArgumentSource,
    Sample,
    Timer,
    WallTimer,
)

_SPIN = "spin_kernel"
_MOST_MARK_NS, _LEAST_DELAY_NS = 10_000, 50_000
_LEAST_DELAY_MS = 0.25
_SPARE_KERNELS = 8
"""A profile can lose its first kernels, so it begins with some that do not matter."""
_RECENT_TURNS = 8
_API_CALL = re.compile(r"cu|hip")
_KERNEL_LAUNCH = re.compile(r"Launch\w*Kernel")
_TRANSFER = re.compile(r"Mem(cpy|set)")
_NOT_WORK = re.compile(r"(Context|Event|Stream) Sync|Stream Wait Event")


class Activity(NamedTuple):
    """A call of the driver on the host, or the work on the device that has the same id."""

    name: str
    on_device: bool
    correlation: int
    start_ns: int
    end_ns: int


Trace = Callable[[Callable[[], None]], list[Activity]]
"""Runs a function under the profiler."""


class TracedCall(NamedTuple):
    sample: Sample
    delay_ns: int = 0
    launch_ms: float = 0.0
    """How long the host took to queue it all."""


class TimestampTimer(Timer):
    """`spin(ms)` keeps the device busy for so long, and gives the cycles that this takes."""

    name = "device"
    cold_cache = True
    launch_hidden = True

    def __init__(self, wall: WallTimer, spin: Callable[[float], int], trace: Trace) -> None:
        self._wall, self._spin, self._trace = wall, spin, trace
        self._launch_ms = deque([0.0], maxlen=_RECENT_TURNS)

    def samples(
        self, call: Callable[..., object], arguments: ArgumentSource, batch: int, count: int
    ) -> list[Sample]:
        if not count:
            return []
        delay_ms = min(2 * max(self._launch_ms) + _LEAST_DELAY_MS, MAX_DELAY_MS)
        cycles = []

        def work() -> None:
            for _ in range(_SPARE_KERNELS):
                self._spin(0)
            for _ in range(count):
                (args,) = arguments(1)
                # Otherwise work that the last call left on another stream would run into this one.
                self._wall.synchronize()
                self._wall.flush()
                cycles.append(self._spin(delay_ms))
                call(*args)
                self._spin(0)
            self._wall.synchronize()

        calls = split_calls(self._trace(work), count)
        if not any(each.sample.flaw == WAITS for each in calls):
            self._launch_ms.append(statistics.median(each.launch_ms for each in calls))
        return [replace(c.sample, mhz=1e3 * cycles[0] / (c.delay_ns or math.inf)) for c in calls]

    def typical(self, times: Sequence[float]) -> float:
        """The mean of the middle half. A median would move in whole ticks of the device's clock."""
        quarter = len(times) // 4
        if not quarter:
            return statistics.median(times)
        return statistics.fmean(sorted(times)[quarter:-quarter])


def split_calls(activities: Iterable[Activity], count: int) -> list[TracedCall]:
    """The `count` calls of one profile."""
    ordered = sorted(activities, key=lambda each: (each.correlation, each.start_ns))
    work = [each for each in ordered if each.on_device and not _NOT_WORK.fullmatch(each.name)]
    on_host = [each for each in ordered if not each.on_device and _API_CALL.match(each.name)]
    # A call may spin too, but only a delay comes straight after the flush.
    spins = [n for n, each in enumerate(work) if n and _spin_ns(each) > _LEAST_DELAY_NS]
    delays = [n for n in spins if work[n - 1].name == work[spins[0] - 1].name]
    if len(delays) != count:
        return [TracedCall(Sample(math.nan, LOST))] * count
    ends = [*delays[1:], len(work)]
    calls = [_call(work[start:end], on_host) for start, end in zip(delays, ends, strict=True)]
    # A graph's kernels have one launch between them, so only their number shows a lost one.
    usual = statistics.median_high(each.sample.kernels for each in calls)
    return [
        each._replace(sample=replace(each.sample, flaw=LOST))
        if each.sample.kernels < usual
        else each
        for each in calls
    ]


def _call(work: list[Activity], on_host: list[Activity]) -> TracedCall:
    """`work` begins with the call's delay, and goes on until the next one."""
    delay = work[0]
    closing = [n for n, each in enumerate(work) if 0 < _spin_ns(each) < _MOST_MARK_NS]
    if not closing:
        return TracedCall(Sample(math.nan, LOST))
    own, mark = work[1 : closing[-1]], work[closing[-1]]
    made = [each for each in on_host if delay.correlation <= each.correlation <= mark.correlation]
    launches = {each.correlation: each for each in made}
    seen = {each.correlation for each in work if each.end_ns > each.start_ns > 0}
    expected = {each.correlation for each in made if _KERNEL_LAUNCH.search(each.name)}
    expected.update(each.correlation for each in own)
    if not expected <= seen or not {delay.correlation, mark.correlation} <= launches.keys():
        return TracedCall(Sample(math.nan, LOST))
    if not own:
        return TracedCall(Sample(0.0, NO_WORK))
    # Not every way to launch is traced, and the mark was launched later still.
    last = launches.get(own[-1].correlation, launches[mark.correlation])
    launch_ns = last.end_ns - launches[delay.correlation].start_ns
    delay_ns = delay.end_ns - delay.start_ns
    start, end = min(each.start_ns for each in own), max(each.end_ns for each in own)
    flaw = None
    # The host's clock and the device's may disagree, so no time is compared across the two.
    if any("Synchronize" in each.name and each.correlation < last.correlation for each in made):
        flaw = WAITS
    elif launch_ns > delay_ns:
        flaw = SLOW_HOST
    elif start < delay.end_ns - delay_ns // 50:
        flaw = OTHER_STREAM
    kernels = sum(not _TRANSFER.match(each.name) for each in own)
    return TracedCall(Sample((end - start) / 1e6, flaw, kernels), delay_ns, launch_ns / 1e6)


def _spin_ns(activity: Activity) -> int:
    """0 for any other work."""
    return activity.end_ns - activity.start_ns if _SPIN in activity.name else 0
