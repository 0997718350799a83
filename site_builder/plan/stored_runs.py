"""The stored runs of each cell, and which of them are rounds of one measurement."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from site_builder.model.job import Job
from site_builder.model.machine import Machine
from site_builder.model.page import CellKey
from site_builder.model.run import Run


class StoredRuns:
    def __init__(self, runs: Iterable[Run]) -> None:
        self.runs: list[Run] = []
        """Oldest first, with reproductions."""
        self._by_cell: dict[CellKey, list[Run]] = defaultdict(list)
        for run in runs:
            self.add(run)

    def add(self, run: Run) -> None:
        self.runs.append(run)
        if not run.reproduces:
            self._by_cell[run.key].append(run)

    def of(self, key: CellKey) -> list[Run]:
        """Newest first. A reader's reproduction is not the cell's own run."""
        return self._by_cell.get(key, [])[::-1]

    def of_job(self, job: Job, machine: Machine) -> list[Run]:
        digest = job.digest
        return [
            run
            for run in self.of(job.key)
            if run.job and run.machine == machine and run.job.digest == digest
        ]

    def rounds(self, newest: Run) -> tuple[Run, ...]:
        if newest.job is None or newest.outcome != "passed":
            return (newest,)
        alike = self.of_job(newest.job, newest.machine)
        # A failure casts doubt on the rounds before it.
        older = alike[alike.index(newest) :]
        passed = itertools.takewhile(lambda run: run.outcome == "passed", older)
        software = (newest.conditions, newest.packages)
        return tuple(run for run in passed if (run.conditions, run.packages) == software)


def hardware_and_device(run: Run) -> tuple[str, str]:
    """A cell has latest runs for each of these."""
    device = run.job.options.device if run.job else ""
    return run.machine.hardware, device
