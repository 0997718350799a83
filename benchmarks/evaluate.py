"""Measures `evaluate` and `Evaluator` on the CPU: their cost, and how often their verdict is right.

    python benchmarks/evaluate.py                     # every row
    python benchmarks/evaluate.py cost verdicts       # some rows
    python benchmarks/evaluate.py search --candidates 200

The kernel is an RMSNorm in torch, with as many rows as give each time; `cost` also tries a matrix
product. A slower kernel is the same one followed by a wait.
The exit status is 1 if a row misses its target.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil
import torch
from measurement import stretched
from torch.utils.benchmark import Timer

from kernels_benchmark_tools import Evaluator, evaluate

Kernel = Callable[..., torch.Tensor]

TIMES_MS = (0.01, 0.1, 1, 10)
WIDTH = 256
CANDIDATES = (
    "x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * w",
    "torch.nn.functional.rms_norm(x, w.shape, w, 1e-6)",
    "x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt() * w",
    "x * w * (x.pow(2).sum(-1, keepdim=True) / len(w) + 1e-6).rsqrt()",
)
"""All are right, since a wrong one is judged sooner."""


def rms_norm(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * w


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def inputs_taking(ms: float, kernel: Kernel = rms_norm) -> tuple[torch.Tensor, torch.Tensor]:
    size = 1
    while True:
        shapes = [(size, WIDTH), (WIDTH,)] if kernel is rms_norm else [(size, size)] * 2
        x, w = map(torch.randn, shapes)
        taken = 1e3 * min(seconds_of(lambda x=x, w=w: kernel(x, w)) for _ in range(5))
        if taken >= 0.9 * ms:
            print(f"  {kernel.__name__} of {list(x.shape)} takes {taken:.3g} ms")
            return x, w
        size += 1 + size // 10


def usual_pair(kernel: Kernel, reference: Kernel, inputs: tuple[torch.Tensor, ...]) -> None:
    torch.testing.assert_close(kernel(*inputs), reference(*inputs))
    for each in (kernel, reference):
        names = {"each": each, "inputs": inputs}
        timer = Timer("each(*inputs)", globals=names, num_threads=torch.get_num_threads())
        timer.blocked_autorange()


def cost(options: argparse.Namespace) -> bool:
    """A checked verdict on a kernel that is 10% slower, in half of the usual pair's time."""
    met = True
    for reference, ms in itertools.product((rms_norm, torch.matmul), TIMES_MS):
        slower, inputs = stretched(reference, 0.1), inputs_taking(ms, reference)
        ours, theirs, found = [], [], 0
        for _ in range(options.repeats):
            start = time.perf_counter()
            found += evaluate(slower, reference, *inputs).verdict == "slower"
            ours.append(time.perf_counter() - start)
            theirs.append(seconds_of(partial(usual_pair, slower, reference, inputs)))
        own, usual = statistics.median(ours), statistics.median(theirs)
        print(
            f"{ms:g} ms: evaluate {own:.3f} s (first {ours[0]:.3f}), the pair {usual:.3f} s, "
            f"ratio {own / usual:.2f}; slower in {found} of {options.repeats}"
        )
        met &= own <= usual / 2
    return met


def verdicts(options: argparse.Namespace) -> bool:
    """A copy is called faster or slower in at most 5%; a 5% slowdown is found in at least 90%."""
    false = found = 0
    each = options.trials // len(TIMES_MS)
    for ms in TIMES_MS:
        inputs = inputs_taking(ms)
        # Both wear the wrapper, so that at 10 us its own cost is no part of the difference.
        reference = stretched(rms_norm, 0)
        copies, slowed = (
            Counter(evaluate(kernel, reference, *inputs).verdict for _ in range(each))
            for kernel in (stretched(rms_norm, 0), stretched(rms_norm, 0.05))
        )
        print(f"{ms:g} ms: a copy {dict(copies)}; 5% slower {dict(slowed)}")
        false += copies["faster"] + copies["slower"]
        found += slowed["slower"]
    trials = each * len(TIMES_MS)
    print(f"False verdicts {false} of {trials}; slowdowns found {found} of {trials}")
    return false <= 0.05 * trials and found >= 0.9 * trials


def held_megabytes() -> float:
    own = psutil.Process()
    return sum(each.memory_info().rss for each in (own, *own.children(recursive=True))) / 1e6


def search(options: argparse.Namespace) -> bool:
    """Five small candidates a second, with flat memory."""
    inputs, memory, passed = inputs_taking(0.03), [], 0
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, Evaluator(rms_norm, *inputs) as judge:
        print(f"Started in {time.perf_counter() - start:.1f} s")
        start = time.perf_counter()
        for number in range(options.candidates):
            file = Path(folder, f"candidate_{number}.py")
            body = CANDIDATES[number % len(CANDIDATES)]
            file.write_text(f"import torch\n\ndef kernel(x, w):\n    return {body}\n")
            passed += judge.evaluate(file).ok
            if number in (options.candidates // 10, options.candidates - 1):
                memory.append(held_megabytes())
        rate = options.candidates / (time.perf_counter() - start)
    print(
        f"{rate:.1f} a second, {passed} of {options.candidates} passed; "
        f"{memory[0]:.1f} MB after a tenth, {memory[-1]:.1f} MB at the end"
    )
    return rate >= 5 and passed == options.candidates and memory[-1] <= 1.01 * memory[0]


def main() -> int:
    rows = {row.__name__: row for row in (cost, verdicts, search)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", metavar="|".join(rows))
    parser.add_argument("--repeats", type=int, default=5, help="for each time, in `cost`")
    parser.add_argument("--trials", type=int, default=100, help="of each kind, in `verdicts`")
    parser.add_argument("--candidates", type=int, default=1000)
    options = parser.parse_args()
    missed = 0
    for name in options.rows or rows:
        print(f"\n{name}: {rows[name].__doc__}")
        met = rows[name](options)
        print("Met." if met else "MISSED.", flush=True)
        missed += not met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
