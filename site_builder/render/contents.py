"""Look-ups in a site that has been read and analysed. Each is made when it is first asked for."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from site_builder.analysis.entries import Entry
from site_builder.analysis.history import Series, Step, steps_of
from site_builder.analysis.savings import models_of
from site_builder.analysis.site import Analysis
from site_builder.model.match import MatchSummary
from site_builder.model.page import CellKey, Page
from site_builder.model.record import Record, Subject
from site_builder.model.run import Run, RunSummary
from site_builder.model.site import CellState, Site
from site_builder.render import paths
from site_builder.report.colours import Colours
from site_builder.report.status import Notice, page_notices
from site_builder.report.tables import Table, tables_by_operation
from site_builder.support.grouping import grouped
from site_builder.support.lazy import Lazy


def folders_of(tables: Iterable[Table]) -> list[str]:
    """Those that hold an operation's implementations, the top aside."""
    entries = (entry for table in tables for entry in table.ranking.entries)
    return sorted({posixpath.dirname(entry.cell.page) for entry in entries} - {""})


@dataclass
class Contents:
    site: Site
    analysis: Analysis
    records: Mapping[str, list[Record]]
    subjects: Mapping[str, Iterable[Subject]]
    page_of: dict[str, str]
    """By the id of every run, archived or not."""
    matches: list[MatchSummary]
    matches_in_full: set[str]
    raw: set[str]
    """The ids of the runs whose every file is published."""
    has_input: Callable[[str], bool]

    def __post_init__(self) -> None:
        site = self.site
        self.pages = {page.slug: page for page in (*site.imported_pages, *site.pages)}
        self.runs: dict[str, list[Run]] = grouped((r.page, r) for r in reversed(site.runs))
        """Of each page, newest first."""
        self.archived: dict[str, list[RunSummary]] = grouped(
            (run.page, run) for run in reversed(site.archived)
        )
        self.folders = {""}.union(*map(paths.folders_above, self.pages))
        names = self.names(site.runs)
        self.cells = grouped(dict.fromkeys(name[:2] for name in names))
        """Those that have measured each operation."""
        self.colours = Colours(names)
        self.operations = tables_by_operation(self.analysis.rankings, self.colours)
        self.tables = [table for tables in self.operations.values() for table in tables]
        self.entries = grouped((e.run.id, (t, e)) for t in self.tables for e in t.ranking.entries)
        """Where each cell's latest runs stand, by the id of the newest."""
        self.operation_pages = paths.operation_pages(self.operations)
        self.models = grouped(
            (name, table) for table in self.tables for name in models_of(table.ranking.entries)
        )
        """The tables of each captured model's layers."""
        self.steps = Lazy(self.analysis.history, self._steps)

    def names(self, runs: Iterable[Run]) -> list[tuple[str, CellKey, str]]:
        """Each operation, cell and implementation that these runs measured, once."""
        own = (run for run in runs if not run.reproduces)
        found = ((s.op, run.key, s.impl) for run in own for s in self.subjects.get(run.id, ()))
        return list(dict.fromkeys(found))

    def inputs_held(self, run: Run) -> list[bool]:
        """Unlike a run's own files, its inputs may reach the store later, or be lost."""
        files = run.job.shown_files().values() if run.job else ()
        return [self.has_input(file.digest) for file in files]

    @cached_property
    def newest_matches(self) -> dict[str, dict[str, str]]:
        """By run, and then by title: the id of the newest in which it was a current contender."""
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for match in (each.match for each in self.matches if each.match.id in self.matches_in_full):
            for contender in (each for each in match.contenders if each.role == "current"):
                found[contender.run][match.title] = match.id
        return found

    def _steps(self, cell: CellKey) -> list[tuple[Series, Step]]:
        """Without those that span archived runs, among which there may be other versions."""
        archived = [run for run in self.archived[cell.page] if run.cell == cell.cell]
        return [
            (series, step)
            for series in self.analysis.history[cell]
            for step in steps_of(series)
            if not any(step.spans(run) for run in archived)
        ]

    def unmeasured(self, operation: str) -> list[tuple[str, str, Notice]]:
        """The slug and title of each page without results that shares a folder with its pages."""
        folders = folders_of(self.operations[operation])
        return [found for folder in folders for found in self._unmeasured[folder]]

    @cached_property
    def _unmeasured(self) -> dict[str, list[tuple[str, str, Notice]]]:
        found: dict[str, list[tuple[str, str, Notice]]] = defaultdict(list)
        for page in self.site.pages:
            states = self.states(page)
            latest_runs = (latest for state in states.values() for latest in state.latest_runs)
            if not any(latest.newest.results for latest in latest_runs):
                for notice in page_notices(page, states)[-1:]:
                    found[posixpath.dirname(page.slug)].append((page.slug, page.title, notice))
        return found

    def entry_in(self, run_id: str, impl: str, title: str) -> Entry | None:
        """With the run's own figures."""
        entries = self.analysis.entries.get(run_id, ())
        return next((e for e in entries if (e.impl, e.cohort.title) == (impl, title)), None)

    def entries_of(self, page: Page) -> list[tuple[Table, Entry]]:
        latest = (each for state in self.states(page).values() for each in state.latest_runs)
        return [placed for each in latest for placed in self.entries[each.newest.id]]

    def states(self, page: Page) -> dict[str, CellState]:
        return {cell.id: self.site.states[CellKey(page.slug, cell.id)] for cell in page.cells}
