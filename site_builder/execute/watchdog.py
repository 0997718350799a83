"""Ending every process that a job started, including those that left its session.

The watchdog outlives the builder just long enough to do so, however the builder ends. It reads
from its standard input what there is to clean up, and acts when that closes, as it does even when
the builder is killed outright. It has a session of its own, so no signal for a job reaches it.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Collection
from pathlib import Path

MARK = "SITE_BUILDER_JOB"
"""A variable that every process of one command inherits, with a value of that command's own."""
_PASSES = 50


class Watchdog:
    """The builder's end of the pipe. The process starts when it is first needed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def guard(self, mark_or_folder: str | Path, leader: int | None = None) -> None:
        self._send("guard", mark_or_folder, leader)

    def forget(self, mark_or_folder: str | Path) -> None:
        self._send("forget", mark_or_folder, None)

    def _send(self, action: str, subject: str | Path, leader: int | None) -> None:
        name = str(subject)
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = _start()
            if self._process.stdin:
                self._process.stdin.write(json.dumps([action, name, leader]).encode() + b"\n")


WATCHDOG = Watchdog()


def end_tree(leader: int | None, mark: str, older: Collection[int] = ()) -> None:
    """End the leader's session, what carries the mark, and their descendants.

    SIGKILL is the one signal that also ends a process which has been stopped.
    """
    # The watchdog starts beside a benchmark, and seldom gets this far.
    import psutil

    ended: set[int] = set()
    listed: set[int] = set()
    for _ in range(_PASSES):
        before, listed = listed, set(psutil.pids()).difference(older)
        members = _members(listed, leader, mark) - ended
        # One that forks and ends during a pass leaves a child that only the next pass lists.
        if not members and listed <= before:
            break
        for pid in members:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        ended |= members
    if leader:
        with contextlib.suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _members(pids: set[int], leader: int | None, mark: str) -> set[int]:
    import psutil

    members = set()
    parents = {}
    for pid in pids:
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


def _start() -> "subprocess.Popen[bytes]":
    import psutil

    # On another machine, it is not installed in the Python that runs us.
    found = {"PYTHONPATH": str(Path(psutil.__file__).parents[1]), "PYTHONSAFEPATH": "1"}
    return subprocess.Popen(
        [sys.executable, __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
        env=os.environ | found,
    )


def _watch() -> None:
    guarded: dict[str, int | None] = {}
    for line in filter(lambda line: line.endswith("\n"), sys.stdin):
        action, name, leader = json.loads(line)
        guarded[name] = leader
        if action == "forget":
            del guarded[name]
    folders = [name for name in guarded if name.startswith("/")]
    for mark in guarded.keys() - folders:
        end_tree(guarded[mark], mark)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch()
