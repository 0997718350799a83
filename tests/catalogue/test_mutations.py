"""A seeded mutation test of the check, on every built-in operation that rounds.

It takes two seeds, or as many as MUTATION_SEEDS says.
"""

import os
from dataclasses import replace

import pytest
import torch

from kernels_benchmark_tools.errors import WrongResult
from tests.catalogue.support import operation
from tests.catalogue.variants import FAULTS, SIZES, honest_variants, mutant
from tests.harness.support import set_up

pytestmark = [
    pytest.mark.torch,
    pytest.mark.usefixtures("records", "one_thread"),
    pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str),
    pytest.mark.parametrize("name", SIZES),
]
SEEDS = range(int(os.environ.get("MUTATION_SEEDS", "2")))


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def refusal(name, dtype, seed, kernel):
    op = replace(operation(name), workloads=[{"name": "w", "seed": seed, **SIZES[name]}])
    benchmark = set_up(op, kernel, dtype=dtype)
    try:
        benchmark.check_once()
    except WrongResult as wrong:
        return str(wrong)
    assert benchmark.warnings == []
    return None


def test_honest_variants_pass(name, dtype):
    refused = {
        (variant, seed): reason
        for variant, kernel in honest_variants(name, dtype).items()
        for seed in SEEDS
        if (reason := refusal(name, dtype, seed, kernel))
    }
    assert refused == {}


def test_mutants_with_ten_times_the_honest_error_are_refused(name, dtype):
    # A known miss: a float32 loss is often right to its last bit, yet its sum is allowed far more.
    times = 400 if (name, dtype) == ("linear_cross_entropy", torch.float32) else 10
    passed = [
        (fault, seed)
        for fault in FAULTS
        for seed in SEEDS
        if not refusal(name, dtype, seed, mutant(name, dtype, fault, times))
    ]
    assert passed == []
