"""The stored runs of each cell: those that a build reads, and which are rounds of each other."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

import msgspec

from site_builder.analysis.thinning import runs_in_full
from site_builder.model.conditions import differences
from site_builder.model.job import Job
from site_builder.model.machine import Machine
from site_builder.model.page import CellKey
from site_builder.model.run import (
    Run,
    RunSummary,
    failed_if_records_were_lost,
    hardware_and_device,
    newest_rounds,
    summarise_run,
    version_of,
)
from site_builder.plan.jobs import ProjectJobs
from site_builder.store import Store, timestamp

_CLOCK_SKEW = timedelta(minutes=5)


class StoredRuns:
    def __init__(
        self, runs: Iterable[Run], archived: Iterable[RunSummary] = (), *, is_history: bool = True
    ) -> None:
        """Runs of git revisions are no history: they are made in any order."""
        self.is_history = is_history
        self.archived = list(archived)
        """Those that a long history leaves out, oldest first. None of them can be current."""
        self.runs: list[Run] = []
        """Oldest first, with reproductions."""
        self._by_cell: dict[CellKey, list[Run]] = defaultdict(list)
        for run in in_order(map(failed_if_records_were_lost, runs)):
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

    def is_left_behind(self, run: Run) -> bool:
        """Whether a benchmark's history has gone on to other code since this run.

        Going back is then a step of its own, so it needs a run of its own.
        """
        if not (self.is_history and run.job and run.results):
            return False
        later = itertools.takewhile(lambda other: other.id != run.id, self.of(run.key))
        for other in later:
            if other.job and (other.machine, other.job.options) == (run.machine, run.job.options):
                changed = dict(differences(run.conditions, other.conditions))
                if other.job.digest != run.job.digest or "file" in changed:
                    return True
        return False

    def later_failure(self, run: Run) -> Run | None:
        """The last verdict on the same code and hardware, if it is a failure and came later."""
        for later in self._later_attempts(run):
            same_place = hardware_and_device(later) == hardware_and_device(run)
            # A cell that never started, or that skipped itself, gave no verdict.
            gave_verdict = later.python and later.outcome != "skipped"
            if gave_verdict and (same_place or _backend(later) == _backend(run)):
                return later if later.failed else None
        return None

    def later_skip(self, run: Run) -> Run | None:
        """The last attempt on the same machine and device, if it is a skip and came later."""
        for later in self._later_attempts(run):
            if later.machine == run.machine and _backend(later) == _backend(run):
                return later if later.outcome == "skipped" else None
        return None

    def _later_attempts(self, run: Run) -> Iterator[Run]:
        """Newer runs of its job on its hardware, with any options, newest first."""
        for later in itertools.takewhile(lambda other: other.id != run.id, self.of(run.key)):
            if run.job and later.job and later.machine.hardware == run.machine.hardware:
                job = msgspec.structs.replace(later.job, options=run.job.options)
                if job.digest == run.job.digest:
                    yield later

    def rounds(self, newest: Run) -> tuple[Run, ...]:
        if newest.job is None or newest.outcome != "passed":
            return (newest,)
        alike = self.of_job(newest.job, newest.machine)
        # A failure casts doubt on the rounds before it.
        older = alike[alike.index(newest) :]
        passed = itertools.takewhile(lambda run: run.outcome == "passed", older)
        version = version_of(newest), newest.job.check_version
        return newest_rounds(
            [
                run
                for run in passed
                if run.job and (version_of(run), run.job.check_version) == version
            ]
        )


class HistoryReader:
    """Reads the runs that a build needs in full, and no others."""

    def __init__(self, store: Store, jobs: ProjectJobs, published_runs: int) -> None:
        self._store, self._published_runs = store, published_runs
        self._sources = {key: bundle.job.source_digest for key, bundle in jobs.bundles.items()}
        summaries, self.damage = store.summaries()
        self._summaries = {summary.id: summary for summary in summaries}
        self._read: dict[str, Run] = {}

    def read(self) -> StoredRuns:
        """A run that turns out to be damaged gives its place to another."""
        while True:
            summaries = sorted(self._summaries.values(), key=lambda run: (run.started, run.id))
            chosen = runs_in_full(summaries, self._sources, self._published_runs)
            unread = [run.id for run in summaries if run.id in chosen and run.id not in self._read]
            sound, damage = self._store.read_all(unread)
            self._read |= {run.id: run for run in sound}
            if not damage:
                break
            self.damage += damage
            for run_id in set(unread) - self._read.keys():
                del self._summaries[run_id]
        runs = [self._read[run.id] for run in summaries if run.id in chosen]
        return StoredRuns(runs, [run for run in summaries if run.id not in chosen])

    def updated(self, history: StoredRuns) -> StoredRuns:
        """As the next build would read it, now that this one may have added runs."""
        added = [run for run in history.runs if run.id not in self._summaries]
        for run in added:
            self._summaries[run.id], self._read[run.id] = summarise_run(run), run
        return self.read() if added else history


def dated_after(run: Run, others: Iterable[Run]) -> tuple[str, ...]:
    return tuple(other.id for other in others if other.started > run.started)


def in_order(runs: Iterable[Run]) -> list[Run]:
    """Oldest first: by date, except where a clock is known to have been wrong.

    A run comes after those that it `follows`. A pass that is dated in the future may have been
    made at any time, so it comes before the cell's last failure on that hardware.
    """
    by_date = sorted(runs, key=lambda run: (run.started, run.id))
    now = timestamp(datetime.now(UTC) + _CLOCK_SKEW)
    made_before: dict[str, str] = {}
    last_failure: dict[tuple[CellKey, str], str] = {}
    for run in by_date:
        for run_id in run.follows:
            made_before.setdefault(run_id, run.started)
        if run.started <= now and run.failed and not run.reproduces:
            last_failure[run.key, run.machine.hardware] = run.started
        elif run.started > now and run.outcome == "passed":
            failed = last_failure.get((run.key, run.machine.hardware))
            if failed:
                made_before.setdefault(run.id, failed)

    def moment(run: Run) -> tuple[str, bool]:
        return made_before.get(run.id, run.started), run.id not in made_before

    return sorted(by_date, key=moment)


def _backend(run: Run) -> str:
    """Left to itself, the harness takes a card if there is one."""
    chosen = run.job.device_on(run.machine) if run.job else ""
    default = min(run.machine.devices - {"cpu"}, default="cpu")
    return chosen.partition(":")[0] or default
