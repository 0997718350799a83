"""The actor that stands for a build on one node. It travels by value: standard library only.

It takes the node's lock, starts workers, and carries their bytes. A worker ends its cell when its
socket closes, which happens however the relay ends; and Ray ends the relay with its driver.
"""

import contextlib
import fcntl
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, NamedTuple

from site_builder.execute.ray.runtime import WorkerRuntime, cache_folder

PIECE_BYTES = 4 << 20
_QUIET_SECONDS = 5
_GAP_SECONDS = 0.002
_STOP_SECONDS = 10
_START = """
import sys
sys.path[:0], sys.dont_write_bytecode = sys.argv[1:], False
from site_builder.execute.ray.worker import main
main()
"""


class _Worker(NamedTuple):
    process: "subprocess.Popen[bytes]"
    connection: socket.socket
    errors: IO[bytes]


class Relay:
    def __init__(self) -> None:
        self._variables = _undo_ray()
        self._cache = cache_folder(self._variables)
        self._runtime = WorkerRuntime(self._cache / "ray", self._variables)
        self._locks: dict[str, contextlib.ExitStack] = {}
        self._workers: dict[str, _Worker] = {}

    def add_code(self, name: str, archive: bytes) -> None:
        if not self._runtime.has(name):
            self._runtime.add_code(name, archive)

    def lacks_packages(self, name: str) -> str:
        """The platform for which they are wanted, if they are."""
        return "" if self._runtime.has(name) else self._runtime.platform

    def add_packages(self, name: str, pins: list[str], archive: bytes | None) -> None:
        self._runtime.add_packages(name, pins, archive)

    def lock(self, token: str, shared: bool) -> bool:
        """Try for the locks that a local build holds: see `locks.hold_machine`."""
        machine = Path(self._variables.get("SITE_BUILDER_LOCK_DIR") or "/tmp").expanduser()
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        with contextlib.ExitStack() as held:
            for folder in dict.fromkeys([self._cache.resolve(), machine.resolve()]):
                folder.mkdir(parents=True, exist_ok=True)
                descriptor = os.open(folder, os.O_RDONLY)
                held.callback(os.close, descriptor)
                try:
                    fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
                except BlockingIOError:
                    return False
            self._locks[token] = held.pop_all()
        if not shared:
            # As `environments.sweep_scratch`, which is not on the node yet.
            for folder in self._cache.glob("scratch/" + "[0-9a-f]" * 12):
                shutil.rmtree(folder, ignore_errors=True)
        return True

    def unlock(self, token: str) -> None:
        if token in self._locks:
            self._locks.pop(token).close()

    def start(self, token: str, names: list[str], variables: dict[str, str]) -> None:
        ours, theirs = socket.socketpair()
        errors = tempfile.TemporaryFile()  # noqa: SIM115 (`stop` closes it.)
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-PS", "-c", _START, *map(self._runtime.folder, names)],
                env=self._variables | variables,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=errors,
                start_new_session=True,
            )
        self._workers[token] = _Worker(process, ours, errors)

    def write(self, token: str, data: bytes) -> bool:
        """False once the worker has ended."""
        try:
            self._workers[token].connection.sendall(data)
        except ConnectionError:
            return False
        return True

    def read(self, token: str) -> bytes | None:
        """Empty after a quiet while, and None once the worker has ended."""
        connection = self._workers[token].connection
        data = bytearray()
        while len(data) < PIECE_BYTES:
            patience = _GAP_SECONDS if data else _QUIET_SECONDS
            readable, _, _ = select.select([connection], [], [], patience)
            if not readable:
                break
            try:
                piece = connection.recv(PIECE_BYTES)
            except ConnectionError:
                piece = b""
            if not piece:
                return bytes(data) or None
            data += piece
        return bytes(data)

    def stop(self, token: str) -> str:
        """End the worker, and say how it ended."""
        if token not in self._workers:
            return ""
        process, connection, errors = self._workers.pop(token)
        with connection, errors:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            process.kill()
            errors.seek(0)
            lines = errors.read().splitlines()
        said = lines[-1].decode(errors="replace") if lines else ""
        status = process.wait()
        return f"status {status}: {said}" if said else f"status {status}"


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
