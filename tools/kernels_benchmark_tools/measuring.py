"""Measures each pass on each workload in turn, and prints and records the results."""

import gc
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from . import tuning, worker
from .check.failure import Failure
from .devices.ceilings import ceilings
from .errors import WrongResult, describe
from .inspection import Inspection
from .operation import Config, Workload
from .protocol import Benchmark
from .request import Request
from .results import files, report
from .results.record import Record, Recorder, add_inspection, add_warning
from .timing.contender import OwnFlags
from .tuning import ConfigTrial
from .warnings import BenchmarkWarning


def run(requests: Sequence[Request], workloads: Sequence[Workload]) -> None:
    """The requests differ only in their pass."""
    first, folder = requests[0], Path.cwd()
    name = first.operation.name
    records_file = folder / f"{name}.jsonl"
    files.append(records_file, "")
    first.device.activate()
    if worker.has_referee() and not worker.serve(first, workloads):
        return
    recorder, lines = Recorder(first), files.Lines(records_file)
    flags = OwnFlags(first.framework, first.flags)
    report.show(report.header(name, len(workloads), recorder.machine))
    timed = []
    for request in requests:
        timed += _measure_pass(request, workloads, flags, recorder, lines)
    for retime, _, record in timed if first.has_two_times else ():
        second = retime()
        recorder.add_device_times(record, second)
        if second.error:
            report.show(report.failure(record, second.error))
        del second
        _release(first)
    passed = [(inspection, record) for _, inspection, record in timed if record["ok"]]
    _add_ceilings(first, [record for _, record in passed])
    for inspection, record in passed:
        names = [name, first.impl_name, record["wl"]["name"], *report.own_pass(record)]
        inspection.run(files.new_trace_path(names, folder), folder)
        add_inspection(record, inspection)
        if first.framework.name == "torch":
            report.show(report.profile(record, inspection.profiled.table))
        _release(first)
    lines.rewrite()
    report.show(report.summary(lines.records))


def _measure_pass(
    request: Request,
    workloads: Sequence[Workload],
    flags: OwnFlags,
    recorder: Recorder,
    lines: files.Lines,
) -> list[tuple[Callable[[], Benchmark], Inspection, Record]]:
    """Gives those that passed."""
    passed = []
    for wl in workloads:
        with request.device.within_memory():
            benchmark, trials = _best_of_configs(request, wl, flags)
        record = recorder.record(benchmark, trials)
        lines.add(record)
        if benchmark.error:
            report.show(report.failure(record, benchmark.error))
        else:
            passed.append((benchmark.retiming(), Inspection(request, benchmark), record))
        del benchmark
        if not record["ok"] or trials:
            # An error's traceback holds the workload's tensors, in a cycle.
            gc.collect()
        _release(request)
    if not passed:
        # To run out of memory is a limit only in a kernel that works at some size.
        for record in lines.records[-len(workloads) :]:
            if record["out_of_memory"]:
                record["status"] = "error"
    return passed


def _best_of_configs(
    request: Request, wl: Workload, flags: OwnFlags
) -> tuple[Benchmark, list[ConfigTrial]]:
    """The quickest in trials that passes the whole protocol. If none does, the worst failure."""
    if not request.configs:
        return _measured(request, wl, flags, None), []
    try:
        trials = tuning.try_configs(request, wl, flags)
    except Exception as error:  # noqa: BLE001 - one workload's failure must not stop the others
        benchmark = Benchmark(request, wl, flags)
        benchmark.fail(error)
        return benchmark, []
    for trial in tuning.ranked(trials):
        benchmark = _measured(request, wl, flags, trial.config)
        if not benchmark.failure:
            # Whatever it had to compile, it compiled in its trial.
            benchmark.compile_ms = trial.first_call_ms
            return benchmark, trials
        trial.failure = benchmark.failure
        del benchmark
        gc.collect()
    return _failed_again(request, wl, flags, trials), trials


def _failed_again(
    request: Request, wl: Workload, flags: OwnFlags, trials: list[ConfigTrial]
) -> Benchmark:
    """For its traceback or its wrong elements, which a trial does not keep."""
    failures = [(trial.failure, trial.config) for trial in trials if trial.failure]
    worst_first = ("wrong", "error", "skipped")
    failure, config = min(failures, key=lambda pair: worst_first.index(pair[0].status))
    benchmark = _measured(request, wl, flags, config)
    if not benchmark.error:
        benchmark.fail(_as_error(failure))
    return benchmark


def _as_error(failure: Failure) -> Exception:
    kind = WrongResult if failure.status == "wrong" else RuntimeError
    return kind(f"in its trial, {failure.message}")


def _measured(request: Request, wl: Workload, flags: OwnFlags, config: Config | None) -> Benchmark:
    benchmark = Benchmark(request, wl, flags, config)
    try:
        benchmark.set_up()
        benchmark.check()
        benchmark.warm_up(wall_time=True)
        benchmark.sample(request.reps)
        benchmark.check_after_timing()
        if benchmark.remembers_inputs():
            benchmark.resample_on_new_values(request.reps)
    except Exception as error:  # noqa: BLE001 - one workload's failure must not stop the others
        benchmark.fail(error)
    return benchmark


def _add_ceilings(request: Request, passed: Sequence[Record]) -> None:
    counted = [record for record in passed if record["flops"] or record["bytes"]]
    if not counted:
        return
    try:
        dtypes = {record["wl"]["dtype"] for record in counted}
        found = ceilings(request.device, dtypes, wall=not request.has_two_times)
    except RuntimeError as error:
        message = f"The machine's ceilings could not be measured: {describe(error)}"
        add_warning(counted[0], BenchmarkWarning("no_ceilings", message))
        return
    for record in counted:
        record["ceilings"] = found
    _release(request)


def _release(request: Request) -> None:
    # After a fault on a card every call raises, and the remaining rows will say so.
    with suppress(RuntimeError):
        request.device.release()
