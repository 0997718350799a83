"""Tries a card's timer on work whose length the host's clock can vouch for.

A pass is kept in the user's cache, for each card, driver and torch. A failure is not kept, since
other work on the card may have caused it.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..caller import user_cache
from ..errors import describe
from ..timing.timers import Sample, Timer, WallTimer, no_arguments

_VERSION = 1
_SAMPLES, _TRIES = 7, 2
_SHORT_MS, _LONG_MS, _LENGTH_SHARE = 1.0, 5.0, 0.05
_COPIES, _COPY_FACTOR = 20, 1.5
"""A lone copy can leave its last writes in the cache, and so beat the memory's bandwidth."""
_BRIEF_MS, _EVENT_SHARE, _EVENT_MS = 0.1, 0.05, 0.01

_known: dict[Path, str | None] = {}


class KnownWork(NamedTuple):
    wall: WallTimer
    new_copy: Callable[[], Callable[[], object]]
    """Gives a copy that is larger than the cache."""
    spin: Callable[[float], object] | None
    """It takes about so many milliseconds."""
    events: Timer | None
    """For a timer that counts kernels: the events to set beside it, if they have passed."""


class _Unreadable(Exception):
    pass


def fault_of(timer: Timer, work: KnownWork, machine: object) -> str | None:
    """Why the timer must not be used. `machine` is all that a pass depends on."""
    name = hashlib.sha256(repr([_VERSION, machine]).encode()).hexdigest()[:16]
    path = user_cache() / "timers" / f"{timer.name}-{name}.passed"
    if path not in _known:
        _known[path] = None if path.exists() else _tried(timer, work)
        if _known[path] is None:
            # Without a cache to write to, the next process tests it again.
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
    return _known[path]


def _tried(timer: Timer, work: KnownWork) -> str | None:
    for _ in range(_TRIES):
        try:
            fault = next(_faults(timer, work), None)
        except _Unreadable as flaw:
            fault = f"on work of known length, {flaw}"
        except Exception as error:  # noqa: BLE001 - profilers fail by driver, permission and more
            fault = describe(error)
        if fault is None:
            break
    return fault


def _faults(timer: Timer, work: KnownWork) -> Iterator[str]:
    if work.spin:
        short, long = partial(work.spin, _SHORT_MS), partial(work.spin, _LONG_MS)
        true = _quickest(work.wall, long).ms - _quickest(work.wall, short).ms
        read = _quickest(timer, long).ms - _quickest(timer, short).ms
        if not math.isclose(read, true, rel_tol=_LENGTH_SHARE):
            yield f"it read {read:.3g} ms for work of {true:.3g} ms"
    copy = work.new_copy()
    true = _quickest(work.wall, copy, _COPIES).ms
    read = _quickest(timer, copy).ms
    if not true / _COPY_FACTOR <= read <= true * _COPY_FACTOR:
        yield f"it read {read:.3g} ms for a copy that takes {true:.3g} ms at the measured bandwidth"
    if timer.name == "device" and (spin := work.spin):
        brief = partial(spin, _BRIEF_MS)
        if (counted := _quickest(timer, lambda: [brief() for _ in range(3)]).kernels) != 3:
            yield f"it counted {counted} kernels in a call of 3"
        if work.events:
            read, true = _quickest(timer, brief).ms, _quickest(work.events, brief).ms
            if not math.isclose(read, true, rel_tol=_EVENT_SHARE, abs_tol=_EVENT_MS):
                yield f"it read {read:.3g} ms where events read {true:.3g} ms"


def _quickest(timer: Timer, call: Callable[[], object], batch: int = 1) -> Sample:
    """Other work can lengthen a sample, but cannot shorten one."""
    call()
    samples = timer.samples(call, no_arguments, batch, _SAMPLES)
    if sound := [each for each in samples if not each.flaw]:
        return min(sound, key=lambda each: each.ms)
    raise _Unreadable(Counter(each.flaw for each in samples).most_common(1)[0][0])
