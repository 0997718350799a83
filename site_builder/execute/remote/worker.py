"""The process on the other machine that answers one channel's requests, one after another."""

import contextlib
import os
import signal
import socket
import threading
from collections import deque
from pathlib import Path

import psutil
import uv
from msgspec.structs import replace

from site_builder import limits
from site_builder.execute.conditions import with_variables
from site_builder.execute.environments import sweep_scratch
from site_builder.execute.interface import Observer
from site_builder.execute.local import LocalExecutor
from site_builder.execute.remote import wire as said
from site_builder.execute.remote.boot import cache_folder, remove_unused
from site_builder.execute.stage import scratch_folder
from site_builder.model.job import Bundle, Content
from site_builder.model.match import DueMatch, Match
from site_builder.store import encode_run
from site_builder.support import locks
from site_builder.support.digests import digest_file, hex_of
from site_builder.support.files import below
from site_builder.support.masking import home_masker

_PROGRESS_CHARACTERS = 4000
_PROGRESS_MESSAGES = 64
_NETWORK_DISKS = ("nfs", "lustre", "gpfs", "beegfs", "ceph", "cifs", "panfs", "weka", "fuse.")


class _Worker(Observer):
    def __init__(self, wire: said.Wire) -> None:
        self._wire, self._cache = wire, _own_cache()
        self._executor = LocalExecutor(self._cache)
        self._held, self._masker = contextlib.ExitStack(), home_masker()
        self._numbers: dict[int, int] = {}
        """The position of each match among those that were sent, by its `id`."""
        self._output: deque[said.Progress] = deque(maxlen=_PROGRESS_MESSAGES)
        self._sending = threading.Lock()
        threading.Thread(target=self._attend, daemon=True).start()

    def _attend(self) -> None:
        """Send the latest output, so that a slow network never holds up the cell; and notice a
        hang-up, by a look that takes nothing from the channel."""
        while not self._wire.cancel.wait(said.POLL_SECONDS):
            with self._sending:
                for _ in range(len(self._output)):
                    self._wire.send(self._output.popleft())
            with contextlib.suppress(TimeoutError):
                with contextlib.suppress(ConnectionError):
                    if self._wire.channel.recv(1, socket.MSG_PEEK):
                        continue
                self._wire.cancel.set()

    def _report(self, channel: str, text: str) -> None:
        message = said.Progress(channel, text[-_PROGRESS_CHARACTERS:])
        if channel == "stage":
            self._send_now(message)
        else:
            self._output.append(message)

    def _send_now(self, message: said.Message) -> None:
        """The output that still waits would come after it, so that is dropped."""
        with self._sending:
            self._output.clear()
            self._wire.send(message)

    def serve(self) -> None:
        while True:
            request = self._wire.receive(said.Describe, said.Hold, said.Work)
            if isinstance(request, said.Describe):
                (machine,) = self._executor.machines
                self._executor.sent = request.variables
                names = dict.fromkeys(request.conditions, "")
                found = self._executor.observe(machine, names, list(request.variables))
                self._wire.send(said.Description(machine, found))
            elif isinstance(request, said.Hold):
                self._wire.send(said.Answer(self._hold(request.shared)))
            elif isinstance(request, said.Work):
                with self._held, scratch_folder(self._cache) as scratch:
                    self._work(request, scratch)
                # Only now are its private inputs gone, and the machine free.
                self._wire.send(said.Answer(True))

    def _hold(self, shared: bool) -> bool:
        give_up = threading.Event()
        lock = locks.hold_machine(self._cache, give_up.set, give_up, shared=shared)
        with contextlib.suppress(locks.Cancelled):
            self._held.enter_context(lock)
            if not shared:
                sweep_scratch(self._cache)
            return True
        return False

    def _work(self, work: said.Work, scratch: Path) -> None:
        work = work.with_contents(self._receive_inputs(work.inputs, scratch / "inputs"))
        self._held.enter_context(with_variables(work.card))
        executor = LocalExecutor(self._cache) if work.expected else self._executor
        if work.expected and work.expected not in executor.machines:
            raise said.NodeFailure("its hardware or driver is not what it was when the build began")
        executor.sent = work.variables
        if work.bundle:
            return self._run(work.bundle, executor, scratch / "draft")
        self._numbers = {id(match): number for number, match in enumerate(work.matches)}
        for due, played in executor.play(work.matches, self._wants_launch, self, self._wire.cancel):
            self._tell(due, "ended", played)

    def _receive_inputs(self, inputs: dict[str, said.Input], folder: Path) -> dict[str, Content]:
        """Public ones are kept for later jobs. Private ones go with the folder."""
        kept = self._cache / "inputs"
        kept.mkdir(mode=0o700, exist_ok=True)
        paths = {digest: kept / hex_of(digest) for digest in inputs}
        lacking = [d for d, path in paths.items() if not path.exists() or digest_file(path) != d]
        self._wire.send(said.Lacking(lacking))
        for digest in lacking:
            path = below(folder, f"{hex_of(digest)}/{inputs[digest].name}")
            self._wire.receive_file(path, limits.INPUT_BYTES)
            is_kept = not inputs[digest].private and digest_file(path) == digest
            paths[digest] = path.replace(paths[digest]) if is_kept else path
        for digest, path in paths.items():
            path.touch()
            if inputs[digest].private and path.parent == kept:
                paths[digest] = path.replace(folder.parent / path.name)
        remove_unused(kept)
        return {d: path.read_bytes() if inputs[d].in_memory else path for d, path in paths.items()}

    def _run(self, bundle: Bundle, executor: LocalExecutor, draft: Path) -> None:
        draft.mkdir()
        run = executor.run(bundle, executor.machines[0], draft, self._report, self._wire.cancel)
        self._send_now(said.RunEnded(encode_run(replace(run, job=None)) if run else None))
        for name, file in run.files.items() if run else ():
            if not file.private:
                self._wire.send_file(draft / name)

    def _tell(self, due: DueMatch, event: said.Event, match: Match | None, text: str = "") -> None:
        masked = match and said.mask_dropouts(match, self._masker)
        self._wire.send(said.MatchNews(self._numbers[id(due)], event, text, masked))

    def match_started(self, due: DueMatch) -> None:
        self._tell(due, "started", None)

    def match_stage(self, due: DueMatch, text: str) -> None:
        self._tell(due, "stage", None, text)

    def _wants_launch(self, due: DueMatch, match: Match) -> bool:
        """This machine has no statistics, so the build decides."""
        self._tell(due, "launched", match)
        return self._wire.receive(said.Answer).yes


def _own_cache() -> Path:
    """A cluster's nodes often share one home, and a lock there holds on one node only."""
    cache = cache_folder()
    disks = (d for d in psutil.disk_partitions(all=True) if cache.is_relative_to(d.mountpoint))
    disk = max(reversed(list(disks)), key=lambda each: len(each.mountpoint), default=None)
    is_shared = disk and disk.fstype.startswith(_NETWORK_DISKS)
    return cache / "hosts" / os.uname().nodename if is_shared else cache


def main() -> None:
    # Its own search would prefer a uv of the machine's, which may be too old.
    uv.find_uv_bin = lambda: str(Path(uv.__file__).parents[1] / "bin/uv")
    wire = said.Wire(socket.socket(fileno=os.dup(0)))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # No program that it starts may read the channel.
    signal.signal(signal.SIGTERM, lambda *_: wire.cancel.set())
    try:
        _Worker(wire).serve()
    except Exception as error:  # noqa: BLE001 (Whatever it says must be masked before it leaves.)
        wire.send(said.Failed(home_masker().mask(str(error) or type(error).__name__)))


if __name__ == "__main__":
    main()
