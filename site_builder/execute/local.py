"""Running jobs on this machine."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from site_builder.execute.conditions import Conditions
from site_builder.execute.interface import ReportProgress
from site_builder.execute.machine.host import Host
from site_builder.model.job import Bundle, Job
from site_builder.model.machine import Machine
from site_builder.model.run import Run


class LocalExecutor:
    """Its caller holds the machine: see `locks.hold` on the cache folder."""

    def __init__(self, cache: Path, jobs: int = 1) -> None:
        self._cache, self._jobs = cache, jobs
        self._host = Host()
        self._conditions = Conditions()

    def machines(self) -> Sequence[Machine]:
        return [self._host.machine]

    def observe(self, machine: Machine, recorded: Mapping[str, str]) -> dict[str, str]:
        return self._conditions.observe(list(recorded))

    def admits(self, job: Job, machine: Machine, running: Sequence[tuple[Job, Machine]]) -> bool:
        sharing = job.settings.parallel and all(other.settings.parallel for other, _ in running)
        return not running or (sharing and len(running) < self._jobs)

    def run(
        self,
        bundle: Bundle,
        machine: Machine,
        draft: Path,
        report: ReportProgress,
        cancel: threading.Event,
    ) -> Run | None:
        from site_builder.execute.steps import JobRunner

        runner = JobRunner(bundle, self._host, self._conditions, self._cache, report, cancel)
        return runner.run(draft)
