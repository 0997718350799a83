"""`run_benchmark`, which turns its arguments into requests."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

from . import request as arguments
from .errors import UsageError
from .measuring import run
from .operation import Config, Kernel, Operation, Pass, PerWorkload, Workload, require_callable
from .operations import KernelTypeEnum
from .request import DeviceName, DTypeName, FrameworkName, Request, TimerName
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
    passes: Iterable[Pass] = ("forward",),
    configs: Iterable[Config] | None = None,
    prepare: Kernel | None = None,
    framework: FrameworkName = "torch",
    timer: TimerName = "device",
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
        passes: Any of "forward", "backward" and "full", which is both. Each has its own records.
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
        operation = arguments.parse_operation(kernel_type)
        tags = arguments.parse_tags(impl_tags)
        impl = operation._adopt(impl_func)
        require_callable("impl_func", impl)
        library = arguments.parse_framework(framework)
        chosen_passes = arguments.parse_passes(passes, operation, library)
        request = Request(
            operation=operation,
            impl_name=arguments.parse_name(impl_name),
            tags=tags,
            impl=impl,
            reps=arguments.parse_count("reps", reps, 1),
            warmup=arguments.parse_count("warmup", warmup, 0),
            mutates_inputs=bool(mutates_inputs),
            tolerance=arguments.parse_tolerance(tolerance, operation.tolerance),
            device=arguments.parse_device(device, library),
            framework=library,
            flags=library.read_flags(),
            configs=arguments.parse_configs(configs, impl),
            prepare=arguments.parse_prepare(prepare, operation),
            timer=arguments.parse_timer(timer),
        )
        offered = arguments.select_workloads(operation, workloads, dtype, request.device)
        if chosen := selected(operation.name, offered):
            run([replace(request, pass_=each) for each in chosen_passes], chosen)
    except UsageError as error:
        # The traceback then ends at the user's call.
        raise error.with_traceback(None) from None
