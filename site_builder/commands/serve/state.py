"""What the preview tells browsers: the site's version, the running cell, and the problems."""

import os
import threading
from typing import Any, Literal

import msgspec

_KEPT_CHARACTERS = 20_000
_SHOWN_PROBLEMS = 50


class PreviewNotice(msgspec.Struct, frozen=True):
    text: str
    kind: Literal["error", "warning"] = "error"
    page: str = ""
    """The slug of the page that it concerns, if it concerns one."""


class PreviewSnapshot(msgspec.Struct, frozen=True, kw_only=True):
    version: str
    """Changes with the site's files, and from one server to the next."""
    activity: str = "Reading the pages"
    """Empty when nothing is going on."""
    queued: bool = False
    """An edit is waiting for the running cell to end."""
    output: str = ""
    notices: tuple[PreviewNotice, ...] = ()


class PreviewState:
    """Written by the build's threads, and awaited by one thread for each browser tab."""

    def __init__(self) -> None:
        self.snapshot = PreviewSnapshot(version=os.urandom(8).hex())
        self._changed = threading.Condition()
        self._closed = False

    def update(self, **changes: Any) -> None:
        with self._changed:
            self.snapshot = msgspec.structs.replace(self.snapshot, **changes)
            self._changed.notify_all()

    def reload(self) -> None:
        self.update(version=os.urandom(8).hex())

    def append(self, text: str) -> None:
        with self._changed:
            output = self.snapshot.output + text[-_KEPT_CHARACTERS:]
            self.update(output=output[-_KEPT_CHARACTERS:])

    def notify(self, notices: list[PreviewNotice]) -> None:
        """Errors come first, so that no number of warnings hides one."""
        ordered = sorted(dict.fromkeys(notices), key=lambda notice: notice.kind != "error")
        shown = ordered[:_SHOWN_PROBLEMS]
        if left := len(ordered) - len(shown):
            shown.append(PreviewNotice(f"The terminal lists {left:,} more.", "warning"))
        self.update(notices=tuple(shown))

    def wait(self, seen: PreviewSnapshot | None, timeout: float) -> PreviewSnapshot | None:
        """The snapshot once it differs from `seen`, or at the timeout. None once it is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self.snapshot != seen, timeout)
            return None if self._closed else self.snapshot

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
