"""Which cells differ between two sides, in the form that the gate and the site read."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from site_builder.analysis.findings import Finding
from site_builder.commands.revisions.side import Side
from site_builder.model.page import CellKey
from site_builder.model.run import Run
from site_builder.model.site import CellState, Site
from site_builder.plan.privacy import withheld_paths, withhold_from_run, withhold_from_state
from site_builder.plan.renames import follow_renames

_SAME = CellState(absence="skipped", reason="It is the same on both sides.")
_BLOCKED = ("cell", "not run")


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
        was_blocked = {str(key) for key in edited if self.old.is_blocked(key)}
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
            if reason := self.new.why_skipped(key):
                yield about(cell=str(key), verdict="not run", reason=reason, doubt="skipped")
        for slug in sorted(self._still_broken):
            reason = self.new.errors(slug)[0].message
            yield about(cell=slug, verdict="still wrong", reason=reason, doubt="failing")
        for key in sorted(self._gone - self.old_cells):
            yield about(cell=str(key), verdict="gone")
        for key in sorted(self._same):
            yield about(cell=str(key), verdict="not rerun")
