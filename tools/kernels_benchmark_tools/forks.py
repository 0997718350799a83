"""Forking a process that has done the slow part of a launch, where that is safe.

A fork copies only the calling thread. So a process is forked only when it has no other, and no
child whose state its forks would share. The threads of OpenMP and OpenBLAS are let go first, and
start again when they are needed. JAX, ONNX Runtime and a CUDA context keep theirs.
"""

import ctypes
import faulthandler
import mmap
import os
import signal
import sys
import threading
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .threads import TASKS, is_asleep, release_openmp, threads

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_EXIT_SECONDS, _AWAKE_SECONDS = 0.02, 2
"""A thread is listed for a moment after it has been joined, or longer if it waits for a core."""

_finished = mmap.mmap(-1, 1)


def can_fork() -> bool:
    """Only Linux lists a process's threads, so elsewhere the answer is no."""
    if not threads():
        return False
    if inductor := sys.modules.get("torch._inductor.async_compile"):
        inductor.shutdown_compile_workers()
    if len(threads()) > 1:
        release_openmp()
        _run_fork_handlers()
    began = time.monotonic()
    while others := set(threads()) - {threading.get_native_id()}:
        patience = _EXIT_SECONDS if all(map(is_asleep, others)) else _AWAKE_SECONDS
        if time.monotonic() - began > patience:
            return False
        time.sleep(0.001)
    return not children()


def _run_fork_handlers() -> None:
    """OpenBLAS ends its threads before any fork."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if not (child := os.fork()):
            os._exit(0)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


def fork_launch() -> bool:
    """True in the fork. The parent waits, and goes on only after the fork's `end_launch`.

    If the fork ends in any other way, the parent ends alike. So to the referee they are one.
    """
    global _finished
    _finished = mmap.mmap(-1, 1)
    if _fork_and_wait():
        # Numba ends the child of any process that has used OpenMP, though its threads were let go.
        return _fork_and_wait() or end_launch()
    return False


def _fork_and_wait() -> bool:
    if not (child := os.fork()):
        return True
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if _finished[0]:
        return False
    end_alike(status)


def end_alike(status: int) -> NoReturn:
    """End as a child did. A negative status is a signal."""
    if status < 0:
        faulthandler.disable()
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status)


def describe_end(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by {signal.Signals(-status).name} ({signal.strsignal(-status)})"


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    """Whatever a child leaves running becomes one of `children`."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))


def children() -> list[int]:
    """Those of the main thread, where Linux lists them."""
    with suppress(OSError):
        return [int(each) for each in Path(f"{TASKS}/{os.getpid()}/children").read_text().split()]
    return []


def end_orphans() -> None:
    while orphans := children():
        for orphan in orphans:
            os.kill(orphan, signal.SIGKILL)
            os.waitpid(orphan, 0)


def is_traced() -> bool:
    """A debugger would stay with the parent of a fork."""
    with suppress(OSError):
        return "TracerPid:\t0\n" not in Path("/proc/self/status").read_text(errors="replace")
    return False


def end_launch() -> NoReturn:
    _finished[0] = 1
    os._exit(0)
