"""The actor that starts a shell on a node and carries its bytes.

It travels by value, since a node has only Ray. The shell's input closes however the relay ends,
and Ray ends the relay with its driver.
"""

import contextlib
import os
import selectors
import socket
import subprocess
import sys

_PIECE_BYTES = 4 << 20
_GAP_SECONDS = 0.002


class Relay:
    def __init__(self) -> None:
        self._shell, theirs = socket.socketpair()
        with theirs:
            command, fd = ["sh", "-s", sys.executable], theirs.fileno()
            subprocess.Popen(command, env=_undo_ray(), stdin=fd, stdout=fd, start_new_session=True)

    def write(self, data: bytes) -> bool:
        """Empty data ends the shell's input."""
        if data:
            self._shell.sendall(data)
        else:
            self._shell.shutdown(socket.SHUT_WR)
        return bool(data)

    def read(self) -> bytes:
        return gather(self._shell)


def gather(source: socket.socket) -> bytes:
    """All that has arrived, since each of Ray's calls takes a while. Empty at the end."""
    data = bytearray(source.recv(_PIECE_BYTES))
    with selectors.PollSelector() as waiting:
        waiting.register(source, selectors.EVENT_READ)
        while len(data) < _PIECE_BYTES and waiting.select(_GAP_SECONDS):
            if not (more := source.recv(_PIECE_BYTES)):
                break
            data += more
    return bytes(data)


def _undo_ray() -> dict[str, str]:
    """The variables that `ray start` was given, and its priority where that is allowed.

    Ray sets OMP_NUM_THREADS=1 and more once a process is up, which would change what is measured.
    The system remembers what the process started with. Ray brings its own psutil.
    """
    import psutil

    process = psutil.Process()
    with contextlib.suppress(psutil.Error, KeyError):
        process.nice(psutil.Process(int(os.environ["RAY_RAYLET_PID"])).nice())
    # Its token stays, so that it is masked like any other secret.
    own = {name for name in process.environ() if name.startswith(("RAY_", "SPT_"))}
    hidden = own - {"RAY_AUTH_TOKEN"}
    return {name: value for name, value in process.environ().items() if name not in hidden}
