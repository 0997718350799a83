"""The preview's loop: build, wait for an edit, build again."""

import contextlib
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager

from msgspec.structs import replace

from site_builder.commands.build import BuildOptions, BuildResult, build
from site_builder.commands.serve.activity import Activity, together
from site_builder.commands.serve.server import PreviewServer
from site_builder.commands.serve.state import PreviewNotice
from site_builder.commands.serve.watch import Watcher
from site_builder.errors import SourceError, UsageError
from site_builder.execute.fork_servers import FORK_SERVERS
from site_builder.execute.interface import Observer
from site_builder.model.job import Job
from site_builder.plan.jobs import ProjectJobs
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.index import Index
from site_builder.support.locks import Cancelled

_POLL_SECONDS = 0.3
_FAULTS = (UsageError, SourceError, OSError)


class PreviewSession:
    def __init__(
        self,
        load: Callable[[], Project],
        options: BuildOptions,
        server: PreviewServer,
        terminal: Callable[[Project], AbstractContextManager[Observer]],
        say: Mapping[str, Callable[[str], None]],
    ) -> None:
        """`load` reads the settings anew, `terminal` shows the runs, `say` prints, by kind."""
        self._load, self._server = load, server
        self._options = replace(options, is_preview=True)
        self._open_terminal, self._say, self._state = terminal, say, server.state
        self._project = load()
        self._edited = threading.Event()
        self._cancel = threading.Event()
        self._activity = Activity(server.state, self._check_running, self._restart_if_edited)
        self._watcher = Watcher(self._on_edit)
        self._told: set[PreviewNotice] = set()
        self._drawn_store = ""

    def run(self) -> None:
        """Ends only by an exception: an interrupt, or a command that is unusable from the start."""
        with contextlib.ExitStack() as at_end, contextlib.closing(self._watcher), FORK_SERVERS:
            at_end.callback(self._withdraw_ignored_pages)
            self._watcher.follow(self._project, ())
            self._build(no_run=True)
            while True:
                self._attempt(self._rebuild)
                while not self._edited.wait(_POLL_SECONDS):
                    # Another command, such as `import`, may have added to the store.
                    if (now := Store(self._project.results).folders_stamp()) != self._drawn_store:
                        self._drawn_store = now
                        self._attempt(lambda: self._build(no_run=True))

    def _withdraw_ignored_pages(self) -> None:
        """To name a page for a preview is not to publish it."""
        named = self._options.pages
        with contextlib.suppress(*_FAULTS):
            if named and self._jobs(named).left_out != self._jobs(()).left_out:
                build(self._project, BuildOptions(run=self._options.run, no_run=True))

    def _jobs(self, named: tuple[str, ...]) -> ProjectJobs:
        return ProjectJobs(self._project, Index(self._project), self._options.run, named)

    def _rebuild(self) -> None:
        """Draw first, so that prose and errors appear before any cell runs."""
        self._draw_edits()
        if self._edited.is_set():  # Only once, or a stream of edits would starve the cells.
            self._draw_edits()
        self._build(no_run=False)

    def _attempt(self, work: Callable[[], None]) -> None:
        self._cancel = threading.Event()
        try:
            work()
        except Cancelled:
            if job := self._activity.job:
                self._say["news"](f"cancelled {job.key}: it was edited")
            elif titles := self._activity.titles:
                self._say["news"](f"cancelled the match of {titles}: a file was edited")
        except _FAULTS as error:
            self._show([PreviewNotice(str(error))])
        finally:
            self._activity.rest()

    def _draw_edits(self) -> None:
        """Any of the edits may have been to the settings."""
        self._edited.clear()
        self._project = self._load()
        self._server.folder = self._project.output
        self._build(no_run=True)

    def _build(self, *, no_run: bool) -> None:
        options = replace(self._options, no_run=no_run, tolerate=frozenset(self._activity.made))
        with self._open_terminal(self._project) as terminal:
            result = build(self._project, options, together(terminal, self._activity), self._cancel)
        self._drawn_store = result.store_stamp
        if result.rewritten:
            self._state.reload()
        if self._watcher.follow(self._project, result.sources):
            self._edited.set()
        # A failure that is only read from the store is about to be tried again.
        self._show(_notices(result), tell_failures=not no_run)

    def _show(self, notices: list[PreviewNotice], *, tell_failures: bool = True) -> None:
        """The terminal hears of each problem once, however many builds it outlasts."""
        self._state.notify(notices)
        due = [notice for notice in notices if tell_failures or not notice.page]
        for notice in due:
            if notice not in self._told:
                self._say[notice.kind](notice.text)
        kept = set() if tell_failures else {notice for notice in self._told if notice.page}
        self._told = {*due, *kept}

    def _on_edit(self) -> None:
        self._edited.set()
        self._check_running()

    def _check_running(self) -> None:
        """A match is long and can be played again, so it gives way to any edit."""
        cancel, job = self._cancel, self._activity.job
        if not self._edited.is_set():
            return
        if self._activity.matches or (job and self._is_outdated(job)):
            cancel.set()
        elif job:
            self._state.update(queued=True)

    def _restart_if_edited(self) -> None:
        """Between two runs, starting again from the new sources costs nothing."""
        if self._edited.is_set():
            self._cancel.set()

    def _is_outdated(self, job: Job) -> bool:
        """Whether the project's files no longer ask for this job."""
        try:
            jobs = self._jobs(self._options.pages)
        except _FAULTS:
            return False  # The next build reports it.
        now = jobs.bundles.get(job.key)
        return now is None or now.job.source_digest != job.source_digest


def _notices(result: BuildResult) -> list[PreviewNotice]:
    problems = [PreviewNotice(str(p), "error" if p.error else "warning") for p in result.problems]
    failures = [PreviewNotice(f"{key}: {why}", page=key.page) for key, why in result.failed.items()]
    return list(dict.fromkeys(problems + failures))
