"""One machine: making it ready through its shell, and lending its workers."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Literal

from msgspec.structs import replace

from site_builder.errors import UsageError
from site_builder.execute.interface import Observer
from site_builder.execute.remote import payload
from site_builder.execute.remote import wire as said
from site_builder.execute.remote.channels import Channels, shut
from site_builder.execute.remote.exchange import send_work
from site_builder.execute.remote.wire import POLL_SECONDS, NodeFailure, Wire
from site_builder.model.job import Bundle
from site_builder.model.machine import Machine
from site_builder.support.locks import Cancelled
from site_builder.support.masking import Masker

Share = Literal["node", "gpu", "parallel"]
"""What a job holds. Jobs marked `parallel` hold a node together."""
_GOODBYE_SECONDS = 15
_REFUSALS = {
    "terminal": "the command gives it a terminal. Leave out its -t, or Slurm's --pty",
    "no-python": "it has no Python on the PATH of such a shell. Install Python 3.10 or later, or "
    "end the command with `env PATH=FOLDER:/usr/bin:/bin`",
}
_QUIET_SECONDS = 2
_STOP_SECONDS = 5


class Unready(NodeFailure):
    """The machine answers, but cannot take a worker."""


class Node(ABC):
    is_rechecked = False
    """Each job makes sure that the hardware is still the same."""

    def __init__(self, name: str, observer: Observer) -> None:
        self.name, self.observer = name, observer
        self.machine = self.kind = Machine()
        """`kind` is what runs record. It differs from `machine` where each cell sees one GPU."""
        self.gpus, self.gpu_variable = 0, ""
        """Set where each cell sees one GPU."""
        self.dropped_because = ""
        self.last_trouble = 0.0
        """When it last kept a job waiting, or lost one."""
        self.running: list[Share] = []
        self._conditions: dict[str, dict[str, str]] = {}
        """What it has said, by the variables that it was sent."""
        self._lock = threading.Lock()
        self._connection = contextlib.ExitStack()
        self._channels: Channels | None = None
        self._idle: list[Wire] = []

    @abstractmethod
    def start_shell(
        self, stdin: socket.socket, stdout: socket.socket
    ) -> AbstractContextManager[object]:
        """A `sh` there. The sockets are the callee's to close."""

    @abstractmethod
    def drop_if_gone(self) -> None:
        """Set `dropped_because` if it can no longer be reached."""

    def still_connecting(self) -> None:  # noqa: B027
        """Called now and then until the shell answers."""

    def reserve(self, share: Share, busy: Callable[[], None]) -> AbstractContextManager[str]:
        """Keep other kinds of work away, and give the card to use. `busy` may raise to give up."""
        return contextlib.nullcontext("")

    def variables(self, declared: Iterable[str]) -> dict[str, bytes]:
        """Those that are part of the machine's identity stay its own."""
        names = (name for name in declared if name not in self.machine.variables)
        return {name: os.fsencode(os.environ[name]) for name in names if name in os.environ}

    def machine_with_gpu(self, gpu: str) -> Machine:
        variables = self.machine.variables | ({self.gpu_variable: gpu} if gpu else {})
        return replace(self.machine, variables=dict(sorted(variables.items())))

    @property
    def is_connected(self) -> bool:
        return self._channels is not None and not self._channels.has_ended

    def prepare(self, cancel: threading.Event) -> None:
        with self._worker(cancel) as wire:
            self.machine = self.kind = wire.ask(said.Describe([], {}), said.Description).machine

    def observe(self, names: Iterable[str], declared: Iterable[str]) -> dict[str, str]:
        variables = self.variables(declared)
        known = self._conditions.setdefault(repr(sorted(variables)), {})
        if unknown := [name for name in names if name not in known]:
            try:
                with self._worker(threading.Event()) as wire:
                    found = wire.ask(said.Describe(unknown, variables), said.Description).conditions
            except NodeFailure:
                self.drop_if_gone()
                raise
            known |= {name: found.get(name, "") for name in unknown}
        return {name: known[name] for name in names}

    def suits(self, bundle: Bundle) -> bool:
        try:
            return self.observe(bundle.conditions, bundle.job.settings.env) == bundle.conditions
        except NodeFailure:
            return False

    def has_room(self, share: Share, jobs: int) -> bool:
        room = {"node": 1, "gpu": self.gpus, "parallel": jobs}
        return set(self.running) <= {share} and len(self.running) < room[share]

    @contextlib.contextmanager
    def start(
        self, work: said.Work, share: Share, busy: Callable[[], None], cancel: threading.Event
    ) -> Iterator[tuple[Wire, str]]:
        """Send the work once the machine is free. Gives the wire of its answers, and its card."""
        with (
            self.reserve(share, busy) as gpu,
            contextlib.ExitStack() as excuses,
            self._worker(cancel) as wire,
        ):
            while not wire.ask(said.Hold(shared=share != "node"), said.Answer).yes:
                busy()
            work.variables = self.variables(n for b in work.bundles for n in b.job.settings.env)
            work.card = {self.gpu_variable: gpu} if gpu else {}
            work.expected = self.machine_with_gpu(gpu) if self.is_rechecked else None
            send_work(wire, work)
            yield wire, gpu
            # A cell may change the files that another's run depends on.
            self._conditions = {}
            # What has arrived is kept, even if the worker's last word does not.
            excuses.enter_context(contextlib.suppress(NodeFailure, Cancelled))
            wire.receive(said.Answer)

    @contextlib.contextmanager
    def _worker(self, cancel: threading.Event) -> Iterator[Wire]:
        """One that is left in the middle of a request ends, and with it its job."""
        with self._lock:
            if self._channels and not self.is_connected:
                self.drop_if_gone()
            if self.dropped_because:
                raise NodeFailure(self.dropped_because)
            if self._channels is None or not self.is_connected:
                self.close()
                self._channels = self._connect(cancel)
            wire = self._idle.pop() if self._idle else Wire(self._channels.open())
        wire.cancel = cancel
        try:
            yield wire
        except BaseException:
            wire.channel.close()
            raise
        self._idle.append(wire)

    def _connect(self, cancel: threading.Event) -> Channels:
        # Two pairs, as ssh makes its output non-blocking, which one pair's input would be too.
        (inlet, its_output), (outlet, its_input) = socket.socketpair(), socket.socketpair()
        channels = Channels(inlet.fileno(), outlet.fileno())
        carrier = threading.Thread(target=channels.carry, daemon=True)

        def hang_up() -> None:
            """The other side answers by cleaning up, and then by hanging up too."""
            with inlet, outlet:
                shut(outlet)
                channels.close()
                if carrier.is_alive():
                    carrier.join(_GOODBYE_SECONDS)
                    shut(inlet)
                    carrier.join(_GOODBYE_SECONDS)

        self._connection.enter_context(self.start_shell(its_input, its_output))
        self._connection.callback(hang_up)
        try:
            self._boot(channels, cancel)
        except (EOFError, ConnectionError, ValueError):
            raise NodeFailure("its shell ended") from None
        carrier.start()
        return channels

    def _boot(self, channels: Channels, cancel: threading.Event) -> None:
        channels.write([payload.SCRIPT])
        asked: set[str] = set()
        while "alive" not in asked:
            if cancel.is_set():
                raise Cancelled
            try:
                label, data = channels.receive(POLL_SECONDS)
            except TimeoutError:
                if not asked:
                    self.still_connecting()
                continue
            if label in asked - {"waiting"}:
                raise Unready("several shells answered. Start one, as with srun's --ntasks=1")
            asked.add(label)
            self._answer(channels, label, data.decode(errors="replace"))

    def _answer(self, channels: Channels, label: str, text: str) -> None:
        if label == "failed" or label in _REFUSALS:
            raise Unready(_REFUSALS.get(label, text))
        if label == "waiting":
            self.observer.waiting()
        elif label == "boot":
            channels.write([payload.boot_line()])
        elif label in ("code", "copy", "download"):
            if label == "copy":
                self.observer.step(f"Installing the worker on {self.name}")
            channels.send(label, payload.archive(label, text))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().channel.close()
        self._connection.close()


class ViaNode(Node):
    """`--via`: a machine that one of the user's own commands reaches.

    It has one connection. A second could cost another password, or another place in a queue.
    """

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
