"""Deciding what runs, in what order, and beside what."""

import os
import threading
from collections import Counter, deque
from collections.abc import Iterable
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from site_builder.commands.build.project_state import BuildOptions, ProjectState
from site_builder.commands.build.publish import draw
from site_builder.execute.interface import MOST_AT_ONCE, NotRun, Observer
from site_builder.model.conditions import of_kind
from site_builder.model.job import Bundle
from site_builder.model.page import CellKey
from site_builder.model.run import Run
from site_builder.plan.assess import Assessment
from site_builder.support.locks import Cancelled

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

    from site_builder.commands.build.recorder import RunRecorder


class _Assignment(NamedTuple):
    bundle: Bundle
    machine: int
    """Its position in the plan's `machines`."""
    reason: str
    rerun: bool
    """Its run is not to be pooled with the job's earlier ones."""


def reason_to_run(
    assessment: Assessment, options: BuildOptions, chosen: bool, made: int = 0
) -> str:
    """Why a cell should run (again), given that this build has made `made` runs of it."""
    if assessment.state == "stale":
        return assessment.reason
    if assessment.state != "current" or not chosen:
        return ""
    if options.rerun and not made:
        return "--rerun"
    have = made if options.rerun else len(assessment.runs)
    if assessment.runs[0].results and have < options.rounds:
        return f"round {have + 1} of {options.rounds}"
    return ""


class Scheduler:
    def __init__(
        self, state: ProjectState, observer: Observer, cancel: threading.Event | None = None
    ) -> None:
        self._state, self._options, self._plan = state, state.options, state.plan
        self._observer, self._cancel = observer, cancel or threading.Event()
        self._titles = {page.slug: page.title for page in state.plan.jobs.pages}
        self._upgrade = os.urandom(8).hex() if state.options.upgrade else ""
        self.made: Counter[tuple[CellKey, int]] = Counter()
        """How many runs this build made of each cell on each machine."""

    @cached_property
    def _recorder(self) -> "RunRecorder":
        from site_builder.commands.build.recorder import RunRecorder

        state = self._state
        return RunRecorder(
            state.project,
            state.executor,
            self._observer,
            state.commit,
            state.store,
            private=state.plan.jobs.private,
            is_ignored=state.hides_artifact,
        )

    def run(self) -> None:
        """Rounds are taken in rotation, so that a slow minute falls on every benchmark alike."""
        for level in self._plan.jobs.graph.levels:
            keys = [key for key in level if key in self._state.wanted]
            for turn in range(self._options.rounds):
                tasks = [task for key in keys for task in self._tasks(key, first=turn == 0)]
                if not tasks:
                    break
                self._observer.planned(len(tasks))
                self._run_all(tasks)

    def _tasks(self, key: CellKey, *, first: bool) -> list[_Assignment]:
        tasks = []
        for machine, assessment in enumerate(self._plan[key]):
            if assessment.bundle is None:
                continue
            made = self.made[key, machine]
            reason = reason_to_run(assessment, self._options, key in self._state.chosen, made)
            bundle = replace(assessment.bundle, upgrade=self._upgrade)
            if not reason and first and self._upgrade and bundle.job.dependencies:
                last = assessment.runs[0]
                commits = of_kind("hub", last.conditions)
                bundle = replace(bundle, unless_packages=last.packages, commits=commits)
                reason = "--upgrade"
            if reason:
                passed = any(run.outcome == "passed" for run in assessment.runs)
                replaces = self._options.rerun or (assessment.state == "stale" and passed)
                tasks.append(_Assignment(bundle, machine, reason, rerun=replaces and not made))
        return tasks

    def _run_all(self, tasks: list[_Assignment]) -> None:
        from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

        queues: list[deque[_Assignment]] = [deque() for _ in self._plan.machines]
        for task in tasks:
            queues[task.machine].append(task)
        running: dict[Future[Run | None], _Assignment] = {}
        recorder = self._recorder
        with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
            try:
                while running or any(queues):
                    if self._cancel.is_set():
                        raise Cancelled
                    for queue in queues:
                        while queue and self._admits(queue[0], running.values()):
                            task = queue.popleft()
                            running[self._start(task, pool)] = task
                    for done in wait(running, 0.2, FIRST_COMPLETED).done:
                        self._finish(running.pop(done), done)
                        if self._options.is_preview and not running:
                            draw(self._state, self._observer)
            except BaseException:
                recorder.stop.set()
                raise

    def _admits(self, task: _Assignment, running: Iterable[_Assignment]) -> bool:
        others = [other.bundle.job for other in running if other.machine == task.machine]
        machine = self._plan.machines[task.machine]
        return not others or self._state.executor.admits(task.bundle.job, machine, others)

    def _start(self, task: _Assignment, pool: "ThreadPoolExecutor") -> "Future[Run | None]":
        job, machine = task.bundle.job, self._plan.machines[task.machine]
        self._observer.started(job, machine, task.reason)
        last = next(iter(self._plan.history.of_job(job, machine)), None)
        earlier, is_preview = self._plan.history.of(job.key), self._options.is_preview
        run = partial(self._recorder.run, title=self._titles[job.page], rerun=task.rerun)
        return pool.submit(run, task.bundle, machine, last, earlier, is_preview)

    def _finish(self, task: _Assignment, done: "Future[Run | None]") -> None:
        job = task.bundle.job
        try:
            run = done.result()
        except NotRun as error:
            self._plan.settle(job.key, task.machine, Assessment("blocked", str(error)))
            self._observer.abandoned(job, self._plan.machines[task.machine], str(error))
            return
        if run:
            if run not in self._plan.history.of(job.key):
                self._plan.history.add(run)
            self._plan.record(replace(task.bundle, unless_packages=None), task.machine, run)
            self.made[job.key, task.machine] += 1
        self._observer.finished(job, self._plan.machines[task.machine], run)
