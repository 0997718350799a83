"""Running one command: its output as it comes, a timeout, and nothing left behind."""

import contextlib
import math
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, Self

import psutil

from site_builder import limits
from site_builder.execute.machine.programs import start_apart
from site_builder.execute.watchdog import MARK, WATCHDOG, end_tree
from site_builder.support.locks import Cancelled
from site_builder.support.masking import MaskedStream, Masker

Sink = Callable[[bytes], object]
EndCause = Literal["timeout", "output", "request"]
_SIGNAL_SECONDS, _STACK_SECONDS = 10, 0.5
"""For a process that has run out of time to begin to print its stack, and then to finish."""
_POLL_SECONDS = 0.1
_PAUSED_POLL_SECONDS = 3
"""A build keeps many processes paused, whose threads here would disturb the one that is timed."""
_DRAIN_READS = 32
"""They empty the largest pipe."""


class Child(Protocol):
    """What `Process` uses of `Popen`."""

    pid: int
    returncode: int | Any
    stdout: Any
    stderr: Any

    def __enter__(self) -> Self: ...
    def __exit__(self, kind: Any, error: Any, trace: Any, /) -> None: ...
    def poll(self) -> int | None: ...
    def wait(self, timeout: float | None = None) -> int: ...


Spawn = Callable[[Sequence[str | Path], Path, Mapping[str, str]], Child]
"""Starts a command in a folder, with these variables, in a session of its own."""


class Exit(NamedTuple):
    status: int | None
    """Negative for a signal, and None when we ended it."""
    duration: float
    """In seconds, without the time for which it was paused."""
    ended_by: EndCause | None = None
    """Why we ended it, if we did."""

    def describe(self) -> str:
        if self.status is None or self.status >= 0:
            return f"exited with status {self.status}"
        names = {member.value: member.name for member in signal.Signals}
        name = names.get(-self.status, f"signal {-self.status}")
        hint = ", perhaps for want of memory" if name == "SIGKILL" else ""
        return f"was ended by {name}{hint}"


class Process:
    """A command that starts in a session of its own. Leaving its block ends it.

    A thread passes on its output and holds it to its limits, so it needs no attention from its
    caller. When it ends, so does every process that it started.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        cwd: Path,
        env: Mapping[str, str],
        masker: Masker,
        stdout: Sink,
        stderr: Sink,
        timeout: float,
        cancel: threading.Event,
        spawn: Spawn | None = None,
    ) -> None:
        self._outputs = [(MaskedStream(masker), sink) for sink in (stdout, stderr)]
        self.timeout, self._cancel = timeout, cancel
        self._clock: tuple[float, float | None] = 0.0, time.monotonic()
        """The seconds before its last pause, and when it resumed. Both threads read it."""
        self._sizes = [0, 0]
        self._end_requested = self._has_stack = False
        self._mark, self._older = os.urandom(12).hex(), set(psutil.pids())
        # Before it exists, so that there is no moment at which a kill would leave it behind.
        WATCHDOG.guard(self._mark)
        self._popen: Child = (spawn or start_apart)(command, cwd, {**env, MARK: self._mark})
        try:
            WATCHDOG.guard(self._mark, self._popen.pid)
            thread = futures.ThreadPoolExecutor(1)
            self._exit = thread.submit(self._follow)
            thread.shutdown(wait=False)
        except BaseException:
            self._end_all()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def _end_all(self) -> None:
        end_tree(self._popen.pid, self._mark, self._older)
        WATCHDOG.forget(self._mark)

    @property
    def pid(self) -> int:
        return self._popen.pid

    @property
    def has_ended(self) -> bool:
        """Once this holds, all of its output has been passed on."""
        return self._exit.done()

    def pause(self) -> None:
        """Stop its whole process group. The time until `resume` does not count to its timeout."""
        self._signal_group(signal.SIGSTOP)
        self._clock = self._seconds(), None

    def resume(self) -> None:
        self._clock = self._seconds(), time.monotonic()
        self._signal_group(signal.SIGCONT)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """It is paused afterwards."""
        self.resume()
        yield
        self.pause()

    def wait(self) -> Exit:
        """Resume it if it is paused, and let it finish. Raises `Cancelled` if `cancel` is set."""
        if self._clock[1] is None:
            self.resume()
        return self._exit.result()

    def end(self) -> None:
        """End it now, paused or not, unless it has ended. `wait` then tells how it went."""
        self._end_requested = True
        if self._is_idle():
            self._signal_group(signal.SIGKILL)
        futures.wait([self._exit])

    def _seconds(self) -> float:
        counted, resumed = self._clock
        return counted if resumed is None else counted + time.monotonic() - resumed

    def _is_idle(self) -> bool:
        return self._clock[1] is None and self.timeout == math.inf

    def _signal_group(self, number: signal.Signals) -> None:
        # Once it has been reaped, its id may be another's. macOS refuses a group of zombies.
        if self._popen.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._popen.pid, number)

    def _follow(self) -> Exit:
        popen = self._popen
        with popen, selectors.DefaultSelector() as pipes:
            try:
                for number, pipe in enumerate((popen.stdout, popen.stderr)):
                    pipes.register(pipe, selectors.EVENT_READ, number)
                ended_by = self._read_until_end(pipes)
                duration = self._seconds()
            finally:
                self._end_all()
            # A process that escaped could hold the pipes and write for ever.
            for _ in range(_DRAIN_READS):
                self._read_ready(pipes, 0)
        for masked, sink in self._outputs:
            if text := masked.close():
                sink(text)
        return Exit(None if ended_by else popen.returncode, duration, ended_by)

    def _read_until_end(self, pipes: selectors.BaseSelector) -> EndCause | None:
        deadline = None
        while self._popen.poll() is None:
            if self._cancel.is_set():
                raise Cancelled
            if self._end_requested:
                return "request"
            if deadline is None and self._seconds() > self.timeout:
                # Python then prints its stack, as `watcher.py` has asked. Others ignore this.
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self._popen.pid, signal.SIGURG)
                deadline, self._has_stack = time.monotonic() + _SIGNAL_SECONDS, False
            if deadline is not None and (self._has_stack or time.monotonic() > deadline):
                time.sleep(_STACK_SECONDS)
                break
            if max(self._sizes) > limits.STREAM_BYTES:
                return "output"
            if pipes.get_map():
                self._read_ready(pipes, _PAUSED_POLL_SECONDS if self._is_idle() else _POLL_SECONDS)
            else:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._popen.wait(_POLL_SECONDS)
        return None if deadline is None else "timeout"

    def _read_ready(self, pipes: selectors.BaseSelector, patience: float) -> None:
        for key, _ in pipes.select(patience) if pipes.get_map() else []:
            (masked, sink), chunk = self._outputs[key.data], os.read(key.fd, 1 << 16)
            self._sizes[key.data] += len(chunk)
            self._has_stack |= b"Stack (most recent call first)" in chunk
            if text := masked.feed(chunk):
                sink(text)
            if not chunk:
                pipes.unregister(key.fileobj)
