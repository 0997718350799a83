"""The script that calls `run_benchmark`: its exit status, and going on after a crash.

Nothing in a process outlives a segmentation fault, and a spoilt CUDA context cannot be renewed.
So the script notes in a journal what it is about to try, and what it has found. After a crash it
is run again: it reads back its finished rows, and fails the one that crashed without trying it.
"""

import atexit
import ctypes
import faulthandler
import gc
import json
import os
import signal
import sys
import sysconfig
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from . import forks
from .errors import Crash, Exited, Skip, describe
from .sampler import BRIEF_VARIABLE, REFEREE_VARIABLE

_JOURNAL_VARIABLE = "KERNELS_BENCHMARK_JOURNAL"
_ORDERS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
"""Someone wants the script ended, which is no crash."""
_PASSED_ON = _ORDERS | {signal.SIGUSR1, signal.SIGUSR2, signal.SIGURG}


class _Journal:
    """A file without a name, which each run of the script inherits. A line sets one key."""

    def __init__(self) -> None:
        if inherited := os.environ.pop(_JOURNAL_VARIABLE, None):
            self._file = os.fdopen(int(inherited), "a+b", buffering=0)
        else:
            self._file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self.earlier = self.read()
        self.trying: str | None = None
        self.now_trying(None)
        self.owner = os.getpid()
        self.is_watched = False
        self.calls: Counter[tuple[str, ...]] = Counter()
        self.call: list[object] | None = None
        """The call of `run_benchmark` that is under way."""
        script = getattr(sys.modules["__main__"], "__file__", None)
        # The script may have changed its folder already.
        arguments = [script if script and a == sys.argv[0] else a for a in sys.orig_argv[1:]]
        self._start = [sys.executable, *arguments], Path.cwd(), dict(os.environ)

    def read(self) -> dict[str, Any]:
        self._file.seek(0)
        return dict(map(json.loads, self._file.read().splitlines()))

    def set(self, key: str, value: object) -> None:
        self._file.write(json.dumps([key, value]).encode() + b"\n")

    def now_trying(self, key: str | None) -> None:
        self.trying = key
        self.set("trying", key)

    def key(self, *parts: object) -> str:
        return json.dumps([self.call, *parts])

    def run_again(self) -> NoReturn:
        command, folder, variables = self._start
        notice = "A kernel crashed. The script runs again, for the rows that are left.\n"
        os.write(2, notice.encode())
        os.set_inheritable(self._file.fileno(), True)
        os.chdir(folder)
        os.execve(command[0], command, variables | {_JOURNAL_VARIABLE: str(self._file.fileno())})


_journal: _Journal | None = None


def is_under_builder() -> bool:
    return bool(os.environ.get(BRIEF_VARIABLE) or os.environ.get(REFEREE_VARIABLE))


def _is_users_own() -> bool:
    """Whether the process is a user's script, and not pytest, Jupyter or a prompt."""
    hosts = {"_pytest", "__mp_main__", *([] if is_under_builder() else ["IPython"])}
    pools = sys.modules.get("multiprocessing.process")
    if sys.flags.inspect or hosts & _running_packages() or (pools and pools.parent_process()):
        return False
    if not (file := getattr(sys.modules["__main__"], "__file__", None)):
        return sys.argv[:1] == ["-c"]
    path = Path(file)
    is_installed = (
        {"site-packages", "dist-packages"} & set(path.parts)
        or path.is_relative_to(sysconfig.get_path("stdlib"))
        or (path.parent.name == "bin" and not path.suffix)
    )
    return path.is_file() and not is_installed


def _running_packages() -> set[str]:
    names, frame = set(), sys._getframe()
    while frame.f_back:
        frame = frame.f_back
        names.add(str(frame.f_globals.get("__name__")).partition(".")[0])
    return names


def watch() -> None:
    """Go on in a fork, whose parent runs the script again if a kernel ends it.

    This is done as `run_benchmark` is imported, since CUDA and JAX soon make a fork unsafe.
    """
    global _journal
    if _journal or os.environ.get(REFEREE_VARIABLE) or not _is_users_own():
        return
    _journal = _Journal()
    if _can_go_on_in_a_fork():
        _go_on_in_a_fork(_journal)
    if f"{__package__}.runner" not in sys.modules:
        _import_uncollected()


def _import_uncollected() -> None:
    """The collector would walk torch's objects as they come, and again in each full collection."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        import_module(f"{__package__}.runner")
    finally:
        if was_enabled:
            gc.enable()
    gc.freeze()
    # What stayed frozen would never be finalised: files would stay open, and Triton would complain.
    atexit.register(gc.unfreeze)


def _go_on_in_a_fork(journal: _Journal) -> None:
    sys.stdout.flush()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
    if child := os.fork():
        _outlive(child, journal, mask)
    forks.die_with_parent()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    journal.owner, journal.is_watched = os.getpid(), True
    if not faulthandler.is_enabled():
        faulthandler.enable(2, all_threads=False)


def _can_go_on_in_a_fork() -> bool:
    # A fork has no running event loop, and Numba ends one whose parent has started its threads.
    if "asyncio" in _running_packages() or "numba.np.ufunc.omppool" in sys.modules:
        return False
    return not forks.is_traced() and forks.can_fork()


def _outlive(child: int, journal: _Journal, mask: set[int | signal.Signals]) -> NoReturn:
    # What the script has set for itself is the fork's concern.
    signal.alarm(0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    is_ordered = False
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        received = signal.sigwaitinfo({*_PASSED_ON, signal.SIGCHLD})
        is_ordered |= received.si_signo in _ORDERS
        # A terminal's signals have no sender, and reach the fork too.
        if received.si_signo in _PASSED_ON and received.si_pid:
            os.kill(child, received.si_signo)
    status = os.waitstatus_to_exitcode(ended[1])
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    entries = journal.read()
    if not (key := entries["trying"]) or is_ordered or -status in _ORDERS:
        forks.end_alike(status)
    journal.set(key, entries.get(key) or f"the process {forks.describe_end(status)}")
    journal.run_again()


def _active() -> _Journal | None:
    is_active = _journal and _journal.call and _journal.owner == os.getpid()
    return _journal if is_active else None


@contextmanager
def call(*names: str) -> Iterator[None]:
    """One call of `run_benchmark`. Only within one is the journal kept."""
    if _journal:
        _journal.calls[names] += 1
        _journal.call = [*names, _journal.calls[names]]
    try:
        yield
    finally:
        if _journal:
            _journal.call = None


def keep(value: object, *key: object) -> None:
    if journal := _active():
        journal.set(journal.key("kept", *key), value)


def recall(*key: object) -> Any:
    """What an earlier run of the script kept, or None."""
    journal = _active()
    return journal.earlier.get(journal.key("kept", *key)) if journal else None


@contextmanager
def attempt(synchronize: Callable[[], None], *key: object) -> Iterator[None]:
    """A kernel's work. However it ends the process, now or in an earlier run, is an exception."""
    journal = _active()
    if journal:
        trying = journal.key("crashed", *key)
        if cause := journal.earlier.get(trying):
            raise Crash(cause)
        outer = journal.trying
        journal.now_trying(trying)
    try:
        yield
    except Skip:
        raise
    except SystemExit as stop:
        status = "" if stop.code is None else repr(stop.code)
        raise Exited(f"it called sys.exit({status})") from stop
    finally:
        if journal:
            _require_unspoilt(journal, trying, synchronize)
            journal.now_trying(outer)


def _require_unspoilt(journal: _Journal, trying: str, synchronize: Callable[[], None]) -> None:
    """After a fault on a card, every later call on it raises."""
    try:
        synchronize()
    except RuntimeError as error:
        journal.set(trying, f"it left the device unusable: {describe(error)}")
        sys.stdout.flush()
        if journal.is_watched:
            os._exit(1)
        journal.run_again()


def fail_at_exit() -> None:
    """Have a lone script end with status 1. The builder reads the records instead."""
    if not is_under_builder() and _is_users_own():
        _exit_with_failure()


@cache
def _exit_with_failure() -> None:
    """Python's exit handlers cannot set the status. C's run later, when all files are closed."""
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(1), None)
