"""Measures how truly a kernel's saving in a model is found, on a decode step of SmolLM2-135M.

    uv run --with 'transformers>=5.27,<5.40' python benchmarks/model.py --trials 20
    python benchmarks/model.py --trials 20 own      # one kernel alone against the model

Every kernel is LlamaRMSNorm's own forward, and two of them then spin for a known time. Those that
are named share one set of turns, so each gets fewer rounds than it would alone.
The exit status is 1 if a row misses its target.
"""

import argparse
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

from kernels_benchmark_tools import evaluate
from kernels_benchmark_tools.results.result import InModel

ADDED = {"own": 0.0, "two_percent": 0.02, "delay": 0.10}
"""The share of a step that each kernel adds."""
MOST_SECONDS, MOST_ERROR = 30, 0.15


def delayed(seconds: float) -> Callable[..., torch.Tensor]:
    def kernel(layer: torch.nn.Module, x: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = type(layer).forward(layer, x)
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            pass
        return result

    return kernel


def trial_rows(
    found: dict[str, list[InModel]], added_ms: dict[str, float]
) -> list[tuple[str, bool]]:
    rows = []
    for name, trials in found.items():
        count = len(trials)
        apart = sum(each.saved_ms.low > 0 or each.saved_ms.high < 0 for each in trials)
        called = sum(each.verdict in ("faster", "slower") for each in trials)
        slower = sum(each.verdict == "slower" for each in trials)
        if name == "own":
            text = f"called different in {called} of {count}; the interval misses 0 in {apart}"
            rows.append((f"{name}: {text}", 20 * apart <= count))
        elif name == "two_percent":
            rows.append((f"{name}: found in {slower} of {count}", 20 * slower >= 18 * count))
        else:
            errors = [-each.saved_ms.value / added_ms[name] - 1 for each in trials]
            text = f"off by {min(errors):+.1%} to {max(errors):+.1%} of {added_ms[name]:.2f} ms"
            rows.append((f"{name}: {text}", max(map(abs, errors)) <= MOST_ERROR))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kernels", nargs="*", metavar="|".join(ADDED), default=list(ADDED))
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    cell = runpy.run_path(str(Path(__file__).parents[1] / "cells/smollm2/_model.py"))
    trace = cell["capture"](cell["model"], {"decode": cell["decode"]}, name="smollm2")
    norm = trace.operation("LlamaRMSNorm")
    first = evaluate(delayed(0), norm, reps=24).model["decode"]
    added_ms = {name: ADDED[name] * first.step_ms.value for name in options.kernels}
    kernels = {name: delayed(ms / first.calls / 1e3) for name, ms in added_ms.items()}
    if "own" in kernels:
        kernels["own"] = type(cell["model"].model.norm).forward
    print(f"A step takes {first.step_ms.value:.1f} ms, with {first.calls} calls.")
    found: dict[str, list[InModel]] = {name: [] for name in kernels}
    seconds = []
    for _ in range(options.trials):
        start = time.perf_counter()
        results = evaluate(kernels, norm)
        seconds.append(time.perf_counter() - start)
        for name, result in results.items():
            found[name].append(result.model["decode"])
        saved = ((name, each[-1].saved_ms) for name, each in found.items())
        figures = (
            f"{name} {ms.value:+.2f} ({ms.low:+.2f} to {ms.high:+.2f})" for name, ms in saved
        )
        print(f"{seconds[-1]:4.1f} s, saved ms:", "; ".join(figures), flush=True)
    took = f"a trial: median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s"
    rows = [*trial_rows(found, added_ms), (took, max(seconds) <= MOST_SECONDS)]
    for text, is_met in rows:
        print(f"{'ok  ' if is_met else 'MISS'} {text}")
    sys.exit(not all(is_met for _, is_met in rows))


if __name__ == "__main__":
    main()
