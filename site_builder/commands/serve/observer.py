"""Passes what a build does to both the terminal and the browsers."""

from collections.abc import Callable

from site_builder.commands.serve.state import PreviewNotice, PreviewState
from site_builder.execute.observer import Observer
from site_builder.model.job import Job
from site_builder.model.machine import Machine
from site_builder.model.match import Lineup, Match
from site_builder.model.run import Run


class PreviewObserver(Observer):
    """The preview runs one cell or match at a time."""

    def __init__(
        self, state: PreviewState, on_start: Callable[[], None], on_written: Callable[[], None]
    ) -> None:
        self._state, self._on_start, self._on_written = state, on_start, on_written
        self.terminal = Observer()
        self.job: Job | None = None
        """The one that is running."""
        self.lineup: Lineup | None = None
        """That of the match that is being played."""
        self.made: set[str] = set()
        """The ids of this preview's runs."""

    def become_idle(self) -> None:
        self.job = self.lineup = None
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

    def match_started(self, lineup: Lineup, machine: Machine, reason: str) -> None:
        self.terminal.match_started(lineup, machine, reason)
        self.lineup = lineup
        self._state.update(activity=f"Match of {lineup.title}: starting", output="")
        self._on_start()

    def match_progress(self, lineup: Lineup, machine: Machine, channel: str, text: str) -> None:
        self.terminal.match_progress(lineup, machine, channel, text)
        self._state.update(activity=f"Match of {lineup.title}: {text}")

    def match_finished(self, lineup: Lineup, machine: Machine, match: Match | None) -> None:
        self.terminal.match_finished(lineup, machine, match)
        self.lineup = None
        self._state.update(activity="Drawing the site")
