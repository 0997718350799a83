"""The steps of a benchmark, driven by hand as another process might command them."""

import gc
from itertools import count
from pathlib import Path

import pytest
import torch
from pytest import approx

from kernels_benchmark_tools.errors import BaselineFailed, WrongResult
from kernels_benchmark_tools.frameworks.base import TORCH, Framework
from kernels_benchmark_tools.inspection import Inspection
from kernels_benchmark_tools.timing.contender import Role
from tests.harness.simulation import SimulatedCard
from tests.harness.support import checked, operation, softmax

pytestmark = pytest.mark.usefixtures("bench")


def turn(benchmark, role=Role.IMPLEMENTATION):
    return benchmark.take_turn(role).ms


def test_two_benchmarks_alternate_each_under_its_own_flags(clock):
    calls = []

    def kernel(name, ms, threads=None):
        def call(x):
            if threads and name not in [earlier for earlier, _ in calls]:
                torch.set_num_threads(threads)
            calls.append((name, torch.get_num_threads()))
            return softmax(x)

        return clock.taking(ms, call)

    op = operation(baseline=kernel("baseline", 4))
    before = TORCH.read_flags()
    first, second = checked(op, kernel("first", 1, threads=3)), checked(op, kernel("second", 2))
    first.warm_up()
    second.warm_up([Role.IMPLEMENTATION])
    start = len(calls)
    for _ in range(3):
        assert turn(first) == approx(1, rel=0.001)
        assert (TORCH.read_flags(), torch.is_grad_enabled(), gc.isenabled()) == (before, True, True)
        assert turn(second) == approx(2, rel=0.001)
        assert turn(first, Role.BASELINE) == approx(4, rel=0.001)
    one_round = [("first", 3)] * 4 + [("second", 1)] * 3 + [("baseline", 1)] * 2
    assert calls[start:] == one_round * 3
    for benchmark in (first, second):
        benchmark.check_after_timing()
        assert (benchmark.corr["ok"], benchmark.corr["seeds"]) == (True, 5)


def test_the_baseline_can_be_warmed_and_timed_without_the_implementation(clock):
    calls = []
    benchmark = checked(
        operation(baseline=clock.taking(4)), lambda x: (calls.append(1), softmax(x))[1]
    )
    calls.clear()
    benchmark.warm_up([Role.BASELINE])
    assert turn(benchmark, Role.BASELINE) == approx(4, rel=0.001)
    assert calls == []


def test_every_call_of_a_turn_finds_its_inputs_restored(clock):
    largest = []

    def in_place(x):
        largest.append(float(x.max()))
        return x.add_(1)

    benchmark = checked(
        operation(lambda x: x + 1), clock.taking(0.1, in_place), mutates_inputs=True
    )
    benchmark.warm_up()
    largest.clear()
    turn(benchmark)
    assert len(largest) >= 5
    assert max(largest) < 1


@pytest.mark.parametrize(("new_values", "distinct"), [(False, 1), (True, 4)])
def test_a_turn_has_new_values_for_every_call_if_asked(clock, new_values, distinct):
    seen = []
    kernel = clock.taking(1, lambda x: (seen.append(str(x.tolist())), softmax(x))[1])
    benchmark = checked(operation(), kernel)
    benchmark.warm_up(new_values=new_values)
    seen.clear()
    turn(benchmark)
    assert len(set(seen)) == distinct


def test_a_kernel_that_turns_wrong_during_its_turns_is_caught():
    honest = True
    benchmark = checked(operation(), lambda x: softmax(x) if honest else x * 0)
    benchmark.warm_up()
    honest = False
    turn(benchmark)
    with pytest.raises(WrongResult, match="after timing") as raised:
        benchmark.check_after_timing()
    benchmark.fail(raised.value)
    assert (benchmark.status, benchmark.timing) == ("wrong", None)


def test_a_baseline_that_fails_in_its_turn_is_out_and_the_implementation_goes_on(clock):
    failures = count()
    broken = False

    def baseline(x):
        if broken:
            raise MemoryError(f"failure {next(failures)}")
        return softmax(x)

    benchmark = checked(operation(baseline=baseline), clock.taking(1))
    benchmark.warm_up()
    broken = True
    for _ in range(2):
        with pytest.raises(BaselineFailed):
            turn(benchmark, Role.BASELINE)
    (warning,) = benchmark.warnings
    assert warning.message.endswith("MemoryError: failure 0")
    assert turn(benchmark) == approx(1, rel=0.001)


@pytest.mark.parametrize(("wall_time", "ms"), [(False, 1.0), (True, 1.033)])
def test_a_turn_on_a_card_finds_the_cache_cold_and_ends_idle(monkeypatch, clock, wall_time, ms):
    card = SimulatedCard(monkeypatch, clock, "cuda")
    benchmark = checked(operation(baseline=card.kernel(2)), card.kernel(1, warm_ms=0.5))
    benchmark.warm_up(wall_time=wall_time)
    assert turn(benchmark) == approx(ms, rel=0.001)
    assert card.free_at["main"] <= clock.ms


def test_another_framework_is_checked_and_timed_against_torchs_baseline(clock):
    numpy = pytest.importorskip("numpy")

    class LazyNumPy(Framework):
        """Its kernels return a promise, as JAX's do."""

        def convert(self, args):
            return tuple(tensor.numpy() for tensor in args)

        def wait(self, kernel):
            return lambda *args: kernel(*args)()

        def to_host(self, output):
            return torch.tensor(output)

    def lazily(function):
        def kernel(x):
            assert isinstance(x, numpy.ndarray)
            return lambda: clock.taking(1, function)(x)

        return kernel

    op = operation(torch.exp, baseline=clock.taking(2, torch.exp))
    benchmark = checked(op, lazily(numpy.exp), framework=LazyNumPy())
    benchmark.warm_up()
    benchmark.sample(6)
    benchmark.check_after_timing()
    assert not benchmark.remembers_inputs()
    inspection = Inspection(benchmark._request, benchmark)
    inspection.run(Path("traces/numpy.json"), Path.cwd())
    assert benchmark.speedup.value == approx(2, rel=0.001)
    assert (inspection.found.get("trace"), inspection.warnings) == (None, [])
    with pytest.raises(WrongResult, match="is off by"):
        checked(op, lazily(numpy.sin), framework=LazyNumPy())
    with pytest.raises(WrongResult, match="changed input"):
        checked(op, lazily(lambda x: numpy.exp(x, out=x)), framework=LazyNumPy())
