"""The baseline clears an answer that lies very near it, and never one that would be refused."""

from itertools import count

import pytest
import torch

from kernels_benchmark_tools.check.floats import Floats
from kernels_benchmark_tools.check.rules import Rules
from kernels_benchmark_tools.errors import WrongResult
from tests.harness.support import checked, operation, set_up, softmax

pytestmark = pytest.mark.usefixtures("bench")


def plain(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)


def test_the_reference_runs_on_the_first_seed_alone_for_a_kernel_near_the_baseline():
    seen = []

    def reference(x):
        seen.extend([x.sum()] * (x.dtype == torch.float64))
        return softmax(x)

    op = operation(reference, rows=64)
    benchmark = checked(op, plain)
    benchmark.check_after_timing()
    assert (benchmark.corr["ok"], benchmark.corr["seeds"]) == (True, 5)
    assert max(seen) - min(seen) < 0.1


def test_a_users_baseline_that_shares_the_kernels_fault_clears_nothing():
    answers = []

    def stale(x):
        answers.append(softmax(x))
        return answers[0]

    with pytest.raises(WrongResult, match="on a second seed"):
        checked(operation(make_inputs=lambda *_: torch.randn(64, 64), baseline=stale), stale)


def test_an_overflow_that_the_baseline_shares_on_a_later_seed_is_refused():
    def inputs(wl, dtype, device):
        return torch.rand(64, 64) + 100 * wl["seed"]

    with pytest.raises(WrongResult, match=r"on a second seed.*NaN"):
        checked(operation(plain, inputs), plain)


@pytest.mark.parametrize("factor", [1.00001, torch.nan])
def test_a_slight_fault_on_a_later_seed_is_refused(factor):
    calls = count()
    with pytest.raises(WrongResult, match="on a second seed"):
        checked(operation(rows=64), lambda x: softmax(x) * (factor if next(calls) > 1 else 1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("reference", [softmax, torch.relu, lambda x: x @ x.T], ids=list("abc"))
def test_whatever_is_cleared_would_pass(reference, dtype):
    torch.manual_seed(0)
    x = torch.randn(48, 64).to(dtype)
    exact, usual = reference(x.double()), reference(x)
    request = set_up(operation(), softmax)._request
    rules = Rules.of(request, dtype, (x,), {"output": usual})
    judge, screen = (
        Floats("output", dtype, rules, *known) for known in ((exact, usual), (usual, None))
    )
    one = (torch.arange(exact.numel()) == 77).view(exact.shape)
    size, found = exact.square().mean().sqrt(), set()
    for fault in (
        exact,
        size,
        exact * torch.randn_like(exact),
        size * torch.randn_like(exact),
        one,
    ):
        for power in range(-8, 16):
            got = (usual + fault * torch.finfo(dtype).eps * 2 ** (power / 2)).to(dtype)
            found.add((screen.clears(got), not judge.judge(got).mismatch))
    assert found == {(True, True), (False, True), (False, False)}
