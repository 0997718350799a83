"""Keeping a file out of the site once it is private, although an older run stored it."""

from posixpath import basename

import msgspec

from site_builder.model.job import withhold_files
from site_builder.model.page import CellKey
from site_builder.model.run import Run
from site_builder.model.site import CellState, LatestRuns
from site_builder.plan.assess import Plan


def withheld_paths(plan: Plan, renamed: list[Run]) -> set[str]:
    """Paths that are private now, or were and are no longer read."""
    jobs = [bundle.job for bundle in plan.jobs.bundles.values()]
    paths = {path for run in plan.history.archived for path in run.private}
    for run in plan.history.runs:
        if run.job and not run.reproduces:
            paths.update(run.job.private_files())
    if paths:
        for job in jobs:
            paths.difference_update(job.files())
        paths.difference_update(plan.jobs.published_places(jobs).values())
    for job in jobs:
        paths.update(job.private_files())
    # Which files a broken page's `private` means is unknown, so all of them wait for its repair.
    for page in plan.jobs.pages:
        for cell in page.cells:
            if page.broken and cell.header.settings.private:
                runs = plan.history.of(CellKey(page.slug, cell.id))
                paths.update(path for run in runs if run.job for path in run.job.files())
    paths |= _former_paths(plan, renamed, paths)
    stored = (run.job for run in plan.history.runs if run.job)
    places = plan.jobs.published_places([*jobs, *stored]) if paths else {}
    return paths | {name for name, path in places.items() if path in paths}


def _former_paths(plan: Plan, renamed: list[Run], private: set[str]) -> set[str]:
    """A private file may have moved with its page: it is known by its name or by its content."""
    if not renamed or not private:
        return set()
    names = set(map(basename, private))
    digests: set[str] = set()
    still_read: set[str] = set()
    for bundle in plan.jobs.bundles.values():
        digests.update(file.digest for file in bundle.job.private_files().values())
        still_read.update(bundle.job.files())
    paths = set()
    for job in (run.job for run in renamed if run.job):
        for path, file in job.files().items():
            if basename(path) in names or file.digest in digests:
                paths.add(path)
    return paths - still_read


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
        latest_runs.append(LatestRuns(runs, latest.outdated))
    return msgspec.structs.replace(state, latest_runs=tuple(latest_runs))
