"""One command at a time for each folder. The system frees a lock when its holder dies."""

import contextlib
import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

_MACHINE_FOLDER = "/tmp"
"""Every user can open it, and none can delete it or take it over. `TMPDIR` differs by user."""


class Cancelled(Exception):
    """The work was called off by its caller."""


@contextlib.contextmanager
def hold(
    folder: Path,
    waiting: Callable[[], object] = lambda: None,
    cancel: threading.Event | None = None,
    *,
    shared: bool = False,
) -> Iterator[None]:
    """Lock the folder itself, so that no lock file lands in a store or a site."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB
    try:
        if not _try_lock(descriptor, mode):
            waiting()
            cancel = cancel or threading.Event()
            while not _try_lock(descriptor, mode):
                if cancel.wait(0.05):
                    raise Cancelled
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def hold_machine(
    cache: Path,
    waiting: Callable[[], object],
    cancel: threading.Event | None = None,
    *,
    shared: bool = False,
) -> Iterator[None]:
    """The cache, and then the machine, which other users and other caches share."""
    machine = Path(os.environ.get("SITE_BUILDER_LOCK_DIR") or _MACHINE_FOLDER).expanduser()
    with contextlib.ExitStack() as held:
        for folder in dict.fromkeys([cache, machine.resolve()]):
            held.enter_context(hold(folder, waiting, cancel, shared=shared))
        yield


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode)
    except BlockingIOError:
        return False
    return True


def is_free(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        return _try_lock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    finally:
        os.close(descriptor)
