"""Showing a build as it goes: plain lines, and in a terminal a live view below them."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from site_builder.cli.say import plain, say, say_problem, say_warning
from site_builder.errors import Diagnostic
from site_builder.execute.interface import Observer
from site_builder.model.job import Job
from site_builder.model.machine import Machine
from site_builder.model.match import DueMatch, Match
from site_builder.model.record import with_pass
from site_builder.model.run import Run
from site_builder.settings import Project
from site_builder.store import Store

if TYPE_CHECKING:
    from site_builder.cli.live_view import LiveView

_COLOURS = {"passed": "green", "wrong": "red", "failed": "red", "skipped": "yellow"}
_SUMMARY_SECONDS = 20
"""How often a log says how far the matches are."""


class Progress(Observer):
    def __init__(
        self,
        project: Project,
        *,
        name_machines: bool = False,
        store: Store | None = None,
        match_follows: bool = True,
        gate_follows: bool = False,
    ) -> None:
        """`store` is where the runs go, if not to the project's own."""
        self._match_follows, self._gate_follows = match_follows, gate_follows
        self._store = store or Store(project.results)
        self._threshold = project.threshold
        self._name_machines = name_machines
        self._is_live = (
            sys.stdout.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"
        )
        self._view: LiveView | None = None
        self._total = 0
        self._started_count = 0
        self._has_waited = False
        self._next_summary = 0.0
        self._start_times: dict[str, float] = {}

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._view:
            self._view.hide()

    @contextlib.contextmanager
    def _above_view(self) -> Iterator[None]:
        if self._view:
            self._view.hide()
        yield
        if self._view:
            self._view.show()

    def _name(self, job: Job, machine: Machine) -> str:
        return f"{job.key} on {machine.label}" if self._name_machines else str(job.key)

    def waiting(self) -> None:
        if not self._has_waited:
            self._has_waited = True
            say("Waiting for another build to finish: a benchmark has the machine to itself.")

    def problem(self, problem: Diagnostic) -> None:
        with self._above_view():
            say_problem(problem)

    def step(self, text: str) -> None:
        with self._above_view():
            say(text)

    def planned(self, count: int) -> None:
        self._total = count
        self._started_count = 0
        if self._is_live and self._view is None:
            from site_builder.cli.live_view import LiveView

            self._view = LiveView()

    def started(self, job: Job, machine: Machine, reason: str) -> None:
        self._started_count += 1
        title = f"[{self._started_count}/{self._total}] {self._name(job, machine)}"
        self._start_times[_identity(job, machine)] = time.monotonic()
        if self._view:
            self._view.add(_identity(job, machine), plain(f"{title} ({reason})"))
            self._view.show()
        else:
            say(f"{title}: {reason}")

    def progress(self, job: Job, machine: Machine, channel: str, text: str) -> None:
        if self._view:
            self._view.update(_identity(job, machine), channel, text)
        elif channel == "stage" and text != "running":
            say(f"        {self._name(job, machine)}: {text}")

    def abandoned(self, job: Job, machine: Machine, reason: str) -> None:
        self._end(job, machine)
        self.step(f"not run {self._name(job, machine)}: {reason}")

    def _end(self, job: Job, machine: Machine) -> float:
        """The seconds that it took."""
        if self._view:
            self._view.remove(_identity(job, machine))
        return time.monotonic() - self._start_times.pop(_identity(job, machine))

    def finished(self, job: Job, machine: Machine, run: Run | None) -> None:
        from site_builder.cli.recap import recap

        name, seconds = plain(self._name(job, machine)), self._end(job, machine)
        if run is None:
            return self.step(f"current {name}: its packages are the newest")
        with self._above_view():
            outcome = click.style(f"{run.outcome:7}", fg=_COLOURS[run.outcome])
            click.echo(f"{outcome} {name} in {seconds:.1f} s")
            for line in recap(self._store, run, match_follows=self._match_follows):
                say(f"        {line}")
            for warning in run.warnings:
                say_warning(f"{job.script}: {warning}")

    def match_started(self, due: DueMatch) -> None:
        self._started_count += 1
        name, contenders = self._match_name(due), len(due.contenders)
        self.step(
            f"[{self._started_count}/{self._total}] {name}, {contenders} contenders: {due.reason}"
        )

    def match_stage(self, due: DueMatch, text: str) -> None:
        self.step(f"        {self._match_name(due)}: {text}")

    def launched(self, summary: str) -> None:
        if self._view:
            self._view.footer = f"Matches: {summary}"
            self._view.show()
        elif time.monotonic() > self._next_summary:
            self._next_summary = time.monotonic() + _SUMMARY_SECONDS
            say(f"        matches: {summary}")

    def match_finished(self, due: DueMatch, match: Match | None) -> None:
        from site_builder.report.matches import method_note
        from site_builder.report.recap import match_recap, match_warnings

        if self._view:
            self._view.footer = ""
        if match is None:
            return
        with self._above_view():
            name = plain(self._match_name(due))
            click.echo(f"{click.style('played ', fg='green')} {name} in {match.duration:.1f} s")
            # The gate widens its intervals for its number of rows, and so may judge otherwise.
            if not self._gate_follows:
                for line in match_recap(match, self._threshold, due.unranked):
                    say(f"        {line}")
            if match.why:
                say(f"        {method_note(match, len(match.launches))}")
            for warning in match_warnings(match):
                say_warning(warning)

    def _match_name(self, due: DueMatch) -> str:
        has_others = any(job.passes > 1 for job in due.jobs)
        name = f"match of {with_pass(due.op, due.pass_, has_others=has_others)}"
        return f"{name} on {due.machine.label}" if self._name_machines else name


@contextlib.contextmanager
def progress_on_stderr(
    project: Project, store: Store | None = None, *, gate_follows: bool = False
) -> Iterator[Progress]:
    """Standard output is the answer's alone."""
    with (
        contextlib.redirect_stdout(sys.stderr),
        Progress(project, store=store, gate_follows=gate_follows) as progress,
    ):
        yield progress


def _identity(job: Job, machine: Machine) -> str:
    return repr((job.key, machine))
