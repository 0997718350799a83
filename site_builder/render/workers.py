"""Other processes that draw pages, for the thousands that a long history has archived."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

from site_builder.render.drafts import Draw, PageDraft, drawn
from site_builder.render.theme import Theme
from site_builder.settings import Project

_MOST_WORKERS = 4
"""The builder writes all that they draw, and could not keep up with more."""
_theme: Theme


class Workers(ProcessPoolExecutor):
    def __init__(self, project: Project) -> None:
        # A fork would inherit the builder's locks, and those of its threads.
        context = multiprocessing.get_context("spawn")
        super().__init__(min(os.cpu_count() or 1, _MOST_WORKERS), context, _start, (project,))

    def draw(self, pages: list[tuple[str, Draw]]) -> Iterator[PageDraft]:
        # The workers start here and inherit this, so Ctrl-C reaches only the builder.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return self.map(_draw, pages, chunksize=25)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def __exit__(self, *_: object) -> None:
        self.shutdown(cancel_futures=True)


def _start(project: Project) -> None:
    global _theme
    threading.Thread(target=_end_with_builder, daemon=True).start()
    _theme = Theme(project)


def _end_with_builder() -> None:
    """If that is killed, its workers would otherwise wait for ever."""
    if builder := multiprocessing.parent_process():
        builder.join()
        os._exit(1)


def _draw(page: tuple[str, Draw]) -> PageDraft:
    return drawn(_theme, *page)
