"""Running jobs on this machine."""

import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from site_builder.errors import SourceError
from site_builder.execute.conditions import Conditions
from site_builder.execute.interface import ReportProgress, WantsLaunch
from site_builder.execute.machine.host import Host
from site_builder.execute.observer import Observer
from site_builder.model.job import Bundle, Job
from site_builder.model.machine import Machine
from site_builder.model.match import DueMatch, Match
from site_builder.model.run import Run

# A build with nothing to do runs no job, so it does not wait for these modules to load.
if TYPE_CHECKING:
    from site_builder.execute.steps import PreparedJob


class LocalExecutor:
    """Its caller holds the machine: see `locks.hold_machine`."""

    def __init__(self, cache: Path, jobs: int = 1) -> None:
        self._cache, self._jobs = cache, jobs
        self._host = Host()
        self._conditions = Conditions(cache)

    def machines(self) -> Sequence[Machine]:
        return [self._host.machine]

    def observe(self, machine: Machine, recorded: Mapping[str, str]) -> dict[str, str]:
        return self._conditions.observe(list(recorded))

    def admits(self, job: Job, machine: Machine, running: Sequence[tuple[Job, Machine]]) -> bool:
        if not running:
            return True
        all_parallel = job.settings.parallel and all(
            other.settings.parallel for other, _ in running
        )
        return all_parallel and len(running) < self._jobs

    def prepare(
        self, bundle: Bundle, report: ReportProgress, cancel: threading.Event
    ) -> AbstractContextManager["PreparedJob"]:
        """The first of the `steps`, for a caller that drives the others itself."""
        from site_builder.execute.steps import prepare

        return prepare(bundle, self._host, self._conditions, self._cache, report, cancel)

    def run(
        self,
        bundle: Bundle,
        machine: Machine,
        draft: Path,
        report: ReportProgress,
        cancel: threading.Event,
    ) -> Run | None:
        from kernels_benchmark_tools.sampler import BRIEF_VARIABLE
        from site_builder.execute.draft import RunDraft
        from site_builder.execute.uv import InstallError

        try:
            with self.prepare(bundle, report, cancel) as prepared:
                is_same = prepared.environment.packages == bundle.unless_packages
                if is_same and not bundle.commits:
                    return None
                with prepared.start({BRIEF_VARIABLE: "1"}, draft, watch=True) as started:
                    run = started.collect()
                    is_same = is_same and run.outcome == "passed" and not started.moved_branch()
                    return None if is_same else run
        except InstallError as error:
            return RunDraft(draft, bundle, self._host).fail(str(error), error.log)
        except SourceError as error:
            return RunDraft(draft, bundle, self._host).fail(str(error))

    def play(
        self,
        due: Sequence[DueMatch],
        wants_launch: WantsLaunch,
        observer: Observer,
        cancel: threading.Event,
    ) -> Generator[tuple[DueMatch, Match], None, None]:
        from site_builder.execute.referee import play

        def prepare(match: DueMatch, bundle: Bundle) -> AbstractContextManager["PreparedJob"]:
            def report_installs(channel: str, text: str) -> None:
                if channel == "stage" and text != "running":
                    observer.match_stage(match, text)

            return self.prepare(bundle, report_installs, cancel)

        return play(due, prepare, wants_launch, observer.match_started)
