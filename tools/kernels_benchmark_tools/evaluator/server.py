"""The process behind an `Evaluator`. It runs no candidate itself, and ends all that they start."""

import faulthandler
import gc
import math
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import torch

from .. import forks
from ..devices import heap
from ..devices.placement import share_arena
from ..errors import UsageError, describe
from ..results.result import Result, failed
from .candidate import Candidate, Job, judge, rehearse
from .patches import Snapshot, snapshot

Reply = Result | UsageError

_KEPT_OUTPUT = 2**13
_SHOWN_LINES = 12
_DUMP_SECONDS = 10
_NOT_THE_CANDIDATES = (
    str(Path(__file__).parents[1]),
    "/multiprocessing/",
    "<frozen ",
    "Extension modules",
)


def serve(client: Connection, folder: Path) -> None:
    job, is_warm = client.recv()
    (folder / "job").write_bytes(job)
    if is_warm:
        share_arena()
        client.send(_rehearse(folder, is_server=True))
        heap.plug_holes()
    else:
        first = Candidate("reference", b"", math.inf, folder)
        client.send(_apart(partial(_rehearse, folder, is_server=False), first, client))
    # A fork would copy each page that a collection touches.
    gc.freeze()
    while True:
        candidate = client.recv()
        with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as builds:
            # A compiler that is ended leaves its lock there, on which the next would wait.
            os.environ["TORCH_EXTENSIONS_DIR"] = builds
            client.send(_apart(partial(_judge, folder, candidate), candidate, client))


@cache
def _loaded(folder: Path) -> tuple[Job, Snapshot]:
    job: Job = pickle.loads((folder / "job").read_bytes())
    if (folder / "answers").exists():
        job = replace(job, answers=torch.load(folder / "answers", weights_only=False, mmap=True))
    return job, snapshot()


def _rehearse(folder: Path, *, is_server: bool) -> Reply:
    try:
        job, _ = _loaded(folder)
    except Exception as error:  # noqa: BLE001 - the caller must hear of it
        return UsageError(
            f"The operation cannot be loaded in another process: {describe(error)}. "
            "Define its functions in the script itself, or in a module that can be imported."
        )
    result = rehearse(job)
    if not (is_server and forks.can_fork()):
        torch.save(job.answers, folder / "answers")
    return result


def _judge(folder: Path, candidate: Candidate) -> Result:
    job, untouched = _loaded(folder)
    return judge(job, candidate, untouched)


def _apart(work: Callable[[], Reply], candidate: Candidate, client: Connection) -> Reply:
    context: Any = multiprocessing.get_context("fork" if forks.can_fork() else "spawn")
    replies, reply_end = context.Pipe(duplex=False)
    output, output_end = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(work, reply_end, output_end, client))
    try:
        with reply_end, output_end:
            process.start()
        return _outcome(process, candidate, replies, output, client)
    finally:
        _end_all(process)
        replies.close()
        output.close()


def _work(
    work: Callable[[], Reply], reply: Connection, output: Connection, client: Connection
) -> None:
    client.close()
    os.setsid()
    forks.die_with_parent()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for descriptor in (1, 2):
        os.dup2(output.fileno(), descriptor)
    faulthandler.enable(2, all_threads=False)
    faulthandler.register(signal.SIGUSR1, 2, all_threads=False, chain=True)
    reply.send(work())


def _outcome(
    process: BaseProcess,
    candidate: Candidate,
    replies: Connection,
    output: Connection,
    client: Connection,
) -> Reply:
    deadline, printed = time.monotonic() + candidate.timeout, deque[int](maxlen=_KEPT_OUTPUT)
    waiting = [replies, output, client]
    while (left := deadline - time.monotonic()) > 0 and process.exitcode is None:
        # Its own children may hold the pipes open after it has ended.
        ready = wait(waiting, min(left, 1))
        if client in ready:
            raise EOFError
        if output in ready and not _read(output, printed):
            waiting.remove(output)
        if replies in ready:
            break
    with suppress(EOFError):
        if replies.poll():
            reply: Reply = replies.recv()
            return reply
    process.join(max(0, deadline - time.monotonic()) if deadline < math.inf else None)
    if process.exitcode is not None:
        cause, words = "crash", f"Crash: the process {forks.describe_end(process.exitcode)}"
    else:
        assert process.pid
        os.kill(process.pid, signal.SIGUSR1)
        cause, words = "timeout", f"Timeout: it had not finished after {candidate.timeout:g} s"
    return failed(candidate.name, cause, "\n".join([words, *_last_lines(process, output, printed)]))


def _read(output: Connection, printed: deque[int]) -> bool:
    """False at its end."""
    data = os.read(output.fileno(), 2**16)
    printed.extend(data[-_KEPT_OUTPUT:])
    return bool(data)


def _last_lines(process: BaseProcess, output: Connection, printed: deque[int]) -> list[str]:
    """With Python's account of where it was, which it gives as it ends."""
    deadline = time.monotonic() + _DUMP_SECONDS
    while process.exitcode is None and time.monotonic() < deadline:
        if output.poll(0.05) and not _read(output, printed):
            break
    if output.poll():
        _read(output, printed)
    lines = bytes(printed).decode(errors="replace").splitlines()
    own = [line for line in lines if line and not any(map(line.count, _NOT_THE_CANDIDATES))]
    return own[-_SHOWN_LINES:]


def _end_all(process: BaseProcess) -> None:
    if process.pid is None:
        return
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.join()
    process.close()
    forks.end_orphans()


def main() -> None:
    forks.adopt_orphans()
    # Where candidates are spawned, multiprocessing's helper ends with each of them.
    warnings.filterwarnings("ignore", "resource_tracker")
    # As an interrupt, which no step of the protocol takes for a kernel's failure.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        serve(Connection(int(sys.argv[1])), Path(sys.argv[2]))
    # The caller may have been killed, and then cannot do this.
    shutil.rmtree(sys.argv[2], ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
