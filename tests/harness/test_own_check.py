"""Operations with several right answers, or random ones."""

import random

import pytest
import torch
from torch.nn.functional import dropout

from tests.harness.support import assert_wrong, codes, message, operation


def tied(wl, dtype, device):
    return ((torch.randint(20, (64, 256)) / 7).to(dtype),)


def top(x):
    return x.sort(descending=True, stable=True).indices[:, :8]


def top_from_the_end(x):
    return x.shape[1] - 1 - top(x.flip(1))


def picks_the_largest(inputs, indices):
    (x,) = inputs
    are_distinct = indices.sort().values.diff().all()
    return are_distinct and torch.equal(x.gather(1, indices), x.topk(8).values)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_ties_broken_another_way_need_a_check(bench, dtype):
    assert_wrong(bench(operation(top, tied), top_from_the_end, dtype=dtype), "check=")
    record = bench(operation(top, tied, check=picks_the_largest), top_from_the_end, dtype=dtype)
    assert record["ok"]
    assert record["speedup"]
    assert record["corr"]["power"].items() >= {"shift": 1, "zeroed": 1}.items()
    assert "weak_check" not in codes(record)


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (lambda x: top(-x), "check refused it"),
        (lambda x: top(x) + 1000, "check raised RuntimeError"),
        (lambda x: top(x).int(), "dtype torch.int32, not torch.int64"),
        (lambda x: top(x)[:, :4], "shape [64, 4]"),
        (lambda x: (top(x),), "where the reference has a single value"),
    ],
)
def test_a_check_replaces_only_the_comparison_of_values(bench, kernel, reason):
    assert_wrong(bench(operation(top, tied, check=picks_the_largest), kernel), reason)


def test_a_check_gets_the_structure_that_was_returned_and_may_write_to_its_arguments(bench):
    def check(inputs, output):
        is_right = torch.equal(inputs[0].gather(1, output.indices), output.values)
        inputs[0].zero_()
        return is_right

    op = operation(lambda x: x.topk(8), tied, check=check)
    assert bench(op, op.reference)["ok"]


def test_a_check_that_passes_anything_is_weak_and_another_definition(bench):
    record = bench(operation(top, tied, check=lambda inputs, output: True), top)
    assert "Returning zeros" in message(record, "weak_check")
    assert record["op_digest"] != bench(operation(top, tied), top)["op_digest"]


def test_a_check_that_refuses_the_reference_is_the_operations_fault(bench):
    record = bench(operation(top, tied, check=lambda inputs, output: None), top)
    assert record["status"] == "error"
    assert "must return True" in record["err"]["msg"]


_OWN_GENERATOR = torch.Generator().manual_seed(0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "reference",
    [
        lambda x: dropout(x, 0.5),
        lambda x: dropout(x, 0.01),
        lambda x: x.float().multinomial(1),
        lambda x: x + torch.rand(x.shape, generator=_OWN_GENERATOR).to(x.dtype),
        lambda x: x * random.uniform(1, 9),
    ],
    ids=["dropout", "rare dropout", "sampling", "own generator", "python"],
)
def test_a_random_reference_asks_for_a_check(bench, reference, dtype):
    record = bench(operation(reference, rows=64), reference, dtype=dtype)
    assert record["status"] == "error"
    assert "is random" in record["err"]["msg"]
    assert "check=" in record["err"]["msg"]


def test_dropout_is_judged_by_its_check(bench):
    def holds(inputs, output):
        kept = output != 0
        return torch.equal(output[kept], 2 * inputs[0][kept]) and 0.45 < kept.float().mean() < 0.55

    op = operation(lambda x: dropout(x, 0.5), rows=256, check=holds)
    assert bench(op, lambda x: 2 * x * (torch.rand_like(x) < 0.5))["ok"]
    assert_wrong(bench(op, lambda x: 2 * x), "check refused it")
