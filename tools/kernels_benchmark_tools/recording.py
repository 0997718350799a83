"""The work of `run_benchmark`: it measures each row, and leaves records, traces and a log."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from . import measuring, script
from .answers import Answers
from .devices.ceilings import ceilings
from .errors import describe
from .inspection import Inspection
from .measuring import Row
from .models.savings import add_savings
from .operation import Operation, Pass, Workload
from .request import Request
from .results import files, report
from .results.digest import digest
from .results.record import Recorder, add_inspection, add_warning
from .results.result import Result, over_all, tabulate, tabulate_savings
from .warnings import BenchmarkWarning

# A strong key would keep the script's globals, and so its open files, from being closed in order.
_latest: WeakKeyDictionary[Operation, dict[str, Answers]] = WeakKeyDictionary()


def run(request: Request, passes: Sequence[Pass], workloads: Sequence[Workload]) -> Result:
    with _shared_answers(request.operation) as answers:
        return _run(replace(request, answers=answers), passes, workloads)


@contextmanager
def _shared_answers(operation: Operation) -> Iterator[Answers]:
    """Those that the script's previous implementation left, unless the reference was edited."""
    before = digest(operation.reference)
    if before not in _latest.get(operation, ()):
        _latest.clear()
    digests = _latest.setdefault(operation, {})
    answers = digests.setdefault(before, Answers(may_go_stale=True))
    yield answers
    # Its own calls may change what a digest sees, as when they fill a cache.
    digests[digest(operation.reference)] = answers


def _run(request: Request, passes: Sequence[Pass], workloads: Sequence[Workload]) -> Result:
    folder, recorder = Path.cwd(), Recorder(request)
    lines = files.Lines(folder / f"{request.operation.name}.jsonl")
    rows = [row for (row,) in measuring.tables([recorder], passes, workloads)]
    is_repeat = bool(script.recall("finished"))
    if script.is_under_builder() and not is_repeat:
        report.show(report.header(request.operation.name, len(workloads), recorder.machine))
    for row in rows:
        if not _recall(row):
            _announce("measuring", row)
            measuring.measure([row], quick=False)
            _note(row)
        elif row.record["ok"] and not is_repeat:
            measuring.revive(row)
            _note_failure(row)
        lines.add(row.record)
    if is_repeat:
        for row in rows:
            _trace_path(row, folder)
    else:
        _add_savings(rows)
        _complete([row for row in rows if row.record["ok"]], folder)
    measuring.require_some_size(rows)
    lines.rewrite([row.record for row in rows])
    result = over_all([row.result() for row in rows])
    if not is_repeat:
        _finish(rows, result)
    return result


def _add_savings(rows: Sequence[Row]) -> None:
    passed = [row for row in rows if row.record["ok"]]
    add_savings([rows])
    for row in passed:
        if row.error:
            _note(row)


def _complete(passed: Sequence[Row], folder: Path) -> None:
    """With what slows a card's later launches, and so must follow every wall time."""
    for row in passed:
        if row.request.has_two_times:
            _announce("timing", row)
            measuring.add_device_times([row], quick=False)
            _note_failure(row)
    _add_ceilings([row for row in passed if row.record["ok"]])
    for row in passed:
        if row.record["ok"]:
            _announce("profiling", row)
            measuring.inspect(row, partial(_inspect, row, folder))
            _note_failure(row)


def _announce(work: str, row: Row) -> None:
    """The builder reads from this line where a cell timed out."""
    if script.is_under_builder():
        place = ", ".join([row.wl["name"], *report.own_pass(row.request.pass_)])
        report.show(f"Now {work} {row.request.impl_name} on {place}.")


def _inspect(row: Row, folder: Path, inspection: Inspection) -> None:
    inspection.run(_trace_path(row, folder), folder)
    add_inspection(row.record, inspection)
    if script.is_under_builder() and row.request.framework.name == "torch":
        report.show(report.profile(row.record, inspection.table))


def _trace_path(row: Row, folder: Path) -> Path:
    request = row.request
    names = [request.operation.name, request.impl_name, row.wl["name"]]
    return files.new_trace_path([*names, *report.own_pass(request.pass_)], folder)


def _add_ceilings(passed: Sequence[Row]) -> None:
    counted = [row.record for row in passed if row.record["flops"] or row.record["bytes"]]
    if not counted:
        return
    request = passed[0].request
    try:
        dtypes = {record["wl"]["dtype"] for record in counted}
        found = ceilings(request.device, dtypes, wall=not request.has_two_times)
    except RuntimeError as error:
        message = f"The machine's ceilings could not be measured: {describe(error)}"
        add_warning(counted[0], BenchmarkWarning("no_ceilings", message))
        return
    for record in counted:
        record["ceilings"] = found
    measuring.release(passed)


def _note(row: Row) -> None:
    _keep(row)
    if row.error:
        report.show(report.failure(row.record, row.error))
    measuring.release([row])


def _note_failure(row: Row) -> None:
    """Of a row that had passed."""
    if row.error:
        _note(row)
    else:
        measuring.release([row])


def _keep(row: Row) -> None:
    script.keep([row.record, row.error, row.config], row.request.pass_, row.wl["name"])


def _recall(row: Row) -> bool:
    """Whether the script measured it before it crashed."""
    if kept := script.recall(row.request.pass_, row.wl["name"]):
        record, row.error, row.config = kept
        row.record = record | {"run": row.recorder.run}
    return bool(kept)


def _finish(rows: Sequence[Row], result: Result) -> None:
    if script.is_under_builder():
        report.show(report.summary([row.record for row in rows]))
        if result.model:
            report.show(f"\n{tabulate_savings([result])}")
    else:
        # Each failure has been printed in full.
        report.show(tabulate([result], errors=False))
    for row in rows:
        _keep(row)
    script.keep(True, "finished")
