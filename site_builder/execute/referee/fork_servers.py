"""Processes that have imported a framework, and start contenders as forks of themselves."""

import ast
import contextlib
import itertools
import math
import os
import posixpath
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from site_builder.execute.process import Process, Spawn
from site_builder.execute.steps import PreparedJob
from site_builder.execute.watchdog import WATCHDOG
from site_builder.model.job import Bundle
from site_builder.support.locks import Cancelled
from site_builder.support.masking import Masker

_HARNESS = "kernels_benchmark_tools"
_FRAMEWORKS = {"jax", "numba", "numpy", "torch", "triton"}
_START_SECONDS = 60
_LONGEST_TMPDIR = 70


def opening_imports(bundle: Bundle) -> tuple[str, ...]:
    """The frameworks that the script imports before it does anything else, in its order.

    Importing those ahead of it changes nothing. A later import may depend on what came before it,
    such as a variable that the script sets.
    """
    try:
        statements = ast.parse(bundle.code).body
    except (SyntaxError, ValueError, RecursionError):
        return ()
    own = {part for path in bundle.job.inputs for part in posixpath.splitext(path)[0].split("/")}
    found = []
    for name in itertools.chain.from_iterable(map(_imported_by, statements)):
        if name in own or name not in {*_FRAMEWORKS, _HARNESS, *sys.stdlib_module_names}:
            break
        if name in _FRAMEWORKS:
            found.append(name)
    return tuple(dict.fromkeys(found))


def _imported_by(statement: ast.stmt) -> list[str]:
    """Top-level names. The empty one stands for anything else that a statement does."""
    match statement:
        case ast.Expr(ast.Constant()):
            return []
        case ast.Import(names):
            return [alias.name.partition(".")[0] for alias in names]
        case ast.ImportFrom(str(module), names, 0):
            runs = module == _HARNESS and any(a.name.startswith("run_benchmark") for a in names)
            return ["torch" if runs else module.partition(".")[0]]
    return [""]


@contextlib.contextmanager
def socket_address() -> Iterator[str]:
    """A socket's path holds about 100 bytes, which a long TMPDIR would use up."""
    parent = "/tmp" if len(os.fsencode(tempfile.gettempdir())) > _LONGEST_TMPDIR else None
    with tempfile.TemporaryDirectory(prefix="referee-", dir=parent) as name:
        WATCHDOG.guard(Path(name))
        try:
            yield f"{name}/socket"
        finally:
            WATCHDOG.forget(name)


class _ForkServers:
    """One for each environment and list of imports. Its forks share the memory of those.

    They end with the outermost `with` block. An inner block that used some ends only the others,
    so that the next block, such as a preview's next build, imports nothing.
    """

    def __init__(self) -> None:
        self._servers: dict[str, tuple[contextlib.ExitStack, Spawn | None]] = {}
        self._used: set[str] = set()
        self._depth = 0
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        kept = (self._used or set(self._servers)) if self._depth else set()
        for key in self._servers.keys() - kept:
            self._servers.pop(key)[0].close()
        self._used = set()

    @contextlib.contextmanager
    def starting_beside(self, prepared: PreparedJob) -> Iterator[None]:
        """A cell's run begins with the same imports, on one core. The first server uses another."""
        with ThreadPoolExecutor(1) as pool:
            if not self._servers and "run_benchmark" in prepared.bundle.code:
                pool.submit(self.spawn_for, prepared.for_turns())
            yield

    def spawn_for(self, prepared: PreparedJob) -> Spawn | None:
        """None if the job has to start afresh."""
        imports, variables = opening_imports(prepared.bundle), prepared.variables()
        if "torch" not in imports or sys.platform != "linux":
            return None
        environment = prepared.environment
        key = repr((environment.python, environment.packages, imports, variables))
        with self._lock, contextlib.ExitStack() as held:
            self._used.add(key)
            if key not in self._servers:
                spawn = self._start(prepared, imports, held)
                self._servers[key] = held.pop_all(), spawn
            return self._servers[key][1]

    def _start(
        self, prepared: PreparedJob, imports: Sequence[str], held: contextlib.ExitStack
    ) -> Spawn | None:
        address, variables = held.enter_context(socket_address()), prepared.variables()
        command = ["-m", f"{_HARNESS}.forks", address, *imports, f"{_HARNESS}.runner"]
        server = Process(
            [prepared.environment.python, *command],
            cwd=Path(address).parent,
            env=variables,
            masker=Masker(),
            stdout=lambda _: None,
            stderr=lambda _: None,
            timeout=math.inf,
            # It may outlast the build that starts it.
            cancel=threading.Event(),
        )
        held.enter_context(server)
        deadline = time.monotonic() + _START_SECONDS
        while not Path(address).exists():
            if prepared.cancel.wait(0.01):
                raise Cancelled
            if server.has_ended or time.monotonic() > deadline:
                server.end()
                return None
        server.pause()

        def fork(command: Sequence[str | Path], cwd: Path, env: Mapping[str, str]) -> Fork:
            own = {name: value for name, value in env.items() if variables.get(name) != value}
            request = {"arguments": [*map(str, command[1:])], "cwd": str(cwd), "variables": own}
            with self._lock, server.running():
                return Fork(address, request)

        return fork


FORK_SERVERS = _ForkServers()


class Fork:
    """A server's fork, with as much of `Popen`'s interface as `Process` uses."""

    def __init__(self, address: str, request: Mapping[str, object]) -> None:
        """Raises `OSError` if the server has gone."""
        self.returncode: int | None = None
        with contextlib.ExitStack() as held, contextlib.ExitStack() as writers:
            pipes = [os.pipe(), os.pipe()]
            self.stdout, self.stderr = (held.enter_context(os.fdopen(r, "rb")) for r, _ in pipes)
            for _, writer in pipes:
                writers.callback(os.close, writer)
            connection = held.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect(address)
            socket.send_fds(connection, [b" "], [writer for _, writer in pipes])
            connection.sendall(msgspec.json.encode(request) + b"\n")
            self._replies = held.enter_context(connection.makefile("rb", buffering=0))
            if not (line := self._replies.readline()):
                raise ConnectionResetError
            self.pid = int(line)
            self._held = held.pop_all()

    def __enter__(self) -> "Fork":
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            self.wait()

    def poll(self) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            replies = select.poll()
            replies.register(self._replies, select.POLLIN)
            if not replies.poll(None if timeout is None else timeout * 1e3):
                raise subprocess.TimeoutExpired("", timeout or 0)
            self.returncode = int(self._replies.readline() or -signal.SIGKILL)
        return self.returncode
