"""Checking in slices, and what happens where that cannot be done."""

from contextlib import nullcontext
from dataclasses import replace
from itertools import accumulate

import pytest
import torch
from torch.nn.functional import layer_norm

from kernels_benchmark_tools import KernelTypeEnum
from kernels_benchmark_tools.check import slices
from kernels_benchmark_tools.devices import heap, host
from kernels_benchmark_tools.devices.cpu import _allocations
from kernels_benchmark_tools.operations import built_in
from tests.harness.simulation import SimulatedCard
from tests.harness.support import assert_wrong, checked, codes, operation, softmax
from tests.harness.test_kinds_of_fault import changed, normal, recurrence


def fused(x, weight, bias):
    return layer_norm(x, weight.shape, weight, bias)


@pytest.mark.usefixtures("bench")
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_checking_a_large_layer_norm_takes_at_most_five_times_its_inputs(dtype):
    rows = slices.LARGE_BYTES // (4 * 2048 * getattr(torch, dtype).itemsize)
    wl = {"name": "large", "batch": 4, "seq_len": rows, "hidden_dim": 2048}
    op = replace(built_in(KernelTypeEnum.LAYER_NORM), workloads=[wl])

    def check():
        benchmark = checked(op, fused, dtype=dtype)
        benchmark.warm_up()
        benchmark.check_after_timing()

    peak = max(accumulate(_allocations(lambda: check)))
    assert 3 * slices.LARGE_BYTES < peak <= 5 * slices.LARGE_BYTES


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(slices, "LARGE_BYTES", 1)


def banded(x):
    """Rows depend on their place, but only far from the start."""
    return x * (1 + (torch.arange(len(x)) >= 200)[:, None]).to(x.dtype)


@pytest.mark.usefixtures("all_large")
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize(
    ("reference", "shapes", "is_sliced"),
    [
        (softmax, [(256, 512)], True),
        (lambda x: x.softmax(0), [(512, 256)], True),
        (torch.matmul, [(256, 256), (256, 256)], True),
        (recurrence, [(256, 64), (256, 64)], True),
        (lambda x: x - x.mean(), [(256, 256)], False),
        (lambda x: x.cumsum(0).softmax(1), [(256, 256)], False),
        (lambda x: x.square().sum(), [(256, 256)], False),
        (banded, [(256, 64)], False),
    ],
)
def test_slices_are_used_only_where_they_give_the_whole(bench, reference, shapes, is_sliced, dtype):
    sizes = []

    def watched(*args):
        sizes.append(args[0].numel())
        return reference(*args)

    def run(kernel):
        op = operation(watched, normal(*shapes), baseline=reference)
        return bench(op, kernel, dtype=dtype, mutates_inputs=reference is recurrence, reps=1)

    record = run(reference)
    assert record["ok"]
    assert "baseline_failed" not in codes(record)
    assert (max(sizes) < torch.Size(shapes[0]).numel()) == is_sliced
    assert_wrong(run(lambda *args: reference(*args) * 1.1), "is off by")


@pytest.mark.usefixtures("all_large")
def test_a_failure_in_slices_is_placed_in_the_whole(bench):
    op = operation(rows=256, cols=64)
    record = bench(op, lambda x: changed(softmax(x), (slice(130, 141), 9), torch.ones_like))
    assert_wrong(record, "in 11 of 16384 elements")
    assert record["corr"]["map"]["spans"] == [[130, 140], [9, 9]]
    assert all(130 <= each["index"][0] <= 140 for each in record["corr"]["worst"])


@pytest.mark.usefixtures("all_large")
def test_slices_follow_a_size_that_changes_with_the_seed(bench):
    def inputs(wl, dtype, device):
        return torch.rand(128 + 64 * wl["seed"], 32)

    op = operation(make_inputs=inputs)
    assert bench(op, softmax)["ok"]
    record = bench(op, lambda x: changed(softmax(x), slice(128, None), torch.zeros_like))
    assert_wrong(record, "on a second seed")


@pytest.mark.usefixtures("all_large")
def test_a_workload_too_large_to_check_is_skipped_with_what_it_needs(bench, monkeypatch):
    monkeypatch.setattr(host, "free_bytes", lambda: 2**20)
    # Held to so little, the kernel itself would run out, unless the heap happened to have room.
    monkeypatch.setattr(heap, "within_free_memory", nullcontext)
    record = bench(operation(lambda x: x - x.mean(), rows=256, cols=256), lambda x: x - x.mean())
    assert record["status"] == "skipped"
    assert "needs about 5.5 MiB more memory, and 1 MiB is free" in record["err"]["msg"]
    assert bench(operation(rows=256, cols=256), softmax)["ok"]


@pytest.mark.parametrize(("failures", "status"), [(1, "passed"), (2, "skipped")])
def test_a_reference_that_fills_the_card_moves_to_the_host(
    bench, monkeypatch, clock, failures, status
):
    """The card is simulated, and so is its running out."""
    card, errors = SimulatedCard(monkeypatch, clock, "cuda"), [torch.OutOfMemoryError()] * failures

    def reference(x):
        if errors:
            raise errors.pop()
        return softmax(x)

    assert bench(operation(reference, baseline=card.kernel(1)), card.kernel(1))["status"] == status
