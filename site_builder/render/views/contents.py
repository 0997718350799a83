"""A site, indexed for drawing."""

import collections
import functools
import posixpath
from collections.abc import Container, Iterable

from site_builder.analysis.entries import Entry
from site_builder.analysis.history import Series
from site_builder.analysis.site import analyse
from site_builder.analysis.steps import Step, steps_of
from site_builder.model.page import CellKey, Page
from site_builder.model.run import Run
from site_builder.model.site import CellState, Site
from site_builder.render import paths
from site_builder.render.markdown.links import LinkResolver
from site_builder.render.raw import raw_runs
from site_builder.report.colours import Colours
from site_builder.report.status import Notice, page_notices
from site_builder.report.tables import Table, tables_by_operation
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.records import read_run_records


def folders_of(tables: Iterable[Table]) -> list[str]:
    """Those that hold an operation's implementations, the top aside."""
    entries = (entry for table in tables for entry in table.ranking.entries)
    return sorted({posixpath.dirname(entry.cell.page) for entry in entries} - {""})


def _first_line(placed: tuple[Table, Entry]) -> tuple[str, int]:
    _, entry = placed
    return entry.cohort.op, min(each.record.line for each in entry.measurements.values())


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
        stored, self.problems = store.load_matches()
        self.matches = [match for match in stored if match.runs & self.run_ids]
        self.analysis = analyse(site, self.records, self.matches, has_input, project.threshold)
        self.colours = Colours(e for found in self.analysis.entries.values() for e in found)
        self.operations = tables_by_operation(self.analysis.rankings, self.colours)
        self.tables = [table for tables in self.operations.values() for table in tables]
        self.operation_pages = paths.operation_pages(self.operations)
        self.resolver = LinkResolver(project, site, store, self._generated())

    def _generated(self) -> set[str]:
        """The files, other than pages and raw files, that prose may link to."""
        cohorts = (table.ranking.cohort for table in self.tables)
        measured_here = {cohort.op for cohort in cohorts if not cohort.source}
        pages = {
            paths.METHODOLOGY,
            *map(paths.folder_page, self.folders),
            *self.operation_pages.values(),
            *(paths.side_by_side_page(self.operation_pages[name]) for name in measured_here),
            *(paths.run_page(run.id) for run in self.site.runs),
            *(paths.match_page(match.id) for match in self.matches),
        }
        badges = (paths.badge_file(f"{slug}.html") for slug in self.pages)
        return {paths.API_INDEX, *pages, *badges, *map(paths.data_file, pages)}

    def inputs_held(self, run: Run) -> list[bool]:
        """Unlike a run's own files, its inputs may reach the store later, or be lost."""
        files = run.job.inputs.values() if run.job else ()
        return [paths.input_file(file.digest) in self._published for file in files]

    def entries_of(self, newest: Run) -> list[tuple[Table, Entry]]:
        """Where a cell's latest runs stand, in the order in which it measured them."""
        return sorted(self._entries.get(newest.id, ()), key=_first_line)

    @functools.cached_property
    def _entries(self) -> dict[str, list[tuple[Table, Entry]]]:
        found = collections.defaultdict(list)
        for table in self.tables:
            for entry in table.ranking.entries:
                found[entry.run.id].append((table, entry))
        return found

    @functools.cached_property
    def steps(self) -> dict[str, list[tuple[Series, Step]]]:
        """By operation."""
        found: dict[str, list[tuple[Series, Step]]] = collections.defaultdict(list)
        for of_cell in self.analysis.history.values():
            for series in of_cell:
                found[series.cohort.op] += [(series, step) for step in steps_of(series)]
        return found

    @functools.cached_property
    def previous_versions(self) -> dict[str, Run]:
        """By the id of the run that began the next."""
        steps = (step for found in self.steps.values() for _, step in found)
        return {step.point.run.id: step.before for step in steps}

    def unmeasured(self, operation: str) -> list[tuple[str, str, Notice]]:
        """The slug and title of each page without results that shares a folder with its pages."""
        folders = folders_of(self.operations[operation])
        return [found for folder in folders for found in self._unmeasured.get(folder, ())]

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
