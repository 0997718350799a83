"""A seeded mutation test of the check, on every built-in operation.

It takes two seeds, or as many as MUTATION_SEEDS says, from MUTATION_FIRST_SEED on.
"""

import os
from dataclasses import replace

import pytest
import torch

from kernels_benchmark_tools.errors import WrongResult
from tests.catalogue.support import operation
from tests.catalogue.variants import FAULTS, SIZES, exact, honest_variants, mutant
from tests.harness.support import set_up

pytestmark = [pytest.mark.torch, pytest.mark.usefixtures("records", "one_thread")]
each_dtype = pytest.mark.parametrize(
    "dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str
)
each_that_rounds = pytest.mark.parametrize("name", SIZES)
FIRST = int(os.environ.get("MUTATION_FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("MUTATION_SEEDS", "2")))
EXACT = {"int8_matmul": {"m": 24, "n": 40, "k": 256}, "topk": {"rows": 8, "cols": 2048, "k": 50}}


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def refusal(name, dtype, seed, kernel):
    op = replace(operation(name), workloads=[{"name": "w", "seed": seed, **(SIZES | EXACT)[name]}])
    benchmark = set_up(op, kernel, dtype=dtype)
    try:
        benchmark.check_once()
    except WrongResult as wrong:
        return str(wrong)
    assert benchmark.warnings == []
    return None


@each_dtype
@each_that_rounds
def test_honest_variants_pass(name, dtype):
    refused = {
        (variant, seed): reason
        for variant, kernel in honest_variants(name, dtype).items()
        for seed in SEEDS
        if (reason := refusal(name, dtype, seed, kernel))
    }
    assert refused == {}


@each_dtype
@each_that_rounds
def test_mutants_with_ten_times_the_honest_error_are_refused(name, dtype):
    # A float32 loss is often right to a third of an ε, yet the next test's errs by over 20 ε.
    # Shapes cannot say which products a kernel adds one by one, so 96 ε are allowed.
    times = 340 if (name, dtype) == ("linear_cross_entropy", torch.float32) else 10
    passed = [
        (fault, seed)
        for fault in FAULTS
        for seed in SEEDS
        if not refusal(name, dtype, seed, mutant(name, dtype, fault, times))
    ]
    assert passed == []


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_a_large_element_is_not_excused_by_what_cancels_in_small_ones(dtype):
    kernel = mutant("causal_conv1d", dtype, "one element", 10)
    assert "in 1 of" in refusal("causal_conv1d", dtype, 8006, kernel)


def test_a_float32_loss_may_add_all_its_products_one_by_one():
    name, errors = "linear_cross_entropy", []

    def one_accumulator(x, weight, target):
        rows, chosen = x[target >= 0].detach(), weight[target[target >= 0]].detach()
        total = sum((rows @ weight.T).logsumexp(-1)) - sum((rows * chosen).flatten())
        loss = total / len(rows)
        errors.append(abs(loss.item() / exact(name, (x, weight, target)).item() - 1))
        return loss

    assert not any(refusal(name, torch.float32, seed, one_accumulator) for seed in {*SEEDS, 0, 1})
    assert max(errors) > 10 * torch.finfo(torch.float32).eps / 12**0.5


def one_step_up(tensor):
    """With the least change that one element can have."""
    flat, place = tensor.flatten().clone(), torch.randint(tensor.numel(), ())
    old = flat[place]
    flat[place] = old.nextafter(old + 99) if old.is_floating_point() else old + 1
    return flat.view(tensor.shape)


def assert_judged(name, dtype, honest, mutants):
    passed = [
        [not refusal(name, dtype, seed, kernel) for kernel in (*honest, *mutants)] for seed in SEEDS
    ]
    assert passed == [[True] * len(honest) + [False] * len(mutants)] * len(SEEDS)


def test_int8_matmul_is_exact():
    def product(x, weight):
        return x.int() @ weight.int().T

    def split(x, weight):
        return sum(map(product, x.chunk(4, 1), weight.chunk(4, 1)))

    mutants = [
        lambda x, w: one_step_up(product(x, w)),
        lambda x, w: product(x[:, 1:], w[:, 1:]),
        lambda x, w: product(x.clamp(min=-127), w),
        lambda x, w: product(x, w) & ~1,
    ]
    assert_judged("int8_matmul", torch.int8, [product, split], mutants)


@each_dtype
def test_topk_is_exact_but_for_ties(dtype):
    def last_of_ties(x, k):
        values, indices = x.flip(1).topk(k)
        return values, x.shape[1] - 1 - indices

    mutants = [
        lambda x, k: (one_step_up(x.topk(k).values), x.topk(k).indices),
        lambda x, k: (x.topk(k).values, x.topk(k).indices[:, [0, *range(k - 1)]]),
        # The last column alone may hold none of the largest, and leaving it out is then right.
        lambda x, k: x[:, :-2].topk(k),
        lambda x, k: tuple(each.flip(1) for each in x.topk(k)),
    ]
    assert_judged("topk", dtype, [torch.topk, last_of_ties], mutants)
