"""Following the preview's builds, which run one cell at a time."""

from collections.abc import Callable
from functools import partial

from site_builder.commands.serve.state import PreviewNotice, PreviewState
from site_builder.execute.interface import Observer
from site_builder.model.job import Job
from site_builder.model.machine import Machine
from site_builder.model.match import DueMatch, Match
from site_builder.model.run import Run
from site_builder.report.wording import listed


class Activity(Observer):
    """Knows what is under way, and shows it to the browsers."""

    def __init__(
        self, state: PreviewState, on_start: Callable[[], None], on_written: Callable[[], None]
    ) -> None:
        self._state, self._on_start, self._on_written = state, on_start, on_written
        self.job: Job | None = None
        self.matches: list[DueMatch] = []
        self.made: set[str] = set()
        """The ids of this preview's runs."""

    @property
    def titles(self) -> str:
        return listed([each.title for each in self.matches])

    def rest(self) -> None:
        self.job, self.matches = None, []
        self._state.update(activity="", output="", queued=False)

    def waiting(self) -> None:
        self._state.update(activity="Waiting for another build to finish")

    def started(self, job: Job, machine: Machine, reason: str) -> None:
        self.job = job
        self._state.update(activity=f"{job.key}: starting", output="")
        self._on_start()

    def progress(self, job: Job, machine: Machine, channel: str, text: str) -> None:
        if channel == "stage":
            self._state.update(activity=f"{job.key}: {text}")
        else:
            self._state.append(text)

    def abandoned(self, job: Job, machine: Machine, reason: str) -> None:
        self.finished(job, machine, None)

    def finished(self, job: Job, machine: Machine, run: Run | None) -> None:
        self.job = None
        self._state.update(activity="Drawing the site")
        if run:
            self.made.add(run.id)
        if run and run.failed:
            failure = PreviewNotice(f"{job.key}: {run.reason}", page=job.page)
            self._state.notify([*self._state.snapshot.notices, failure])

    def written(self) -> None:
        self._state.reload()
        self._on_written()

    def match_started(self, due: DueMatch) -> None:
        self.matches = [*self.matches, due]
        self._show_matches("starting")
        self._on_start()

    def match_stage(self, due: DueMatch, text: str) -> None:
        self._show_matches(text)

    def launched(self, summary: str) -> None:
        self._show_matches(summary)

    def match_finished(self, due: DueMatch, match: Match | None) -> None:
        self.matches = [each for each in self.matches if each is not due]
        self._state.update(activity="Drawing the site")

    def _show_matches(self, text: str) -> None:
        self._state.update(activity=f"Match of {self.titles}: {text}", output="")


def together(*observers: Observer) -> Observer:
    """Passes on all but problems, which the preview tells once and not at every build."""

    def tell(event: str, *arguments: object) -> None:
        for observer in observers:
            getattr(observer, event)(*arguments)

    joint = Observer()
    for event in vars(Observer):
        if not event.startswith("_") and event != "problem":
            setattr(joint, event, partial(tell, event))
    return joint
