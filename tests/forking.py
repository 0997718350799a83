"""Running the command line in a fork of a Python that has imported the builder already.

The command still has a process of its own, and starts from the real entry point.
"""

import atexit
import contextlib
import gc
import importlib
import itertools
import json
import os
import pkgutil
import runpy
import socket
import subprocess
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# Python or a library reads these when it starts, so a fork would not heed them.
_READ_AT_START = ("PYTHON", "_PYTHON", "LANG", "LC_", "MPL", "MATPLOTLIB", "TZ", "LD_")
_IMPORTED_LATE = ("packaging.requirements", "ruamel.yaml", "scipy.special", "uv")
_OURS = dict(os.environ)
# Forks share their server's hash seed. Taking turns shows output that depends on a set's order.
_HASH_SEEDS = itertools.cycle("12")


def can_fork(env):
    names = (name for name in env.keys() | _OURS.keys() if name.startswith(_READ_AT_START))
    return all(env.get(name) == _OURS.get(name) for name in names)


def run(wrapper, arguments, *, cwd, env, input, stderr):
    """As `subprocess.run`, in text mode. `stderr` is `subprocess.PIPE` or `subprocess.STDOUT`.

    `wrapper` is a command that runs its arguments, such as `nsenter`, or is empty.
    """
    server = _server(tuple(wrapper), next(_HASH_SEEDS))
    ours, theirs = socket.socketpair()
    with ours, contextlib.ExitStack() as stack:
        stdin, out, err = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3))
        stdin.write(input)
        stdin.seek(0)
        with theirs:
            files = (theirs, stdin, out, out if stderr == subprocess.STDOUT else err)
            socket.send_fds(server, [b"."], [file.fileno() for file in files])
        ours.sendall(json.dumps([arguments, os.fspath(cwd), env], default=os.fspath).encode())
        ours.shutdown(socket.SHUT_WR)
        status = int(ours.recv(16))
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(arguments, status, out.read(), err.read())


@cache
def _server(wrapper, hash_seed):
    ours, theirs = socket.socketpair()
    with theirs:
        command = [*wrapper, sys.executable, "-m", __name__, str(theirs.fileno())]
        process = subprocess.Popen(
            command,
            cwd=Path(__file__).parents[1],
            env=_OURS | {"PYTHONHASHSEED": hash_seed},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def _import_builder():
    from pygments.lexers import get_lexer_by_name

    import site_builder
    from site_builder.render.theme import code_fingerprint
    from tests import compiled_templates

    # These are for a cell's or another machine's Python.
    apart = ("__main__", ".execute.ray", ".remote.worker", ".run_notebook", ".site_builder_plots")
    for module in pkgutil.walk_packages(site_builder.__path__, "site_builder."):
        if not any(part in module.name for part in apart):
            importlib.import_module(module.name)
    for library in filter(find_spec, _IMPORTED_LATE):
        importlib.import_module(library)
    get_lexer_by_name("python")
    code_fingerprint()
    compiled_templates.share()
    os.fsync = lambda _: None  # As in conftest.py.
    gc.freeze()


def _await_command(requests):
    """Returns in a new process for each request. Its parent stays to report how it ended."""
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            requests.close()
            with socket.socket(fileno=descriptors[0]) as caller, caller.makefile() as text:
                request = json.load(text)
                if child := os.fork():
                    caller.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
                    os._exit(0)
            for number, descriptor in enumerate(descriptors[1:]):
                os.dup2(descriptor, number)
                os.close(descriptor)
            return request
        for descriptor in descriptors:
            os.close(descriptor)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    os._exit(0)


def _serve():
    status = 1

    @atexit.register
    def leave_without_unloading_modules():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    _import_builder()
    sys.argv[1:], cwd, env = _await_command(socket.socket(fileno=int(sys.argv[1])))
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path[0] = str(Path.cwd())
    try:
        runpy.run_module("site_builder", run_name="__main__")
    except SystemExit as stop:
        status = stop.code or 0


if __name__ == "__main__":
    _serve()
