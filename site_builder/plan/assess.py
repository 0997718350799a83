"""Whether each cell has a current run on each machine, and if not, why not."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import msgspec

from site_builder.model.job import Bundle, Job, Need
from site_builder.model.machine import DEVICE_VARIABLE, Machine
from site_builder.model.page import CellKey
from site_builder.model.run import ARTIFACTS, Run
from site_builder.plan import changes
from site_builder.plan.history import StoredRuns
from site_builder.plan.jobs import ProjectJobs
from site_builder.store import Store

AssessedState = Literal["current", "stale", "skipped", "blocked", "failed"]
Observe = Callable[[Machine, Mapping[str, str]], dict[str, str]]


class Assessment(msgspec.Struct, frozen=True):
    state: AssessedState
    reason: str = ""
    bundle: Bundle | None = None
    """Ready to run, with what it needs. A stale cell has none while a cell it needs is stale."""
    runs: tuple[Run, ...] = ()
    """The current ones, newest first, or else the latest run of this very job."""


def need_of(run: Run) -> Need:
    artifacts = {name: file for name, file in run.artifacts.items() if not file.private}
    return Need(run.page, run.cell, artifacts)


def _backend(device: str) -> str:
    return device.partition(":")[0]


def why_unsuited(job: Job, machine: Machine, fleet: Sequence[Machine]) -> str:
    """Why the job cannot run on this one of the machines, if it cannot."""
    platforms, devices = job.settings.platforms, job.settings.devices
    if platforms and machine.platform not in platforms:
        return f"it runs on {' or '.join(platforms)}, and the machine is {machine.platform}"
    chosen = _backend(job.options.device or machine.variables.get(DEVICE_VARIABLE, ""))
    if chosen and devices and chosen not in devices:
        return f"it needs {' or '.join(devices)}, and the chosen device is {chosen}"
    # Where no vendor's program reports the chosen device, the user is taken to know better.
    known = any(chosen in other.devices for other in fleet)
    wanted = [chosen] if known else () if chosen else devices
    if wanted and machine.devices.isdisjoint(wanted):
        return f"it needs a {' or '.join(wanted)} device, and the machine has none"
    return ""


class Plan:
    """Assess cells level by level, so that what a cell needs is settled before it."""

    def __init__(
        self,
        jobs: ProjectJobs,
        store: Store,
        history: StoredRuns,
        machines: Sequence[Machine],
        observe: Observe,
        tolerate: frozenset[str] = frozenset(),
    ) -> None:
        self.jobs, self.history, self.machines = jobs, history, machines
        self._store, self._observe, self._tolerate = store, observe, tolerate
        self._assessed: dict[CellKey, list[Assessment]] = {}

    def __getitem__(self, key: CellKey) -> list[Assessment]:
        """One for each of `machines`."""
        if key not in self._assessed:
            self._assessed[key] = [self._assess(key, n) for n in range(len(self.machines))]
        return self._assessed[key]

    def record(self, bundle: Bundle, machine: int, run: Run) -> None:
        """Take in a run that this build made."""
        self.settle(run.key, machine, self._after(bundle, run))

    def settle(self, cell: CellKey, machine: int, found: Assessment) -> None:
        self[cell][machine] = found
        outdated = list(self.jobs.graph.dependants[cell])
        while outdated:
            key = outdated.pop()
            outdated += self.jobs.graph.dependants[key] if self._assessed.pop(key, None) else []

    def _after(self, bundle: Bundle, run: Run) -> Assessment:
        if run.outcome == "passed":
            return Assessment("current", "", bundle, self.history.rounds(run))
        state: AssessedState = "skipped" if run.outcome == "skipped" else "failed"
        return Assessment(state, run.reason, None, (run,))

    def _assess(self, key: CellKey, number: int) -> Assessment:
        bundle, machine = self.jobs.bundles.get(key), self.machines[number]
        if bundle is None:
            return Assessment("blocked", "its page has errors")
        if reason := why_unsuited(bundle.job, machine, self.machines):
            return Assessment("skipped", reason)
        needed = []
        for need in self.jobs.graph.needs[key]:
            found = self._needed(need, number)
            if found.state != "current":
                return _waiting_for(need, found)
            needed.append(found.runs[0])
        return self._compare(self._with_needs(bundle, needed), machine)

    def _needed(self, need: CellKey, number: int) -> Assessment:
        """A cell that does not suit this machine may have run on another."""
        here = self[need][number]
        if here.state != "skipped":
            return here
        others = [found for found in self[need] if found.state != "skipped"]
        if others:
            return min(others, key=lambda found: found.state != "current")
        source = self.jobs.bundles[need].job.source_digest
        stored = (r for r in self.history.of(need) if r.job and r.job.source_digest == source)
        newest = next((run for run in stored if run.outcome != "skipped"), None)
        return (
            Assessment("current", runs=(newest,)) if newest and newest.outcome == "passed" else here
        )

    def _with_needs(self, bundle: Bundle, needed: list[Run]) -> Bundle:
        if not needed:
            return bundle
        needs = tuple(map(need_of, needed))
        contents = dict(bundle.contents)
        for run, need in zip(needed, needs, strict=True):
            for name, file in need.artifacts.items():
                contents[file.digest] = self._store.path(run, ARTIFACTS + name)
        job = msgspec.structs.replace(bundle.job, needs=needs)
        return msgspec.structs.replace(bundle, job=job, contents=contents)

    def _compare(self, bundle: Bundle, machine: Machine) -> Assessment:
        alike = [
            run
            for run in self.history.of_job(bundle.job, machine)
            if run.outcome != "passed" or self._holds(run)
        ]
        if alike and (alike[0].outcome == "passed" or alike[0].id in self._tolerate):
            return self._after(bundle, alike[0])
        if alike:
            words = {"wrong": "gave a wrong result", "skipped": "skipped itself"}
            reason = f"it {words.get(alike[0].outcome, 'failed')} last time"
            return Assessment("stale", reason, bundle, (alike[0],))
        return Assessment("stale", self._why(bundle.job, machine), bundle)

    def _holds(self, run: Run) -> bool:
        now = self._observe(run.machine, run.conditions) if run.conditions else {}
        return now == run.conditions

    def _why(self, job: Job, machine: Machine) -> str:
        runs = [run for run in self.history.of(job.key) if run.job]
        here = (run for run in runs if run.machine.hardware == machine.hardware)
        last = next(here, runs[0] if runs else None)
        if last is None or last.job is None:
            return "it has never run"
        found = [
            *changes.job_changes(last.job, job),
            *changes.machine_changes(last.machine, machine),
        ]
        if not found:
            now = self._observe(machine, last.conditions)
            found += changes.condition_changes(last.conditions, now)
        return "; ".join(found) or "its job changed"


def _waiting_for(need: CellKey, found: Assessment) -> Assessment:
    if found.state == "stale":
        return Assessment("stale", f"it needs {need}, which is out of date")
    if found.state == "skipped":
        return Assessment("skipped", f"it needs {need}, which was skipped")
    fate = "failed" if found.state == "failed" else "could not run"
    return Assessment("blocked", f"it needs {need}, which {fate}")
