"""Running jobs on this machine."""

import contextlib
import os
import threading
from collections import defaultdict
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from site_builder.errors import SourceError
from site_builder.execute.conditions import Conditions, with_variables
from site_builder.execute.environments import sweep_scratch
from site_builder.execute.interface import Executor, Observer, ReportProgress, WantsLaunch
from site_builder.execute.machine.host import Host
from site_builder.model.job import Bundle, Job
from site_builder.model.machine import Machine
from site_builder.model.match import DueMatch, Match
from site_builder.model.run import Run
from site_builder.support import locks

# A build with nothing to do runs no job, so it does not wait for these modules to load.
if TYPE_CHECKING:
    from site_builder.execute.process import Spawn
    from site_builder.execute.steps import PreparedJob


class LocalExecutor(Executor):
    is_here = True

    def __init__(
        self, cache: Path, jobs: int = 1, held: ExitStack | None = None, *, matches: bool = True
    ) -> None:
        """With `held`, runs are forks of servers that end with it. `matches` may follow them."""
        self._cache, self._jobs, self._held, self._matches = cache, jobs, held, matches
        self._host = Host()
        self._conditions: dict[str, Conditions] = defaultdict(lambda: Conditions(cache))
        """By the variables that are set for them."""
        self.machines = [self._host.machine]
        self.sent: Mapping[str, bytes] = {}
        """Variables from another machine. Each is set only for the cells that declare it."""

    @contextlib.contextmanager
    def hold(self, observer: Observer, cancel: threading.Event | None = None) -> Iterator[None]:
        with locks.hold_machine(self._cache, observer.waiting, cancel):
            sweep_scratch(self._cache)
            yield

    def observe(
        self, machine: Machine, recorded: Mapping[str, str], declared: Collection[str] = ()
    ) -> dict[str, str]:
        with self._declaring(declared) as conditions:
            return conditions.observe(recorded)

    @contextlib.contextmanager
    def _declaring(self, names: Collection[str]) -> Iterator[Conditions]:
        variables = {name: os.fsdecode(self.sent[name]) for name in names if name in self.sent}
        with with_variables(variables):
            yield self._conditions[repr(variables)]

    def admits(self, job: Job, machine: Machine, running: Sequence[Job]) -> bool:
        return len(running) < self._jobs and all(each.settings.parallel for each in (job, *running))

    @contextlib.contextmanager
    def prepare(
        self, bundle: Bundle, report: ReportProgress, cancel: threading.Event
    ) -> Iterator["PreparedJob"]:
        """Give a job its environment, which nothing removes while the block lasts.

        Raises `InstallError` if it cannot be made, and `SourceError` if a file is unusable.
        """
        from site_builder.execute.provision import Provisioner
        from site_builder.execute.stage import scratch_folder
        from site_builder.execute.steps import PreparedJob

        with scratch_folder(self._cache) as scratch, contextlib.ExitStack() as held:
            with self._declaring(bundle.job.settings.env) as conditions:
                conditions.require(bundle)
                given = conditions, self._cache, scratch, report, cancel
                environment = held.enter_context(Provisioner(bundle, *given).provide())
                prepared = PreparedJob(bundle, environment, self._host, *given)
            yield prepared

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
            with (
                self._declaring(bundle.job.settings.env),
                self.prepare(bundle, report, cancel) as prepared,
            ):
                is_same = prepared.environment.packages == bundle.unless_packages
                if is_same and not bundle.commits:
                    return None
                spawn = self._spawn(prepared)
                with prepared.start({BRIEF_VARIABLE: "1"}, draft, spawn, watch=True) as started:
                    run = started.collect()
                    is_same = is_same and run.outcome == "passed" and not started.moved_branch()
                    return None if is_same else run
        except (InstallError, SourceError) as error:
            return RunDraft(draft, bundle, self._host).fail(str(error), getattr(error, "log", b""))

    def _spawn(self, prepared: "PreparedJob") -> "Spawn | None":
        from site_builder.execute.fork_servers import FORK_SERVERS

        if self._held is None:
            return None
        self._held.enter_context(FORK_SERVERS)
        return FORK_SERVERS.for_run(prepared, before_match=self._matches)

    def play(
        self,
        due: Sequence[DueMatch],
        wants_launch: WantsLaunch,
        observer: Observer,
        cancel: threading.Event,
    ) -> Generator[tuple[DueMatch, Match], None, None]:
        from site_builder.execute.referee.matches import play

        def prepare(match: DueMatch, bundle: Bundle) -> AbstractContextManager["PreparedJob"]:
            def report_installs(channel: str, text: str) -> None:
                if channel == "stage" and text != "running":
                    observer.match_stage(match, text)

            return self.prepare(bundle, report_installs, cancel)

        return play(due, prepare, wants_launch, observer.match_started)
