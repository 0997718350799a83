"""Benchmark classes in the style of Hugging Face's `kernels`."""

from types import SimpleNamespace

import pytest
import torch

from kernels_benchmark_tools import run_benchmark, run_benchmark_class
from tests.catalogue.support import QUICK, outcome

pytestmark = pytest.mark.torch

PASSED = ("passed", None)
KERNEL = SimpleNamespace(scale=lambda out, x, factor: torch.mul(x, factor, out=out))


class Benchmark:
    seed = None
    device = "unset"

    def __init__(self):
        self.kernel = self.out = None

    def setup(self):
        pass


class RMSScaleBenchmark(Benchmark):
    seed = 42

    def setup(self, rows=4, dtype=torch.float32):
        self.x = torch.randn(rows, 32, device=self.device, dtype=dtype)
        self.factor = 2 + float(torch.rand(()))
        self.out = torch.empty_like(self.x)

    def benchmark_small(self):
        self.kernel.scale(self.out, self.x, self.factor)

    def verify_small(self):
        return self.x * self.factor

    def setup_half(self):
        self.setup(rows=6, dtype=torch.float16)

    def benchmark_half(self):
        self.out = self.kernel.scale(torch.empty_like(self.x), self.x, self.factor)

    verify_half = verify_small


def test_each_method_is_a_workload_with_the_usual_record(records):
    run_benchmark_class(RMSScaleBenchmark, KERNEL, "mine", {"family": "test"}, **QUICK)
    run_benchmark("relu", "usual", impl_func=torch.relu, workloads=["T128_D768"], **QUICK)
    small, half, usual = sorted(records(), key=lambda record: record["impl"])
    assert [outcome(small), outcome(half)] == [PASSED, PASSED]
    assert small.keys() == usual.keys()
    assert (small["op"], small["tags"]) == ("rms_scale", {"family": "test"})
    assert small["wl"]["dtype"] == "float32" and small["speedup"] is not None
    assert half["wl"] == {
        "name": "half",
        "dtype": "float16",
        "device": "cpu",
        "seed": 42,
        "x_shape": [6, 32],
    }


def remembering():
    seen = {}
    return lambda out, x, factor: out.copy_(seen.setdefault(x.shape, x * factor))


@pytest.mark.parametrize(
    "scale",
    [
        lambda out, x, factor: None,
        # Within the absolute tolerance of 0.01 that `kernels benchmark` allows.
        lambda out, x, factor: out.copy_(x * factor + 0.005),
        lambda out, x, factor: out.copy_(x.mul_(factor)),
        remembering(),
    ],
    ids=["writes nothing", "slightly off", "changes its input", "remembers"],
)
def test_a_wrong_kernel_is_wrong(records, scale):
    kernel = SimpleNamespace(scale=scale)
    run_benchmark_class(RMSScaleBenchmark, kernel, "bad", workloads=["small"], **QUICK)
    assert [record["status"] for record in records()] == ["wrong"]


@pytest.mark.parametrize("out", [lambda x: x, torch.clone], ids=["the input", "a copy"])
def test_a_kernel_may_work_in_place_when_that_is_declared(records, out):
    class InPlace(Benchmark):
        def setup(self):
            self.x = torch.randn(64)
            self.out = out(self.x)

        def benchmark_base(self):
            self.out.mul_(3)

        def verify_base(self):
            return 3 * self.x

    run_benchmark_class(InPlace, None, "mine", mutates_inputs=True, reps=5, warmup=2)
    assert [outcome(record) for record in records()] == [PASSED]


def test_modules_made_by_setup_stay_in_step_with_its_tensors(records):
    class Layer(Benchmark):
        def setup(self):
            self.layer, self.x = torch.nn.Linear(8, 5, bias=False), torch.randn(3, 8)
            self.packed = self.layer.weight.detach().T.contiguous()

        def benchmark_base(self):
            self.out = self.x @ self.packed

        def verify_base(self):
            return self.layer(self.x)

    run_benchmark_class(Layer, None, "mine", **QUICK)
    assert [outcome(record) for record in records()] == [PASSED]


def test_implementations_of_one_class_share_an_operation(records):
    class OtherCall(RMSScaleBenchmark):
        def benchmark_small(self):
            self.out = self.factor * self.x

    class OtherAnswer(RMSScaleBenchmark):
        def verify_small(self):
            return self.x

    for benchmark in (RMSScaleBenchmark, OtherCall, OtherAnswer):
        kernel = KERNEL if benchmark is RMSScaleBenchmark else None
        run_benchmark_class(benchmark, kernel, "mine", name="op", workloads=["small"], **QUICK)
    first, other_call, other_answer = records()
    assert first["op_digest"] == other_call["op_digest"] != other_answer["op_digest"]
    assert first["impl_digest"] != other_call["impl_digest"]


def test_a_failing_setup_costs_only_its_own_row(records):
    class Broken(RMSScaleBenchmark):
        def setup_small(self):
            raise ValueError("too large")

    run_benchmark_class(Broken, KERNEL, "mine", **QUICK)
    assert [record["status"] for record in records()] == ["error", "passed"]
    assert "too large" in records()[0]["err"]["msg"]


def test_a_method_without_verify_is_skipped(records):
    class Unchecked(RMSScaleBenchmark):
        def benchmark_extra(self):
            pass

    run_benchmark_class(Unchecked, KERNEL, "mine", **QUICK)
    assert [record["status"] for record in records()] == ["passed", "passed", "skipped"]
    assert "Add a method verify_extra" in records()[2]["err"]["msg"]


@pytest.mark.parametrize(
    ("benchmark", "message"),
    [(Benchmark, "no method named"), (Benchmark(), "the benchmark class")],
)
def test_a_mistaken_call_is_explained(benchmark, message):
    with pytest.raises(ValueError, match=message):
        run_benchmark_class(benchmark, KERNEL, "mine")
