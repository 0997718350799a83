"""What a build asks of the place where jobs run, and how it tells of what is going on."""

import threading
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

from site_builder.errors import Diagnostic
from site_builder.model.job import Bundle, Job
from site_builder.model.machine import Machine
from site_builder.model.match import DueMatch, Match
from site_builder.model.run import Run

MOST_AT_ONCE = 512
ReportProgress = Callable[[str, str], None]
"""Takes `("stage", words)` when a job moves on, and `("stdout" | "stderr" | "uv", masked text)`."""
WantsLaunch = Callable[[DueMatch, Match], bool]
"""Whether a match needs another launch, from the match so far."""


class NotRun(Exception):
    """The job could not be run, which says nothing about its cell. The message is the reason."""


class Observer:
    """Hears nothing until a method is overridden. `progress` may come from any thread."""

    def waiting(self) -> None:
        """Another build holds the machine or a folder."""

    def problem(self, problem: Diagnostic) -> None:
        """A page, a run or a link is faulty."""

    def step(self, text: str) -> None:
        """`diff` or `bisect` turns to another revision, or has judged one."""

    def planned(self, count: int) -> None:
        """A batch of this many begins: one round of one level of `needs`, or the matches."""

    def started(self, job: Job, machine: Machine, reason: str) -> None:
        """The job starts, for this reason."""

    def progress(self, job: Job, machine: Machine, channel: str, text: str) -> None:
        """`channel` is `stage`, `uv`, `stdout` or `stderr`. Secrets are masked."""

    def written(self) -> None:
        """The site was written before the build's end: between runs, or before the matches."""

    def abandoned(self, job: Job, machine: Machine, reason: str) -> None:
        """The job could not be run, so nothing is stored."""

    def finished(self, job: Job, machine: Machine, run: Run | None) -> None:
        """The run is stored. It is None where an upgrade changed nothing."""

    def match_started(self, due: DueMatch) -> None:
        """Its first launch is next. Several matches may be under way together."""

    def match_stage(self, due: DueMatch, text: str) -> None:
        """Something other than a launch holds it up, such as an installation."""

    def launched(self, summary: str) -> None:
        """A launch has ended. `summary` says how far all the matches are."""

    def match_finished(self, due: DueMatch, match: Match | None) -> None:
        """The match is stored. It is None if it could not be played."""


class Executor(Protocol):
    is_here: bool = False
    machines: list[Machine]
    """One for each distinct kind."""

    def hold(
        self, observer: Observer, cancel: threading.Event | None = None
    ) -> AbstractContextManager[None]:
        """Keep other builds off this machine, if jobs run on it. Elsewhere, each job does."""
        return nullcontext()

    def observe(
        self, machine: Machine, recorded: Mapping[str, str], declared: Collection[str] = ()
    ) -> dict[str, str]:
        """The present value of each of a run's `conditions`, for a cell with that `env`."""

    def losses(self) -> Iterable[Diagnostic]:
        """The machines that have dropped out. It is an error if none is left of their kind."""
        return ()

    def admits(self, job: Job, machine: Machine, running: Sequence[Job]) -> bool:
        """Whether the job may start beside those, which are running on that kind."""

    def run(
        self,
        bundle: Bundle,
        machine: Machine,
        draft: Path,
        report: ReportProgress,
        cancel: threading.Event,
    ) -> Run | None:
        """Run the job and fill `draft` with the run's files. Called from several threads.

        A cell's failure is a run. The result is None only as `unless_packages` asks, and
        `Cancelled` is raised soon after `cancel` is set.
        """

    def play(
        self,
        due: Sequence[DueMatch],
        wants_launch: WantsLaunch,
        observer: Observer,
        cancel: threading.Event,
    ) -> Generator[tuple[DueMatch, Match | NotRun], None, None]:
        """Gives each match as it ends. A contender's failure is part of its match.

        A launch has its machine to itself. The observer hears of each match's start and stages.
        """
