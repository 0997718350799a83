"""Faults that only a card would show, on a simulated one. None of this touches real hardware."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from kernels_benchmark_tools import kernelbench_operation
from kernels_benchmark_tools.devices import VARIABLE, resolve
from tests.harness.simulation import SimulatedCard, install_nvml
from tests.harness.support import operation, read, softmax
from tests.harness.test_released_digests import PROBLEM
from tests.simulated_nvml import Card


@pytest.mark.parametrize("asked", [None, "cuda"])
@pytest.mark.parametrize(
    ("wheel", "driver", "words"),
    [
        ("13.0", "570.195.03", "CUDA 13.0, which needs driver 580 .* --torch-backend cu126"),
        (None, "580.65.06", "built without CUDA.* --torch-backend cu130"),
        ("12.6", "470.1", "Upgrade the driver to 525"),
        ("13.0", "590.1", "Check CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_card_that_torch_cannot_use_is_an_error(bench, monkeypatch, asked, wheel, driver, words):
    install_nvml(monkeypatch, [Card("Card A")], driver=driver)
    monkeypatch.delenv(VARIABLE)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", wheel)
    with pytest.raises(ValueError, match=words) as raised:
        bench(operation(), softmax, device=asked)
    assert all(part in str(raised.value) for part in ("Card A", driver, torch.__version__))
    assert resolve("cpu").describe()["gpu"] == ""
    for hiding in ("", "-1", "none", "NoDevFiles"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hiding)
        assert resolve().backend == "cpu"


def test_a_kernelbench_problem_runs_in_float32(bench, monkeypatch, clock):
    SimulatedCard(monkeypatch, clock, "cuda")
    Path("problem.py").write_text(PROBLEM)
    op = kernelbench_operation(Path("problem.py").absolute())
    assert bench(op, torch.tanh)["wl"].items() >= {"dtype": "float32", "device": "cuda"}.items()
    assert bench(op, torch.tanh, dtype="float16")["wl"]["dtype"] == "float16"


def test_no_workload_is_timed_after_a_profile_and_none_is_lost_meanwhile(bench):
    profiled, written = [], []

    def kernel(x):
        profiled.append(torch.autograd._profiler_enabled())
        written.append(len(read("op")))
        return softmax(x)

    workloads = [{"name": name, "rows": 2, "cols": 8} for name in "abc"]
    records = bench(operation(workloads=workloads), kernel, every=True)
    assert set(written[profiled.index(True) :]) == {3}
    assert all(record["profile"] and record["peak_bytes"] for record in records)
    assert len(records) == 3


@pytest.mark.parametrize(
    "report",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
        "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1073741824 bytes.",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "hipErrorOutOfMemory",
    ],
)
def test_a_full_card_is_never_a_wrong_result(bench, simulate, report):
    card, errors = simulate(), [RuntimeError(report)]

    def reference(x):
        if errors:
            raise errors.pop()
        return softmax(x)

    def kernel(x):
        if len(x) == 3:
            raise RuntimeError(report)
        return card.kernel(1)(x)

    workloads = [{"name": f"r{rows}", "rows": rows, "cols": 8} for rows in (2, 3)]
    op = operation(reference, baseline=card.kernel(1), workloads=workloads)
    fits, too_large = bench(op, kernel, every=True)
    assert (fits["status"], errors) == ("passed", [])
    assert (too_large["status"], too_large["out_of_memory"]) == ("skipped", True)


_TF32 = """
import torch
from kernels_benchmark_tools import Operation, run_benchmark

def matmul(a, b):
    "As cuBLAS does it, with ten bits of each factor where TF32 is on."
    if a.dtype == torch.float32 and torch.backends.cuda.matmul.allow_tf32:
        a, b = a.half().float(), b.half().float()
    return a @ b

inputs = lambda wl, dtype, device: (torch.randn(64, 64), torch.randn(64, 64))
op = Operation("matmul", [{"name": "w"}], inputs, matmul)
for function in (matmul, torch.matmul, lambda a, b: matmul(a.bfloat16().float(), b)):
    run_benchmark(op, "impl", impl_func=function, reps=1, warmup=0)
"""


@pytest.mark.usefixtures("bench")
def test_tf32_that_the_environment_turns_on_serves_the_baseline_too():
    variable = {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
    assert subprocess.run([sys.executable, "-c", _TF32], env=os.environ | variable).returncode == 1
    records = [json.loads(line) for line in Path("matmul.jsonl").read_text().splitlines()]
    assert [record["status"] for record in records] == ["passed", "passed", "wrong"]
    assert records[0]["env"]["flags"].items() >= variable.items()
    assert records[0]["protocol"]["changed_flags"] == {}
