"""One launch of contenders that cannot take turns: each cell runs whole, in random order."""

import itertools
import random
from collections.abc import Callable, Iterator, Mapping

from site_builder.execute.referee.contenders import DroppedOut, step_seconds
from site_builder.execute.stage import scratch_folder
from site_builder.execute.steps import PreparedJob
from site_builder.model.match import ContenderJob, Dropout, DueMatch, Fault, Heat, Launch, Round
from site_builder.model.record import Record, with_pass
from site_builder.model.run import Run
from site_builder.store.records import read_records

_Records = dict[str, list[Record]]
"""By the name of their file."""


def play_processes(
    due: DueMatch,
    jobs: Mapping[int, PreparedJob],
    drop: Callable[[Dropout], None],
) -> Launch:
    """`jobs` has the contenders that are still in. Those from one cell share its process."""
    by_run: dict[str, list[int]] = {}
    for number in random.sample(list(jobs), len(jobs)):
        by_run.setdefault(due.jobs[number].contender.run, []).append(number)
    measured: dict[int, dict[str, Record]] = {}
    for numbers in by_run.values():
        first = due.jobs[numbers[0]]
        run, records, log, moved = _run_whole(first, jobs[numbers[0]])
        for number in numbers:
            try:
                if moved:
                    raise DroppedOut(number, "not started", moved)
                measured[number] = _own_records(number, due, run, records, log)
            except DroppedOut as failure:
                drop(failure.dropout)
    heats = (_heat(due, workload, measured) for workload in due.workloads)
    return (*(heat for heat in heats if heat.rounds[0]), *_steps(due, measured))


def _steps(due: DueMatch, measured: dict[int, dict[str, Record]]) -> Iterator[Heat]:
    for key, (number, records) in itertools.product(due.scenarios, measured.items()):
        if key in records and (steps := records[key].model):
            pairs = zip(steps.times, steps.baseline_times, strict=True)
            rounds = tuple({number: own, len(due.jobs): usual} for own, usual in pairs)
            yield Heat(workload=key, rounds=rounds, disturbed=steps.disturbed, timer="wall")


def _run_whole(job: ContenderJob, prepared: PreparedJob) -> tuple[Run, _Records, str, str]:
    with (
        scratch_folder(prepared.cache) as scratch,
        prepared.start(folder=scratch / "run") as started,
    ):
        started.process.timeout = step_seconds(job)
        run = started.collect()
        records = {name: read_records(scratch / "run" / name, name)[0] for name in run.results}
        return run, records, started.log(), started.moved_branch()


def _own_records(
    number: int, due: DueMatch, run: Run, records: _Records, log: str
) -> dict[str, Record]:
    """By workload."""
    job = due.jobs[number]
    if run.exit_status is None:
        raise DroppedOut(number, "hung", f"It did not end in {step_seconds(job):.0f} s.", log)
    if run.outcome in ("failed", "skipped"):
        raise DroppedOut(number, "crashed", run.reason, log)
    found = {}
    for workload, task in job.tasks.items():
        file, position = task.record
        wanted = (due.op, job.impl_name, with_pass(task.name, due.pass_))
        alike = [r for r in records.get(file, ()) if (r.op, r.impl, r.label) == wanted]
        if position >= len(alike):
            raise DroppedOut(number, "error", f"It wrote no record for {task.name}.", log)
        record = alike[position]
        if not record.ok:
            fault: Fault = "wrong" if record.status == "wrong" else "error"
            raise DroppedOut(number, fault, f"On {task.name}: {record.reason}", log)
        found[workload] = record
    return found


def _heat(due: DueMatch, workload: str, measured: dict[int, dict[str, Record]]) -> Heat:
    records = {n: found[workload] for n, found in sorted(measured.items()) if workload in found}
    timers = {record.timer for record in records.values()}
    wall = len(timers) > 1
    timer = "wall" if wall else min(timers, default="")
    return Heat(
        workload=workload,
        rounds=(_round(due, records, wall=wall),),
        wall_rounds=() if timer == "wall" else (_round(due, records, wall=True),),
        disturbed=any(record.busy for record in records.values()),
        sustained=any(w.code == "sustained" for each in records.values() for w in each.warnings),
        wall=wall,
        timer=timer,
    )


def _round(due: DueMatch, records: dict[int, Record], *, wall: bool) -> Round:
    timings = {number: record.timing(wall=wall) for number, record in records.items()}
    for number, record in records.items():
        if due.baseline and due.jobs[number].has_baseline and record.baseline:
            timings.setdefault(len(due.jobs), record.baseline.timing(wall=wall))
    return {number: timing.value for number, timing in timings.items() if timing}
