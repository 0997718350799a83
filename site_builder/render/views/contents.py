"""A site, indexed for drawing."""

import collections
import functools
import posixpath
from collections.abc import Container

from site_builder.analysis import analyse
from site_builder.analysis.results import Operation
from site_builder.model.page import CellKey, Page
from site_builder.model.run import Run
from site_builder.model.site import CellState, Site
from site_builder.render import paths
from site_builder.render.markdown.links import LinkResolver
from site_builder.render.raw import raw_runs
from site_builder.report.status import Notice, page_notices
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.records import read_run_records


def folders_of(operation: Operation) -> list[str]:
    """Those that hold its implementations, the top aside."""
    entries = (entry for table in operation.tables for entry in table.entries)
    return sorted({posixpath.dirname(entry.cell.page) for entry in entries} - {""})


class Contents:
    def __init__(
        self, project: Project, site: Site, store: Store, published: Container[str]
    ) -> None:
        self.site, self.store = site, store
        self._published = published
        self.title = project.settings.title
        self.raw = raw_runs(site, project.settings.published_runs)
        self.pages = {page.slug: page for page in (*site.imported_pages, *site.pages)}
        self.runs: dict[str, list[Run]] = collections.defaultdict(list)
        """Of each page, newest first."""
        for run in reversed(site.runs):
            self.runs[run.page].append(run)
        self.run_ids = {run.id for run in site.runs}
        self.folders = {""}.union(*map(paths.folders_above, self.pages))
        self.records = {run.id: read_run_records(store, run) for run in site.runs if run.results}
        has_input = functools.cache(lambda digest: store.input_path(digest).is_file())
        self.analysis = analyse(site, self.records, has_input=has_input)
        self.operation_pages = paths.operation_pages(op.name for op in self.analysis.operations)
        self.resolver = LinkResolver(project, site, store, self._generated())

    def _generated(self) -> set[str]:
        """The files, other than pages and raw files, that prose may link to."""
        pages = {
            paths.METHODOLOGY,
            *map(paths.folder_page, self.folders),
            *self.operation_pages.values(),
            *(paths.run_page(run.id) for run in self.site.runs),
        }
        return {paths.API_INDEX, *pages, *map(paths.data_file, pages)}

    def inputs_held(self, run: Run) -> list[bool]:
        """Unlike a run's own files, its inputs may reach the store later, or be lost."""
        files = run.job.inputs.values() if run.job else ()
        return [paths.input_file(file.digest) in self._published for file in files]

    def unmeasured(self, operation: Operation) -> list[tuple[str, str, Notice]]:
        """The slug and title of each page without results that shares a folder with its pages."""
        return [found for f in folders_of(operation) for found in self._unmeasured.get(f, ())]

    @functools.cached_property
    def _unmeasured(self) -> dict[str, list[tuple[str, str, Notice]]]:
        found: dict[str, list[tuple[str, str, Notice]]] = collections.defaultdict(list)
        for page in self.site.pages:
            states = self.states(page)
            latest_runs = (latest for state in states.values() for latest in state.latest_runs)
            if not any(latest.newest.results for latest in latest_runs):
                for notice in page_notices(page, states)[-1:]:
                    found[posixpath.dirname(page.slug)].append((page.slug, page.title, notice))
        return found

    def states(self, page: Page) -> dict[str, CellState]:
        return {cell.id: self.site.states[CellKey(page.slug, cell.id)] for cell in page.cells}

    def trail(self, slug: str) -> list[tuple[str, str]]:
        """The name and page of each folder above a page, outermost first."""
        folders = paths.folders_above(slug.removesuffix(f"/{paths.FRONT}"))
        return [(posixpath.basename(folder), paths.folder_page(folder)) for folder in folders]
