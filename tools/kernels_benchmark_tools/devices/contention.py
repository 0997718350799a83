"""What got in the way of this process over a short span: other work, and page faults."""

import resource
from contextlib import suppress
from dataclasses import dataclass

from ..clock import perf_counter_ns, process_time_ns
from ..threads import TASKS, cores, has_rivals, threads


@dataclass(frozen=True)
class Contention:
    """Times are in nanoseconds. The waiting stays at zero on systems other than Linux."""

    at: int
    running: int
    waiting: int
    faults: int
    sleeps: int

    @classmethod
    def now(cls) -> "Contention":
        waiting = 0
        # A thread may end while it is being read.
        with suppress(OSError):
            for thread in threads():
                with open(f"{TASKS}/{thread}/schedstat", "rb", buffering=0) as file:  # noqa: PTH123
                    waiting += int(file.read(100).split()[1])
        usage = resource.getrusage(resource.RUSAGE_SELF)
        faults = usage.ru_minflt + usage.ru_majflt
        return cls(perf_counter_ns(), process_time_ns(), waiting, faults, usage.ru_nvcsw)

    def share_lost_since(self, start: "Contention") -> float:
        """For which other work kept its threads from a core. Ask as soon as the span has ended."""
        elapsed = self.at - start.at
        # A process with more threads than cores waits for itself, which is its own doing.
        left_to_others = cores() * elapsed - (self.running - start.running)
        lost = max(0, min(self.waiting - start.waiting, left_to_others)) / elapsed
        # Threads that sleep and wake each other, as JAX's do, also wait on an idle machine.
        is_own_doing = lost and self.sleeps > start.sleeps and not has_rivals()
        return 0.0 if is_own_doing else lost
