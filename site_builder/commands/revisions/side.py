"""One side of a comparison: the project at a revision, or as it is in the working tree."""

import threading
from collections.abc import Collection

from site_builder.commands.build import ProjectState
from site_builder.commands.build.scheduler import Scheduler
from site_builder.commands.revisions.snapshot import require_real_files
from site_builder.errors import Diagnostic
from site_builder.execute.conditions import Conditions
from site_builder.execute.observer import Observer
from site_builder.model.conditions import located
from site_builder.model.job import Bundle
from site_builder.model.page import CellKey, Page
from site_builder.model.run import Run
from site_builder.model.site import CellState, LatestRuns
from site_builder.plan.changes import as_sentence
from site_builder.support.text import count


class Side:
    def __init__(self, state: ProjectState, name: str) -> None:
        self.state, self.name = state, name
        self.jobs = state.plan.jobs
        self.pages: dict[str, Page] = {page.slug: page for page in self.jobs.pages}
        self._has_run: set[CellKey] = set()

    def cells(self, slugs: Collection[str]) -> set[CellKey]:
        """Those of the pages that it has, and that have no errors."""
        return {key for key in self.jobs.bundles if key.page in slugs}

    def errors(self, slug: str) -> list[Diagnostic]:
        problems = self.pages[slug].problems if slug in self.pages else ()
        return [problem for problem in problems if problem.error]

    def text(self, slug: str) -> bytes:
        path = self.state.project.root / self.pages[slug].path
        return path.read_bytes() if path.is_file() else b""

    def source(self, key: CellKey) -> dict[CellKey, str]:
        """Equal on two sides where the cell, and all that it needs, would run alike."""
        keys = self.jobs.graph.with_needs({key}) & self.jobs.bundles.keys()
        return {each: self.jobs.bundles[each].job.source_digest for each in keys}

    def has_job_of(self, run: Run) -> bool:
        bundle = self.jobs.bundles.get(run.key)
        return bool(bundle and run.job and run.job.source_digest == bundle.job.source_digest)

    def content_of(self, path: str) -> list[str]:
        """Equal on two sides where the file, or the package's folder, is."""
        condition = located({f"file:{path}": ""}, self.jobs.root)
        return list(Conditions(self.state.project.cache).observe(condition).values())

    def run(self, cells: set[CellKey], observer: Observer) -> None:
        """Those that have no current run. Each is tried once."""
        self.state.choose(cells - self._has_run)
        wanted = self.state.wanted & self.jobs.bundles.keys()
        for key in sorted(wanted):
            require_real_files(self.jobs.bundles[key], self.name)
        self._has_run |= cells
        states = [self.state.plan[key][0].state for key in self.state.chosen]
        if due := states.count("stale") + self.state.options.rerun * states.count("current"):
            observer.step(f"Running {count(due, 'cell')} of {self.name}")
            Scheduler(self.state, observer, threading.Event()).run()

    def latest(self, key: CellKey) -> Run | None:
        return next(iter(self.state.plan[key][0].runs), None)

    def is_blocked(self, key: CellKey) -> bool:
        return self.state.plan[key][0].state == "blocked"

    def why_skipped(self, key: CellKey) -> str:
        (assessment,) = self.state.plan[key]
        return as_sentence(assessment.reason) if assessment.state == "skipped" else ""

    def bundles(self, cells: Collection[CellKey]) -> dict[str, Bundle]:
        """Of those that passed, by run id."""
        assessments = (self.state.plan[key][0] for key in cells)
        return {each.runs[0].id: each.bundle for each in assessments if each.runs and each.bundle}

    def cell_state(self, key: CellKey) -> CellState:
        """With one run, so that a rerun plays its match anew."""
        if run := self.latest(key):
            return CellState((LatestRuns((run,)),))
        (assessment,) = self.state.plan[key]
        reason = as_sentence(assessment.reason)
        return CellState((), "skipped" if assessment.state == "skipped" else "blocked", reason)
