"""This process's threads, where Linux lists them: which are working, and when they have stopped."""

import ctypes
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

TASKS = "/proc/self/task"
_OMP_PAUSE_HARD = 2
_LONGEST_SPIN_SECONDS = 0.3
_SETTLING_SECONDS = 0.0003
_WORKING_SHARE = 0.25
"""Of the busiest thread's time."""

_restless: set[int] = set()
"""Threads that have outlasted a wait, and are not waited for again."""


def threads() -> list[int]:
    """It is read on every turn of a match, so without `Path`."""
    with suppress(OSError):
        return [int(name) for name in os.listdir(TASKS)]  # noqa: PTH208
    return []


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1


def wait_until_idle() -> None:
    """A pool's threads spin for milliseconds after their work, and would hinder another pool's."""
    deadline = time.monotonic() + _LONGEST_SPIN_SECONDS
    others = set(threads()) - _restless - {threading.get_native_id()}
    while running := set(filter(_is_running, others)):
        if time.monotonic() > deadline:
            _restless.update(running)
            return


def release_openmp() -> None:
    """End its threads, which start again when they are needed."""
    mapped = Path("/proc/self/maps").read_text(errors="replace") if threads() else ""
    for path in set(re.findall(r"(?m)/.*/libgomp[^/\n]*$", mapped)):
        with suppress(OSError, AttributeError):
            library = ctypes.CDLL(path)
            count = library.omp_get_max_threads()
            library.omp_pause_resource_all(_OMP_PAUSE_HARD)
            library.omp_set_num_threads(count)


def has_rivals() -> bool:
    """Whether a thread of another process is on a core, or waiting for one, just now."""
    # The scheduler counts a thread that has gone to sleep until its core next chooses one.
    time.sleep(_SETTLING_SECONDS)
    own = sum(map(_is_running, threads()))
    with suppress(OSError):
        return int(Path("/proc/loadavg").read_bytes().split()[3].partition(b"/")[0]) > own
    return True


def count_working(work: Callable[[], object]) -> int | None:
    """How many threads share the work, up to the number of cores."""
    release_openmp()
    wait_until_idle()
    before = _run_times()
    work()
    spent = [ns - before.get(thread, 0) for thread, ns in _run_times().items()]
    working = [ns for ns in spent if ns >= _WORKING_SHARE * max(spent)]
    return min(len(working), cores()) or None


def is_asleep(thread: int) -> bool:
    return _state(thread) == b"S"


def _is_running(thread: int) -> bool:
    return _state(thread) == b"R"


def _state(thread: int) -> bytes:
    """Empty if it has ended."""
    with suppress(OSError):
        return Path(f"{TASKS}/{thread}/stat").read_bytes().rpartition(b") ")[2][:1]
    return b""


def _run_times() -> dict[int, int]:
    """From each thread's own clock, since the figures in /proc move only at the system's tick."""
    times = {}
    for thread in threads():
        with suppress(OSError):
            times[thread] = time.clock_gettime_ns(~thread << 3 | 6)
    return times
