"""The two sides of a comparison, and the cells that differ, as the gate and the site read them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from site_builder.analysis.findings import Finding
from site_builder.commands.build import ProjectState
from site_builder.commands.build.scheduler import Scheduler
from site_builder.commands.revisions.snapshot import require_real_files
from site_builder.errors import Diagnostic
from site_builder.execute.conditions import Conditions
from site_builder.execute.interface import Observer
from site_builder.model.conditions import located
from site_builder.model.page import CellKey, Page
from site_builder.model.run import Run
from site_builder.model.site import CellState, LatestRuns, Site
from site_builder.plan.assess import Assessment
from site_builder.plan.changes import as_sentence
from site_builder.plan.privacy import withheld_paths, withhold_from_run, withhold_from_state
from site_builder.plan.renames import follow_renames
from site_builder.support.text import count

_SAME = CellState(absence="skipped", reason="It is the same on both sides.")
_BLOCKED = ("cell", "not run")


class Side:
    """The project at a revision, or as it is in the working tree."""

    def __init__(self, state: ProjectState, name: str) -> None:
        self.state, self.name = state, name
        self.jobs = state.plan.jobs
        self.pages: dict[str, Page] = {page.slug: page for page in self.jobs.pages}
        self._has_run: set[CellKey] = set()

    def __getitem__(self, key: CellKey) -> Assessment:
        return self.state.plan[key][0]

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
        states = [self[key].state for key in self.state.chosen]
        if due := states.count("stale") + self.state.options.rerun * states.count("current"):
            observer.step(f"Running {count(due, 'cell')} of {self.name}")
            Scheduler(self.state, observer).run()

    def latest(self, key: CellKey) -> Run | None:
        return next(iter(self[key].runs), None)

    def cell_state(self, key: CellKey) -> CellState:
        """With one run, so that a rerun plays its match anew."""
        if run := self.latest(key):
            return CellState((LatestRuns((run,)),))
        reason = as_sentence(self[key].reason)
        return CellState((), "skipped" if self[key].state == "skipped" else "blocked", reason)


class Pairing:
    def __init__(
        self, old: Side, new: Side, slugs: Collection[str], is_private: Callable[[str], bool]
    ) -> None:
        """`is_private` judges a path by the working tree, which may hide more than either side."""
        self.old, self.new, self._is_private = old, new, is_private
        before, after = old.cells(slugs), new.cells(slugs)
        self._same = {key for key in before & after if old.source(key) == new.source(key)}
        self.new_cells = after - self._same
        self.broken = {slug for slug in slugs if new.errors(slug) and not old.errors(slug)}
        """The pages that have errors now, and had none."""
        self._still_broken = {
            slug
            for slug in slugs
            if new.errors(slug) and old.errors(slug) and old.text(slug) != new.text(slug)
        }
        """Those that were edited, and have errors on both sides."""
        self._gone = {key for key in before - after if key.page not in self.broken}
        # Only its run can show whether a cell that is gone lives on under another name.
        may_be_renamed = self._gone if after - before else set()
        self.old_cells = (before & self.new_cells) | may_be_renamed

    @property
    def differs(self) -> bool:
        return bool(self.new_cells or self.broken or self._still_broken or self._gone)

    def earlier(self) -> list[Run]:
        """The old side's runs, under the names that their cells have on the new one."""
        runs = list(filter(None, map(self.old.latest, sorted(self.old_cells))))
        heirs = self.new_cells - self.old_cells
        followed = follow_renames(self.new.state.plan, runs, self.new.state.store)
        return [
            moved if moved.key in heirs else run for run, moved in zip(runs, followed, strict=True)
        ]

    def site(self) -> Site:
        """The pages that differ. Each cell has its old run, and then its new one."""
        slugs = {key.page for key in self.new_cells} | self.broken
        pages = tuple(self.new.pages[slug] for slug in sorted(slugs))
        keys = [CellKey(page.slug, cell.id) for page in pages for cell in page.cells]
        states = {k: self.new.cell_state(k) if k in self.new_cells else _SAME for k in keys}
        latest = filter(None, map(self.new.latest, sorted(self.new_cells)))
        runs = {run.id: run for run in (*self.earlier(), *latest) if run.key in states}
        paths = {path for run in runs.values() if run.job for path in run.job.files()}
        withheld = withheld_paths(self.new.state.plan) | set(filter(self._is_private, paths))
        return Site(
            pages=pages,
            states={key: withhold_from_state(state, withheld) for key, state in states.items()},
            runs=tuple(withhold_from_run(run, withheld) for run in runs.values()),
            repository=self.new.state.repository,
        )

    def completed(self, findings: Sequence[Finding]) -> Iterator[Finding]:
        """The gate's, with what only the two sides know: the cells that could not run."""
        passed = {str(run.key) for run in self.earlier() if run.outcome == "passed"}
        edited = sorted(self.old_cells & self.new_cells)
        was_blocked = {str(key) for key in edited if self.old[key].state == "blocked"}
        for finding in findings:
            if (finding.scope, finding.verdict) == _BLOCKED and finding.cell in passed:
                yield replace(finding, verdict="newly wrong")
            elif (finding.scope, finding.verdict) == _BLOCKED:
                yield replace(finding, doubt="failing")
            elif finding.verdict == "new" and finding.cell in was_blocked:
                yield replace(finding, doubt="base failed")
            else:
                yield finding
        doubted = {finding.cell for finding in findings if finding.doubt}
        yield from self._not_run([key for key in edited if str(key) not in doubted])

    def _not_run(self, edited: Sequence[CellKey]) -> Iterator[Finding]:
        about = partial(Finding, scope="cell")
        for key in edited:
            if self.new[key].state == "skipped" and (reason := as_sentence(self.new[key].reason)):
                yield about(cell=str(key), verdict="not run", reason=reason, doubt="skipped")
        for slug in sorted(self._still_broken):
            reason = self.new.errors(slug)[0].message
            yield about(cell=slug, verdict="still wrong", reason=reason, doubt="failing")
        for key in sorted(self._gone - self.old_cells):
            yield about(cell=str(key), verdict="gone")
        for key in sorted(self._same):
            yield about(cell=str(key), verdict="not rerun")
