"""What got in the way of this process over a short span: other work, and page faults."""

import os
import resource
from contextlib import suppress
from dataclasses import dataclass

from ..clock import perf_counter_ns, process_time_ns

_THREADS = "/proc/self/task"


@dataclass(frozen=True)
class Contention:
    """Times are in nanoseconds. The waiting stays at zero on systems other than Linux."""

    at: int
    running: int
    waiting: int
    faults: int

    @classmethod
    def now(cls) -> "Contention":
        waiting = 0
        # A thread may end while it is being read.
        with suppress(OSError):
            for thread in threads():
                with open(f"{_THREADS}/{thread}/schedstat", "rb", buffering=0) as file:  # noqa: PTH123
                    waiting += int(file.read(100).split()[1])
        usage = resource.getrusage(resource.RUSAGE_SELF)
        faults = usage.ru_minflt + usage.ru_majflt
        return cls(perf_counter_ns(), process_time_ns(), waiting, faults)

    def share_lost_since(self, start: "Contention") -> float:
        """For which its threads waited for a core."""
        elapsed = self.at - start.at
        # A process with more threads than cores waits for itself, which is its own doing.
        left_to_others = _cores() * elapsed - (self.running - start.running)
        return max(0, min(self.waiting - start.waiting, left_to_others)) / elapsed


def threads() -> list[int]:
    """This process's, where the system lists them. It is read on every turn, so without `Path`."""
    with suppress(OSError):
        return [int(name) for name in os.listdir(_THREADS)]  # noqa: PTH208
    return []


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
