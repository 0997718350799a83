"""How often the verdict of `evaluate` is right, and how soon it comes, on the CPU.

    python benchmarks/evaluate.py [--trials 100]

The kernel is an RMSNorm in torch, with as many rows as give each time. A slower kernel is the same
one followed by a wait. A copy may be called faster or slower in 5% of the trials, and a slowdown of
5% must be found in 90%. On a kernel that is 10% slower, it may take half the time of `assert_close`
and two of torch's timers, in turns with those. Otherwise the exit status is 1.
"""

import argparse
import statistics
import sys
import timeit
from collections import Counter
from functools import partial

import torch
from _calls import check_and_time, seconds
from measurement import stretched

from kernels_benchmark_tools import evaluate

TIMES_MS = (0.01, 0.1, 1, 10)
WIDTH, TURNS = 256, 15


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


def share_of_peer(inputs: tuple[torch.Tensor, torch.Tensor]) -> float:
    given = stretched(rms_norm, 0.1), stretched(rms_norm, 0), *inputs
    sides = partial(evaluate, *given), partial(check_and_time, *given)
    turns = [[seconds(side, 1) for side in sides] for _ in range(TURNS)]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    print(f"  a verdict takes {ours:.3g} s, against {theirs:.3g} s: {ours / theirs:.2f}")
    return ours / theirs


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=100, help="of each kind")
    options = parser.parse_args()
    false = found = 0
    shares = []
    each = options.trials // len(TIMES_MS)
    for ms in TIMES_MS:
        inputs = inputs_taking(ms)
        shares.append(share_of_peer(inputs))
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
    return false <= 0.05 * trials and found >= 0.9 * trials and max(shares) <= 0.5


if __name__ == "__main__":
    sys.exit(not main())
