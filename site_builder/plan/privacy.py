"""Which files are private now, although an older run may have stored them."""

from collections.abc import Iterator
from posixpath import basename

import msgspec

from site_builder.model.job import HARNESS, File, Job, withhold_files
from site_builder.model.page import CellKey
from site_builder.model.run import Run
from site_builder.model.site import CellState
from site_builder.plan.assess import Plan


def private_paths(plan: Plan) -> set[str]:
    """Those that the project keeps private as it stands, by each name that a job has for them."""
    paths = {*plan.jobs.private, *_former_inputs(plan)}
    for key in plan.jobs.graph.needs:
        for run in plan.history.of(key)[:1]:
            withheld = (name for name, file in run.artifacts.items() if file.private)
            paths.update(f"{run.page}:{run.cell}/{name}" for name in withheld)
    return _with_aliases(plan, paths)


def withheld_paths(plan: Plan) -> set[str]:
    """Those that the site does not show: the private ones, and any that may still be meant so."""
    jobs = [bundle.job for bundle in plan.jobs.bundles.values()]
    paths = {path for run in plan.history.archived for path in run.private}
    for run in plan.history.runs:
        if run.job and not run.reproduces:
            paths.update(run.job.private_files())
    if paths:
        for job in jobs:
            paths.difference_update(job.files())
        paths.difference_update(plan.jobs.published_places(jobs).values())
    # Which files a broken page's `private` means is unknown, so all of them wait for its repair.
    for page in plan.jobs.pages:
        for cell in page.cells:
            if page.broken and cell.header.settings.private:
                runs = plan.history.of(CellKey(page.slug, cell.id))
                paths.update(path for run in runs if run.job for path in run.job.files())
    return _with_aliases(plan, paths) | private_paths(plan)


def _with_aliases(plan: Plan, paths: set[str]) -> set[str]:
    if not paths:
        return paths
    places = plan.jobs.published_places(job for _, job in _stored_jobs(plan))
    return paths | {name for name, path in places.items() if path in paths}


def _former_inputs(plan: Plan) -> Iterator[str]:
    """Files that no cell reads any longer, since git now ignores them or they have moved."""
    jobs = plan.jobs
    inputs = (file for bundle in jobs.bundles.values() for file in bundle.job.inputs.values())
    digests = {file.digest for file in inputs if file.private and file.size}
    names = set(map(basename, jobs.private))
    broken = {page.slug for page in jobs.pages if page.broken}
    for key, job in _stored_jobs(plan):
        # A private file that moved with its page is known by its name.
        is_gone = key not in jobs.graph.needs and key.page not in broken
        for path, file in _project_files(job):
            if path in jobs.sources or file.private:
                continue
            has_moved = file.digest in digests or (is_gone and basename(path) in names)
            if has_moved or jobs.is_ignored(path):
                yield path


def _stored_jobs(plan: Plan) -> list[tuple[CellKey, Job]]:
    """Runs of one version share their job."""
    return list({id(run.job): (run.key, run.job) for run in plan.history.runs if run.job}.values())


def _project_files(job: Job) -> Iterator[tuple[str, File]]:
    yield from job.inputs.items()
    for source in job.local_sources:
        if source.name != HARNESS:
            yield from ((f"{source.path}/{name}", file) for name, file in source.files.items())


def withhold_from_run(run: Run, paths: set[str]) -> Run:
    if run.job is None:
        return run
    digests = {file.digest for path, file in run.job.files().items() if path in paths}
    if not digests:
        return run
    return msgspec.structs.replace(run, job=withhold_files(run.job, digests))


def withhold_from_state(state: CellState, paths: set[str]) -> CellState:
    latest_runs = []
    for latest in state.latest_runs:
        runs = tuple(withhold_from_run(run, paths) for run in latest.runs)
        latest_runs.append(msgspec.structs.replace(latest, runs=runs))
    return msgspec.structs.replace(state, latest_runs=tuple(latest_runs))
