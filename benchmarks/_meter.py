"""The time and the peak memory of a command, for `costs.py`."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]

_POLL_SECONDS = 0.05


@dataclass
class Cost:
    seconds: float = 0.0
    megabytes: float = 0.0
    output: str = ""
    pid: int = 0
    own_megabytes: float = 0.0
    """Of that process, without its children."""

    def times(self, count: int) -> "Cost":
        return Cost(self.seconds * count, self.megabytes)


@dataclass
class Row:
    interface: str
    input: str
    cost: Cost
    floor: Cost
    peer: str = ""
    peer_cost: Cost | None = None


class Failed(Exception):
    """A command did not do what it was timed for."""


def _held_megabytes() -> float:
    """By all processes, with each shared page counted once.

    To add up each process's share would walk its pages, and so disturb a match.
    """
    held = re.findall(
        r"(?m)^(?:AnonPages|Mapped|PageTables): +(\d+)", Path("/proc/meminfo").read_text()
    )
    return sum(map(int, held)) * 1024 / 1e6


def _own_megabytes(pid: int) -> float:
    with contextlib.suppress(OSError):
        if peak := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(peak[1]) * 1024 / 1e6
    return 0.0


@contextlib.contextmanager
def metered() -> Iterator[Cost]:
    """The block's seconds, and the most by which the machine's use of memory rose in it."""
    cost, before, ended = Cost(), _held_megabytes(), threading.Event()

    def poll() -> None:
        while not ended.wait(_POLL_SECONDS):
            cost.megabytes = max(cost.megabytes, _held_megabytes() - before)
            cost.own_megabytes = max(cost.own_megabytes, _own_megabytes(cost.pid))

    threading.Thread(target=poll, daemon=True).start()
    start = time.perf_counter()
    try:
        yield cost
    finally:
        cost.seconds = time.perf_counter() - start
        ended.set()


def start(command: Command, folder: Path) -> "subprocess.Popen[str]":
    folder.mkdir(parents=True, exist_ok=True)
    return subprocess.Popen(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def measure(command: Command, folder: Path, *, says: str = "", statuses: range = range(1)) -> Cost:
    """Raises `Failed` unless it ends with one of the statuses, having printed `says`."""
    with metered() as cost, start(command, folder) as process:
        assert process.stdout
        cost.pid = process.pid
        cost.output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses or says not in cost.output:
        shown = shlex.join(map(str, command))
        raise Failed(f"{shown} ended with status {process.returncode}:\n{cost.output[-2000:]}")
    # Polling can miss a short peak, which the largest process's own mark does not. But a child's
    # mark starts at its parent's.
    mark = usage.ru_maxrss * 1024 / 1e6
    is_its_own = mark > _own_megabytes(os.getpid())
    cost.megabytes = max(cost.megabytes, mark if is_its_own else cost.own_megabytes)
    return cost


def median(command: Command, folder: Path, statuses: range = range(1)) -> Cost:
    """Of three runs, for a quick command that changes nothing."""
    costs = (measure(command, folder, statuses=statuses) for _ in range(3))
    return sorted(costs, key=lambda cost: cost.seconds)[1]


def builder(*arguments: str | Path) -> Command:
    return [sys.executable, "-m", "site_builder", *arguments]
