"""Noticing the edits that concern the site."""

import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

import watchfiles

from site_builder.settings import Project

_SETTINGS = ("pyproject.toml", "uv.toml", ".gitignore")
_is_not_scrap = watchfiles.DefaultFilter(ignore_dirs=())


class Watcher:
    """Watches the folders that hold sources, and so never a `.venv` or a data set beside them."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._sources: set[Path] = set()
        self._folders: set[Path] = set()
        self._watched_whole: tuple[Path, ...] = ()
        self._written: tuple[Path, ...] = ()
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def follow(self, project: Project, sources: Iterable[str]) -> bool:
        """Add files to watch. True if watching began anew, so that an edit may have been missed."""
        self._watched_whole = (project.cells.resolve(), project.templates.resolve())
        self._written = (project.results, project.output, project.cache)
        # Never forgotten: a page with a fault names no inputs, and its fix may be in one of them.
        paths = [Path(os.path.normpath(project.root / name)) for name in (*_SETTINGS, *sources)]
        targets = [Path(os.path.realpath(path)) for path in paths]
        self._sources = {*self._sources, *paths, *targets}
        parents = {path.parent for path in self._sources}
        folders = set(map(_nearest_folder, parents))
        folders.update(folder for top in self._watched_whole for folder in _folders_in(top))
        if folders == self._folders and self._thread and self._thread.is_alive():
            return False
        self.close()
        self._folders = folders
        self._stop = threading.Event()
        ready = threading.Event()
        self._thread = threading.Thread(target=self._watch, args=(ready,), daemon=True)
        self._thread.start()
        ready.wait()
        return True

    def close(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _watch(self, ready: threading.Event) -> None:
        try:
            self._report(ready, force_polling=None)
        except (OSError, RuntimeError):
            # The system has run out of watches, or a folder has just gone.
            self._report(ready, force_polling=True)
        finally:
            ready.set()

    def _report(self, ready: threading.Event, force_polling: bool | None) -> None:
        for changes in watchfiles.watch(
            *filter(os.path.isdir, self._folders),
            watch_filter=self._concerns_us,
            debounce=400,
            stop_event=self._stop,
            rust_timeout=200,
            yield_on_timeout=True,
            force_polling=force_polling,
            recursive=False,
            ignore_permission_denied=True,
        ):
            ready.set()
            moved = {Path(name) for kind, name in changes if kind != watchfiles.Change.modified}
            if moved & self._folders:
                # A folder that was replaced has lost its watch, although its name is the same.
                self._folders = set()
            if changes:
                self._changed()

    def _concerns_us(self, change: watchfiles.Change, name: str) -> bool:
        """A new file may become an input. A change to any other, such as a log, is not news."""
        path = Path(name)
        if path in self._sources:
            return True
        if path in self._written or path.name.startswith(".") or path.name == "__pycache__":
            return False
        is_ours = any(map(path.is_relative_to, self._watched_whole))
        return (is_ours or change != watchfiles.Change.modified) and _is_not_scrap(change, name)


def _nearest_folder(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if os.path.isdir(folder))  # noqa: PTH112


def _folders_in(top: Path) -> Iterable[Path]:
    for folder, below, files in os.walk(top):
        wanted = [] if "pyvenv.cfg" in files else below
        below[:] = [name for name in wanted if not name.startswith(".") and name != "__pycache__"]
        yield Path(folder)
