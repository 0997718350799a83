"""One contender's process, seen from the referee. It is stopped whenever it is not its turn."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator

import msgspec

from kernels_benchmark_tools.errors import BaselineFailed, TimerFailed
from kernels_benchmark_tools.sampler import REFEREE_VARIABLE, Turn
from site_builder.execute.fork_servers import FORK_SERVERS, socket_address
from site_builder.execute.logs import last_error
from site_builder.execute.steps import PreparedJob
from site_builder.model.match import ContenderJob, Dropout, DueMatch, Fault, Start, Task, Time
from site_builder.support.locks import Cancelled

HELD_BYTES = 128 * 2**20
"""A process holds several workloads together until their inputs pass this."""
_COMMANDS = 3
"""The version of the harness's commands."""
_POLL_SECONDS = 0.25
_LEAST_STEP_SECONDS, _LEAST_TURN_SECONDS, _LEAST_TRIAL_SECONDS = 60.0, 20.0, 5.0
_SLOWER = 4
"""How much longer than in its run a contender may take, since several start at once."""
_LOG_CHARACTERS = 16_000
_COMPUTING = threading.Lock()
"""Contenders start side by side, but two pools of spinning threads would hold each other up."""


class DroppedOut(Exception):
    def __init__(self, contender: int, fault: Fault, reason: str, log: str = "") -> None:
        super().__init__(reason)
        # Whole lines only, so that a secret which a later pass masks is not cut in two.
        if len(log) > _LOG_CHARACTERS:
            log = log[-_LOG_CHARACTERS:].partition("\n")[2]
        self.dropout = Dropout(contender=contender, fault=fault, reason=reason, log=log)


class NoTurns(Exception):
    """A contender cannot take turns. The message says why."""


class Reply(msgspec.Struct):
    """Any answer of the harness's `worker.py`."""

    op: str = ""
    impl: str = ""
    commands: int = 1
    held: bool = False
    forked: bool = False
    free_bytes: int | None = None
    timer: str = ""
    has_two_times: bool = False
    notes: tuple[str, ...] = ()
    bytes: int = 0
    call_ms: dict[str, float] = {}
    turn: tuple[Time, float, float] | None = None
    rounds: tuple[tuple[Time, Time], ...] = ()
    retaken: tuple[tuple[Time, Time], ...] = ()
    """Of a model's steps: with the kernel, and unchanged."""
    disturbed: bool = False
    waited: float = 0.0
    busy: str = ""
    fault: str = ""
    reason: str = ""


def step_seconds(job: ContenderJob) -> float:
    """After which a step, or a whole process, is taken to hang."""
    return min(max(_LEAST_STEP_SECONDS, _SLOWER * job.seconds), _SLOWER * job.bundle.timeout)


class ContenderProcess:
    """Each launch lies between `begin_launch` and `end_launch`, and has a process of its own.

    That is a fork of a warm parent, which has run the cell up to its benchmark, compiled the kernel
    and checked it. A parent that cannot be forked plays the launch itself, and then ends.
    """

    def __init__(self, number: int, due: DueMatch, prepared: PreparedJob) -> None:
        self.number, self.job = number, due.jobs[number]
        self.may_fork = self._may_use_server = True
        self.start: Start = "fresh"
        """How its latest launch began."""
        self.free_bytes: int | None = None
        """The machine's free memory after its latest launch, if it was left warm."""
        self.call: int | None = None
        """Which of the cell's benchmarks of this name it waits in."""
        self._due, self._prepared = due, prepared.for_turns()
        self._held = contextlib.ExitStack()
        self._earlier_calls = "skip"
        self._first_call = min(task.call for task in self.job.tasks.values())
        first = [task for task in self.job.tasks.values() if task.call == self._first_call]
        self._ahead = [task for task in first if not task.scenario]
        self._steps_ahead = [task for task in first if task.scenario]
        self._is_fork = self._has_skipped = False

    def cancel(self) -> None:
        """From another thread."""
        self._prepared.cancel.set()

    def begin_launch(self) -> None:
        while True:
            with self._or_slower_route():
                return self._begin()

    def end_launch(self) -> None:
        if not self._is_fork:
            return self.close()
        self.free_bytes = self.ask(do="end").free_bytes
        self._is_fork, self.call = False, self._first_call

    def close(self) -> None:
        self._held.close()
        self.call = self.free_bytes = None
        self._is_fork = self._has_skipped = False

    def reach(self, call: int) -> None:
        """Let the cell go on until it waits in that one of its calls."""
        while self.call != call:
            if self.call is None or self.call > call:
                self.end_launch()
                self.begin_launch()
            with self._or_slower_route():
                self._advance(call)

    def set_up(self, task: Task, *, baseline: bool, processes: int, wall_time: bool) -> Reply:
        self.reach(task.call)
        options = {"baseline": baseline, "new_values": task.new_values, "processes": processes}
        return self._ask_about(task, None, do="set_up", wall_time=wall_time, **options)

    def play_steps(self, task: Task, seconds: float, wait: float) -> Reply:
        self.reach(task.call)
        self.ask(do="step", scenario=task.scenario, configs=task.configs)
        options = {"scenario": task.scenario, "seconds_each": seconds, "wait": wait}
        return self.ask(step_seconds(self.job) + wait, do="steps", **options)

    def take_turn(self, task: Task, role: str, call_ms: float, core: int) -> Turn:
        seconds = min(self.job.bundle.timeout, max(_LEAST_TURN_SECONDS, call_ms / 10))
        reply = self.ask(seconds, do="turn", workload=task.name, role=role, core=core)
        if reply.turn is None:
            raise self._failed("error", "It answered a turn with no time.")
        return Turn(*reply.turn)

    def ask(self, seconds: float | None = None, **command: object) -> Reply:
        reply = self._exchange(command, seconds or step_seconds(self.job))
        if reply.fault == "baseline":
            raise BaselineFailed(self._started.mask(reply.reason))
        if reply.fault == "timer":
            raise TimerFailed(reply.reason)
        if reply.fault:
            fault: Fault = "wrong" if reply.fault == "wrong" else "error"
            raise self._failed(fault, self._started.mask(reply.reason))
        return reply

    def _begin(self) -> None:
        is_new, seconds = self.call is None, 0.0
        if is_new:
            # A cell that captures a model runs it before it gets to its benchmark.
            with _COMPUTING if self._steps_ahead else contextlib.nullcontext():
                self._open()
                self._advance(self._first_call)
            seconds = self._prepare(None)
            if moved := self._started.moved_branch():
                raise self._failed("not started", moved)
        self._is_fork = self.may_fork and self.ask(do="fork").forked
        self.may_fork = self._is_fork
        if self._is_fork:
            self.start = "warm"
        if self._is_fork and is_new:
            # A library may refuse to work in a fork, or wait there for a thread that it had.
            self._prepare(min(_LEAST_TRIAL_SECONDS + _SLOWER * seconds, step_seconds(self.job)))

    def _prepare(self, seconds: float | None) -> float:
        """As many workloads as it can hold. The result is how long that took."""
        with _COMPUTING:
            began = time.monotonic()
            for number, task in enumerate(self._ahead):
                if not self._ask_about(task, seconds, do="prepare", most_bytes=HELD_BYTES).held:
                    self._ahead = self._ahead[: max(number, self.may_fork)]
                    break
            for task in self._steps_ahead:
                self.ask(seconds, do="step", scenario=task.scenario, configs=task.configs)
            return time.monotonic() - began

    def _ask_about(self, task: Task, seconds: float | None, **command: object) -> Reply:
        pass_ = self._due.pass_
        return self.ask(seconds, workload=task.name, pass_=pass_, config=task.config, **command)

    @contextlib.contextmanager
    def _or_slower_route(self) -> Iterator[None]:
        """What fails on a quick route is tried on a slower one, so only its own faults count."""
        try:
            yield
        except DroppedOut as failure:
            if failure.dropout.fault == "crashed" and self._has_skipped:
                # The cell may read the records of its earlier calls, so let it make them. It then
                # times while others start, which rules out the memory that a server's forks share.
                self._earlier_calls, self._may_use_server = "run", False
            elif self._is_fork:
                self.may_fork = False
            elif self.start == "imported":
                self._may_use_server = False
            else:
                raise
            self.close()

    def _open(self) -> None:
        address = self._held.enter_context(socket_address())
        listener = socket.create_server(address, family=socket.AF_UNIX)
        self._listener = self._held.enter_context(listener)
        listener.settimeout(_POLL_SECONDS)
        self._connection: socket.socket | None = None
        self._is_in_call = False
        spawn = FORK_SERVERS.for_turns(self._prepared) if self._may_use_server else None
        self.start = "imported" if spawn else "fresh"
        try:
            started = self._prepared.start({REFEREE_VARIABLE: address}, spawn=spawn)
            self._started = self._held.enter_context(started)
        except (ConnectionError, FileNotFoundError) as error:
            raise DroppedOut(self.number, "not started", str(error)) from None

    def _advance(self, call: int) -> None:
        while self.call != call:
            self._has_skipped |= self._is_in_call and self._earlier_calls == "skip"
            command = {"do": self._earlier_calls} if self._is_in_call else None
            hello = self._exchange(command, step_seconds(self.job), may_end=True)
            self._is_in_call = True
            if hello.commands != _COMMANDS:
                raise NoTurns(f"{self.job.contender.impl} has another version of the harness")
            if (hello.op, hello.impl) == (self._due.op, self.job.impl_name):
                self.call = 0 if self.call is None else self.call + 1

    def _exchange(self, command: object, seconds: float, *, may_end: bool = False) -> Reply:
        # Polls are counted, as the clock also runs while this process is suspended.
        polls, line = 0, b""
        with self._started.process.running():
            # If the process has died, waiting for its answer tells how.
            with contextlib.suppress(OSError):
                if command and self._connection:
                    self._connection.sendall(msgspec.json.encode(command) + b"\n")
            while not line.endswith(b"\n"):
                if self._prepared.cancel.is_set():
                    raise Cancelled
                if self._started.process.has_ended:
                    raise self._ended(may_end)
                if polls * _POLL_SECONDS > seconds:
                    raise self._failed("hung", f"It gave no answer in {seconds:.0f} s.")
                polls += 1
                with contextlib.suppress(TimeoutError):
                    line += self._read()
        try:
            return msgspec.json.decode(line, type=Reply)
        except msgspec.DecodeError as error:
            raise self._failed("error", f"Its answer could not be read: {error}.") from None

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

    def _ended(self, may_end: bool) -> Exception:
        ended = self._started.process.wait()
        if ended.status == 0 and may_end:
            return NoTurns(f"{self.job.contender.impl} does not answer the referee")
        error = last_error(self._started.log().splitlines())
        return self._failed("crashed", f"It {ended.describe()}. {error}".strip())

    def _failed(self, fault: Fault, reason: str) -> DroppedOut:
        self._started.process.end()
        return DroppedOut(self.number, fault, reason, self._started.log())
