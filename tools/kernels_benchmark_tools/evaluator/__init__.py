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
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ..answers import USUAL_BYTES, Answers
from ..api import Subject, name_of, prepared, require_sound_operation
from ..devices.host import free_bytes
from ..errors import UsageError, describe
from ..forks import describe_end
from ..request import parse_call
from ..results.result import Result, failed
from ..sampler import with_steady_heap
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
        self._end: Callable[[], int | None] | None = None
        """Ends the server, and gives its status."""
        self._lock = threading.Lock()

    def __enter__(self) -> "Evaluator":
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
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
            self._start()
            try:
                return self._ask(message)
            except BaseException as error:
                # An answer that is still to come would be taken for the next candidate's.
                ending = describe_end(self._stop())
                if isinstance(error, TimeoutError) or not isinstance(error, (EOFError, OSError)):
                    raise
                return failed(message.name, "crash", f"Crash: the evaluator's process {ending}")

    def close(self) -> None:
        """End every process that it has started."""
        self._stop()

    def _stop(self) -> int:
        """The server's status."""
        end, self._end = self._end, None
        return (end() or 0) if end else 0

    def _start(self) -> None:
        if self._end:
            return
        self._connection, theirs = Pipe()
        scratch = tempfile.mkdtemp(prefix="evaluator-")
        folders = [str(Path(folder).absolute()) for folder in sys.path]
        variables = with_steady_heap(os.environ) if self._is_warm else dict(os.environ)
        with theirs:
            server = subprocess.Popen(
                [sys.executable, "-m", f"{__name__}.server", str(theirs.fileno()), scratch],
                env=variables | {"PYTHONPATH": os.pathsep.join(folders)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        end = weakref.finalize(self, _end, server, self._connection, scratch)
        try:
            require_sound_operation(self._ask((self._job, self._is_warm)))
        except (EOFError, OSError):
            ending = describe_end(end() or 0)
            raise UsageError(f"The process that ran the reference {ending}.") from None
        except BaseException:
            end()
            raise
        self._end = end

    def _ask(self, message: object) -> Result:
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
    is_number = isinstance(seconds, (int, float)) and not isinstance(seconds, bool)
    if not (is_number and 0 < seconds < math.inf):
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
