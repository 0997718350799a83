"""The work of `evaluate` and `assert_correct`: quick, and with no log or files."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import torch

from . import measuring
from .devices import Device, heap
from .devices.card import Card
from .inspection import Inspection
from .measuring import Row
from .models.savings import add_savings
from .operation import Pass, Workload
from .request import Request
from .results.record import Recorder, add_inspection
from .results.result import Result, over_all


def evaluate(
    requests: Sequence[Request],
    passes: Sequence[Pass],
    workloads: Sequence[Workload],
    *,
    peaks: bool = True,
) -> list[Result]:
    """The requests differ only in their implementation. `peaks` takes the profiler on a CPU."""
    device = requests[0].device
    # A second profile would spoil the caller's own.
    peaks = peaks and not torch.autograd._profiler_enabled()  # type: ignore[attr-defined]
    recorders = [Recorder(request, hashed=False) for request in requests]
    tables = list(measuring.tables(recorders, passes, workloads))
    with _borrowing(device):
        for rivals in tables:
            measuring.measure(rivals, quick=True)
            if rivals is not tables[-1]:
                measuring.release(rivals)
        add_savings(list(zip(*tables, strict=True)))
        for rivals in tables:
            measuring.add_device_times(rivals, quick=True)
            for row in rivals:
                if peaks and row.inspection:
                    _add_peak(row)
    return [_over_all(rows) for rows in zip(*tables, strict=True)]


def _add_peak(row: Row) -> None:
    measuring.inspect(row, Inspection.measure_peak)
    if row.inspection:
        add_inspection(row.record, row.inspection)


def _over_all(rows: Sequence[Row]) -> Result:
    measuring.require_some_size(rows)
    return over_all([row.result() for row in rows])


def check(request: Request, passes: Sequence[Pass], workloads: Sequence[Workload]) -> Result:
    """Every configuration, up to the first row that fails. Nothing is timed."""
    rows = [
        replace(row, config=config)
        for (row,) in measuring.tables([Recorder(request, hashed=False)], passes, workloads)
        for config in range(len(request.configs)) or [None]
    ]
    done = {}
    with _borrowing(request.device), request.device.within_memory():
        for row in rows:
            benchmark = row.benchmark()
            row.attempt(benchmark, benchmark.set_up, benchmark.check, benchmark.check_after_timing)
            row.end_as(benchmark)
            done[row.request.pass_, row.wl["name"]] = row.result()
            if row.error:
                break
    return over_all(list(done.values()))


@contextmanager
def _borrowing(device: Device) -> Iterator[None]:
    with ExitStack() as stack:
        if isinstance(device, Card):
            stack.callback(device.api.set_device, device.api.current_device())
        else:
            stack.callback(heap.return_pages)
        # Copies of the inputs that lie in young cycles would wait for the next collection.
        stack.callback(gc.collect, 1)
        device.activate()
        yield
