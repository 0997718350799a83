"""`run_benchmark`, which a cell calls."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from . import evaluation, recording, script, worker
from .errors import UsageError
from .operation import Config, Kernel, Operation, Pass, PerWorkload, Workload
from .operations import KernelTypeEnum
from .request import (
    DeviceName,
    DTypeName,
    FrameworkName,
    Request,
    TimerName,
    parse_call,
    parse_operation,
)
from .results import files
from .results.result import Deferred, Result, as_printed, failed
from .selection import selected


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
    passes: Iterable[Pass] | None = None,
    configs: Iterable[Config] | None = None,
    prepare: Kernel | None = None,
    framework: FrameworkName = "torch",
    timer: TimerName = "device",
) -> Result:
    """Check, time and profile `impl_func`, and write a record a workload to `<operation>.jsonl`.

    A wrong result, an exception or a crash marks its workload's record, and the others still run.
    A script that runs alone then ends with status 1.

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
        passes: Any of "forward", "backward" and "full", which is both. Each has its own records.
            By default "forward", and "backward" too for a layer that a captured model trains.
        configs: Keyword arguments of `impl_func`. Each set is checked and tried on each workload,
            and the quickest is measured.
        prepare: Takes the operation's `parameters`, and returns what replaces them in the calls of
            `impl_func`. It is timed apart.
        framework: Whose arrays `impl_func` and `prepare` take and give. Converting is not timed.
        timer: On a card, "device" is its own time for a cold call, "graph" that of a replayed
            CUDA graph, and "wall" what a caller waits. A CPU has one time, whichever is named.

    Raises:
        ValueError: An argument is unusable.
    """
    try:
        operation = parse_operation(kernel_type)
        call = parse_call(
            operation,
            impl_name,
            impl_func,
            impl_tags=impl_tags,
            reps=reps,
            warmup=warmup,
            dtype=dtype,
            device=device,
            workloads=workloads,
            mutates_inputs=mutates_inputs,
            tolerance=tolerance,
            passes=passes,
            configs=configs,
            prepare=prepare,
            framework=framework,
            timer=timer,
        )
        return as_printed(_run(call.request, call.passes, selected(operation.name, call.workloads)))
    except UsageError as error:
        # The traceback then ends at the user's call.
        raise error.with_traceback(None) from None


def _run(request: Request, passes: list[Pass], workloads: list[Workload]) -> Result:
    name = request.operation.name
    if not workloads:
        return failed(request.impl_name, "skipped", "--workload names none of its own.", "skipped")
    files.append(Path.cwd() / f"{name}.jsonl", "")
    request.device.activate()
    if worker.has_referee() and not worker.serve(request, workloads):
        # A cell that reads its result must still reach its next benchmark in a match.
        on_wall = replace(request, timer="wall")
        return Deferred(lambda: evaluation.evaluate([on_wall], passes, workloads)[0])
    with script.call(name, request.impl_name):
        result = recording.run(request, passes, workloads)
    if result.status in ("wrong", "error"):
        script.fail_at_exit()
    return result
