"""Processes that have imported a framework, and start cells as forks of themselves."""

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
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec
import psutil

from site_builder.execute.process import Process, Spawn
from site_builder.execute.reads import Reads
from site_builder.execute.stage import scratch_folder
from site_builder.execute.steps import PreparedJob
from site_builder.execute.watchdog import WATCHDOG
from site_builder.model.job import Bundle
from site_builder.support.files import changed_at
from site_builder.support.locks import Cancelled
from site_builder.support.masking import Masker

_HARNESS = "kernels_benchmark_tools"
_FRAMEWORKS = {"jax", "numba", "numpy", "torch", "triton"}
_START_SECONDS = 60
_LONGEST_TMPDIR = 70
_MOST_FOR_RUNS = 4
"""Servers, each of which holds some hundreds of megabytes."""
_FORKING = threading.Lock()

Use = Literal["runs", "turns"]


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
    # A module of the cell's may have the name of one that the server would have imported.
    beside = (p for p in map(Path, bundle.job.inputs) if p.parent == Path(bundle.job.script).parent)
    if any(path.suffix == ".py" and path.stem in sys.stdlib_module_names for path in beside):
        return ()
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


class _Server:
    """It starts at once, and is waited for when it is first needed."""

    def __init__(self, prepared: PreparedJob, imports: Sequence[str], use: Use) -> None:
        self._is_ready: bool | None = None
        self._variables, self._cache = prepared.variables(), f"{prepared.cache}/"
        self._started, self._reads = time.time_ns(), None
        self._files: dict[str, int] = {}
        """Those that its imports read or mapped, and when each had last changed."""
        with contextlib.ExitStack() as held:
            self._address = held.enter_context(socket_address())
            if use == "runs":
                scratch = held.enter_context(scratch_folder(prepared.cache))
                self._reads = Reads(prepared.bundle, scratch / "reads", prepared.cache)
                self._variables |= self._reads.watch(self._variables, scratch)
            arguments = self._address, use, *imports, f"{_HARNESS}.runner"
            process = Process(
                [prepared.environment.python, "-m", f"{_HARNESS}.fork_server", *arguments],
                cwd=Path(self._address).parent,
                env=self._variables,
                masker=Masker(),
                stdout=lambda _: None,
                stderr=lambda _: None,
                timeout=math.inf,
                # It may outlast the build that starts it.
                cancel=threading.Event(),
            )
            self._process = held.enter_context(process)
            self.close = held.pop_all().close

    def wait(self, cancel: threading.Event) -> bool:
        """Whether it can fork."""
        deadline = time.monotonic() + _START_SECONDS
        while self._is_ready is None:
            if cancel.wait(0.005):
                raise Cancelled
            if Path(self._address).exists():
                self._process.pause()
                self._note_files()
                self._is_ready = True
            elif self._process.has_ended or time.monotonic() > deadline:
                self._process.end()
                self._is_ready = False
        return self._is_ready and not self._process.has_ended

    def _note_files(self) -> None:
        paths = self._reads.paths() if self._reads else []
        with contextlib.suppress(psutil.Error):
            paths += [each.path for each in psutil.Process(self._process.pid).memory_maps()]
        outside = (path for path in paths if not path.startswith(self._cache))
        self._files = {path: min(changed_at(path), self._started) for path in outside}

    @property
    def is_outdated(self) -> bool:
        has_died = bool(self._is_ready) and self._process.has_ended
        return has_died or any(changed_at(path) != then for path, then in self._files.items())

    def fork(self, command: Sequence[str | Path], cwd: Path, env: Mapping[str, str]) -> "Fork":
        own = {name: value for name, value in env.items() if self._variables.get(name) != value}
        request = {"arguments": [*map(str, command[1:])], "cwd": str(cwd), "variables": own}
        with _FORKING, self._process.running():
            return Fork(self._address, request)


class _ForkServers:
    """One for each use, environment and list of imports. Its forks share the memory of those.

    They end with the outermost `with` block. An inner block ends only those that it has replaced,
    so that the next block, such as a preview's next build, imports nothing.
    """

    def __init__(self) -> None:
        self._servers: dict[tuple[Use, str], _Server] = {}
        """The one that was used last comes last."""
        self._used: set[tuple[Use, str]] = set()
        self._depth = 0

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        uses = {use for use, _ in self._used}
        replaced = [key for key in self._servers.keys() - self._used if key[0] in uses]
        self._close(replaced if self._depth else list(self._servers))
        self._used = set()

    def for_turns(self, prepared: PreparedJob) -> Spawn | None:
        """None if the job has to start afresh."""
        with _FORKING:
            server = self._server(prepared, "turns")
            return server.fork if server and server.wait(prepared.cancel) else None

    def for_run(self, prepared: PreparedJob, *, before_match: bool) -> Spawn | None:
        """These have the watcher, which would slow a match's kernels."""
        if "run_benchmark" not in prepared.bundle.code:
            return None
        with _FORKING:
            if any(server.is_outdated for server in self._servers.values()):
                self._close(list(self._servers))
            if before_match and not self._servers:
                # The run's imports take only one core.
                self._server(prepared.for_turns(), "turns")
            # The system's packages may change under a server, and one that ends takes its forks.
            if not prepared.environment.venv or prepared.bundle.job.settings.parallel:
                return None
            server = self._server(prepared, "runs")
            self._close([key for key in self._servers if key[0] == "runs"][:-_MOST_FOR_RUNS])
            return server.fork if server and server.wait(prepared.cancel) else None

    def _server(self, prepared: PreparedJob, use: Use) -> _Server | None:
        imports, environment = opening_imports(prepared.bundle), prepared.environment
        if "torch" not in imports or sys.platform != "linux":
            return None
        key = use, repr((environment.python, environment.packages, imports, prepared.variables()))
        self._used.add(key)
        server = self._servers.pop(key) if key in self._servers else _Server(prepared, imports, use)
        return self._servers.setdefault(key, server)

    def _close(self, keys: Collection[tuple[Use, str]]) -> None:
        for key in keys:
            self._servers.pop(key).close()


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
