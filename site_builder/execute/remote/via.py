"""`--via`: a machine that one of the user's own commands reaches."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator

from site_builder.errors import UsageError
from site_builder.execute.observer import Observer
from site_builder.execute.remote.node import Node, Unready
from site_builder.execute.remote.wire import NodeFailure
from site_builder.support.masking import Masker

_QUIET_SECONDS = 2
_STOP_SECONDS = 5


class ViaNode(Node):
    """It has one connection. A second could cost another password, or another place in a queue."""

    def __init__(self, command: str, observer: Observer) -> None:
        self._command, self._masker = command, Masker()
        super().__init__(f"`{self._masker.mask(command)}`", observer)
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (It lasts as long as this.)
        self._began, self._shown = time.monotonic(), ""

    @contextlib.contextmanager
    def start_shell(self, stdin: socket.socket, stdout: socket.socket) -> Iterator[None]:
        # It stays in the terminal's foreground, where it can ask for a password.
        command = ["/bin/sh", "-c", f"exec env {self._command} sh"]
        with stdin, stdout:
            process = subprocess.Popen(
                command, stdin=stdin.fileno(), stdout=stdout.fileno(), stderr=self._errors
            )
        try:
            yield
        finally:
            # On this signal, srun gives up its place in the queue.
            for stop in (process.terminate, process.kill):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_STOP_SECONDS if self._channels or stop == process.kill else 0.5)
                stop()
            process.wait()

    def _said(self, lines: int) -> str:
        """The end of the command's own messages."""
        file = self._errors.fileno()
        tail = os.pread(file, 1000, max(os.fstat(file).st_size - 1000, 0)).decode(errors="replace")
        return self._masker.mask(" ".join(tail.strip().splitlines()[-lines:]).rstrip("."))

    def still_connecting(self) -> None:
        text = ": ".join(filter(None, (f"Waiting for {self.name}", self._said(1))))
        if text != self._shown and time.monotonic() - self._began > _QUIET_SECONDS:
            self._shown = text
            self.observer.step(text)

    def prepare(self, cancel: threading.Event) -> None:
        try:
            super().prepare(cancel)
        except NodeFailure as failure:
            cause = self._masker.mask(str(failure))
            if not isinstance(failure, Unready):
                self.close()
                cause = (
                    f"{self._said(3) or cause}. Check that `echo hostname | {self.name[1:-1]} sh` "
                    "prints the machine's name. Docker and kubectl need -i"
                )
            raise UsageError(f"--via {self.name} cannot run cells: {cause}.") from None

    def drop_if_gone(self) -> None:
        if not self.is_connected and not self.dropped_because:
            self.close()
            said = self._said(2)
            self.dropped_because = f"the connection was lost{said and f' ({said})'}"
