"""Forking a process that has done the slow part of a launch, where that is safe.

A fork copies only the calling thread. So a process is forked only when it has no other, and no
child whose state its forks would share. The threads of OpenMP and OpenBLAS are let go first, and
start again when they are needed. JAX, ONNX Runtime and a CUDA context keep theirs.
"""

import atexit
import builtins
import ctypes
import faulthandler
import gc
import json
import mmap
import os
import signal
import socket
import sys
import threading
import time
import warnings
from contextlib import suppress
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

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


def serve(address: str, use: str, *modules: str) -> None:
    """Import the modules, and then run a script in a fork for each connection.

    A request is the script's output and error descriptors, and a line of JSON. The replies are the
    fork's id and its exit status, a line each. It ends at once if it cannot be forked.
    """
    gc.disable()
    # What the imports write begins the output of each script.
    outputs = [os.memfd_create(name) for name in ("stdout", "stderr")]
    # The builder sleeps on these.
    pipes = [os.dup(1), os.dup(2)]
    for target, output in enumerate(outputs, 1):
        os.dup2(output, target)
    for module in modules:
        import_module(module)
    if use == "turns":
        import_module(f"{__package__}.devices.placement").share_arena()
    # A file that an import makes here belongs in the script's folder.
    if not can_fork() or any(Path().iterdir()):
        return
    # Each fork would copy every page that its first full collection touches.
    gc.freeze()
    gc.enable()
    with socket.socket(socket.AF_UNIX) as listener:
        # The address appears only when it can be connected to.
        listener.bind(f"{address}~")
        listener.listen()
        Path(f"{address}~").rename(address)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        while True:
            connection = listener.accept()[0]
            if not os.fork():
                break
            connection.close()
    for pipe in pipes:
        os.close(pipe)
    request = _wait_on_fork(connection)
    for target, output in enumerate(outputs, 1):
        os.write(target, os.pread(output, os.fstat(output).st_size, 0))
        os.close(output)
    _run_script(**request)


def _wait_on_fork(connection: socket.socket) -> Any:
    """It returns only in the fork, with the request."""
    os.setsid()
    # A process that the script forks shows the server's variables, so the builder would miss it.
    adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _, descriptors, _, _ = socket.recv_fds(connection, 1, 2)
    with connection, connection.makefile("rb") as requests:
        request = json.loads(requests.readline())
        if child := os.fork():
            for descriptor in descriptors:
                os.close(descriptor)
            while (ended := os.wait())[0] != child:
                pass
            end_orphans()
            with suppress(OSError):
                connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(ended[1]))
            os._exit(0)
        os.setsid()
        connection.sendall(b"%d\n" % os.getpid())
    for target, descriptor in enumerate(descriptors, 1):
        os.dup2(descriptor, target)
        os.close(descriptor)
    return request


def _run_script(arguments: list[str], cwd: str, variables: dict[str, str]) -> None:
    """As `python ARGUMENTS` would."""
    os.chdir(cwd)
    os.environ.update(variables)
    sys.audit(f"{__package__}.forked", variables)
    atexit.register(_thaw_if_needed)
    _renew_what_imports_noted(cwd)
    script = arguments[0]
    sys.argv, sys.orig_argv = arguments, [sys.executable, *arguments]
    sys.path[0] = str(Path(script).resolve().parent)
    loader = SourceFileLoader("__main__", script)
    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__main__")
    vars(main).update(__file__=script, __cached__=None, __loader__=loader)
    vars(main).update(__builtins__=builtins, __annotations__={})
    try:
        exec(compile(loader.get_data(script), script, "exec", dont_inherit=True), vars(main))
    except Exception as error:  # noqa: BLE001 - its traceback begins in the script
        trace = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.exit(1)


def _renew_what_imports_noted(cwd: str) -> None:
    vars(import_module("multiprocessing.process"))["ORIGINAL_DIR"] = cwd
    sys.modules["torch"].default_generator.seed()
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()


def _thaw_if_needed() -> None:
    """Finalising the server's objects takes a third of a second, for the sake of what they hold."""
    files = (each for each in Path("/proc/self/fd").iterdir() if each.is_file())
    # A file may have writes to flush, unless it has no name. Triton would report leaks.
    if "triton" in sys.modules or any(each.stat().st_nlink for each in files):
        gc.unfreeze()


if __name__ == "__main__":
    serve(*sys.argv[1:])
