"""Where revisions are checked out, run and played against each other."""

import contextlib
import os
from collections.abc import Collection

from msgspec.structs import replace

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.findings import Gate
from site_builder.analysis.gate import gate
from site_builder.commands.build import BuildOptions, ProjectState, open_executor
from site_builder.commands.build.matches import find_due, play_due, require_workloads
from site_builder.commands.build.withholding import withhold_ignored_artifacts
from site_builder.commands.revisions.git import Repository
from site_builder.commands.revisions.hidden_changes import names_folder, refuse_hidden_changes
from site_builder.commands.revisions.pairing import Pairing, Side
from site_builder.commands.revisions.snapshot import Snapshot
from site_builder.errors import Diagnostic, UsageError
from site_builder.execute import environments
from site_builder.execute.interface import Observer
from site_builder.execute.stage import scratch_folder
from site_builder.model.conditions import of_kind
from site_builder.model.job import Job
from site_builder.model.record import Record
from site_builder.model.run import Commit, Revision, Run
from site_builder.plan.inputs import joined
from site_builder.plan.jobs import ProjectJobs
from site_builder.plan.repository import find_repository
from site_builder.plan.stored_runs import StoredRuns
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.cached import revision_store
from site_builder.store.index import Index
from site_builder.store.records import read_run_records
from site_builder.support import locks


class Bench:
    """It has the machine to itself until `held` closes."""

    def __init__(
        self,
        project: Project,
        repository: Repository,
        options: BuildOptions,
        observer: Observer,
        held: contextlib.ExitStack,
    ) -> None:
        if options.run.system_env:
            cause = "What is installed in the Python on PATH is the same on both sides."
            remedy = "Name the package under test in the cell's [tool.uv.sources]."
            observer.problem(Diagnostic("--system-env", cause, remedy, error=False))
        self.store = revision_store(project)
        held.enter_context(locks.hold(self.store.root, observer.waiting))
        self._project, self.repository, self.observer = project, repository, observer
        self._options, self._held = replace(options, pages=()), held
        self._executor = held.enter_context(open_executor(project, options, observer))
        held.enter_context(self._executor.hold(observer))
        # Whoever holds the machine sweeps its cache.
        self._checkouts = self.store.root if options.is_remote else project.cache
        environments.sweep_scratch(self._checkouts)
        if len(self._executor.machines) > 1:
            raise UsageError(
                "--via: Revisions are compared on one kind of machine, and these differ. "
                "Name one with --via, and then the next."
            )
        self._home = find_repository(project)
        self._today = ProjectJobs(project, Index(project), options.run)
        self._todays_jobs = _jobs(self._today)
        self._sides: dict[str, Side] = {}
        self._warned: set[str] = set()
        self.store.sweep()
        withhold_ignored_artifacts(self.store, self.store.load()[0], self.is_private, project)
        results = Store(project.results, self._today.index.store)
        newest = {each.key: each.id for each in results.summaries()[0] if not each.reproduces}
        self._built = results.read_all(newest.values())[0]
        self._history = StoredRuns(self.store.load()[0], is_history=False)

    def working_tree(self) -> Side:
        return Side(self._state(self._project), "the working tree")

    def at(self, revision: Revision) -> Side:
        if revision.sha not in self._sides:
            self._sides[revision.sha] = Side(self._check_out(revision), str(revision))
        return self._sides[revision.sha]

    def refuse_hidden_changes(
        self, ends: tuple[Revision, Revision | None], new: Side, slugs: Collection[str]
    ) -> None:
        keys = new.jobs.graph.with_needs(new.cells(slugs))
        jobs = [job for job in _jobs(new.jobs) if job.key in keys]
        refuse_hidden_changes(self._project, self.repository, ends, jobs, self._executor)

    def records(self, run: Run) -> list[Record]:
        return read_run_records(self.store, run)

    def compare(
        self, old: Side, new: Side, slugs: Collection[str], only: CohortKey | None = None
    ) -> tuple[Pairing, Gate]:
        """Run the cells of these pages that differ, play their matches, and judge them.

        With `only`, no match is played for another operation or pass than that cohort's.
        """
        pairing = Pairing(old, new, slugs, self.is_private)
        old.run(pairing.old_cells, self.observer)
        # Only a run can show what these open.
        top, bundles = self.repository.top, new.jobs.bundles
        suspects = {k for k in new.cells(slugs) if names_folder(bundles[k], top, self._executor)}
        new.run(pairing.new_cells | suspects, self.observer)
        self._require_own_files(old, new, slugs)
        runs = (*map(old.latest, pairing.old_cells), *map(new.latest, pairing.new_cells))
        require_workloads(self._options.run.workloads, list(filter(None, runs)), self.store)
        self._play(pairing, only)
        matches, threshold = self.store.load_matches()[0], self._project.threshold
        site, earlier = pairing.site(), pairing.earlier()
        found = gate(site, self.records, matches, earlier, threshold, strict=self._options.strict)
        return pairing, replace(found, findings=tuple(pairing.completed(found.findings)))

    def is_private(self, path: str) -> bool:
        """By the working tree, which may hide more than a revision did."""
        return path in self._today.private or self._today.is_ignored(path)

    def _require_own_files(self, old: Side, new: Side, slugs: Collection[str]) -> None:
        """An absolute path leads every revision to today's file, and would show no change."""
        root, keys = self._project.root, new.jobs.graph.with_needs(new.cells(slugs))
        for run in (*self._built, *self._history.runs):
            # Only a run of the cell as it is on one of the sides tells what it opens there.
            if run.key not in keys or not (old.has_job_of(run) or new.has_job_of(run)):
                continue
            for opened in of_kind("file", run.conditions):
                path = joined(root, os.path.expanduser(opened))  # noqa: PTH111
                name = self._project.relative(path)
                if not path.is_relative_to(self.repository.top) or self._today.is_ignored(name):
                    continue
                if old.content_of(name) != new.content_of(name):
                    raise UsageError(
                        f"{run.key}: It reads {name}, which differs between the two sides but is "
                        "not among its inputs. List it in `inputs` and open it by a relative path, "
                        "or name its package in the cell's [tool.uv.sources]."
                    )

    def _play(self, pairing: Pairing, only: CohortKey | None) -> None:
        state, olds = pairing.new.state, (pairing.old[key] for key in pairing.old_cells)
        bundles = {each.runs[0].id: each.bundle for each in olds if each.runs and each.bundle}
        state.choose(pairing.new_cells)
        found = find_due(state, pairing.site(), pairing.earlier(), bundles=bundles)
        reason = f"{pairing.new.name} against {pairing.old.name}"
        wanted = (match for match in found if not only or match.title == only.title)
        play_due(state, [replace(m, reason=reason, for_edits=True) for m in wanted], self.observer)

    def _state(self, project: Project) -> ProjectState:
        return ProjectState(project, self._options, self._executor, (self.store, self._history))

    def _check_out(self, revision: Revision) -> ProjectState:
        folder = self._held.enter_context(scratch_folder(self._checkouts))
        snapshot = Snapshot(self._project, self.repository, folder)
        for problem in snapshot.check_out(revision):
            if problem.path not in self._warned:
                self._warned.add(problem.path)
                self.observer.problem(problem)
        if current_cells := self._options.current_cells:
            snapshot.borrow_cells(self._todays_jobs)
        snapshot.borrow_untracked(self._todays_jobs)
        snapshot.share_harness(self._todays_jobs)
        state = self._state(snapshot.project)
        snapshot.require_own_packages(_jobs(state.plan.jobs))
        state.repository, state.is_ignored = self._home, self.is_private
        state.commit = replace(self._home or Commit(), sha=revision.sha, dirty=current_cells)
        return state


def _jobs(found: ProjectJobs) -> list[Job]:
    return [bundle.job for bundle in found.bundles.values()]
