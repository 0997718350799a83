"""Compares the harness's time for a JAX or NumPy kernel with a plain loop's, in one process.

    python benchmarks/frameworks.py

The two alternate, so that the machine's drift cancels. Each figure is the median of their ratios.
"""

import contextlib
import io
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from _trials import report

from kernels_benchmark_tools import run_benchmark

ROUNDS, LOOP_SECONDS = 9, 0.5
SIZES = ((128, 768), (256, 1024), (512, 2048))


@jax.jit
def in_jax(x: jax.Array) -> jax.Array:
    gate, up = jax.numpy.split(x, 2, axis=-1)
    return jax.nn.silu(gate) * up


def in_numpy(x: np.ndarray) -> np.ndarray:
    gate, up = np.split(x, 2, axis=-1)
    return gate / (1 + np.exp(-gate)) * up


def loop_ms(call: Callable[[], object]) -> float:
    times, end = [], time.perf_counter() + LOOP_SECONDS
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def harness_ms(kernel: Callable[..., Any], framework: str, workload: str) -> float:
    with contextlib.redirect_stdout(io.StringIO()):
        run_benchmark(
            "activation",
            "mine",
            impl_func=kernel,
            framework=framework,
            workloads=workload,
            device="cpu",
        )
    return json.loads(Path("activation.jsonl").read_text().splitlines()[-1])["lat_ms"]["p50"]


def compare(framework: str, tokens: int, width: int) -> tuple[str, str, bool]:
    x = np.random.default_rng(0).standard_normal((tokens, 2 * width), np.float32)
    array = jax.numpy.asarray(x)
    kernel, call = {
        "jax": (in_jax, lambda: in_jax(array).block_until_ready()),
        "numpy": (in_numpy, lambda: in_numpy(x)),
    }[framework]
    name = f"T{tokens}_D{width}"
    pairs = [(harness_ms(kernel, framework, name), loop_ms(call)) for _ in range(ROUNDS)]
    ratio = statistics.median(ours / plain for ours, plain in pairs)
    usual = statistics.median(plain for _, plain in pairs)
    return f"{framework}, {name}: {usual:.3f} ms", f"{ratio:.3f}", abs(ratio - 1) <= 0.1


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        report([compare(framework, *size) for framework in ("jax", "numpy") for size in SIZES])


if __name__ == "__main__":
    main()
