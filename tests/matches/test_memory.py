"""Where a contender's tensors lie, from one timed call to the next."""

import itertools
import sys

import pytest

from tests.matches.cells import harness_cell

CELL = """
log = open({log!r}, "a", buffering=1)

def kernel(x):
    out = (x - x.mean()) + (x + x.mean())
    if IN_MATCH:
        print(os.getpid(), x.data_ptr(), out.data_ptr(), file=log)
    return out

benchmark("mine", kernel, [{{"name": "large", "n": 2**16}}])
"""


@pytest.mark.torch
@pytest.mark.skipif(sys.platform != "linux", reason="needs glibc")
def test_a_turns_timed_calls_write_to_the_same_memory(site, tmp_path):
    log = tmp_path / "addresses"
    harness_cell(site, "mine", CELL.format(log=str(log)))
    site.build()
    calls = [tuple(map(int, line.split())) for line in log.read_text().splitlines()]
    # Each turn has its input in a new place, and its first calls are untimed.
    turns = [[*turn][-6:] for _, turn in itertools.groupby(calls, lambda call: call[:2])]
    moves = [abs(b[2] - a[2]) for turn in turns for a, b in itertools.pairwise(turn)]
    assert len(moves) > 100
    assert sum(move > 2**16 for move in moves) < 0.05 * len(moves)
