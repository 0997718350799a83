"""Running one job through an executor, and keeping its run in the store."""

import contextlib
import threading
from collections.abc import Callable, Container, Sequence
from functools import cached_property, partial
from pathlib import Path

import msgspec

from site_builder.commands.build.hints import hint_for
from site_builder.errors import SourceError
from site_builder.execute.interface import Executor, NotRun, Observer
from site_builder.execute.logs import last_lines
from site_builder.model.job import Bundle, Content, withhold_files
from site_builder.model.machine import Machine
from site_builder.model.run import ARTIFACTS, Commit, Run
from site_builder.plan.changes import as_sentence
from site_builder.plan.inputs import joined
from site_builder.plan.repository import tracked_files
from site_builder.plan.stored_runs import dated_after
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.artifacts import (
    copy_aside,
    ignored_artifacts,
    incidental_artifacts,
    with_withheld,
    withheld_note,
)
from site_builder.store.cached import package_store
from site_builder.store.own_runs import mark_own
from site_builder.store.records import read_records
from site_builder.support.masking import Masker


class RunRecorder:
    def __init__(
        self,
        project: Project,
        executor: Executor,
        observer: Observer,
        commit: Commit | None,
        store: Store | None = None,
        private: Container[str] = (),
        is_ignored: Callable[[str], bool] = lambda _: False,
    ) -> None:
        """`private` has the files that any cell keeps private. Both go by the project's paths."""
        self._private, self._is_ignored = private, is_ignored
        self._project, self._executor, self._observer = project, executor, observer
        self._store = store or Store(project.results)
        self._commit = commit
        self._masker = Masker()
        self._is_secret: dict[str, bool] = {}
        self._stored: set[tuple[Store, str]] = set()
        self._kept: set[str] = set()
        self.stop = threading.Event()
        """Set it to cancel the jobs that are running."""

    def run(
        self,
        bundle: Bundle,
        machine: Machine,
        last: Run | None = None,
        earlier: Sequence[Run] = (),
        is_preview: bool = False,
        **fields: object,
    ) -> Run | None:
        """The stored run, with these fields. A skip that repeats `last` is not stored again."""
        bundle, warnings = self._without_secret_inputs(bundle)
        self._store_inputs(bundle)
        report = partial(self._observer.progress, bundle.job, machine)
        with self._store.draft() as draft:
            run = self._executor.run(bundle, machine, draft, report, self.stop)
            if run is None:
                return None
            if last and last.outcome == "passed" and not run.python:
                # The cell never started, so this casts no doubt on the result that it has.
                raise NotRun(run.reason)
            if last and last.outcome == run.outcome == "skipped" and last.reason == run.reason:
                return last
            run = self._without_ignored_artifacts(run, draft)
            run = msgspec.structs.replace(
                run,
                **fields,
                commit=self._commit,
                follows=dated_after(run, earlier),
                provisional=is_preview and _was_busy(run, draft),
                reason=self._reason_with_hint(run, draft),
                warnings=(*run.warnings, *warnings),
            )
            if run.results:
                mark_own(self._project.cache, run, here=self._executor.is_here)
                self._keep_packages(bundle)
            self._store.publish(run, draft)
        return run

    def _without_ignored_artifacts(self, run: Run, draft: Path) -> Run:
        names = ignored_artifacts(run, incidental_artifacts(run, draft), self._is_ignored)
        if not names:
            return run
        # Without the copy, the cell only has to run again for those that need it.
        with contextlib.suppress(OSError):
            copy_aside(self._store, run, draft, names)
        run = with_withheld(run, names)
        for name in names:
            (draft / ARTIFACTS / name).unlink()
        return msgspec.structs.replace(run, warnings=(*run.warnings, withheld_note(names)))

    def _keep_packages(self, bundle: Bundle) -> None:
        """So that this version can play the next. For a revision, git has them."""
        if self._store.root != self._project.results:
            return
        packages = (source for source in bundle.job.local_sources if source.name)
        files = ((each.place(name), f) for each in packages for name, f in each.files.items())
        private = {file.digest: place for place, file in files if file.private}
        cached = package_store(self._project)
        # Without them, only a step of the history is lost.
        with contextlib.suppress(OSError, SourceError):
            for digest in private.keys() - self._kept:
                # A pull request's job can restore CI's cache, so it gets only what git shows too.
                is_tracked = joined(self._project.root, private[digest]) in self._tracked
                store = cached if is_tracked else self._store.withheld
                store.root.mkdir(mode=0o700, parents=True, exist_ok=True)
                store.add_input(digest, bundle.contents[digest])
                self._kept.add(digest)

    @cached_property
    def _tracked(self) -> set[Path]:
        return tracked_files(self._project)

    def _reason_with_hint(self, run: Run, draft: Path) -> str:
        if run.outcome != "failed" or not run.exit_status or run.job is None:
            return run.reason
        hint = hint_for(self._project, run.job, "\n".join(last_lines(draft)))
        return f"{as_sentence(run.reason)} {hint}" if hint else run.reason

    def _without_secret_inputs(self, bundle: Bundle) -> tuple[Bundle, list[str]]:
        public = {
            name: file.digest for name, file in bundle.job.files().items() if not file.private
        }
        for digest in set(public.values()) - self._is_secret.keys():
            self._is_secret[digest] = self._holds_secret(bundle.contents[digest])
        secret = {name: digest for name, digest in public.items() if self._is_secret[digest]}
        if not secret:
            return bundle, []
        job = withhold_files(bundle.job, set(secret.values()))
        warnings = [
            f"The input `{name}` was withheld, because it holds a secret." for name in secret
        ]
        return msgspec.structs.replace(bundle, job=job), warnings

    def _holds_secret(self, content: Content) -> bool:
        if isinstance(content, bytes):
            return self._masker.holds_secret(content)
        return content.is_file() and self._masker.file_holds_secret(content)

    def _store_inputs(self, bundle: Bundle) -> None:
        """Before the run, so that a store with no room for them does not cost its hours."""
        for name, file in bundle.job.files().items():
            store = self._store.withheld if name in self._private else self._store
            if file.private or (store, file.digest) in self._stored:
                continue
            # An input that has changed since it was hashed fails the run when it is staged.
            with contextlib.suppress(SourceError):
                store.add_input(file.digest, bundle.contents[file.digest])
                self._stored.add((store, file.digest))


def _was_busy(run: Run, draft: Path) -> bool:
    return any(each.busy for name in run.results for each in read_records(draft / name, name)[0])
