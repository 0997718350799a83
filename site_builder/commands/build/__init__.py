"""A build, as a list of steps, and what it did."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from site_builder.commands.build.project_state import BuildOptions, ProjectState, require_site
from site_builder.commands.build.publish import draw, publish_site
from site_builder.commands.build.scheduler import Scheduler
from site_builder.commands.build.withholding import withhold_stored
from site_builder.errors import Diagnostic
from site_builder.execute.interface import Executor, Observer
from site_builder.execute.local import LocalExecutor
from site_builder.model.match import Match
from site_builder.model.page import CellKey
from site_builder.model.site import CellState, Site, Written
from site_builder.plan.assess import Assessment
from site_builder.plan.changes import as_sentence
from site_builder.settings import Project
from site_builder.support import locks

if TYPE_CHECKING:
    from site_builder.execute.remote.node import Node

__all__ = ["BuildOptions", "BuildResult", "ProjectState", "build", "open_executor"]


class BuildResult(msgspec.Struct, frozen=True, kw_only=True):
    pages: int
    runs: int
    """How many this build made."""
    matches: int
    reused: int
    skipped: dict[CellKey, str]
    not_run: dict[CellKey, str]
    failed: dict[CellKey, str]
    problems: tuple[Diagnostic, ...]
    rewritten: bool
    sources: frozenset[str]
    """The files, besides the pages, that the build read, from the project's root."""
    store_stamp: str
    """Of the store as it was drawn. Another command may have changed it since."""

    @property
    def ok(self) -> bool:
        return not self.failed and not any(problem.error for problem in self.problems)


@contextlib.contextmanager
def open_executor(
    project: Project, options: BuildOptions, observer: Observer, *, goes_on: bool = False
) -> Iterator[Executor]:
    """Unless the command `goes_on`, losing the last machine of a kind ends it."""
    with contextlib.ExitStack() as held:
        if not options.is_remote:
            yield LocalExecutor(project.cache, options.jobs, held, matches=not options.no_match)
            return
        from site_builder.execute.ray import cluster_nodes
        from site_builder.execute.remote.executor import RemoteExecutor
        from site_builder.execute.remote.node import ViaNode

        nodes: list[Node] = [ViaNode(command, observer) for command in options.via]
        if options.ray:
            by_gpu = project.settings.ray_claim == "gpu"
            nodes += held.enter_context(cluster_nodes(options.ray, by_gpu, observer))
        for node in nodes:
            held.callback(node.close)
        yield RemoteExecutor(nodes, options.jobs, goes_on=goes_on)


def build(
    project: Project,
    options: BuildOptions,
    observer: Observer | None = None,
    cancel: threading.Event | None = None,
) -> BuildResult:
    """Run the cells and matches that are out of date, and write the site.

    Raises `Cancelled` if `cancel` is set.
    """
    observer = observer or Observer()
    cancel = cancel or threading.Event()
    require_site(project)
    with contextlib.ExitStack() as held:
        for folder in (project.results, project.output):
            held.enter_context(locks.hold(folder, observer.waiting, cancel))
        with open_executor(project, options, observer, goes_on=True) as executor:
            held.enter_context(executor.hold(observer, cancel))
            state = withhold_stored(partial(ProjectState, project, options, executor))
            held.callback(state.index.save)
            bundles = state.plan.jobs.bundles.values()
            state.store.repair_inputs(dict(pair for b in bundles for pair in b.contents.items()))
            for problem in state.problems:
                observer.problem(problem)
            scheduler = Scheduler(state, observer, cancel)
            if not options.no_run:
                scheduler.run()
            played = []
            if not options.no_run and not options.no_match and has_due_matches(state):
                played = _play_matches(state, observer, cancel)
            site = state.site()
            for loss in executor.losses():
                observer.problem(loss)
                state.problems.append(loss)
        if options.is_remote:
            # Drawing the site would disturb a benchmark that runs here.
            held.enter_context(locks.hold_machine(project.cache, observer.waiting, cancel))
        written, rewritten = publish_site(state, site)
        for problem in written.problems:
            observer.problem(problem)
        return _summarise(state, site, scheduler.made, played, written, rewritten=rewritten)


def has_due_matches(state: ProjectState) -> bool:
    """Remembered, so that a build with nothing to do reads no record."""

    def find() -> bool:
        from site_builder.commands.build.matches import find_due

        return bool(find_due(state))

    plan = state.plan
    if not any(run.job and run.results for run in plan.history.runs):
        return False
    current = [[run.id for each in plan[key] for run in each.runs] for key in plan.jobs.bundles]
    runs = [run.id for run in plan.history.runs]
    matches = state.store.match_stamp()
    question = ["due matches", runs, current, matches, sorted(state.wanted), plan.machines]
    return state.index.recall(question, bool, find)


def _play_matches(state: ProjectState, observer: Observer, cancel: threading.Event) -> list[Match]:
    """The cells' pages are written first, so that they can be read while the matches go on."""
    from site_builder.commands.build.matches import find_due, play_due
    from site_builder.plan.matches import edits_alone

    draw(state, observer)
    if not state.options.is_preview:
        return play_due(state, find_due(state), observer, cancel)
    redraw, edits = partial(draw, state, observer), filter(None, map(edits_alone, find_due(state)))
    played = play_due(state, list(edits), observer, cancel, redraw)
    return played + play_due(state, find_due(state), observer, cancel, redraw)


def _summarise(
    state: ProjectState,
    site: Site,
    made: Counter[tuple[CellKey, int]],
    played: list[Match],
    written: Written,
    *,
    rewritten: bool,
) -> BuildResult:
    plan, no_run = state.plan, state.options.no_run
    reused = 0
    skipped, not_run, failed = {}, {}, {}
    for key in plan.jobs.bundles:
        if key not in state.wanted:
            continue
        cell = site.states[key]
        reused += sum(a.state == "current" and not made[key, n] for n, a in enumerate(plan[key]))
        if cell.absence == "skipped":
            skipped[key] = cell.reason
        elif cell.absence == "not run":
            not_run[key] = cell.reason
        if failure := _failure(plan[key], cell, no_run):
            failed[key] = failure
    if no_run and len(state.pages) == len(plan.jobs.pages):
        imported = (CellKey(p.slug, cell.id) for p in site.imported_pages for cell in p.cells)
        failed |= {key: why for key in imported if (why := _shown_failure(site.states[key]))}
    return BuildResult(
        pages=len(site.pages) + len(site.imported_pages),
        runs=made.total(),
        matches=len(played),
        reused=reused,
        skipped=skipped,
        not_run=not_run,
        failed=failed,
        problems=(*state.problems, *written.problems),
        rewritten=rewritten,
        sources=frozenset({*plan.jobs.sources, *written.sources}),
        store_stamp=state.store.folders_stamp(),
    )


def _failure(assessments: list[Assessment], cell: CellState, no_run: bool) -> str:
    """A build answers for its own machines; one that runs nothing, for all that it shows."""
    for assessment in assessments:
        if assessment.state in ("failed", "blocked"):
            return as_sentence(assessment.reason)
    return _shown_failure(cell) if no_run else ""


def _shown_failure(cell: CellState) -> str:
    for latest in cell.latest_runs:
        if not latest.outdated and latest.newest.failed:
            return as_sentence(latest.newest.reason) or "The cell failed."
    return ""
