"""All that a site is made from."""

from collections.abc import Container
from typing import Literal

import msgspec

from site_builder.errors import Diagnostic
from site_builder.model.page import CellKey, Page
from site_builder.model.run import Commit, Run, RunSummary

MANIFEST = ".site-builder.jsonl"
"""The list of a site's files. A folder that holds one is a site."""


class LatestRuns(msgspec.Struct, frozen=True):
    """A cell's result on one kind of hardware and one choice of `--device`."""

    runs: tuple[Run, ...]
    """Newest first. Several are rounds: passed runs of one job on one machine."""
    outdated: str = ""
    """What has changed in the project since. An outdated result is marked, and never ranked."""
    older_check: bool = False
    """It passed a weaker check than the cell would get now. It is marked, and stays ranked."""

    @property
    def newest(self) -> Run:
        return self.runs[0]


class CellState(msgspec.Struct, frozen=True):
    latest_runs: tuple[LatestRuns, ...] = ()
    """The building machine's first, then the newest first."""
    absence: Literal["", "skipped", "blocked", "not run"] = ""
    """Set when the building machine has no current run: it does not suit the cell, a needed cell
    failed, or the build left the cell out."""
    reason: str = ""
    sources: dict[str, bytes] = {}
    """For a cell with no run at all, its small public inputs, by path from the project's root."""

    @property
    def current(self) -> set[str]:
        """The ids of its runs of the code as it is now."""
        return {run.id for latest in self.latest_runs if not latest.outdated for run in latest.runs}


class Site(msgspec.Struct, frozen=True, kw_only=True):
    pages: tuple[Page, ...]
    states: dict[CellKey, CellState]
    """One for each cell of `pages`, and one for each cell of `imported_pages`."""
    imported_pages: tuple[Page, ...] = ()
    """Pages with no source here, made up for imported runs: a title, and cells with no code."""
    runs: tuple[Run, ...] = ()
    """Those of these pages that are shown in full, oldest first, with reproductions."""
    archived: tuple[RunSummary, ...] = ()
    """Their other runs, which a long history leaves out, oldest first."""
    repository: Commit | None = None
    """Where the sources are kept. It names no commit."""

    @property
    def inputs(self) -> list[object]:
        """All that pages draw from it. But for its credit and privacy, a run's id stands for it."""
        every: list[Run | RunSummary] = [*self.archived, *self.runs]
        cells = [
            (key, state.absence, state.reason, state.sources, [*map(_shown, state.latest_runs)])
            for key, state in self.states.items()
        ]
        runs = [(run.id, run.page, run.cell, run.origin) for run in every]
        withheld = [(r.id, name) for r in self.runs for name, f in r.files.items() if f.private]
        jobs = {id(run.job): run.job for run in self.runs if run.job}.values()
        private = sorted({file.digest for job in jobs for file in job.private_files().values()})
        sources = self.pages, self.imported_pages, self.repository
        return [sources, cells, runs, len(self.archived), withheld, private]

    def only(self, slugs: Container[str]) -> "Site":
        """Without the other pages."""
        return Site(
            pages=tuple(page for page in self.pages if page.slug in slugs),
            states={key: state for key, state in self.states.items() if key.page in slugs},
            runs=tuple(run for run in self.runs if run.page in slugs),
            archived=tuple(run for run in self.archived if run.page in slugs),
            repository=self.repository,
        )


def _shown(latest: LatestRuns) -> object:
    return [run.id for run in latest.runs], latest.outdated, latest.older_check


class Written(msgspec.Struct, frozen=True):
    """What rendering did, so that the next build can tell that nothing is left to do."""

    files: dict[str, str]
    """A digest of every file of the site, by its name, whether or not it was written anew."""
    sources: tuple[str, ...] = ()
    """Files that prose shows or links to, or looked for in vain, from the project's root."""
    problems: tuple[Diagnostic, ...] = ()
    environments: list[str] = []
    """Those of its runs, which `prune` keeps."""
