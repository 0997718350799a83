"""Measures the harness itself on the CPU: false verdicts, missed slowdowns, spread, bias and cost.

    python benchmarks/measurement.py                  # every row, about six minutes
    python benchmarks/measurement.py busy-wait cell   # some rows
    python benchmarks/measurement.py self --processes 4 --log trials.jsonl

Every trial goes through `run_benchmark` with its defaults, in a fresh process. With `--log`, trials
add up over several commands. The exit status is 1 if a row misses its target.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CELLS = ROOT / "cells" / "activation"
WAIT_MS = 0.2
SLOWDOWN = 0.05

Trials = list[dict[str, Any]]
"""One for each process: its `seconds`, and its `rows` of workload, p50, speedup and own verdict."""


def spin_until(deadline_ns: float) -> None:
    while time.perf_counter_ns() < deadline_ns:
        pass


def stretched(function: Callable[..., Any], share: float) -> Callable[..., Any]:
    """`function`, followed by a wait of `share` of the time that it took."""

    def call(*args: Any) -> Any:
        start = time.perf_counter_ns()
        result = function(*args)
        spin_until(start + (time.perf_counter_ns() - start) * (1 + share))
        return result

    return call


def run_trial(row: str) -> None:
    """The child process."""
    import torch

    from kernels_benchmark_tools import Operation, run_benchmark
    from kernels_benchmark_tools.operations.activation import OPERATION, baseline

    def busy_wait(x: torch.Tensor) -> torch.Tensor:
        spin_until(time.perf_counter_ns() + WAIT_MS * 1e6)
        return x

    if row == "self":
        run_benchmark(OPERATION, row, impl_func=baseline)
    elif row == "slowdown":
        operation = replace(OPERATION, baseline=stretched(baseline, 0.0))
        run_benchmark(operation, row, impl_func=stretched(baseline, SLOWDOWN))
    else:
        identity = Operation("identity", [{"name": "wait"}], lambda *_: torch.rand(8), torch.clone)
        run_benchmark(identity, row, impl_func=busy_wait)


def rows_of(trials: Trials) -> list[dict[str, Any]]:
    return [row for trial in trials for row in trial["rows"]]


def false_verdicts(trials: Trials) -> tuple[str, bool]:
    verdicts = [row["verdict"] for row in rows_of(trials)]
    false = verdicts.count("faster") + verdicts.count("slower")
    count = len(verdicts)
    text = f"{false} of {count} ({false / count:.1%}); {verdicts.count('same')} called the same"
    return text, count >= 200 and false <= 0.01 * count


def slowdowns_found(trials: Trials) -> tuple[str, bool]:
    rows = rows_of(trials)
    found = sum(row["verdict"] == "slower" for row in rows)
    size = 1 / statistics.median(row["speedup"] for row in rows) - 1
    text = f"{found} of {len(rows)} ({found / len(rows):.1%}); measured as {size:.1%}"
    return text, found >= 0.95 * len(rows)


def variation(trials: Trials, key: str) -> list[float]:
    by_workload = defaultdict(list)
    for row in rows_of(trials):
        by_workload[row["workload"]].append(row[key])
    return [statistics.stdev(values) / statistics.fmean(values) for values in by_workload.values()]


def spread(trials: Trials) -> tuple[str, bool]:
    if len(trials) < 2:
        return "needs more processes", False
    speedups, p50s = variation(trials, "speedup"), variation(trials, "p50")
    median, worst = statistics.median(speedups), max(speedups)
    text = (
        f"median CV {median:.1%}, worst {worst:.1%} "
        f"(of the p50: {statistics.median(p50s):.1%} and {max(p50s):.1%})"
    )
    return text, len(trials) >= 10 and median <= 0.02 and worst <= 0.05


def bias(trials: Trials) -> tuple[str, bool]:
    worst = max((row["p50"] for row in rows_of(trials)), key=lambda p50: abs(p50 - WAIT_MS))
    off = worst / WAIT_MS - 1
    return f"worst {worst * 1e3:.1f} µs ({off:+.1%})", abs(off) <= 0.02


def cost(trials: Trials) -> tuple[str, bool]:
    seconds = [trial["seconds"] for trial in trials]
    worst = max(seconds)
    return f"median {statistics.median(seconds):.1f} s, worst {worst:.1f} s", worst <= 12


@dataclass(frozen=True)
class Row:
    title: str
    target: str
    processes: int
    judge: Callable[[Trials], tuple[str, bool]]
    cell: str | None = None


ROWS = {
    "self": Row("A function against itself, called different", "≤ 1%", 23, false_verdicts),
    "slowdown": Row("A 5% slowdown, found", "≥ 95%", 5, slowdowns_found),
    "spread": Row("Spread of a speedup", "≤ 2%, ≤ 5%", 10, spread, "torch_in_place.py"),
    "busy-wait": Row("A 200 µs busy-wait", "within 2%", 3, bias),
    "cell": Row("The SwiGLU cell, whole", "≤ 12 s", 3, cost, "torch_eager.py"),
}


def in_fresh_process(name: str, env: dict[str, str]) -> dict[str, Any]:
    cell = ROWS[name].cell
    arguments = [CELLS / cell] if cell else [ROOT / __file__, "--trial", name]
    command = [sys.executable, *arguments]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        records = read_lines(next(Path(folder).glob("*.jsonl")))
    if failed := [record["err"] for record in records if not record["ok"]]:
        sys.exit(f"A trial of {name} failed: {failed[0]}")
    rows = [
        {
            "workload": record["wl"]["name"],
            "p50": record["lat_ms"]["p50"],
            "speedup": record["speedup"]["value"],
            "verdict": record["speedup"]["verdict"],
            "warnings": [warning["code"] for warning in record["warnings"]],
        }
        for record in records
    ]
    return {"row": name, "seconds": seconds, "rows": rows}


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def warm_environment() -> dict[str, str]:
    """With torch's bytecode written, as in an environment that has run a cell."""
    env = os.environ | {"KERNELS_BENCHMARK_DEVICE": "cpu", "PYTHONPATH": str(ROOT / "tools")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    subprocess.run([sys.executable, "-c", "import torch"], env=env, check=True)
    return env


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--processes", type=int, help="for each row; 0 only reports on the log")
    parser.add_argument("--log", type=Path, help="add the trials to this file, and report on all")
    parser.add_argument("--trial", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.trial:
        run_trial(options.trial)
        return 0
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row is named {unknown.pop()!r}; choose from {', '.join(ROWS)}")
    env = warm_environment()
    all_met = True
    trials = read_lines(options.log) if options.log else []
    for name in options.rows or ROWS:
        row = ROWS[name]
        for _ in range(row.processes if options.processes is None else options.processes):
            trials.append(in_fresh_process(name, env))
            if options.log:
                options.log.write_text("".join(json.dumps(trial) + "\n" for trial in trials))
        own = [trial for trial in trials if trial["row"] == name]
        text, met = row.judge(own) if own else ("no trials", False)
        outcome = "met" if met else "NOT MET"
        print(f"{row.title}: {text}. Processes: {len(own)}. Target {row.target}: {outcome}.")
        all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
