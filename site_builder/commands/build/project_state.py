"""What a build is asked to do, and the pages and the store as it finds them."""

from collections.abc import Callable
from functools import cached_property

import msgspec

from site_builder.analysis.thinning import matches_in_full
from site_builder.errors import Diagnostic, UsageError
from site_builder.execute.interface import Executor
from site_builder.execute.local import LocalExecutor
from site_builder.model.job import RunOptions
from site_builder.model.match import Match
from site_builder.model.page import SHOWN_ARTIFACT, CellKey, Page
from site_builder.model.run import Commit
from site_builder.model.site import Site
from site_builder.plan.assess import Plan
from site_builder.plan.jobs import ProjectJobs, choose_pages
from site_builder.plan.repository import find_commit, find_repository
from site_builder.plan.site import make_site
from site_builder.plan.stored_runs import HistoryReader, StoredRuns
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.index import Index


class BuildOptions(msgspec.Struct, frozen=True, kw_only=True):
    pages: tuple[str, ...] = ()
    run: RunOptions = RunOptions()
    rerun: bool = False
    rounds: int = 1
    no_run: bool = False
    no_match: bool = False
    jobs: int = 1
    upgrade: bool = False
    ray: str = ""
    via: tuple[str, ...] = ()
    current_cells: bool = False
    """For `diff` and `bisect`: every revision gets today's cells."""
    strict: bool = False
    """The gate will ask that a slowdown of the threshold is ruled out."""
    is_preview: bool = False
    """For `serve`, which writes the site after each run, and not only at the end."""
    tolerate: frozenset[str] = frozenset()
    """Ids of failed or provisional runs that are not repeated while their job is unchanged."""

    @property
    def is_remote(self) -> bool:
        return bool(self.ray or self.via)


class ProjectState:
    """The pages and the store, read once, with the chosen cells and their faults."""

    def __init__(
        self,
        project: Project,
        options: BuildOptions | None = None,
        executor: Executor | None = None,
        stored: tuple[Store, StoredRuns] | None = None,
    ) -> None:
        """`stored` stands in for the project's results. Several revisions can share it."""
        self.project = project
        self.options = options = options or BuildOptions()
        self.executor = executor = executor or LocalExecutor(project.cache)
        self.index = Index(project)
        require_site(project)
        jobs = ProjectJobs(project, self.index, options.run, options.pages)
        self.is_ignored: Callable[[str], bool] = jobs.is_ignored
        self.damage: list[Diagnostic] = []
        self._reader: HistoryReader | None = None
        if stored is None:
            store = Store(project.results, self.index.store)
            self._reader = HistoryReader(store, jobs, project.settings.published_runs)
            stored, self.damage = (store, self._reader.read()), self._reader.damage
        self.store, history = stored
        self.imported_ids = self.store.imported_ids()
        self.plan = Plan(
            jobs, self.store, history, executor.machines, executor.observe, options.tolerate
        )
        if options.is_remote:
            self.plan.look_ahead()
        self.repository = find_repository(project)
        self.pages: list[Page] = choose_pages(project, jobs.pages, options.pages)
        self.choose({CellKey(page.slug, cell.id) for page in self.pages for cell in page.cells})
        slugs = {page.slug for page in self.pages} | {key.page for key in self.wanted}
        self.problems: list[Diagnostic] = [] if options.pages else list(jobs.problems)
        for page in jobs.pages:
            if page.slug in slugs:
                self.problems += page.problems
        self.problems += self.damage

    def choose(self, cells: set[CellKey]) -> None:
        self.chosen = cells
        self.wanted = self.plan.jobs.graph.with_needs(cells)
        """The chosen cells, and those that they need."""

    def hides_artifact(self, path: str) -> bool:
        """By the path that it would have in the project. An author means to publish one shown."""
        is_hidden = self.is_ignored(path) and path not in self._shown_artifacts
        return is_hidden or path in self.plan.jobs.private

    @cached_property
    def _shown_artifacts(self) -> set[str]:
        jobs = self.plan.jobs
        prose = {p.slug: "\n".join(filter(None, (p.prose, *p.blocks))) for p in jobs.pages}
        return {
            bundle.job.artifact_path(name)
            for key, bundle in jobs.bundles.items()
            for name in SHOWN_ARTIFACT.findall(prose[key.page])
        }

    @cached_property
    def commit(self) -> Commit | None:
        return find_commit(self.project, self.repository)

    def site(self) -> Site:
        if self._reader:
            self.plan.history = self._reader.updated(self.plan.history)
        return make_site(self.plan, self.imported_ids, self.repository)

    def matches(self) -> tuple[Callable[[str], list[Match]], list[Diagnostic]]:
        """A way to read each run's matches, and a warning for each match that is damaged."""
        summaries, damage = self.store.match_summaries()
        archived = {run.id for run in self.plan.history.archived}
        return self.store.matches_by_run(matches_in_full(summaries, archived)), damage


def require_site(project: Project) -> None:
    """A site that only shows imported results needs no cells."""
    if not (project.only_page or project.cells.is_dir() or Store(project.results).imported_ids()):
        root = project.root
        above = next((p for p in root.parents if root.is_relative_to(p / "cells")), None)
        remedy = f"Run this from {above}" if above else "Start a site with `site-builder init`"
        raise UsageError(
            f"{project.relative(project.cells)}: There is no such folder. "
            f"{remedy}, or pass --cells."
        )
