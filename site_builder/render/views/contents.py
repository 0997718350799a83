"""A site, indexed for drawing."""

import collections
import functools
import itertools
import posixpath
from collections.abc import Container, Iterable

from site_builder.analysis.entries import Entry
from site_builder.analysis.history import Series
from site_builder.analysis.site import analyse
from site_builder.analysis.steps import Step, steps_of
from site_builder.analysis.thinning import matches_in_full
from site_builder.model.page import CellKey, Page
from site_builder.model.record import Record, without_samples
from site_builder.model.run import Run, RunSummary
from site_builder.model.site import CellState, Site
from site_builder.render import paths
from site_builder.render.markdown.links import LinkResolver
from site_builder.render.raw import raw_runs
from site_builder.report.colours import Colours
from site_builder.report.status import Notice, page_notices
from site_builder.report.tables import Table, tables_by_operation
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.played import matches_by_run
from site_builder.store.records import read_run_records, read_subjects
from site_builder.support.lazy import Lazy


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
        self._steps: dict[CellKey, list[tuple[Series, Step]]] = {}
        self.title = project.settings.title
        self.raw = raw_runs(site, project.settings.published_runs)
        self.pages = {page.slug: page for page in (*site.imported_pages, *site.pages)}
        self.runs: dict[str, list[Run]] = collections.defaultdict(list)
        """Of each page, newest first."""
        for run in reversed(site.runs):
            self.runs[run.page].append(run)
        self.archived: dict[str, list[RunSummary]] = collections.defaultdict(list)
        """Likewise."""
        for summary in reversed(site.archived):
            self.archived[summary.page].append(summary)
        self.page_of = {run.id: run.page for run in site.runs}
        """By the id of every run, archived or not."""
        self.page_of |= {run.id: run.page for run in site.archived}
        self.folders = {""}.union(*map(paths.folders_above, self.pages))
        latest_runs = (latest for state in site.states.values() for latest in state.latest_runs)
        self._shown = {run.id for latest in latest_runs for run in latest.runs}
        measured = {run.id: run for run in site.runs if run.results}
        self.records = Lazy(measured, lambda run_id: self._read(measured[run_id]))
        self.subjects = {run.id: read_subjects(store, run) for run in measured.values()}
        self.has_input = functools.cache(store.has_input)
        stored, self.problems = store.match_summaries()
        self.matches = [each for each in stored if each.match.runs & self.page_of.keys()]
        in_full = matches_in_full(self.matches, {run.id for run in site.archived})
        self.matches_in_full = {summary.match.id for summary in in_full}
        subjects = [*dict.fromkeys(itertools.chain(*self.subjects.values()))]
        played = matches_by_run(store, in_full)
        self.analysis = analyse(
            site, self.records, played, self.has_input, project.threshold, subjects
        )
        self.colours = Colours(self.names(site.runs))
        self.operations = tables_by_operation(self.analysis.rankings, self.colours)
        self.tables = [table for tables in self.operations.values() for table in tables]
        self.operation_pages = paths.operation_pages(self.operations)
        self.resolver = LinkResolver(project, site, store, self._generated())

    def _read(self, run: Run) -> list[Record]:
        records = read_run_records(self.store, run)
        return records if run.id in self._shown else [*map(without_samples, records)]

    def _generated(self) -> set[str]:
        """The files, other than pages and raw files, that prose may link to."""
        cohorts = (table.ranking.cohort for table in self.tables)
        measured_here = {cohort.op for cohort in cohorts if not cohort.source}
        pages = {
            paths.METHODOLOGY,
            *map(paths.folder_page, self.folders),
            *self.operation_pages.values(),
            *(paths.side_by_side_page(self.operation_pages[name]) for name in measured_here),
            *map(paths.run_page, self.page_of),
            *(paths.match_page(summary.match.id) for summary in self.matches),
        }
        badges = (paths.badge_file(f"{slug}.html") for slug in self.pages)
        return {paths.API_INDEX, *pages, *badges, *map(paths.data_file, pages)}

    def names(self, runs: Iterable[Run]) -> list[tuple[str, CellKey, str]]:
        """Each operation, cell and implementation that these runs measured, once."""
        own = (run for run in runs if not run.reproduces)
        found = ((s.op, run.key, s.impl) for run in own for s in self.subjects.get(run.id, ()))
        return list(dict.fromkeys(found))

    def inputs_held(self, run: Run) -> list[bool]:
        """Unlike a run's own files, its inputs may reach the store later, or be lost."""
        files = run.job.shown_files().values() if run.job else ()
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

    def matches_of(self, run: Run) -> list[tuple[str, str]]:
        """The title and id of the newest match of each kind in which it was a current contender."""
        return sorted(self._newest_matches.get(run.id, {}).items())

    @functools.cached_property
    def _newest_matches(self) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = collections.defaultdict(dict)
        for match in (each.match for each in self.matches if each.match.id in self.matches_in_full):
            for contender in (each for each in match.contenders if each.role == "current"):
                found[contender.run][match.title] = match.id
        return found

    def steps(self, cell: CellKey) -> list[tuple[Series, Step]]:
        """Without those that span archived runs, among which there may be other versions."""
        if cell not in self._steps:
            archived = [run for run in self.archived[cell.page] if run.cell == cell.cell]
            self._steps[cell] = [
                (series, step)
                for series in self.analysis.history.get(cell, ())
                for step in steps_of(series)
                if not any(step.spans(run) for run in archived)
            ]
        return self._steps[cell]

    def cells_of(self, operation: str) -> list[CellKey]:
        """Those that have measured it."""
        return self._cells.get(operation, [])

    @functools.cached_property
    def _cells(self) -> dict[str, list[CellKey]]:
        found = collections.defaultdict(list)
        for operation, cell in dict.fromkeys(name[:2] for name in self.names(self.site.runs)):
            found[operation].append(cell)
        return found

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
