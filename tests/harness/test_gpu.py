"""On a real accelerator. These need only torch and pytest."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from kernels_benchmark_tools import KernelTypeEnum, Operation, run_benchmark
from kernels_benchmark_tools.devices import resolve
from kernels_benchmark_tools.devices.cuda import why_unusable
from kernels_benchmark_tools.operations import built_in
from kernels_benchmark_tools.operations.activation import baseline

DEVICE = resolve("cpu" if not torch.cuda.is_available() and why_unusable() else None)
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
    assert record["protocol"]["timer"] == "device"
    assert record["lat_ms"]["p50"] < record["wall_ms"]["p50"]
    assert any(event["self_device_us"] for event in record["profile"])


@with_delay
def test_waiting_for_the_card_falls_back_to_wall_time(measure):
    assert measure(lambda x: (DEVICE.synchronize(), baseline(x))[1])["protocol"]["timer"] == "wall"


@with_delay
def test_work_on_another_stream_counts(measure):
    stream = torch.cuda.Stream(DEVICE.torch_device)

    def elsewhere(x):
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            result = baseline(x)
        torch.cuda.current_stream().wait_stream(stream)
        return result

    record = measure(elsewhere, LARGE)
    assert record["protocol"]["timer"] == "device"
    assert record["speedup"]["value"] == pytest.approx(1, abs=0.05)


def last_record(name):
    return json.loads(Path(f"{name}.jsonl").read_text().splitlines()[-1])


@with_delay
@pytest.mark.usefixtures("measure")
@pytest.mark.parametrize(
    ("name", "workload"),
    [
        ("attention_varlen", "medium"),
        ("deformable_detr", "B1_Q100_H8_E256_L4_P4"),
        ("gqa_paged_prefill", "N64_ragged"),
        ("openai_moe", "B1_S512_E4"),
    ],
)
def test_a_baseline_with_ragged_work_leaves_a_kernel_its_device_time(name, workload):
    run_benchmark(name, "impl", {}, built_in(KernelTypeEnum(name)).baseline, workloads=[workload])
    assert last_record(name)["protocol"]["timer"] == "device"


@with_delay
@pytest.mark.usefixtures("measure")
def test_a_gibibyte_of_layer_norm_takes_at_most_five(monkeypatch):
    # Measuring a call's peak would reset the count.
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda *_: None)
    torch.cuda.memory.reset_peak_memory_stats()
    op = built_in(KernelTypeEnum.LAYER_NORM)
    run_benchmark(op, "impl", {}, op.baseline, workloads=["LN_B16_S4096_D8192"])
    assert last_record("layer_norm")["ok"]
    flush = 2 * DEVICE.cache_bytes()
    assert torch.cuda.max_memory_allocated() <= 5.01 * 2**30 + 3 * flush


@with_delay
def test_the_shortest_call_is_timed_alone_and_cold(measure):
    protocol = measure(baseline, {"name": "tiny", "num_tokens": 1, "hidden_dim": 64})["protocol"]
    assert (protocol["cold_cache"], protocol["batch"]) == (True, 1)


_MATMUL = """
import torch
from kernels_benchmark_tools import Operation, run_benchmark
inputs = lambda wl, dtype, device: [torch.randn(1024, 1024, device=device) for _ in "ab"]
op = Operation("matmul", [{"name": "w"}], inputs, torch.matmul)
run_benchmark(op, "impl", {}, torch.matmul, dtype="float32")
"""


@with_delay
@pytest.mark.usefixtures("measure")
def test_a_matmul_passes_where_the_environment_turns_tf32_on():
    tools = str(Path(__file__).parents[2] / "tools")
    variables = {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1", "PYTHONPATH": tools}
    subprocess.run([sys.executable, "-c", _MATMUL], env=os.environ | variables, check=True)
    assert last_record("matmul")["ok"]


@pytest.mark.usefixtures("measure")
@pytest.mark.parametrize(("fault", "status"), [(0, "passed"), (1, "wrong")])
def test_indices_are_judged_on_the_card(fault, status):
    def inputs(wl, dtype, device):
        return [torch.randn(512, 512, dtype=dtype, device=device) for _ in "xw"]

    op = Operation("greedy", [{"name": "w"}], inputs, lambda x, w: (x @ w).argmax(-1))
    run_benchmark(op, "impl", {}, lambda x, w: (w.T @ x.T).argmax(0) + fault, reps=6)
    assert last_record("greedy")["status"] == status
