"""The limit on CPU time that a container sets through Linux's control groups."""

import contextlib
import math
from pathlib import Path

GROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def cpu_quota() -> float:
    """In cores: the tightest of this process's group and its ancestors. Infinite if none is set."""
    quotas = [math.inf]
    for line in _words(MEMBERSHIP):
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        # Version 2 has one tree, and version 1 a tree for each set of controllers.
        quotas += [_quota_of(GROUPS / controllers / each) for each in (group, *group.parents)]
    return min(quotas)


def _quota_of(group: Path) -> float:
    old = _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
    limit = _words(group / "cpu.max") or old
    if len(limit) != 2 or not all(word.isdigit() for word in limit):
        return math.inf
    return round(int(limit[0]) / int(limit[1]), 2)


def _words(path: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace").split()
    return []
