"""The process on a node that answers one question or runs one job, as a local build would."""

import contextlib
import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import msgspec
import uv

from site_builder.execute.conditions import Conditions
from site_builder.execute.interface import ReportProgress
from site_builder.execute.local import LocalExecutor
from site_builder.execute.machine.host import Host
from site_builder.execute.ray.runtime import cache_folder
from site_builder.execute.ray.wire import (
    DescribeRequest,
    JobFinished,
    JobRequest,
    NodeDescription,
    NodeFailure,
    ProgressMessage,
    Wire,
    WorkerFailed,
)
from site_builder.model.job import Bundle, Content
from site_builder.support.digests import hex_of
from site_builder.support.files import below
from site_builder.support.locks import Cancelled
from site_builder.support.masking import Masker

_PROGRESS_SECONDS = 0.5
_PROGRESS_CHARACTERS = 4000
_PROGRESS_MESSAGES = 64


def main() -> None:
    # Its own search would prefer a uv of the node's, which may be too old.
    uv.find_uv_bin = lambda: str(Path(uv.__file__).parents[1] / "bin/uv")
    wire = Wire(sys.stdin.buffer, sys.stdout.buffer)
    with contextlib.suppress(Cancelled, EOFError, ConnectionError):
        try:
            request = wire.receive()
            if isinstance(request, DescribeRequest):
                wire.send(NodeDescription(Host().machine, Conditions().observe(request.conditions)))
            else:
                _run(request, wire)
        except Exception as error:  # noqa: BLE001 (Whatever it says must be masked before it leaves.)
            masker = Masker(paths={str(Path.home()): "~"})
            wire.send(WorkerFailed(masker.mask(str(error) or type(error).__name__)))
        wire.flush()


def _run(request: JobRequest, wire: Wire) -> None:
    from site_builder.execute.stage import scratch_folder
    from site_builder.store import encode_run

    cache = cache_folder(dict(os.environ))
    with scratch_folder(cache) as scratch:
        bundle = _receive(request, wire, scratch / "inputs")
        executor = LocalExecutor(cache)
        if request.machine not in executor.machines():
            raise NodeFailure("its hardware or driver is not what it was when the build began")
        draft = scratch / "draft"
        draft.mkdir()
        with _sending_progress(wire) as report:
            run = executor.run(bundle, request.machine, draft, report, _watch_for_hang_up())
        if run is None:
            wire.send(JobFinished(None))
        else:
            wire.send(JobFinished(encode_run(msgspec.structs.replace(run, job=None))))
            for name, file in run.files.items():
                if not file.private:
                    wire.send_file(draft / name)
        wire.flush()


def _receive(request: JobRequest, wire: Wire, folder: Path) -> Bundle:
    contents: dict[str, Content] = {}
    for digest, name in request.inputs.items():
        path = below(folder, f"{hex_of(digest)}/{name}")
        wire.receive_file(path)
        contents[digest] = path
    return msgspec.structs.replace(request.bundle, contents=contents)


def _watch_for_hang_up() -> threading.Event:
    """The driver sends nothing after the inputs, so a read ends only when it has gone."""
    gone = threading.Event()

    def listen() -> None:
        with contextlib.suppress(OSError):
            os.read(0, 1)
        gone.set()

    threading.Thread(target=listen, daemon=True).start()
    return gone


@contextlib.contextmanager
def _sending_progress(wire: Wire) -> Iterator[ReportProgress]:
    """Send the latest output now and then, so that a slow network never holds up the cell."""
    stages: deque[ProgressMessage] = deque()
    output: deque[ProgressMessage] = deque(maxlen=_PROGRESS_MESSAGES)
    ended = threading.Event()

    def report(channel: str, text: str) -> None:
        message = ProgressMessage(channel, text[-_PROGRESS_CHARACTERS:])
        if channel == "stage":
            output.clear()
            stages.append(message)
        else:
            output.append(message)

    def send() -> None:
        for queue in (stages, output):
            with contextlib.suppress(IndexError):
                for _ in range(len(queue)):
                    wire.send(queue.popleft())
        wire.flush()

    def keep_sending() -> None:
        with contextlib.suppress(ConnectionError):
            while not ended.wait(_PROGRESS_SECONDS):
                send()
            send()

    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        yield report
    finally:
        ended.set()
        sender.join()
