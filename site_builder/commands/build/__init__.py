"""A build, as a list of steps."""

import contextlib
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING

from site_builder.commands.build.project_state import BuildOptions, ProjectState, require_site
from site_builder.commands.build.publish import draw, publish_site
from site_builder.commands.build.result import BuildResult, summarise
from site_builder.commands.build.scheduler import Scheduler
from site_builder.commands.build.withholding import withhold_stored
from site_builder.execute import environments
from site_builder.execute.interface import Executor
from site_builder.execute.local import LocalExecutor
from site_builder.execute.observer import Observer
from site_builder.model.match import Match
from site_builder.model.site import Site
from site_builder.settings import Project
from site_builder.support import locks

if TYPE_CHECKING:
    from site_builder.execute.remote.node import Node

__all__ = [
    "BuildOptions",
    "BuildResult",
    "ProjectState",
    "build",
    "current_site",
    "hold_machine",
    "open_executor",
]


@contextlib.contextmanager
def open_executor(
    project: Project, options: BuildOptions, observer: Observer, *, goes_on: bool = False
) -> Iterator[Executor]:
    """Unless the command `goes_on`, losing the last machine of a kind ends it."""
    if not options.is_remote:
        yield LocalExecutor(project.cache, options.jobs)
        return
    from site_builder.execute.ray.session import cluster_nodes
    from site_builder.execute.remote.executor import connect
    from site_builder.execute.remote.via import ViaNode

    with contextlib.ExitStack() as held:
        nodes: list[Node] = [ViaNode(command, observer) for command in options.via]
        if options.ray:
            by_gpu = project.settings.ray_claim == "gpu"
            nodes += held.enter_context(cluster_nodes(options.ray, by_gpu, observer))
        yield held.enter_context(connect(nodes, options.jobs, goes_on=goes_on))


def hold_machine(
    project: Project, options: BuildOptions, observer: Observer
) -> AbstractContextManager[None]:
    """Another machine's lock is taken there. It may be this very lock, as on a one-node cluster."""
    if options.is_remote:
        return contextlib.nullcontext()
    return locks.hold_machine(project.cache, observer.waiting)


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
        # If others measure, only drawing the site needs this machine.
        machine_lock = locks.hold_machine(project.cache, observer.waiting, cancel)
        if not options.is_remote:
            held.enter_context(machine_lock)
            environments.sweep_scratch(project.cache)
        with open_executor(project, options, observer, goes_on=True) as executor:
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
            held.enter_context(machine_lock)
        written, rewritten = publish_site(state, site)
        for problem in written.problems:
            observer.problem(problem)
        return summarise(state, site, scheduler.made, played, written, rewritten=rewritten)


def has_due_matches(state: ProjectState) -> bool:
    """Remembered, so that a build with nothing to do reads no record."""

    def find() -> bool:
        from site_builder.commands.build.matches import find_due

        return bool(find_due(state))

    plan = state.plan
    if not any(run.results for run in plan.history.runs):
        return False
    current = [[run.id for each in plan[key] for run in each.runs] for key in plan.jobs.bundles]
    runs = [run.id for run in plan.history.runs]
    matches = state.store.match_stamp()
    question = ["due matches", runs, current, matches, sorted(state.wanted), plan.machines]
    return state.index.recall(question, bool, find)


def _play_matches(state: ProjectState, observer: Observer, cancel: threading.Event) -> list[Match]:
    """The cells' pages are written first, so that they can be read while the matches go on."""
    from site_builder.commands.build.matches import find_due, keep_match, play_all

    draw(state, observer)
    after_each = partial(draw, state, observer) if state.options.is_preview else lambda: None
    due, keep, threshold = find_due(state), partial(keep_match, state), state.project.threshold
    return play_all(due, keep, threshold, state.executor, observer, cancel, after_each)


def current_site(project: Project) -> Site:
    """The site as it stands. Nothing is run or written."""
    return ProjectState(project).site()
