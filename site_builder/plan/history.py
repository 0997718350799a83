"""Reading the runs that a build needs in full, and no others."""

import msgspec

from site_builder.analysis.thinning import runs_in_full
from site_builder.errors import Diagnostic, SourceError
from site_builder.model.run import Run, summarise_run
from site_builder.plan.jobs import ProjectJobs
from site_builder.plan.stored_runs import StoredRuns
from site_builder.store import Store


class HistoryReader:
    def __init__(self, store: Store, jobs: ProjectJobs, published_runs: int) -> None:
        self._store, self._published_runs = store, published_runs
        self._sources = {key: bundle.job.source_digest for key, bundle in jobs.bundles.items()}
        summaries, self.damage = store.summaries()
        self._summaries = {summary.id: summary for summary in summaries}
        self._read: dict[str, Run] = {}

    def read(self) -> StoredRuns:
        """A run that turns out to be damaged gives its place to another."""
        while True:
            summaries = sorted(self._summaries.values(), key=lambda run: (run.started, run.id))
            chosen = runs_in_full(summaries, self._sources, self._published_runs)
            unread = [run.id for run in summaries if run.id in chosen and run.id not in self._read]
            if not (damage := [problem for run in unread if (problem := self._try_to_read(run))]):
                break
            self.damage += damage
        runs = [self._read[run.id] for run in summaries if run.id in chosen]
        return StoredRuns(runs, [run for run in summaries if run.id not in chosen])

    def updated(self, history: StoredRuns) -> StoredRuns:
        """As the next build would read it, now that this one may have added runs."""
        added = [run for run in history.runs if run.id not in self._summaries]
        for run in added:
            self._summaries[run.id], self._read[run.id] = summarise_run(run), run
        return self.read() if added else history

    def _try_to_read(self, run_id: str) -> Diagnostic | None:
        try:
            self._read[run_id] = self._store.read(run_id)
        except SourceError as error:
            del self._summaries[run_id]
            return msgspec.structs.replace(error.problem, error=False)
        return None
