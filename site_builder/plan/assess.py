"""Whether each cell has a current run on each machine, and if not, why not."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Literal

import msgspec

from site_builder.model.conditions import located, portable
from site_builder.model.job import Bundle, Job, Need
from site_builder.model.machine import DEVICE_VARIABLE, Machine
from site_builder.model.page import CellKey
from site_builder.model.run import ARTIFACTS, Run
from site_builder.plan import changes
from site_builder.plan.jobs import ProjectJobs
from site_builder.plan.stored_runs import StoredRuns
from site_builder.store import Store

AssessedState = Literal["current", "stale", "skipped", "blocked", "failed"]
Observe = Callable[[Machine, Mapping[str, str], Collection[str]], dict[str, str]]
_LAST_TIME = {
    "wrong": "it gave a wrong result last time",
    "skipped": "it skipped itself last time",
    "failed": "it failed last time",
}


class Assessment(msgspec.Struct, frozen=True):
    state: AssessedState
    reason: str = ""
    bundle: Bundle | None = None
    """Ready to run, with what it needs. A stale cell has none while a cell it needs is stale."""
    runs: tuple[Run, ...] = ()
    """The current ones, newest first, or else the latest run of this very job."""


def need_of(run: Run) -> Need:
    """Without the artifacts of which nothing was kept, because they hold a secret."""
    artifacts = {name: f for name, f in run.artifacts.items() if f.size or not f.private}
    return Need(run.page, run.cell, artifacts)


def passed_older_check(run: Run, job: Job) -> bool:
    """Than the one which the job would put it through."""
    checked = run.outcome == "passed" and bool(run.results)
    return checked and run.job is not None and run.job.check_version < job.check_version


def why_unsuited(job: Job, machine: Machine, fleet: Sequence[Machine]) -> str:
    """Why the job cannot run on this one of the machines, if it cannot."""
    platforms, devices = job.settings.platforms, job.settings.devices
    if platforms and machine.platform not in platforms:
        return f"it runs on {' or '.join(platforms)}, and the machine is {machine.platform}"
    chosen = (job.options.device or machine.variables.get(DEVICE_VARIABLE, "")).partition(":")[0]
    if chosen and devices and chosen not in devices:
        return f"it needs {' or '.join(devices)}, and the chosen device is {chosen}"
    if not chosen:
        wanted = devices
    elif any(chosen in other.devices for other in fleet):
        wanted = (chosen,)
    else:
        return ""  # No vendor's program reports the chosen device: the user may know better.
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
        self.store, self._observe, self._tolerate = store, observe, tolerate
        self._assessed: dict[CellKey, list[Assessment]] = {}

    def __getitem__(self, key: CellKey) -> list[Assessment]:
        """One for each of `machines`."""
        if key not in self._assessed:
            self._assessed[key] = [self._assess(key, n) for n in range(len(self.machines))]
        return self._assessed[key]

    def record(self, bundle: Bundle, machine: int, run: Run) -> None:
        """Take in a run that this build made."""
        self.settle(run.key, machine, self._assess_run(bundle, run))

    def settle(self, cell: CellKey, machine: int, assessment: Assessment) -> None:
        """Replace a cell's assessment, and forget those of the cells that need it."""
        self[cell][machine] = assessment
        outdated = list(self.jobs.graph.dependants[cell])
        while outdated:
            key = outdated.pop()
            if self._assessed.pop(key, None):
                outdated += self.jobs.graph.dependants[key]

    def _assess_run(self, bundle: Bundle, run: Run) -> Assessment:
        if run.outcome == "passed":
            return Assessment("current", "", bundle, self.history.rounds(run))
        state: AssessedState = "skipped" if run.outcome == "skipped" else "failed"
        return Assessment(state, run.reason, None, (run,))

    def _assess(self, key: CellKey, number: int) -> Assessment:
        bundle = self.jobs.bundles.get(key)
        machine = self.machines[number]
        if bundle is None:
            return Assessment("blocked", "its page has errors")
        if reason := why_unsuited(bundle.job, machine, self.machines):
            return Assessment("skipped", reason)
        needed = []
        for need in self.jobs.graph.needs[key]:
            assessment = self._needed(need, number)
            if assessment.state != "current":
                return _waiting_for(need, assessment)
            needed.append(assessment.runs[0])
        assessment = self._assess_job(self._with_needs(bundle, needed), machine)
        if assessment.state == "stale" and (lack := next(self._lacking(needed), "")):
            return Assessment("blocked", f"{lack}. List it in that cell's `outputs`")
        is_needed = assessment.state == "current" and self.jobs.graph.dependants[key]
        if is_needed and (lack := next(self._lacking(assessment.runs[:1]), "")):
            return Assessment("stale", lack, assessment.bundle)
        return assessment

    def _lacking(self, runs: Sequence[Run]) -> Iterator[str]:
        for run in runs:
            for name, file in need_of(run).artifacts.items():
                if file.private and not self.store.withheld.input_path(file.digest).exists():
                    yield f"the withheld artifact `{name}` of {run.key} is not on this machine"

    def _needed(self, need: CellKey, number: int) -> Assessment:
        """A cell that does not suit this machine may have run on another."""
        here = self[need][number]
        if here.state != "skipped":
            return here
        suited = [other for other in self[need] if other.state != "skipped"]
        if suited:
            return next((other for other in suited if other.state == "current"), suited[0])
        source = self.jobs.bundles[need].job.source_digest
        for run in self.history.of(need):
            if run.job is None or run.job.source_digest != source:
                continue
            if run.outcome != "skipped" and not self.why_now_skipped(run):
                return Assessment("current", runs=(run,)) if run.outcome == "passed" else here
        return here

    def why_now_skipped(self, run: Run) -> str:
        """Why the machine that made the run skips its cell, by the header or by a later run."""
        bundle = self.jobs.bundles.get(run.key)
        if bundle is None or run.job is None:
            return ""
        job = msgspec.structs.replace(bundle.job, options=run.job.options)
        if reason := why_unsuited(job, run.machine, [run.machine]):
            return reason
        skip = self.history.later_skip(run)
        return skip.reason if skip else ""

    def _with_needs(self, bundle: Bundle, needed: list[Run]) -> Bundle:
        if not needed:
            return bundle
        needs = tuple(map(need_of, needed))
        contents = dict(bundle.contents)
        for run, need in zip(needed, needs, strict=True):
            for name, file in need.artifacts.items():
                stored = self.store.path(run, ARTIFACTS + name)
                aside = self.store.withheld.input_path(file.digest)
                contents[file.digest] = aside if file.private else stored
        job = msgspec.structs.replace(bundle.job, needs=needs)
        return msgspec.structs.replace(bundle, job=job, contents=contents)

    def _assess_job(self, bundle: Bundle, machine: Machine) -> Assessment:
        alike = (
            run
            for run in self.history.of_job(bundle.job, machine)
            if run.outcome != "passed"
            or (not passed_older_check(run, bundle.job) and self.conditions_hold(run))
        )
        if (newest := next(alike, None)) is None:
            return Assessment("stale", self._why_stale(bundle.job, machine), bundle)
        failure = self.history.later_failure(newest) if newest.outcome == "passed" else None
        # Another of this build's machines answers for its own failure.
        if failure and (failure.machine == machine or failure.machine not in self.machines):
            newest = failure
        if newest.outcome == "passed" and (reason := self._why_measure_again(newest)):
            return Assessment("stale", reason, bundle, (newest,))
        if newest.outcome == "passed" or newest.id in self._tolerate:
            return self._assess_run(bundle, newest)
        return Assessment("stale", _LAST_TIME[newest.outcome], bundle, (newest,))

    def _why_measure_again(self, run: Run) -> str:
        if self.history.is_left_behind(run):
            return "it went back to an earlier version"
        if run.provisional and run.id not in self._tolerate:
            return "the preview measured it on a busy machine"
        return ""

    def look_ahead(self) -> None:
        """Ask for the latest runs' conditions at once, where each question is a round trip."""
        for machine in self.machines:
            by_declared: dict[Collection[str], dict[str, str]] = {}
            for bundle in self.jobs.bundles.values():
                runs = (run for run in self.history.of(bundle.job.key) if run.machine == machine)
                for run in itertools.islice(runs, 1):
                    wanted = by_declared.setdefault(bundle.job.settings.env, {})
                    wanted |= located(run.conditions, self.jobs.root)
            for declared, wanted in by_declared.items():
                self._observe(machine, wanted, declared)

    def conditions_hold(self, run: Run) -> bool:
        return not self.changed_conditions(run, run.machine)

    def changed_conditions(self, run: Run, machine: Machine) -> dict[str, str]:
        """The present value of each that differs there."""
        then = located(run.conditions, self.jobs.root)
        declared = run.job.settings.env if run.job else ()
        now = self._observe(machine, then, declared) if then else {}
        return portable(
            {name: now[name] for name in then if now[name] != then[name]}, self.jobs.root
        )

    def _why_stale(self, job: Job, machine: Machine) -> str:
        runs = [run for run in self.history.of(job.key) if run.job]
        on_this_hardware = [run for run in runs if run.machine.hardware == machine.hardware]
        last = next(iter(on_this_hardware or runs), None)
        if last is None or last.job is None:
            # Revisions are compared in a store of their own, which has none of a build's runs.
            return "it has never run" if self.history.is_history else "no comparison has run it yet"
        reasons = [
            *changes.job_changes(last.job, job),
            *changes.machine_changes(last.machine, machine),
        ]
        if not reasons and passed_older_check(last, job):
            return "it passed an older check"
        if not reasons:
            now = self.changed_conditions(last, machine)
            reasons += changes.condition_changes(last.conditions, now)
        return "; ".join(reasons) or "its job changed"


def _waiting_for(need: CellKey, assessment: Assessment) -> Assessment:
    if assessment.state == "stale":
        return Assessment("stale", f"it needs {need}, which is out of date")
    if assessment.state == "skipped":
        return Assessment("skipped", f"it needs {need}, which was skipped")
    fate = "failed" if assessment.state == "failed" else "could not run"
    return Assessment("blocked", f"it needs {need}, which {fate}")
