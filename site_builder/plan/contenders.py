"""Turning an entry into a contender: its job, and where each workload is in its cell."""

from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from site_builder.analysis.entries import Entry
from site_builder.model.conditions import located, of_kind
from site_builder.model.job import Bundle, Content, Job
from site_builder.model.match import Contender, ContenderJob, Role, Task
from site_builder.model.record import Record
from site_builder.model.requirements import pinned
from site_builder.model.run import SCRIPT, Run
from site_builder.pages.header import is_requirement
from site_builder.plan.assess import Plan
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.cached import package_store
from site_builder.store.own_runs import is_own
from site_builder.store.records import read_records
from site_builder.support.masking import MASK


class ContenderJobs:
    def __init__(
        self,
        plan: Plan,
        store_of: Callable[[Run], Store],
        project: Project,
        bundles: Mapping[str, Bundle] = {},
        *,
        here: bool,
    ) -> None:
        """`bundles` has those of another revision, by run id. `here` is where they would play."""
        self._plan, self._store_of, self._bundles = plan, store_of, bundles
        self._packages = package_store(project)
        self._is_own = partial(is_own, project.cache, here=here)

    def of(self, entry: Entry, role: Role) -> ContenderJob | None:
        """None if its job cannot be run here as it was."""
        run = entry.run
        bundle = self._bundles.get(run.id) or self._bundle(run)
        if bundle is None or not self._plan.conditions_hold(run):
            return None
        commits = of_kind("hub", run.conditions)
        newest = of_kind("hub", next(iter(self._plan.history.of(run.key)), run).conditions)
        # A branch now leads to the newest run's commit. Only code that names its own gets that.
        if any(c != newest.get(n, c) and c[:7] not in bundle.code for n, c in commits.items()):
            return None
        conditions = located(run.conditions, self._plan.jobs.root)
        bundle = replace(bundle, pins=self._pins(run), commits=commits, conditions=conditions)
        return contender_job(entry, role, bundle, self._store_of(run))

    def _bundle(self, run: Run) -> Bundle | None:
        """The project's own if it still asks for this job, or else the store's."""
        present = self._plan.jobs.bundles.get(run.key)
        if run.job is None or present is None:
            return None
        if run.job.needs and not self._is_current(run) and not self._is_own(run):
            return None  # Its needs could put any file beside the script.
        job, code = replace(present.job, needs=run.job.needs), present.code
        if job.digest != run.job.digest:
            if not self._is_own(run):
                return None
            job = _with_harness_of(present.job, run.job)
            code = self._store_of(run).path(run, SCRIPT).read_text("utf-8")
            if MASK in code:
                return None
        contents: dict[str, Content] = {}
        stores = (self._store_of(run), self._plan.store.withheld, self._packages)
        for file in job.files().values():
            paths = [store.input_path(file.digest) for store in stores]
            stored = next((path for path in paths if path.is_file()), None)
            content = present.contents.get(file.digest, stored)
            if content is None:
                return None
            contents[file.digest] = content
        return replace(present, job=job, code=code, contents=contents)

    def _is_current(self, run: Run) -> bool:
        return any(each.state == "current" and run in each.runs for each in self._plan[run.key])

    def _pins(self, run: Run) -> dict[str, str]:
        """A run from elsewhere may choose versions, but never an address to install from."""
        own = self._is_own(run)
        pins = {name: pin for name, pin in run.packages.items() if own or "@" not in name + pin}
        return {name: pin for name, pin in pins.items() if is_requirement(pinned(name, pin))}


def _with_harness_of(present: Job, old: Job) -> Job:
    """Two versions take turns only under one harness, so the supplied one stands in for another.

    Versions that differ in their protocol are of different cohorts, and never meet.
    """
    ours = {s.name: s for s in present.local_sources if s.protocol}
    sources = (replace(ours.get(s.name, s), path=s.path) for s in old.local_sources)
    return replace(old, local_sources=tuple(sources))


def contender_job(entry: Entry, role: Role, bundle: Bundle, store: Store) -> ContenderJob:
    run = entry.run
    records = [each.records[0] for each in entry.measurements.values() if each.ok]
    files = {name: read_records(store.path(run, name), name)[0] for name in run.results}
    return ContenderJob(
        contender=Contender(
            role=role,
            impl=entry.impl,
            run=run.id,
            page=run.page,
            cell=run.cell,
            line=entry.line,
        ),
        impl_name=records[0].impl,
        bundle=bundle,
        packages=run.packages,
        seconds=run.duration,
        passes=len({record.pass_ for found in files.values() for record in found}),
        tasks=_tasks(entry, files),
        takes_turns=all(record.protocol.get("version") and record.run for record in records),
        has_baseline=False,
        runs=len(entry.runs),
        framework=records[0].env.framework,
    )


def _tasks(entry: Entry, files: dict[str, list[Record]]) -> dict[str, Task]:
    tasks, scenarios = {}, {}
    for key, measurement in entry.measurements.items():
        record = measurement.records[0]
        file = next((name for name, records in files.items() if record in records), None)
        if measurement.ok and file:
            tasks[key] = _task(record, file, files)
    by_name = {task.name: task for task in tasks.values()}
    for key, step in entry.scenarios.items():
        steps = step.record.model
        host = next((k for k in tasks if entry.measurements[k].record.model == steps), None)
        if steps and host:
            own = (by_name[name] for name in steps.workloads if name in by_name)
            configs = {task.name: task.config for task in own if task.config is not None}
            scenarios[key] = replace(
                tasks[host], calls=None, scenario=steps.scenario, configs=configs
            )
    return tasks | scenarios


def _task(record: Record, file: str, files: dict[str, list[Record]]) -> Task:
    def namesakes(records: list[Record]) -> list[Record]:
        return [other for other in records if (other.op, other.impl) == (record.op, record.impl)]

    # Each call of `run_benchmark` gives its records an id of its own.
    every = [other for records in files.values() for other in namesakes(records)]
    calls = list(dict.fromkeys(other.run for other in sorted(every, key=lambda other: other.ts)))
    alike = [other for other in namesakes(files[file]) if other.label == record.label]
    tried = [trial.config for trial in record.configs]
    return Task(
        name=record.wl.name,
        call=calls.index(record.run),
        record=(file, alike.index(record)),
        new_values=bool(record.protocol.get("new_values")),
        config=tried.index(record.config) if record.config in tried else None,
        calls=record.calls,
        baseline_fits=not record.baseline_out_of_memory,
    )
