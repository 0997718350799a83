"""`run_benchmark`: measures each workload in turn, and prints and records the results."""

import gc
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from . import devices, worker
from . import request as arguments
from .errors import UsageError
from .frameworks.pytorch import TORCH
from .operation import Kernel, Operation, PerWorkload, Workload, require_callable
from .operations import KernelTypeEnum
from .protocol import Benchmark
from .request import DeviceName, DTypeName, Request
from .results import files, report
from .results.record import Recorder, add_profile
from .timing.contender import OwnFlags


def run_benchmark(
    kernel_type: KernelTypeEnum | Operation | str,
    impl_name: str,
    impl_tags: Mapping[str, Any] | None = None,
    impl_func: Kernel | PerWorkload | str | PathLike[str] | None = None,
    reps: int | None = None,
    warmup: int | None = None,
    dtype: DTypeName | None = None,
    device: DeviceName | None = None,
    *,
    workloads: Iterable[str | Workload] | None = None,
    mutates_inputs: bool = False,
    tolerance: float | None = None,
) -> None:
    """Check, time and profile `impl_func`, and write a record a workload to `<operation>.jsonl`.

    A wrong result or an exception marks its workload's record, and the others still run.

    Args:
        kernel_type: A built-in operation, or your own.
        impl_name: The implementation's name in tables.
        impl_tags: Anything else to record about it.
        impl_func: Takes the operation's arguments and returns its result. A KernelBench
            operation also takes a `ModelNew` class, or its file.
        reps: A fixed number of samples. By default, sampling stops at a precision or a time budget.
        warmup: A fixed number of warm-up calls. By default, they go on until the time is steady.
        dtype: By default float32 on a CPU, and bfloat16 elsewhere.
        device: A back end, with an index if need be. By default the one that the build chose, or
            else the best one present. If the machine lacks it, the cell ends as a skip.
        workloads: Names of the operation's workloads to keep, or dicts to use instead.
        mutates_inputs: Allows writing to the arguments, which are then restored before each call.
        tolerance: Allows an error of this share of the reference's largest value, as a quantised
            kernel may need. It is shown beside the result.

    Raises:
        ValueError: An argument is unusable.
    """
    try:
        operation = arguments.parse_operation(kernel_type)
        tags = arguments.parse_tags(impl_tags)
        impl = operation._adopt(impl_func)
        require_callable("impl_func", impl)
        request = Request(
            operation=operation,
            impl_name=arguments.parse_name(impl_name),
            tags=tags,
            impl=impl,
            reps=arguments.parse_count("reps", reps, 1),
            warmup=arguments.parse_count("warmup", warmup, 0),
            mutates_inputs=bool(mutates_inputs),
            tolerance=arguments.parse_tolerance(tolerance, operation.tolerance),
            device=devices.resolve(device),
            framework=TORCH,
            flags=TORCH.read_flags(),
        )
        _run(request, arguments.select_workloads(operation, workloads, dtype, request.device))
    except UsageError as error:
        # The traceback then ends at the user's call.
        raise error.with_traceback(None) from None


def _measure(benchmark: Benchmark, reps: int | None) -> None:
    try:
        benchmark.set_up()
        benchmark.check()
        benchmark.warm_up()
        benchmark.sample(reps)
        benchmark.check_after_timing()
        if benchmark.remembers_inputs():
            benchmark.resample_on_new_values(reps)
    except Exception as error:  # noqa: BLE001 - one workload's failure must not stop the others
        benchmark.fail(error)


def _run(request: Request, workloads: Sequence[Workload]) -> None:
    folder = Path.cwd()
    name = request.operation.name
    records_file = folder / f"{name}.jsonl"
    files.append(records_file, "")
    request.device.activate()
    if worker.has_referee() and not worker.serve(request, workloads):
        return
    recorder = Recorder(request)
    flags = OwnFlags(request.framework, request.flags)
    lines = files.Lines(records_file)
    passed = []
    report.show(report.header(name, len(workloads), recorder.machine))
    for wl in workloads:
        benchmark = Benchmark(request, wl, flags)
        _measure(benchmark, request.reps)
        record = recorder.record(benchmark)
        lines.add(record)
        if record["ok"]:
            benchmark.release()
            passed.append((benchmark, record))
        else:
            report.show(report.workload(record, benchmark))
            del benchmark
            # The error's traceback holds the workload's tensors, in a cycle.
            gc.collect()
        _release(request)
    # On a card the profiler's hooks stay, and slow every later launch.
    for benchmark, record in passed:
        trace = files.new_trace_path((name, request.impl_name, benchmark.wl["name"]), folder)
        benchmark.profile(trace, folder)
        add_profile(record, benchmark)
        report.show(report.workload(record, benchmark))
        _release(request)
    lines.rewrite()
    report.show(report.summary(lines.records))


def _release(request: Request) -> None:
    # After a fault on a card every call raises, and the remaining rows will say so.
    with suppress(RuntimeError):
        request.device.release()
