"""What the operating system says about the processor."""

import os
import platform
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..clock import perf_counter, process_time_ns
from ..warnings import BenchmarkWarning

_BUSY_CORES = 0.3
_BUSY_SHARE = 0.15
_MIN_SECONDS = 0.15
"""The kernel counts in ticks of 10 ms, too coarse for a shorter span."""


@cache
def cpu_name() -> str:
    if match := re.search(r"(?m)^model name\s*:\s*(.+)$", _read("/proc/cpuinfo")):
        return match[1].strip()
    if sys.platform == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        if name := subprocess.run(command, capture_output=True, text=True).stdout.strip():
            return name
    return platform.machine()


def free_bytes() -> int | None:
    """The memory that this process could still take, where Linux says."""
    available = re.search(r"MemAvailable:\s*(\d+) kB", _read("/proc/meminfo"))
    if not available:
        return None
    free = 1024 * int(available[1])
    limit = _read("/sys/fs/cgroup/memory.max").strip()
    used = re.search(r"(?m)^anon (\d+)", _read("/sys/fs/cgroup/memory.stat"))
    return min(free, int(limit) - int(used[1])) if limit.isdigit() and used else free


def own_bytes(field: str, file: str = "status") -> int | None:
    """A size that Linux gives for this process, such as `VmRSS`."""
    found = re.search(rf"(?m)^{field}:\s*(\d+) kB", _read(f"/proc/self/{file}"))
    return 1024 * int(found[1]) if found else None


@dataclass(frozen=True)
class Load:
    """Counters since boot. They stay at zero on systems other than Linux."""

    at: float
    cores: int
    busy_seconds: float
    own_seconds: float
    throttled_periods: int

    @classmethod
    def now(cls) -> "Load":
        allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
        ticks = 0
        for core, counts in re.findall(r"(?m)^cpu(\d+) (.+)$", _read("/proc/stat")):
            if int(core) in allowed:
                user, nice, system, _idle, _waiting, *interrupts_and_steal = counts.split()[:8]
                ticks += sum(map(int, [user, nice, system, *interrupts_and_steal]))
        throttled = re.search(r"nr_throttled (\d+)", _read("/sys/fs/cgroup/cpu.stat"))
        return cls(
            at=perf_counter(),
            cores=len(allowed),
            busy_seconds=ticks / os.sysconf("SC_CLK_TCK") if ticks else 0.0,
            own_seconds=process_time_ns() / 1e9,
            throttled_periods=int(throttled[1]) if throttled else 0,
        )

    def warnings_since(self, start: "Load") -> list[BenchmarkWarning]:
        warnings = []
        seconds = self.at - start.at
        others = (self.busy_seconds - start.busy_seconds) - (self.own_seconds - start.own_seconds)
        tolerated_cores = max(_BUSY_CORES, _BUSY_SHARE * self.cores)
        if seconds >= _MIN_SECONDS and others / seconds > tolerated_cores:
            message = f"Other work used {others / seconds:.1f} of {self.cores} cores."
            warnings.append(BenchmarkWarning("busy_device", message))
        if self.throttled_periods > start.throttled_periods:
            warnings.append(BenchmarkWarning("throttled", "The container ran into its CPU quota."))
        return warnings


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""
