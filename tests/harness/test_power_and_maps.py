"""What the check says of itself, and of a failure."""

import pytest
import torch

from tests.harness.support import assert_wrong, codes, message, operation
from tests.harness.test_kinds_of_fault import PRODUCT, changed, normal


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_least_errors_that_a_record_claims_are_caught_and_far_less_is_not(bench, dtype):
    op = operation(torch.matmul, PRODUCT)

    def status(fault):
        def kernel(x, w):
            return fault(x.double() @ w.double()).to(x.dtype)

        return bench(op, kernel, dtype=dtype, reps=1)["status"]

    power = bench(op, torch.matmul, dtype=dtype)["corr"]["power"]
    assert power["scale"] <= {"float32": 1e-5, "bfloat16": 0.02}[dtype]
    assert status(lambda y: y * (1 + power["scale"])) == "wrong"
    assert status(lambda y: y + power["shift"]) == "wrong"
    assert status(lambda y: changed(y, (-1, slice(-power["zeroed"], None)), lambda _: 0)) == "wrong"
    assert status(lambda y: y * (1 + power["scale"] / 5)) == "passed"
    assert status(lambda y: y + power["shift"] / 10) == "passed"


def test_a_check_that_would_miss_a_gross_error_is_weak(bench):
    op = operation(torch.matmul, PRODUCT)
    record = bench(op, torch.matmul, tolerance=0.3)
    assert "scaled by 1.2" in message(record, "weak_check")
    assert record["corr"]["power"]["scale"] > 0.2
    assert "weak_check" not in codes(bench(op, torch.matmul, tolerance=0.001))


@pytest.mark.parametrize(
    ("place", "spans", "blocks"),
    [
        ((100,), [[100, 100], [0, 1023]], {(3, column) for column in range(32)}),
        ((..., slice(1016, None)), [[0, 511], [1016, 1023]], {(row, 31) for row in range(16)}),
        ((slice(32, 64), 64), [[32, 63], [64, 64]], {(1, 2)}),
    ],
    ids=["one row", "the tail", "a tile's edge"],
)
def test_a_failure_has_a_map_of_its_errors(bench, place, spans, blocks):
    op = operation(torch.matmul, PRODUCT)
    record = bench(op, lambda x, w: changed(x @ w, place, lambda y: y + 1))
    found = record["corr"]["map"]
    assert_wrong(record, f"in {torch.empty(512, 1024)[place].numel()} of 524288 elements")
    assert found["spans"] == spans
    shares = torch.tensor(found["shares"])
    assert {tuple(each) for each in shares.nonzero().tolist()} == blocks


def test_the_worst_element_is_the_one_that_the_reason_names(bench):
    op = operation(lambda x: x.exp(), normal((64, 64)))
    record = bench(op, lambda x: changed(x.exp(), (..., -1), torch.zeros_like))
    assert f"by up to {record['corr']['worst'][0]['expected']:.3g}," in record["err"]["msg"]
