"""Peak memory against allocations that are known, and running out of it."""

import ctypes
import platform

import numpy
import pytest
import torch

from kernels_benchmark_tools import sweep
from kernels_benchmark_tools.devices import host
from tests.harness.support import operation

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs Linux and glibc")

SIZE = 512 * 2048 * 4


def doubling(**more):
    return operation(lambda x: x + x, rows=512, cols=2048, **more)


def with_malloc(x):
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    result, block = x + x, libc.malloc(3 * SIZE)
    ctypes.memset(block, 1, 3 * SIZE)
    libc.free(ctypes.c_void_p(block))
    return result


def one_after_another(x):
    for times in (1, 2, 3):
        numpy.ones(times * SIZE, numpy.uint8)
    return x + x


@pytest.mark.parametrize(
    ("kernel", "sizes", "outside"),
    [
        (lambda x: x + x, 1, 0),
        (lambda x: x.clone().clone().clone() + x, 2, 0),
        (lambda x: torch.stack([x, x]).sum(0), 3, 0),
        (lambda x: x.mul_(2), 0, 0),
        (with_malloc, 4, 3),
        (one_after_another, 3, 2),
        (lambda x: torch.from_numpy(numpy.stack([x.numpy()] * 2).sum(0)), 3, 3),
    ],
)
def test_the_peak_is_within_5_percent_of_what_is_allocated(bench, kernel, sizes, outside):
    record = bench(doubling(), kernel, mutates_inputs=not sizes)
    assert record["peak_bytes"] == pytest.approx(sizes * SIZE, rel=0.05, abs=64)
    assert record["peak_outside_bytes"] == pytest.approx(outside * SIZE, abs=0.05 * sizes * SIZE)
    assert record["baseline_peak_bytes"] == SIZE


@pytest.mark.parametrize("rows", [192, 200, 256, 300])
def test_a_small_output_that_is_no_tensor_is_counted_to_within_2_percent(bench, rows):
    record = bench(
        operation(lambda x: x + x, rows=rows, cols=2048), lambda x: x + x, framework="numpy"
    )
    assert record["peak_bytes"] == pytest.approx(rows * 2048 * 4, rel=0.02)


def test_each_pass_has_its_own_peak(bench):
    class Hoarding(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.hoard = [x.clone() for _ in range(4)]
            return x + x

        @staticmethod
        def backward(ctx, upstream):
            first = upstream.clone()
            del ctx.hoard
            return torch.stack([first, first]).sum(0)

    records = bench(doubling(), Hoarding.apply, passes=("forward", "backward", "full"), every=True)
    # The backward pass frees more than it then takes, so only its first tensor adds to the peak.
    assert [r["peak_bytes"] / SIZE for r in records] == pytest.approx([5, 1, 6], rel=0.001)


@pytest.fixture(autouse=True)
def _steady_free_memory(monkeypatch):
    """Other tests take memory and give it back, between the harness's look and the kernel's."""
    free = host.free_bytes()
    monkeypatch.setattr(host, "free_bytes", lambda: free)


def greedy(x):
    """Beyond 8 rows it asks for more than is free, but for no more than the machine has."""
    if len(x) > 8:
        torch.empty(host.free_bytes(), dtype=torch.uint8)
    return x + x


@pytest.mark.parametrize("pass_", ["forward", "full"])
def test_running_out_of_memory_skips_that_point_alone(bench, pass_):
    op = operation(lambda x: x + x, workloads=sweep(rows=[4, 16, 8], cols=64))
    records = bench(op, greedy, passes=[pass_], every=True)
    found = [(r["status"], r["out_of_memory"]) for r in records]
    assert found == [("passed", False), ("skipped", True), ("passed", False)]


def test_a_kernel_that_fits_at_no_size_has_errors(bench):
    record = bench(operation(lambda x: x + x, rows=16), greedy)
    assert (record["status"], record["out_of_memory"]) == ("error", True)


@pytest.mark.parametrize("pass_", ["forward", "backward"])
def test_a_baseline_that_runs_out_of_memory_costs_only_the_speedup(bench, pass_):
    op = operation(lambda x: x + x, rows=16, baseline=greedy)
    record = bench(op, lambda x: x + x, passes=[pass_])
    assert (record["status"], record["baseline_out_of_memory"]) == ("passed", True)
    assert record["speedup"] is record["baseline_peak_bytes"] is None
    assert record["peak_bytes"]
