"""How a build tells the terminal, or the preview server, what is going on."""

from site_builder.errors import Diagnostic
from site_builder.model.job import Job
from site_builder.model.machine import Machine
from site_builder.model.match import DueMatch, Match
from site_builder.model.run import Run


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
