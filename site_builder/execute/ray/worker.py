"""The process on a node that answers one question, runs one job or plays one match."""

import contextlib
import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue

import uv
from msgspec.structs import replace

from site_builder.execute.conditions import Conditions
from site_builder.execute.interface import ReportProgress
from site_builder.execute.local import LocalExecutor
from site_builder.execute.machine.host import Host
from site_builder.execute.observer import Observer
from site_builder.execute.ray.runtime import cache_folder
from site_builder.execute.ray.wire import (
    ANOTHER_LAUNCH,
    DescribeRequest,
    JobFinished,
    JobRequest,
    LaunchFinished,
    MatchFinished,
    MatchRequest,
    NodeDescription,
    NodeFailure,
    ProgressMessage,
    Wire,
    WorkerFailed,
    mask_dropouts,
)
from site_builder.model.job import Content
from site_builder.model.match import DueMatch, Match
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
                found = Conditions(cache_folder(dict(os.environ))).observe(request.conditions)
                wire.send(NodeDescription(Host().machine, found))
            else:
                _work(request, wire)
        except Exception as error:  # noqa: BLE001 (Whatever it says must be masked before it leaves.)
            wire.send(WorkerFailed(_masker().mask(str(error) or type(error).__name__)))
        wire.flush()


def _masker() -> Masker:
    return Masker(paths={str(Path.home()): "~"})


def _work(request: JobRequest | MatchRequest, wire: Wire) -> None:
    from site_builder.execute.stage import scratch_folder

    cache = cache_folder(dict(os.environ))
    with scratch_folder(cache) as scratch:
        contents = _receive_inputs(request.inputs, wire, scratch / "inputs")
        executor = LocalExecutor(cache)
        if request.machine not in executor.machines():
            raise NodeFailure("its hardware or driver is not what it was when the build began")
        if isinstance(request, JobRequest):
            _run(request, contents, executor, wire, scratch / "draft")
        else:
            _play(request, contents, executor, wire)
        wire.flush()


def _receive_inputs(names: dict[str, str], wire: Wire, folder: Path) -> dict[str, Content]:
    contents: dict[str, Content] = {}
    for digest, name in names.items():
        path = below(folder, f"{hex_of(digest)}/{name}")
        wire.receive_file(path)
        contents[digest] = path
    return contents


def _run(
    request: JobRequest,
    contents: dict[str, Content],
    executor: LocalExecutor,
    wire: Wire,
    draft: Path,
) -> None:
    from site_builder.store import encode_run

    bundle = replace(request.bundle, contents=contents)
    draft.mkdir()
    with _sending_progress(wire) as report:
        run = executor.run(bundle, request.machine, draft, report, _DriverListener().gone)
    if run is None:
        wire.send(JobFinished(None))
        return
    wire.send(JobFinished(encode_run(replace(run, job=None))))
    for name, file in run.files.items():
        if not file.private:
            wire.send_file(draft / name)


def _play(
    request: MatchRequest, contents: dict[str, Content], executor: LocalExecutor, wire: Wire
) -> None:
    jobs = (replace(job, bundle=replace(job.bundle, contents=contents)) for job in request.due.jobs)
    due = replace(request.due, jobs=tuple(jobs))
    driver, masker = _DriverListener(), _masker()

    def wants_launch(_: DueMatch, match: Match) -> bool:
        wire.send(LaunchFinished(mask_dropouts(match, masker)))
        wire.flush()
        return driver.next_answer() == ANOTHER_LAUNCH

    with _sending_progress(wire) as report:
        ((_, match),) = executor.play([due], wants_launch, _Stages(report), driver.gone)
    wire.send(MatchFinished(mask_dropouts(match, masker)))


class _Stages(Observer):
    def __init__(self, report: ReportProgress) -> None:
        self._report = report

    def match_stage(self, due: DueMatch, text: str) -> None:
        self._report("stage", text)


class _DriverListener:
    """After the inputs, the driver sends only answers that it was asked for, or hangs up."""

    def __init__(self) -> None:
        self.gone = threading.Event()
        self._answers: SimpleQueue[bytes] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def next_answer(self) -> bytes:
        if answer := self._answers.get():
            return answer
        raise Cancelled

    def _listen(self) -> None:
        with contextlib.suppress(OSError):
            while answer := os.read(0, 1):
                self._answers.put(answer)
        self.gone.set()
        self._answers.put(b"")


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
