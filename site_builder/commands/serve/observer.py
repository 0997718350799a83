"""Passes what a build does to both the terminal and the browsers."""

from collections.abc import Callable

from site_builder.commands.serve.state import PreviewNotice, PreviewState
from site_builder.execute.observer import Observer
from site_builder.model.job import Job
from site_builder.model.machine import Machine
from site_builder.model.match import DueMatch, Match
from site_builder.model.run import Run
from site_builder.report.wording import listed


class PreviewObserver(Observer):
    """The preview runs one cell at a time."""

    def __init__(
        self, state: PreviewState, on_start: Callable[[], None], on_written: Callable[[], None]
    ) -> None:
        self._state, self._on_start, self._on_written = state, on_start, on_written
        self.terminal = Observer()
        self.job: Job | None = None
        """The one that is running."""
        self.matches: list[DueMatch] = []
        """Those that are under way."""
        self.made: set[str] = set()
        """The ids of this preview's runs."""

    def become_idle(self) -> None:
        self.job, self.matches = None, []
        self._state.update(activity="", output="", queued=False)

    def waiting(self) -> None:
        self.terminal.waiting()
        self._state.update(activity="Waiting for another build to finish")

    def planned(self, count: int) -> None:
        self.terminal.planned(count)

    def started(self, job: Job, machine: Machine, reason: str) -> None:
        self.terminal.started(job, machine, reason)
        self.job = job
        self._state.update(activity=f"{job.key}: starting", output="")
        self._on_start()

    def progress(self, job: Job, machine: Machine, channel: str, text: str) -> None:
        self.terminal.progress(job, machine, channel, text)
        if channel == "stage":
            self._state.update(activity=f"{job.key}: {text}")
        else:
            self._state.append(text)

    def finished(self, job: Job, machine: Machine, run: Run | None) -> None:
        self.terminal.finished(job, machine, run)
        self.job = None
        self._state.update(activity="Drawing the site")
        if run:
            self.made.add(run.id)
        if run and run.outcome in ("failed", "wrong"):
            failure = PreviewNotice(f"{job.key}: {run.reason}", page=job.page)
            self._state.notify([*self._state.snapshot.notices, failure])

    def written(self) -> None:
        self._on_written()

    def match_started(self, due: DueMatch) -> None:
        self.terminal.match_started(due)
        self.matches = [*self.matches, due]
        self._show_matches("starting")
        self._on_start()

    def match_stage(self, due: DueMatch, text: str) -> None:
        self.terminal.match_stage(due, text)
        self._show_matches(text)

    def launched(self, summary: str) -> None:
        self.terminal.launched(summary)
        self._show_matches(summary)

    def match_finished(self, due: DueMatch, match: Match | None) -> None:
        self.terminal.match_finished(due, match)
        self.matches = [each for each in self.matches if each is not due]
        self._state.update(activity="Drawing the site")

    def _show_matches(self, text: str) -> None:
        titles = listed([each.title for each in self.matches])
        self._state.update(activity=f"Match of {titles}: {text}", output="")
