"""`Evaluator`: a judge for a search, whose candidates cannot harm the caller or each other.

The caller starts a server, which computes the reference's answers and then forks each candidate.
"""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from types import TracebackType
from typing import Any

from ..answers import USUAL_BYTES, Answers
from ..api import Subject, name_of, prepared, require_sound_operation
from ..devices.host import free_bytes
from ..errors import UsageError, describe
from ..forks import describe_end
from ..request import parse_call
from ..results.result import Result, failed
from .candidate import Candidate, Job

TIMEOUT = 120.0
_CLOSING_SECONDS = 3
_ANSWERS_SHARE = 0.2
"""Of the free memory."""


class Evaluator:
    """Evaluates candidates as `evaluate` does, but each in a process of its own.

    Use it in a `with` block. It is no sandbox: a candidate runs with your rights.

    Args:
        reference: An `Operation` or a built-in's name; or a function, followed by its inputs.
        timeout: The seconds that one candidate may take, with its compilation.
        options: As for `evaluate`.

    Raises:
        ValueError: An argument is unusable, or the reference raises.
    """

    def __init__(
        self, reference: Subject, /, *inputs: Any, timeout: float = TIMEOUT, **options: Any
    ) -> None:
        self._timeout = _parse_timeout(timeout)
        with prepared({}, reference, inputs, options) as (operation, rest):
            request = parse_call(operation, "any", lambda *_, **__: None, **rest).request
        rest["device"] = str(request.device.torch_device)
        answers = Answers(int(_ANSWERS_SHARE * (free_bytes() or 0)) or USUAL_BYTES)
        self._job = _packed(Job(operation, rest, request.flags, answers), "The operation")
        # No fork can follow the start of a card's runtime, or of JAX's.
        self._is_warm = request.device.backend == "cpu" and request.framework.name != "jax"
        self._server: _Server | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> "Evaluator":
        self._running()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def evaluate(
        self, candidate: Any, /, *, timeout: float | None = None, **options: Any
    ) -> Result:
        """Whatever the candidate does, this gives a result.

        Args:
            candidate: A file that defines `kernel`, or KernelBench's `ModelNew`. Or a function.
            timeout: In place of the evaluator's.
            options: Those of `run_benchmark` that are this candidate's own, such as `configs`.
        """
        if isinstance(candidate, (str, os.PathLike)):
            name, candidate = Path(candidate).stem, Path(candidate).absolute()
        else:
            name = name_of(candidate)
        message = Candidate(
            name=options.pop("impl_name", name),
            packed=_packed((candidate, options), "The candidate"),
            timeout=self._timeout if timeout is None else _parse_timeout(timeout),
            folder=Path.cwd(),
        )
        with self._lock:
            server = self._running()
            try:
                return server.ask(message)
            except (EOFError, OSError):
                self.close()
                return failed(message.name, "crash", "Crash: it ended the evaluator's process")
            except KeyboardInterrupt:
                self.close()
                raise

    def close(self) -> None:
        """End every process that it has started."""
        if self._server:
            self._server.end()
        self._server = None

    def _running(self) -> "_Server":
        if self._server is None:
            server = _Server()
            try:
                require_sound_operation(server.ask((self._job, self._is_warm)))
            except (EOFError, OSError):
                ending = describe_end(server.end() or 0)
                raise UsageError(f"The process that ran the reference {ending}.") from None
            except BaseException:
                server.end()
                raise
            self._server = server
        return self._server


class _Server:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        scratch = tempfile.mkdtemp(prefix="evaluator-")
        folders = [str(Path(folder).absolute()) for folder in sys.path]
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-m", f"{__name__}.server", str(theirs.fileno()), scratch],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(folders)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.end = weakref.finalize(self, _end, process, self._connection, scratch)

    def ask(self, message: object) -> Result:
        self._connection.send(message)
        reply: Result | UsageError = self._connection.recv()
        if isinstance(reply, UsageError):
            raise reply
        return reply


def _end(process: "subprocess.Popen[bytes]", connection: Connection, scratch: str) -> int:
    connection.close()
    # It heeds the end of the connection at once, unless it is still running the reference.
    for harsher in (process.terminate, process.kill):
        try:
            process.wait(_CLOSING_SECONDS)
        except subprocess.TimeoutExpired:
            harsher()
    status = process.wait()
    shutil.rmtree(scratch, ignore_errors=True)
    return status


def _parse_timeout(seconds: Any) -> float:
    if (
        isinstance(seconds, bool)
        or not isinstance(seconds, (int, float))
        or not 0 < seconds < math.inf
    ):
        raise UsageError(f"timeout={seconds!r} must be a number of seconds, such as 60.")
    return float(seconds)


def _packed(value: object, what: str) -> bytes:
    try:
        import cloudpickle
    except ModuleNotFoundError:
        raise UsageError("Evaluator needs cloudpickle. Add it to the dependencies.") from None
    try:
        packed: bytes = cloudpickle.dumps(value)
    except Exception as error:  # noqa: BLE001 - an object may refuse in any way
        raise UsageError(
            f"{what} cannot be sent to another process: {describe(error)}. "
            "Define its functions in a module that can be imported."
        ) from None
    return packed
