"""One contender's process, seen from the referee. It is stopped whenever it is not its turn."""

import contextlib
import os
import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from site_builder.execute.logs import last_error
from site_builder.execute.steps import PreparedJob
from site_builder.execute.watchdog import WATCHDOG
from site_builder.model.match import Fault, Seat, Time
from site_builder.support.locks import Cancelled

T = TypeVar("T")

REFEREE_VARIABLE = "KERNELS_BENCHMARK_REFEREE"
_POLL_SECONDS = 0.25
_LEAST_PATIENCE = 60
_SLOWER = 4
"""How much longer than in its run a contender may take, since several start at once."""
_LONGEST_TMPDIR = 70
_LOG_CHARACTERS = 16_000


class PlayerFailed(Exception):
    def __init__(self, seat: int, fault: Fault, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.seat, self.fault, self.reason = seat, fault, reason
        # Whole lines only, so that a secret which a later pass masks is not cut in two.
        is_long = len(log) > _LOG_CHARACTERS
        self.log = log[-_LOG_CHARACTERS:].partition("\n")[2] if is_long else log


class BaselineFailed(Exception):
    """It raised in a contender's process, which is no fault of that contender's."""


class NoTurns(Exception):
    """The cell ran to its end without the call that was waited for."""


class _Hello(msgspec.Struct):
    op: str
    impl: str


class Ready(msgspec.Struct):
    timer: str
    bytes: int
    """Of the inputs."""
    call_ms: dict[str, float]
    """By role, as is `batch`."""
    batch: dict[str, int]


class Turn(msgspec.Struct):
    ms: Time
    wall_ms: Time
    lost: float
    """The share of the turn for which its threads waited for a core."""


class Finished(msgspec.Struct):
    busy: str
    """What other work was seen on a card, if any."""


class _Complaint(msgspec.Struct):
    fault: str = ""
    reason: str = ""


def patience(seat: Seat) -> float:
    """The seconds after which a step, or a whole process, is taken to hang."""
    usual = max(_LEAST_PATIENCE, _SLOWER * seat.seconds)
    return min(usual, _SLOWER * seat.bundle.timeout)


@contextlib.contextmanager
def _socket_folder() -> Iterator[Path]:
    """A socket's path holds about 100 bytes, which a long TMPDIR would use up."""
    parent = "/tmp" if len(os.fsencode(tempfile.gettempdir())) > _LONGEST_TMPDIR else None
    with tempfile.TemporaryDirectory(prefix="referee-", dir=parent) as name:
        WATCHDOG.guard_folder(Path(name))
        try:
            yield Path(name)
        finally:
            WATCHDOG.forget(name)


class Player:
    """`start`, then `reach` a call of `run_benchmark`, then `ask`. `close` ends the process."""

    def __init__(self, number: int, seat: Seat, op: str, prepared: PreparedJob) -> None:
        self.number, self.seat = number, seat
        self._op, self._prepared = op, prepared
        self._held = contextlib.ExitStack()
        self._earlier_calls = "skip"

    def start(self) -> None:
        self.close()
        folder = self._held.enter_context(_socket_folder())
        self._listener = self._held.enter_context(socket.socket(socket.AF_UNIX))
        self._listener.settimeout(_POLL_SECONDS)
        self._listener.bind(str(folder / "socket"))
        self._listener.listen(1)
        variables = {REFEREE_VARIABLE: str(folder / "socket")}
        self._job = self._held.enter_context(self._prepared.start(variables))
        self._connection: socket.socket | None = None
        self._is_in_call = False
        self.call: int | None = None

    def close(self) -> None:
        self._held.close()

    def reach(self, call: int) -> None:
        """Let the cell go on until it waits in that one of its calls."""
        if self.call is not None and self.call > call:
            self.start()
        try:
            self._advance(call)
        except PlayerFailed as failure:
            skipped_a_call = self._is_in_call and self._earlier_calls == "skip"
            if failure.fault != "crashed" or not skipped_a_call:
                raise
            # The cell may read the records of its earlier calls, so let it make them.
            self._earlier_calls = "run"
            self.start()
            self._advance(call)

    def ask(self, kind: type[T], seconds: float | None = None, **command: object) -> T:
        with self._running():
            self._send(command)
            line = self._receive(seconds or patience(self.seat))
        failure = self._decode(line, _Complaint)
        reason = self._job.mask(failure.reason)
        if failure.fault == "baseline":
            raise BaselineFailed(reason)
        if failure.fault:
            raise self._failed("wrong" if failure.fault == "wrong" else "error", reason)
        return self._decode(line, kind)

    def _advance(self, call: int) -> None:
        while self.call != call:
            with self._running():
                if self._is_in_call:
                    self._send({"do": self._earlier_calls})
                hello = self._decode(self._receive(patience(self.seat), may_end=True), _Hello)
            self._is_in_call = True
            if (hello.op, hello.impl) == (self._op, self.seat.impl_name):
                self.call = 0 if self.call is None else self.call + 1

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        self._job.process.resume()
        yield
        self._job.process.pause()

    def _send(self, command: dict[str, object]) -> None:
        # If the process has died, waiting for its answer tells how.
        with contextlib.suppress(OSError):
            if self._connection:
                self._connection.sendall(msgspec.json.encode(command) + b"\n")

    def _receive(self, seconds: float, *, may_end: bool = False) -> bytes:
        deadline = time.monotonic() + seconds
        line = b""
        while not line.endswith(b"\n"):
            if self._prepared.cancel.is_set():
                raise Cancelled
            if self._job.process.has_ended:
                raise self._ended(may_end)
            if time.monotonic() > deadline:
                raise self._failed("hung", f"It gave no answer in {seconds:.0f} s.")
            with contextlib.suppress(TimeoutError):
                line += self._read()
        return line

    def _read(self) -> bytes:
        if self._connection is None:
            self._connection = self._held.enter_context(self._listener.accept()[0])
            self._connection.settimeout(_POLL_SECONDS)
        with contextlib.suppress(ConnectionError):
            if data := self._connection.recv(1 << 16):
                return data
        # It has hung up. Either it is ending, or another of the cell's processes will call.
        self._connection = None
        return b""

    def _decode(self, line: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(line, type=kind)
        except msgspec.DecodeError as error:
            raise self._failed("error", f"Its answer could not be read: {error}.") from None

    def _ended(self, may_end: bool) -> Exception:
        ended = self._job.process.wait()
        if ended.status == 0 and may_end:
            return NoTurns(self.seat.contender.impl)
        error = last_error(self._job.log().splitlines())
        return self._failed("crashed", f"It {ended.describe()}. {error}".strip())

    def _failed(self, fault: Fault, reason: str) -> PlayerFailed:
        self._job.process.end()
        return PlayerFailed(self.number, fault, reason, self._job.log())
