"""Running one command: its output as it comes, a timeout, and nothing left behind."""

import contextlib
import json
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from site_builder import limits
from site_builder.execute import process_tree
from site_builder.support.locks import Cancelled
from site_builder.support.masking import MaskedStream, Masker

Sink = Callable[[bytes], object]
_POLL_SECONDS = 0.1


class Exit(NamedTuple):
    status: int | None
    """Negative for a signal, and None when we ended it."""
    duration: float
    stopped: str = ""
    """`timeout` or `output`, when we ended it."""

    def describe(self) -> str:
        if self.status is None or self.status >= 0:
            return f"exited with status {self.status}"
        names = {member.value: member.name for member in signal.Signals}
        name = names.get(-self.status, f"signal {-self.status}")
        hint = ", perhaps for want of memory" if name == "SIGKILL" else ""
        return f"was ended by {name}{hint}"


class Watchdog:
    """A process that outlives us just long enough to clean up, however we end."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def tell(self, action: str, name: str, leader: int | None = None) -> None:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", process_tree.__file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    start_new_session=True,
                    env={**os.environ, "PYTHONPATH": str(Path(psutil.__file__).parents[1])},
                )
            if self._process.stdin:
                self._process.stdin.write(json.dumps([action, name, leader]).encode() + b"\n")


WATCHDOG = Watchdog()


class _Stream:
    def __init__(self, masker: Masker, sink: Sink) -> None:
        self._masked, self._sink = MaskedStream(masker), sink
        self.size = 0

    def pump(self, descriptor: int) -> bool:
        chunk = os.read(descriptor, 1 << 16)
        self.size += len(chunk)
        if text := self._masked.feed(chunk):
            self._sink(text)
        return bool(chunk)

    def close(self) -> None:
        if text := self._masked.close():
            self._sink(text)


def run_command(
    command: Sequence[str | Path],
    *,
    cwd: Path,
    env: Mapping[str, str],
    masker: Masker,
    stdout: Sink,
    stderr: Sink,
    timeout: float,
    cancel: threading.Event,
) -> Exit:
    mark, older = os.urandom(12).hex(), set(psutil.pids())
    streams = (_Stream(masker, stdout), _Stream(masker, stderr))
    WATCHDOG.tell("run", mark)
    started = time.monotonic()
    process = subprocess.Popen(
        command,
        cwd=cwd,
        env={**env, process_tree.MARK: mark},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    with process, selectors.DefaultSelector() as pipes:
        try:
            WATCHDOG.tell("run", mark, process.pid)
            for pipe, stream in zip((process.stdout, process.stderr), streams, strict=True):
                if pipe:
                    pipes.register(pipe, selectors.EVENT_READ, stream)
            stopped = _follow(process, pipes, streams, started + timeout, cancel)
            duration = time.monotonic() - started
        finally:
            process_tree.end_tree(process.pid, mark, older)
            WATCHDOG.tell("done", mark)
        # A process that escaped could hold the pipes and write for ever.
        deadline = time.monotonic() + 1
        while time.monotonic() < deadline and _pump(pipes, 0):
            pass
    for stream in streams:
        stream.close()
    return Exit(None if stopped else process.returncode, duration, stopped)


def _follow(
    process: "subprocess.Popen[bytes]",
    pipes: selectors.BaseSelector,
    streams: Sequence[_Stream],
    deadline: float,
    cancel: threading.Event,
) -> str:
    while process.poll() is None:
        if cancel.is_set():
            raise Cancelled
        if time.monotonic() > deadline:
            return "timeout"
        if any(stream.size > limits.STREAM_BYTES for stream in streams):
            return "output"
        if pipes.get_map():
            _pump(pipes, _POLL_SECONDS)
        else:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
    return ""


def _pump(pipes: selectors.BaseSelector, patience: float) -> bool:
    ready = pipes.select(patience) if pipes.get_map() else []
    for key, _ in ready:
        if not key.data.pump(key.fd):
            pipes.unregister(key.fileobj)
    return bool(ready)
