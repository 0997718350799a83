import pytest
import torch

from kernels_benchmark_tools.frameworks import torch_flags as flags
from tests.harness.support import codes, message, operation, softmax

CHANGES = {
    "threads": (lambda: torch.set_num_threads(3), 3),
    "default_dtype": (lambda: torch.set_default_dtype(torch.float64), "torch.float64"),
    "float32_matmul_precision": (
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        "high",
    ),
    "cuda.matmul.fp32_precision": (
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        "tf32",
    ),
    "fp32_precision": (lambda: setattr(torch.backends, "fp32_precision", "tf32"), "tf32"),
    "cudnn.benchmark": (lambda: setattr(torch.backends.cudnn, "benchmark", True), True),
    "sdpa.flash": (lambda: torch.backends.cuda.enable_flash_sdp(False), False),
    "autocast.cpu": (lambda: torch.set_autocast_enabled("cpu", True), True),
}
TWO = [{"name": name, "rows": 2, "cols": 8} for name in "ab"]


def watching(seen, name):
    def call(x):
        seen.append(flags.read()[name])
        return softmax(x)

    return call


@pytest.mark.parametrize("name", CHANGES)
def test_a_flag_set_once_by_the_implementation_stays_its_own(bench, name):
    change, value = CHANGES[name]
    before, ours, theirs = flags.read(), [], []

    def impl(x):
        if not ours:
            change()
        return watching(ours, name)(x)

    record = bench(operation(watching(theirs, name), workloads=TWO), impl)
    assert record["ok"]
    assert record["env"]["flags"][name] == record["protocol"]["changed_flags"][name] == value
    assert f"{name}={value}" in message(record, "flags_changed")
    assert {str(seen) for seen in ours} == {str(value)}
    assert set(theirs) == {before[name]}
    assert flags.read() == before
    assert record["env"]["threads"] == 1


def test_threads_set_by_the_cell_serve_both_sides(bench):
    torch.set_num_threads(2)
    seen = []
    record = bench(operation(watching(seen, "threads")), watching(seen, "threads"))
    assert set(seen) == {record["env"]["threads"]} == {2}
    assert "flags_changed" not in codes(record)


def test_tf32_set_by_the_cell_reaches_only_the_implementation(bench):
    torch.set_float32_matmul_precision("high")
    name, ours, theirs = "float32_matmul_precision", [], []
    record = bench(operation(watching(theirs, name)), watching(ours, name))
    assert (set(ours), set(theirs)) == ({"high"}, {"highest"})
    assert record["protocol"]["changed_flags"][name] == "high"
    assert torch.get_float32_matmul_precision() == "high"


def test_the_reference_runs_without_cudnn_tf32(bench):
    seen = []
    assert bench(operation(watching(seen, "cudnn.allow_tf32"), baseline=softmax), softmax)["ok"]
    assert set(seen) == {False}
    assert torch.backends.cudnn.allow_tf32
