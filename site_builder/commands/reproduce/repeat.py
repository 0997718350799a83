"""Running a published job here, playing its matches, and judging the result."""

import contextlib
import threading
from collections.abc import Iterator

import msgspec

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.entries import Entries
from site_builder.analysis.figures import match_to_repeat
from site_builder.analysis.matches import Matches
from site_builder.analysis.reproduction import Agreement, agreement
from site_builder.commands.build.matches import play_all
from site_builder.commands.build.recorder import RunRecorder
from site_builder.commands.reproduce.original import Original
from site_builder.execute.interface import Executor
from site_builder.execute.observer import Observer
from site_builder.model.machine import Machine
from site_builder.model.match import DueMatch
from site_builder.model.record import Record
from site_builder.model.run import Run
from site_builder.plan.contenders import contender_job
from site_builder.plan.matches import EntryJob, due_match
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.records import read_run_records
from site_builder.support import locks


@contextlib.contextmanager
def _holding(project: Project, executor: Executor, observer: Observer) -> Iterator[None]:
    machine = locks.hold_machine(project.cache, observer.waiting)
    with (
        locks.hold(project.results, observer.waiting),
        machine if executor.is_here else contextlib.nullcontext(),
    ):
        yield


def run_again(
    project: Project, executor: Executor, observer: Observer, original: Original, machine: Machine
) -> Run:
    """Run the job on that machine, and store the run as a reproduction."""
    job, run = original.bundle.job, original.run
    with _holding(project, executor, observer):
        observer.started(job, machine, "to reproduce it")
        recorder = RunRecorder(project, executor, observer, commit=None)
        repeat = recorder.run(original.bundle, machine, run.title, None, reproduces=run.id)
        observer.finished(job, machine, repeat)
    assert repeat is not None, "only an upgrade can end without a run"
    return repeat


def judge(
    project: Project,
    executor: Executor,
    observer: Observer,
    original: Original,
    repeat: Run,
) -> Agreement:
    """Where the page's figures are a match's, the repeat first plays one against its baseline."""
    store, run = Store(project.results), original.run
    records = original.hosts | {run.id: original.records}
    records[repeat.id] = read_run_records(store, repeat)
    alone = agreement(run, repeat, records, Matches())
    due = list(_due_matches(original, repeat, records, store))
    if not due or not any(row.comparison for row in alone.rows):
        return alone
    with _holding(project, executor, observer):
        played = play_all(
            due,
            lambda match, _: store.add_match(match),
            project.threshold,
            executor,
            observer,
            threading.Event(),
        )
    return agreement(run, repeat, records, Matches([*original.matches, *played]))


def _due_matches(
    original: Original, repeat: Run, records: dict[str, list[Record]], store: Store
) -> Iterator[DueMatch]:
    entries, published = Entries(lambda run: records[run.id]), Matches(original.matches)
    theirs = (e for e in entries.of([original.run]) if match_to_repeat(e, records, published))
    wanted = {(entry.cohort.title, entry.impl) for entry in theirs}
    cohorts: dict[CohortKey, list[EntryJob]] = {}
    for entry in entries.of([repeat]):
        if entry.contends and (entry.cohort.title, entry.impl) in wanted:
            job = contender_job(entry, "current", original.bundle, store)
            job = msgspec.structs.replace(job, is_pinned=True)
            cohorts.setdefault(entry.cohort, []).append((entry, job))
    due = (due_match(each, "the page's figures are from a match") for each in cohorts.values())
    return (match for match in due if match.baseline)
