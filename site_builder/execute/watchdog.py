"""A process that outlives the builder just long enough to clean up, however the builder ends.

It reads from its standard input what there is to clean up, and does so when that closes, as it
does even when the builder is killed outright. It has a session of its own, so a signal that stops
or ends a job never reaches it.
"""

import json
import os
import shutil
import subprocess
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

from site_builder.execute.process_tree import end_tree


class Watchdog:
    """The builder's end of the pipe. The process starts when it is first needed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def guard_processes(self, mark: str, leader: int | None = None) -> None:
        self._send("processes", mark, leader)

    def guard_folder(self, folder: Path) -> None:
        self._send("folder", str(folder))

    def forget(self, mark_or_folder: str | Path) -> None:
        self._send("forget", str(mark_or_folder))

    def _send(self, action: str, name: str, leader: int | None = None) -> None:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = _start()
            if self._process.stdin:
                self._process.stdin.write(json.dumps([action, name, leader]).encode() + b"\n")


WATCHDOG = Watchdog()


def _start() -> "subprocess.Popen[bytes]":
    # On another machine, neither package is installed in the Python that runs us.
    specs = [find_spec("site_builder"), find_spec("psutil")]
    folders = [str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin]
    return subprocess.Popen(
        [sys.executable, __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(folders), "PYTHONSAFEPATH": "1"},
    )


def _watch() -> None:
    leaders: dict[str, int | None] = {}
    folders: set[str] = set()
    for line in sys.stdin:
        if not line.endswith("\n"):
            break
        action, name, leader = json.loads(line)
        if action == "processes":
            leaders[name] = leader
        elif action == "folder":
            folders.add(name)
        else:
            leaders.pop(name, None)
            folders.discard(name)
    for mark, leader in leaders.items():
        end_tree(leader, mark)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch()
