"""Tries the harness on this machine's card, and saves the raw readings in one file.

    PYTHONPATH=tools python benchmarks/gpu_check.py [--device cuda:1] [--readings FILE]

It sets each timer beside the profiler's own timestamps and Triton's `do_bench`, labels twelve kinds
of call, judges honest and wrong kernels, and watches the clock under sustained work. It needs only
torch, and no network. The exit status is 0 if all is as it should be, 1 if not, and 2 if there is
no accelerator. `--device cpu` rehearses the parts that need no card.

To replay the file: CARD_READINGS=FILE pytest tests/harness/test_recordings.py
"""

import argparse
import contextlib
import gzip
import io
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import _card_kernels as kernels
import torch

from kernels_benchmark_tools import Operation, nvml, run_benchmark
from kernels_benchmark_tools.devices import Device, kineto, resolve
from kernels_benchmark_tools.operation import PerWorkload
from kernels_benchmark_tools.timing.timers import no_arguments
from kernels_benchmark_tools.timing.timestamps import Activity, TimestampTimer

AIM_SHARE, AIM_US = 0.02, 0.2
CALLS, CALLS_OF_A_KIND = 100, 6
COLUMNS = ("device", "profiler", "graph", "events", "do_bench", "wall")
FUNCTIONS = {"fused": kernels.fused, "eager": kernels.eager, "matmul": torch.matmul}

Readings = dict[str, Any]
Record = dict[str, Any]


def workloads(device: Device) -> list[dict[str, Any]]:
    """From 1.5 µs to 0.5 ms on an H200."""
    sizes = [(128, 768), (512, 2048), (2048, 4096), (8192, 14336)]
    products = [(1, 4096), (1024, 1024), (4096, 4096)]
    if device.backend == "cpu":
        sizes, products = sizes[:1], [(8, 64)]
    cases = [(name, [[t, 2 * d]]) for t, d in sizes for name in ("fused", "eager")]
    cases += [("matmul", [[rows, side], [side, side]]) for rows, side in products]
    return [
        {"name": f"{name} {shapes[0][0]}x{shapes[0][1]}", "function": name, "shapes": shapes}
        for name, shapes in cases
    ]


def inputs(wl: Any, dtype: torch.dtype, device: torch.device) -> list[torch.Tensor]:
    return [torch.randn(shape, dtype=dtype, device=device) for shape in wl["shapes"]]


def reference(*args: torch.Tensor) -> torch.Tensor:
    return kernels.eager(*args) if len(args) == 1 else torch.matmul(*args)


def records(operation: Any, kernel: Any, device: Device, **options: Any) -> list[Record]:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        os.chdir(folder)
        try:
            run_benchmark(operation, "impl", None, kernel, device=device.torch_device, **options)
            (file,) = Path().glob("*.jsonl")
            return [json.loads(line) for line in file.read_text().splitlines()]
        finally:
            os.chdir(tempfile.gettempdir())


def profiler_us(device: Any, call: Callable[[], object]) -> float:
    """Worked out apart from the harness's timer: by time alone, between two spin kernels."""

    def work() -> None:
        for _ in range(CALLS):
            device.flush()
            torch.cuda._sleep(1_000_000)
            call()
            torch.cuda._sleep(1)
        device.synchronize()

    found = [each for each in kineto.trace("cuda", work) if each.on_device]
    found.sort(key=lambda each: each.start_ns)
    spins = [n for n, each in enumerate(found) if "spin_kernel" in each.name]
    spans = sorted(
        (found[end - 1].end_ns - found[start + 1].start_ns) / 1e3
        for start, end in itertools.pairwise(spins)
        if found[start].end_ns - found[start].start_ns > 50_000
    )
    return statistics.fmean(spans[len(spans) // 4 : -len(spans) // 4])


def events_us(device: Device, call: Callable[[], object]) -> float:
    timer = device.timers(profiling=False).usable[0]
    return 1e3 * statistics.median(each.ms for each in timer.samples(call, no_arguments, 1, CALLS))


def do_bench_us(_: Device, call: Callable[[], object]) -> float:
    from triton.testing import do_bench

    return 1e3 * do_bench(call, return_mode="median")


def timers(device: Device, readings: Readings) -> Iterator[bool]:
    operation = Operation("timed", workloads(device), inputs, reference)
    kernel = PerWorkload(lambda wl, dtype, device: FUNCTIONS[wl["function"]])
    direct = readings["device"] = records(operation, kernel, device)
    graphs = readings["graph"] = records(operation, kernel, device, timer="graph")
    print(f"{'Times in µs':24}{''.join(name.rjust(11) for name in COLUMNS)}  within the aim")
    for wl, record, graph in zip(workloads(device), direct, graphs, strict=True):
        us = readings.setdefault("timers", {})[wl["name"]] = {}
        for name, source, field in (
            ("device", record, "lat_ms"),
            ("wall", record, "wall_ms"),
            ("graph", graph, "lat_ms"),
        ):
            us[name] = 1e3 * source[field]["p50"] if source["ok"] else None
        arguments = inputs(wl, device.default_dtype, device.torch_device)
        call = partial(FUNCTIONS[wl["function"]], *arguments)
        others = {"events": events_us, "do_bench": do_bench_us, "profiler": profiler_us}
        for name, measure in others.items() if device.has_own_timer else ():
            try:
                us[name] = measure(device, call)
            except Exception as error:  # noqa: BLE001 - Triton or the profiler may be absent
                print(f"  No {name}: {error}")
        ours, true = us["device"], us.get("profiler")
        met = bool(ours and true and abs(ours - true) <= max(AIM_US, AIM_SHARE * true))
        times = "".join(f"{us[name]:11.2f}" if us.get(name) else "-".rjust(11) for name in COLUMNS)
        print(f"{wl['name']:24}{times}  {'yes' if met else 'NO' if true else '-'}")
        for said in dict.fromkeys(filter(None, [*remarks(record), *remarks(graph)])):
            print(f"  {said}")
        yield met and graph["ok"] if device.torch_type == "cuda" else record["ok"]


def remarks(record: Record) -> list[str]:
    warnings = [each["message"] for each in record["warnings"] if each["code"] != "slowed_launches"]
    return [(record["err"] or {}).get("msg", "")[:300], *warnings]


def kinds(device: Any, readings: Readings) -> Iterator[bool]:
    readings["events"], readings["calls"] = {}, CALLS_OF_A_KIND
    for kind, (call, label) in kernels.kinds_of_call().items():

        def trace(work: Callable[[], None], kind: str = kind) -> list[Activity]:
            found = kineto.trace("cuda", work)
            readings["events"][kind] = [as_event(each) for each in found]
            return found

        call()
        timer = TimestampTimer(device.wall_timer(), device._spin, trace)
        # The first profile shows the timer how long the delay must be.
        for _ in range(2):
            samples = timer.samples(call, no_arguments, 1, CALLS_OF_A_KIND)
        ((flaw, _),) = Counter(each.flaw for each in samples).most_common(1)
        us = 1e3 * statistics.median(each.ms for each in samples)
        print(f"{kind:32}{flaw or f'{us:.2f} µs'}{'' if flaw == label else '  (UNEXPECTED)'}")
        yield flaw == label


def as_event(activity: Activity) -> dict[str, Any]:
    return {
        "name": activity.name,
        "device_type": "CUDA" if activity.on_device else "CPU",
        "correlation_id": activity.correlation,
        "start_ns": activity.start_ns,
        "end_ns": activity.end_ns,
    }


def judgements(device: Device, readings: Readings) -> Iterator[bool]:
    readings["kernels"] = {}
    listed = kernels.judged_kernels(on_cuda=device.torch_type == "cuda")
    for name, operation, kernel, options, wanted in listed:
        found = readings["kernels"][name] = records(operation, kernel, device, reps=6, **options)
        statuses = {each["status"] for each in found}
        timer = found[0]["protocol"].get("timer", "")
        is_right = statuses == {wanted}
        print(f"{name:32}{', '.join(statuses):9}{timer}{'' if is_right else '  (UNEXPECTED)'}")
        for each in () if is_right else found:
            print(f"  {remarks(each)[0]}")
        yield is_right


def clocks(device: Any, readings: Readings) -> Iterator[bool]:
    """1.5 s of large products, and then 1 s of rest."""
    monitor = nvml.Monitor(str(device.properties.uuid))
    square = torch.randn(8192, 8192, dtype=torch.bfloat16, device=device.torch_device)
    product, rows = partial(torch.matmul, square, square), []
    product()
    timer = device.wall_timer()
    time.sleep(1)
    start = time.perf_counter()
    while (seconds := time.perf_counter() - start) < 2.5:
        us = None
        if seconds < 1.5:
            us = round(1e3 * timer.time(product, [()] * 8)[1] / 8)
        else:
            time.sleep(0.02)
        # A replay reads the last column as NVML's reasons, in which 4 is the power cap.
        rows.append([round(seconds, 3), us, monitor.mhz(), 4 * monitor.is_throttled()])
    readings["sustained matmul"] = {"columns": ["s", "µs", "SM MHz", "throttled"], "rows": rows}
    if speeds := [row[2] for row in rows if row[2]]:
        print(f"Under sustained work the clock ran at {min(speeds)} to {max(speeds)} MHz.")
    else:
        print("NVML gave no clock. Install nvidia-ml-py.")
    yield bool(speeds)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", help="by default, the best one present")
    parser.add_argument("--readings", type=Path, default=Path("gpu-check.json.gz"), metavar="FILE")
    options = parser.parse_args()
    path = options.readings.resolve()
    try:
        device = resolve(options.device)
    except ValueError as error:
        parser.error(str(error))
    if device.backend == "cpu" and options.device != "cpu":
        parser.error(f"torch {torch.__version__} finds no card. Use a Python whose torch sees one.")
    device.activate()
    card = device.describe()["gpu"] or "CPU"
    readings = {"card": card, "torch": str(torch.__version__), "driver": nvml.listing().driver}
    print(f"{card}, torch {torch.__version__}")
    parts = [timers, *[kinds] * (device.torch_type == "cuda"), judgements]
    results: list[bool] = []
    for part in [*parts, *[clocks] * (device.backend == "cuda")]:
        print()
        try:
            results.extend(part(device, readings))
        except Exception:  # noqa: BLE001 - the other parts' readings are still worth having
            traceback.print_exc()
            results.append(False)
        path.write_bytes(gzip.compress(json.dumps(readings).encode()))
    print(f"\n{sum(results)} of {len(results)} are as they should be. The readings are in {path}.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    # Some kernels are wrong on purpose, for which the harness would end the script with status 1.
    os._exit(status)
