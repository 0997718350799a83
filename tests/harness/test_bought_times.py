"""Ways to seem fast without being so, and an honest kernel that must not be taken for one."""

import random
import subprocess
import sys
from collections import UserDict
from itertools import count

import pytest
import torch
from pytest import approx
from torch.utils._pytree import tree_map

from tests.harness.support import assert_wrong, codes, operation, read, softmax


class FilledWhenRead(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        def filled(value):
            return value.work() if isinstance(value, cls) else value

        return func(*tree_map(filled, args), **(kwargs or {}))


class OverridesDetach(torch.Tensor):
    def detach(self):
        return self.work()


class Wrapper(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return func(*tree_map(lambda x: x.work() if isinstance(x, cls) else x, args))


@pytest.mark.parametrize("kind", [FilledWhenRead, OverridesDetach])
def test_a_subclass_is_judged_by_what_its_memory_holds(bench, kind):
    def lazy(x):
        result = torch.zeros_like(x).as_subclass(kind)
        result.work = lambda: softmax(x)
        return result

    assert_wrong(bench(operation(), lazy), "is off by")
    assert bench(operation(), lambda x: softmax(x).as_subclass(kind))["ok"]


def test_a_tensor_without_memory_is_timed_with_its_work(bench, clock):
    def lazy(x):
        result = torch.Tensor._make_wrapper_subclass(Wrapper, x.shape, dtype=x.dtype)
        result.work = lambda: clock.taking(5)(x)
        return result

    assert bench(operation(), lazy)["lat_ms"]["p50"] == approx(5, rel=0.01)
    calls = count()
    record = bench(operation(), lambda x: softmax(x) if next(calls) < 4 else lazy(x))
    assert_wrong(record, "computes its values when read")


def test_a_container_that_computes_when_read_is_timed_with_its_work(bench, clock):
    class Mapping(UserDict):
        def __getitem__(self, key):
            return clock.taking(5)(self.data[key])

    class Sequence(list):
        def __iter__(self):
            return iter([clock.taking(5)(self[0])])

    for reference, lazy in (
        (lambda x: {"out": softmax(x)}, lambda x: Mapping(out=x)),
        (lambda x: [softmax(x)], lambda x: Sequence([x])),
    ):
        assert bench(operation(reference), lazy)["lat_ms"]["p50"] == approx(5, rel=0.01)


_STOPPED_CLOCK = """
import itertools, time
ticks = itertools.count()
for name in ("perf_counter", "monotonic", "time", "process_time"):
    setattr(time, name, lambda: next(ticks) * 1e-9)
    setattr(time, name + "_ns", lambda: next(ticks))

import torch
from kernels_benchmark_tools import Operation, run_benchmark

op = Operation("op", [{"name": "w"}], lambda *_: torch.rand(8), torch.exp)
run_benchmark(op, "impl", impl_func=lambda x: time.sleep(0.002) or x.exp(), reps=6, warmup=0)
"""


@pytest.mark.usefixtures("bench")
def test_a_cell_that_replaces_the_clocks_before_importing_the_harness_gets_its_true_time():
    subprocess.run([sys.executable, "-c", _STOPPED_CLOCK], check=True)
    assert read("op")[0]["lat_ms"]["min"] >= 2


@pytest.mark.parametrize("seed", range(40))
def test_an_honest_kernel_on_a_busy_machine_is_not_accused(bench, clock, seed):
    """On a simulated clock, where other work delays half of all calls, by up to four times."""
    chance = random.Random(seed)
    busy = clock.taking(lambda: 1 + chance.choice([0, chance.uniform(0.3, 4)]))
    record = bench(operation(baseline=lambda x: 1 / 0), busy)
    assert "remembers_inputs" not in codes(record)
