"""How often the verdict of `evaluate` is right, on the CPU.

    python benchmarks/evaluate.py [--trials 100]

The kernel is an RMSNorm in torch, with as many rows as give each time. A slower kernel is the same
one followed by a wait. A copy may be called faster or slower in 5% of the trials, and a slowdown of
5% must be found in 90%. Otherwise the exit status is 1.
"""

import argparse
import sys
import timeit
from collections import Counter
from functools import partial

import torch
from measurement import stretched

from kernels_benchmark_tools import evaluate

TIMES_MS = (0.01, 0.1, 1, 10)
WIDTH = 256


def rms_norm(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * w


def inputs_taking(ms: float) -> tuple[torch.Tensor, torch.Tensor]:
    rows = 1
    while True:
        x, w = torch.randn(rows, WIDTH), torch.randn(WIDTH)
        taken = 1e3 * min(timeit.repeat(partial(rms_norm, x, w), number=1))
        if taken >= 0.9 * ms:
            print(f"  {list(x.shape)} takes {taken:.3g} ms")
            return x, w
        rows += 1 + rows // 10


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=100, help="of each kind")
    options = parser.parse_args()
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


if __name__ == "__main__":
    sys.exit(not main())
