"""Ending every process that a job started, including those that left its session."""

import contextlib
import os
import signal
from collections.abc import Collection

MARK = "SITE_BUILDER_JOB"
"""A variable that every process of one command inherits, with a value of that command's own."""
_PASSES = 50


def end_tree(leader: int | None, mark: str, older: Collection[int] = ()) -> None:
    """End the leader's session, what carries the mark, and their descendants.

    SIGKILL is the one signal that also ends a process which has been stopped.
    """
    ended: set[int] = set()
    for _ in range(_PASSES):
        members = _members(leader, mark, older) - ended
        if not members:
            break
        for pid in members:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        ended |= members
    if leader:
        with contextlib.suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _members(leader: int | None, mark: str, older: Collection[int]) -> set[int]:
    # The watchdog starts beside a benchmark, and seldom gets this far.
    import psutil

    members = set()
    parents = {}
    for pid in psutil.pids():
        if pid in older:
            continue
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            parents[pid] = process.ppid()
            if os.getsid(pid) == leader or process.environ().get(MARK) == mark:
                members.add(pid)
    while True:
        children = {pid for pid, parent in parents.items() if parent in members}
        if children <= members:
            return members
        members |= children
