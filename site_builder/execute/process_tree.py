"""Ending every process that a job started, including those that left its session.

Run as a script, this is the watchdog: it reads what is running from its standard input, and ends
all of it when that closes, as it does even when the builder is killed outright.
"""

import contextlib
import json
import os
import shutil
import signal
import sys
from collections.abc import Collection

MARK = "SITE_BUILDER_JOB"
_PASSES = 50


def end_tree(leader: int | None, mark: str, older: Collection[int] = ()) -> None:
    """End the leader's session, what carries the mark, and their descendants."""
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
    import psutil

    members, parents = set(), {}
    for pid in psutil.pids():
        if pid in older:
            continue
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            parents[pid] = process.ppid()
            if os.getsid(pid) == leader or process.environ().get(MARK) == mark:
                members.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in members} - members:
        members |= children
    return members


def _watch() -> None:
    running: dict[str, int | None] = {}
    folders: set[str] = set()
    for line in sys.stdin:
        if not line.endswith("\n"):
            break
        action, name, leader = json.loads(line)
        if action == "run":
            running[name] = leader
        elif action == "folder":
            folders.add(name)
        else:
            running.pop(name, None)
            folders.discard(name)
    for mark, leader in running.items():
        end_tree(leader, mark)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch()
