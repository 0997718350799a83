"""On a real accelerator. These need only torch and pytest."""

import json
from pathlib import Path

import pytest
import torch

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark
from kernels_benchmark_tools.devices import resolve
from kernels_benchmark_tools.operations.activation import baseline

DEVICE = resolve()
LARGE = {"name": "large", "num_tokens": 8192, "hidden_dim": 8192}

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(DEVICE.backend == "cpu", reason="needs an accelerator"),
]
with_delay = pytest.mark.skipif(DEVICE.backend not in ("cuda", "rocm"), reason="needs CUDA or ROCm")


@pytest.fixture
def measure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(function, workload="T512_D2048", **options):
        run_benchmark(
            KernelTypeEnum.ACTIVATION, "impl", {}, function, workloads=[workload], **options
        )
        return json.loads(Path("activation.jsonl").read_text().splitlines()[-1])

    return run


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_eager_swiglu_passes_on_a_named_card(measure, dtype):
    record = measure(baseline, dtype=dtype)
    assert record["status"] == "passed"
    assert record["env"]["gpu"]
    assert record["peak_bytes"] >= 512 * 2048 * 2


def test_an_unwritten_result_is_wrong(measure):
    assert measure(lambda x: x.new_empty(512, 2048))["status"] == "wrong"


def test_doing_the_work_twice_is_slower(measure):
    assert measure(lambda x: (baseline(x), baseline(x))[1], LARGE)["speedup"]["verdict"] == "slower"


@with_delay
def test_device_time_is_below_wall_time_and_the_profile_sees_kernels(measure):
    record = measure(baseline)
    assert record["protocol"]["timer"] == "events"
    assert record["lat_ms"]["p50"] < record["wall_ms"]["p50"]
    assert any(event["self_device_us"] for event in record["profile"])


@with_delay
def test_synchronising_falls_back_to_wall_time(measure):
    assert measure(lambda x: (baseline(x), DEVICE.synchronize())[0])["protocol"]["timer"] == "wall"


@with_delay
def test_work_on_another_stream_falls_back_to_wall_time(measure):
    stream = torch.cuda.Stream(DEVICE.torch_device)

    def elsewhere(x):
        with torch.cuda.stream(stream):
            return baseline(x)

    assert measure(elsewhere, LARGE)["protocol"]["timer"] == "wall"
