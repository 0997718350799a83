"""Sets the harness's device times beside the profiler's kernel times and Triton's `do_bench`.

    PYTHONPATH=tools python benchmarks/gpu_check.py [--device cuda:1]

It needs only torch, and no network. The exit status is 0 if every time is within 5% or 1 µs of the
profiler's, 1 if not, and 2 if there is no accelerator whose kernels the profiler can see.
`--device cpu` rehearses the script against the profiler's host times, and judges nothing.
"""

import argparse
import contextlib
import io
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from kernels_benchmark_tools import Operation, run_benchmark
from kernels_benchmark_tools.devices import Device, resolve
from kernels_benchmark_tools.devices.kineto import profiler
from kernels_benchmark_tools.operations.activation import OPERATION as SWIGLU
from kernels_benchmark_tools.operations.activation import baseline as swiglu

AIM_SHARE, AIM_US = 0.05, 1.0
CALLS, PROFILES = 10, 5


def square_matrices(wl: Any, dtype: torch.dtype, device: torch.device) -> list[torch.Tensor]:
    return [torch.randn(wl["n"], wl["n"], dtype=dtype, device=device) for _ in range(2)]


def cases(on_cpu: bool) -> list[tuple[Operation, Callable[..., Any], dict[str, Any]]]:
    """From kernels near the timer's floor to some that take milliseconds."""
    found = []
    for function in (torch.add, torch.matmul):
        operation = Operation(function.__name__, [], square_matrices, function)
        sizes = (256,) if on_cpu else (128, 1024, 4096, 8192)
        found += [(operation, function, {"name": f"n{n}", "n": n}) for n in sizes]
    for tokens, width in ((128, 768), (512, 2048)):
        wl = {"name": f"T{tokens}_D{width}", "num_tokens": tokens, "hidden_dim": width}
        found.append((SWIGLU, swiglu, wl))
    return found


def our_record(operation: Operation, function: Any, wl: Any, device: Device) -> dict[str, Any]:
    with contextlib.redirect_stdout(io.StringIO()):
        run_benchmark(
            operation, "torch", None, function, device=device.torch_device, workloads=[wl]
        )
    return json.loads(Path(f"{operation.name}.jsonl").read_text().splitlines()[-1])


def kernel_times(device: Device, work: Callable[[], object]) -> dict[str, float]:
    """Microseconds a call, by kernel."""
    with profiler(device.profiler_device) as session:
        for _ in range(CALLS):
            work()
        device.synchronize()
    events = session.key_averages()
    if device.profiler_device is None:
        return {event.key: event.self_cpu_time_total / CALLS for event in events}
    # An operator's row repeats the time of its kernels.
    kernels = [event for event in events if event.device_type != torch.autograd.DeviceType.CPU]
    return {event.key: event.self_device_time_total / CALLS for event in kernels}


def profiler_us(device: Device, call: Callable[[], object]) -> float | None:
    """With the cache as cold as the harness has it, and without the kernel that makes it so."""
    flush = device.wall_timer().flush
    flushing = kernel_times(device, flush)
    profiles = [kernel_times(device, lambda: (flush(), call())) for _ in range(PROFILES)]
    totals = [sum(us for name, us in times.items() if name not in flushing) for times in profiles]
    return statistics.median(totals) or None


def do_bench_us(device: Device, call: Callable[[], object]) -> float | None:
    if device.profiler_device is None:
        return None
    try:
        from triton.testing import do_bench

        return 1e3 * do_bench(call, return_mode="median")
    except Exception as error:  # noqa: BLE001 - Triton may be absent, or lack a compiler or driver
        print(f"do_bench is unavailable: {error}", file=sys.stderr)
        return None


def within_aim(ours_us: float, kernels_us: float | None) -> bool:
    if not kernels_us:
        return False
    return abs(ours_us - kernels_us) <= max(AIM_US, AIM_SHARE * kernels_us)


def check(operation: Operation, function: Any, wl: Any, device: Device) -> bool:
    name = f"{operation.name} {wl['name']}"
    record = our_record(operation, function, wl, device)
    if not record["ok"]:
        print(f"{name:24}{record['err']['msg']}")
        return False
    call = partial(function, *operation.make_inputs(wl, device.default_dtype, device.torch_device))
    ours = 1e3 * record["lat_ms"]["p50"]
    kernels = profiler_us(device, call)
    times = (ours, kernels, do_bench_us(device, call), 1e3 * record["wall_ms"]["p50"])
    met = within_aim(ours, kernels)
    protocol = record["protocol"]
    columns = "".join(f"{us:12.2f}" if us else "-".rjust(12) for us in times)
    print(
        f"{name:24}{columns}{protocol['timer']:>8}{protocol['batch']:7}{'yes' if met else 'NO':>12}"
    )
    for warning in record["warnings"]:
        print(f"  {warning['message']}")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", help="by default, the best one present")
    requested = parser.parse_args().device
    try:
        device = resolve(requested)
    except ValueError as error:
        parser.error(str(error))
    rehearsal = requested == "cpu"
    if device.profiler_device is None and not rehearsal:
        print(
            f"Nothing to check on {device.backend}: torch {torch.__version__} finds no CUDA, ROCm "
            "or XPU device. Put a Python whose torch sees one first on PATH.",
            file=sys.stderr,
        )
        return 2
    print(f"{device.describe()['gpu'] or 'CPU'}, torch {torch.__version__}; times in µs")
    columns = "".join(title.rjust(12) for title in ("ours", "profiler", "do_bench", "wall"))
    print(f"{'':24}{columns}{'timer':>8}{'batch':>7}{'within aim':>12}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        met = [check(*case, device) for case in cases(rehearsal)]
    print(f"{sum(met)} of {len(met)} are within {AIM_SHARE:.0%} or {AIM_US:g} µs of the profiler.")
    return 0 if all(met) or rehearsal else 1


if __name__ == "__main__":
    sys.exit(main())
