"""Imports a script's frameworks once, and then runs each script in a fork of itself."""

import atexit
import builtins
import gc
import json
import os
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from .forks import adopt_orphans, can_fork, end_orphans


def serve(address: str, use: str, *modules: str) -> None:
    """`use` is "runs" or "turns". Each connection brings one script.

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
