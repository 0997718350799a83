"""Running the regression gate on a project's store."""

from pathlib import Path

from site_builder.analysis.findings import Gate
from site_builder.analysis.gate import gate
from site_builder.commands.build import BuildOptions, ProjectState
from site_builder.commands.build.matches import find_due, play_due
from site_builder.errors import UsageError
from site_builder.execute.interface import Observer
from site_builder.model.match import Match
from site_builder.model.record import Record
from site_builder.model.run import Run
from site_builder.plan.renames import follow_renames
from site_builder.plan.repository import may_predate_head
from site_builder.plan.stored_runs import in_order
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.records import read_run_records
from site_builder.support import locks


def run_gate(project: Project, base: str | None, options: BuildOptions, observer: Observer) -> Gate:
    """Against the store at `base`, or else against the project's own earlier runs.

    A build cannot know the base, so versions of it that have not met ours play their match now.
    """
    theirs, base_runs = (
        (Store(project.results), None) if base is None else _open_base(base, observer)
    )
    if base_runs and theirs.root.resolve() == project.results.resolve():
        raise UsageError(
            f"{base}: These are the project's own results, so nothing could differ. Name a copy "
            "from before the change, or leave BASE out."
        )
    state = ProjectState(project, options)
    if base_runs:
        base_runs = follow_renames(state.plan, in_order(base_runs), theirs)
    if base_runs and find_due(state, None, base_runs, theirs):
        with locks.hold(project.results, observer.waiting), state.executor.hold(observer):
            state = ProjectState(project, options)
            play_due(state, find_due(state, None, base_runs, theirs), observer)
    own_matches, damage = state.matches()
    base_summaries, base_damage = theirs.match_summaries() if base_runs else ([], [])
    base_matches = theirs.matches_by_run(base_summaries)
    site = state.site()
    if options.pages:
        slugs = {page.slug for page in state.pages}
        site = site.only(slugs)
        base_runs = base_runs and [run for run in base_runs if run.page in slugs]
    for problem in [*state.problems, *damage, *base_damage]:
        observer.problem(problem)
    if not site.runs and not any(page.broken for page in site.pages):
        place = project.relative(project.results)
        raise UsageError(f"{place}: There are no runs to compare. Run `site-builder build` first.")
    stores = {run.id: state.store for run in site.runs}

    def read(run: Run) -> list[Record]:
        return read_run_records(stores.get(run.id, theirs), run)

    def matches(run_id: str) -> list[Match]:
        return own_matches(run_id) + base_matches(run_id)

    found = gate(site, read, matches, base_runs, project.threshold, strict=options.strict)
    if base is None and set(found.tally) == {"new"} and _lacks_its_past(state):
        raise UsageError(
            f"{project.relative(project.results)}: It has no runs from before this commit, so a "
            "slowdown could not be found. Run `site-builder diff REV`, which runs both versions."
        )
    return found


def _lacks_its_past(state: ProjectState) -> bool:
    """As on a fresh CI runner, where every benchmark would pass for a new one."""
    runs = state.plan.history.runs
    if any(run.commit != state.commit for run in runs):
        return False
    scripts = {run.job.script for run in runs if run.job and run.results}
    return any(may_predate_head(state.project, script) for script in scripts)


def _open_base(base: str, observer: Observer) -> tuple[Store, list[Run]]:
    """A store, or a project that has one in `results`."""
    folders = [Path(base), Path(base, "results")] if base else []
    for folder in folders:
        store = Store(folder)
        runs, problems = store.load()
        for problem in problems:
            observer.problem(problem)
        if runs:
            return store, runs
    raise UsageError(
        f"{base or 'BASE'}: There are no runs here to compare with. Name a results folder. To make "
        "one from a published site or a file, run `site-builder import PATH --results FOLDER`."
    )
