"""Several byte streams over one connection. The other machine runs this as its main program.

A line is a mark, a label and data in base64. Slurm passes only whole lines, and a banner or a
chatty shell adds lines without the mark. A channel's label is its number, and empty data ends it.
"""

import base64
import contextlib
import itertools
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable

MARK = b"@site-builder "
SILENT_SECONDS = 120
"""A network can vanish without a word, so each side speaks now and then."""
_PIECE_BYTES = 1 << 18
_LINE_BYTES = 1 << 22
_STOP_SECONDS = 10


class Channels:
    def __init__(self, inlet: int, outlet: int) -> None:
        self._inlet, self._outlet = inlet, outlet
        self._selector = selectors.PollSelector()
        self._selector.register(inlet, selectors.EVENT_READ)
        self._unread = b""
        self._writing = threading.Lock()
        self._ends: dict[str, socket.socket] = {}
        self._numbers = itertools.count()
        self.has_ended = False

    def write(self, pieces: Iterable[bytes]) -> None:
        with self._writing:
            for piece in pieces:
                rest = memoryview(piece)
                while rest:
                    rest = rest[os.write(self._outlet, rest) :]

    def send(self, label: str, data: bytes = b"") -> None:
        size = 3 * _PIECE_BYTES  # Base64 pads any other length.
        encoded = (base64.b64encode(data[at : at + size]) for at in range(0, len(data), size))
        self.write(itertools.chain([MARK + label.encode() + b" "], encoded, [b"\n"]))

    def receive(self, seconds: float) -> tuple[str, bytes]:
        """Raises `TimeoutError` after so long a silence, and `EOFError` at the end."""
        while True:
            line, is_whole, rest = self._unread.partition(b"\n")
            if is_whole:
                self._unread = rest
                label, _, data = line.partition(MARK)[2].strip().partition(b" ")
                if label:
                    return label.decode(), base64.b64decode(data, validate=True)
            elif not self._selector.select(seconds):
                raise TimeoutError
            elif len(line) < _LINE_BYTES and (piece := os.read(self._inlet, _PIECE_BYTES)):
                self._unread += piece
            else:
                raise EOFError

    def open(self, label: str = "") -> socket.socket:
        ours, theirs = socket.socketpair()
        label = label or str(next(self._numbers))
        self._ends[label] = ours
        threading.Thread(target=self._carry_out, args=(label, ours), daemon=True).start()
        if self.has_ended:
            shut(ours)
        return theirs

    def carry(self, opened: Callable[[socket.socket], None] | None = None) -> None:
        """Until the connection ends. `opened` is given each channel that the other side begins."""
        threading.Thread(target=self._keep_alive, daemon=True).start()
        try:
            with contextlib.suppress(EOFError, OSError, ValueError):
                while True:
                    label, data = self.receive(SILENT_SECONDS)
                    if opened and data and label not in self._ends:
                        opened(self.open(label))
                    if (end := self._ends.get(label)) and not data:
                        shut(end)
                    elif end:
                        with contextlib.suppress(OSError):
                            end.sendall(data)
        finally:
            self.has_ended = True
            for end in list(self._ends.values()):
                shut(end)

    def _carry_out(self, label: str, end: socket.socket) -> None:
        with contextlib.suppress(OSError), end:
            with contextlib.suppress(ConnectionResetError):
                while data := end.recv(_PIECE_BYTES):
                    self.send(label, data)
            self.send(label)

    def _keep_alive(self) -> None:
        with contextlib.suppress(OSError):
            while not self.has_ended:
                self.send("alive")
                time.sleep(SILENT_SECONDS / 6)

    def close(self) -> None:
        """Its descriptors' numbers may soon be another file's."""
        with self._writing:
            self._outlet = -1


def shut(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


def _serve() -> None:
    """A worker ends its job when its channel closes, which happens however this process ends."""
    workers: list[subprocess.Popen[bytes]] = []

    def start_worker(channel: socket.socket) -> None:
        command, fd = [*sys.orig_argv[:-1], "worker"], channel.fileno()
        with channel:
            workers.append(subprocess.Popen(command, stdin=fd, stdout=2, start_new_session=True))

    # Slurm sends SIGTERM to the cell too, whose end must not be reported as its failure.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))
    channels = Channels(0, 1)
    try:
        channels.carry(start_worker)
    finally:
        for worker in workers:
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.wait(_STOP_SECONDS)
            worker.kill()


if __name__ == "__main__":
    _serve()
