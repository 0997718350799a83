"""`run_benchmark`: measures each workload in turn, and prints and records the results."""

import gc
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from . import devices, report
from . import request as arguments
from .devices import flags
from .errors import UsageError
from .operation import Kernel, Operation, PerWorkload, Workload, require_callable
from .operations import KernelTypeEnum
from .profiling import trace_path
from .protocol import measure
from .record import Record, Recorder
from .request import Request
from .sides import Settings

# The files that this process has written: a second benchmark adds to them, a new run replaces them.
_written: set[Path] = set()


def run_benchmark(
    kernel_type: KernelTypeEnum | Operation | str,
    impl_name: str,
    impl_tags: Mapping[str, Any] | None = None,
    impl_func: Kernel | PerWorkload | str | PathLike[str] | None = None,
    reps: int | None = None,
    warmup: int | None = None,
    dtype: str | torch.dtype | None = None,
    device: str | torch.device | None = None,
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
            flags=flags.read(),
        )
        _run(request, arguments.select_workloads(operation, workloads, dtype, request.device))
    except UsageError as error:
        # The traceback then ends at the user's call.
        raise error.with_traceback(None) from None


def _run(request: Request, workloads: Sequence[Workload]) -> None:
    folder, name = Path.cwd(), request.operation.name
    results = folder / f"{name}.jsonl"
    _append(results, "")
    request.device.activate()
    recorder, settings, records = Recorder(request), Settings(request.flags), []
    _show(report.header(name, len(workloads), recorder.machine))
    for wl in workloads:
        trace = trace_path((name, request.impl_name, wl["name"]), _written, folder)
        try:
            outcome = measure(request, wl, settings, trace, folder)
        finally:
            flags.apply(request.flags)
        record: Record = recorder.record(outcome, settings.flags)
        _append(results, json.dumps(record, allow_nan=False) + "\n")
        _show(report.workload(record, outcome))
        records.append(record)
        del outcome
        if not record["ok"]:
            # The error's traceback holds the workload's tensors, in a cycle.
            gc.collect()
        # After a fault on a card every call raises, and the remaining rows will say so.
        with suppress(RuntimeError):
            request.device.release()
    _show(report.summary(records))


def _append(path: Path, text: str) -> None:
    try:
        with path.open("a" if path in _written else "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(
            f"Cannot write {path.name}: {error.strerror}. Run in a writable folder with free space."
        ) from error
    _written.add(path)


def _show(text: str) -> None:
    """A name that the terminal cannot encode must not cost the measurements still to come."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
