"""What a build asks of the place where jobs run."""

import threading
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from site_builder.errors import Diagnostic
from site_builder.execute.observer import Observer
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


class Executor(Protocol):
    is_here: bool
    machines: list[Machine]
    """One for each distinct kind."""

    def hold(
        self, observer: Observer, cancel: threading.Event | None = None, /
    ) -> AbstractContextManager[None]:
        """Keep other builds off this machine, if jobs run on it."""

    def observe(
        self, machine: Machine, recorded: Mapping[str, str], declared: Collection[str] = ()
    ) -> dict[str, str]:
        """The present value of each of a run's `conditions`, for a cell with that `env`."""

    def losses(self) -> Iterable[Diagnostic]:
        """The machines that have dropped out. It is an error if none is left of their kind."""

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
