"""How much of a short span this process's threads spent waiting for a core that other work had."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_THREADS = Path("/proc/self/task")


@dataclass(frozen=True)
class Contention:
    """Counters in nanoseconds. The waiting stays at zero on systems other than Linux."""

    at: int
    running: int
    waiting: int

    @classmethod
    def now(cls) -> "Contention":
        waiting = 0
        # A thread may end while it is being read.
        with suppress(OSError):
            for thread in _THREADS.iterdir():
                waiting += int((thread / "schedstat").read_bytes().split()[1])
        return cls(time.monotonic_ns(), time.process_time_ns(), waiting)

    def share_lost_since(self, start: "Contention") -> float:
        elapsed = self.at - start.at
        # A process with more threads than cores waits for itself, which is its own doing.
        left_to_others = _cores() * elapsed - (self.running - start.running)
        return max(0, min(self.waiting - start.waiting, left_to_others)) / elapsed


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
