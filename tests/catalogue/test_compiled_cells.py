"""The shipped C++, Triton and CUDA kernels, as far as a machine without a GPU can check them."""

import contextlib
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

from kernels_benchmark_tools import run_benchmark, sweep
from tests.catalogue.support import CELLS, QUICK, benchmark_of, inputs, operation, outcome

pytestmark = pytest.mark.torch
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not on PATH")


def built(cell, tmp_path_factory):
    """In the user's cache of builds, where `make site` finds it too."""
    with contextlib.chdir(tmp_path_factory.mktemp("native")):
        return benchmark_of(cell)["impl_func"]


@pytest.fixture(scope="module")
def swiglu(tmp_path_factory):
    return built("activation/cpp_fused.py", tmp_path_factory)


@pytest.fixture(scope="module")
def prefill(tmp_path_factory):
    return built("gqa_paged_prefill/cpp_tiled.py", tmp_path_factory)


@pytest.mark.parametrize(
    ("cell", "workloads"),
    [
        ("rms_norm/cpp_fused", sweep(batch=2, seq_len=[1, 70], hidden_dim=[3, 64, 531])),
        ("softmax/cpp_fused", sweep(rows=[1, 70], cols=[2, 64, 531])),
        ("int8_matmul/cpp_packed", sweep(m=[1, 29], n=[3, 64, 133], k=[1, 67])),
    ],
)
def test_cpp_kernel_passes_at_sizes_that_fill_no_vector(records, cell, workloads):
    run_benchmark(**benchmark_of(f"{cell}.py"), workloads=workloads, **QUICK)
    assert [outcome(record) for record in records()] == [("passed", None)] * len(workloads)


@pytest.mark.parametrize("shape", [(0, 8), (3, 0), (1, 2), (7, 2 * 37), (300, 2 * 257)])
def test_cpp_swiglu_takes_any_size(swiglu, shape):
    x = torch.randn(shape[::-1], generator=torch.manual_seed(0)).T
    torch.testing.assert_close(swiglu(x), operation("activation").baseline(x))


def test_cpp_swiglu_is_accurate_over_the_whole_range(swiglu):
    extremes = torch.tensor([-3e38, -1e30, -200, 200, 1e30, math.inf, -math.inf, math.nan])
    gate = torch.cat([torch.linspace(-80, 80, 20001), extremes])
    got = swiglu(torch.cat([gate, torch.ones_like(gate)])[None])[0]
    expected = torch.nn.functional.silu(gate.double())
    torch.testing.assert_close(got.double(), expected, rtol=1e-5, atol=1e-35, equal_nan=True)


def test_cpp_swiglu_refuses_another_dtype(swiglu):
    with pytest.raises(RuntimeError, match="takes float32"):
        swiglu(torch.ones(2, 4, dtype=torch.bfloat16))


@pytest.mark.parametrize("seed", range(6))
def test_cpp_prefill_takes_ragged_batches(prefill, seed):
    lengths = torch.tensor([0, 1, 2, 5, 31, 32, 33, 70])
    queries, keys = lengths[torch.randint(8, (2, 5), generator=torch.manual_seed(seed))].tolist()
    # The larger scales give scores whose exponentials overflow without the running maximum.
    wl = {"q_lens": queries, "kv_lens": keys, "sm_scale": 0.09 + seed}
    arguments = inputs("gqa_paged_prefill", wl, torch.float32)
    expected = operation("gqa_paged_prefill").reference(*arguments)
    torch.testing.assert_close(prefill(*arguments), expected, atol=1e-5 + seed * 1e-4, rtol=1e-5)


@pytest.mark.parametrize(
    ("position", "message"),
    [(3, "qo_indptr must"), (4, "kv_indptr must"), (5, "outside the cache")],
)
def test_cpp_prefill_refuses_indices_out_of_range(prefill, position, message):
    arguments = inputs("gqa_paged_prefill", dtype=torch.float32)
    arguments[position][1] = 1000
    with pytest.raises(RuntimeError, match=message):
        prefill(*arguments)


@pytest.mark.skipif(sys.platform != "linux", reason="Triton is built for Linux only")
def test_triton_swiglu_is_right_in_the_interpreter(records):
    # Triton reads the variable as it is imported, so this needs a process of its own.
    program = """
from kernels_benchmark_tools import run_benchmark
from tests.catalogue.support import QUICK, benchmark_of

call = benchmark_of("activation/triton_fused.py") | {"device": "cpu"}
wl = {"name": "ends_within_a_block", "num_tokens": 3, "hidden_dim": 1100}
for dtype in ("float32", "float16", "bfloat16"):
    run_benchmark(**call, dtype=dtype, workloads=[wl], **QUICK)
"""
    path = os.pathsep.join([str(CELLS.parent), *sys.path])
    environment = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert [outcome(record) for record in records()] == [("passed", None)] * 3


@needs_nvcc
def test_cuda_rms_norm_compiles_with_torchs_flags(tmp_path):
    source = CELLS / "rms_norm/csrc/rms_norm.cu"
    flags = [*cpp_extension.COMMON_NVCC_FLAGS, "-std=c++17", "-O3", "-arch=sm_80"]
    checks = ["--Werror=all-warnings", "--resource-usage"]
    command = ["nvcc", *flags, *checks, "-c", source, "-o", tmp_path / "kernel.o"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    # Three dtypes, each packed and scalar.
    assert (done.stdout + done.stderr).count(" 0 bytes spill stores") == 6


@needs_nvcc
def test_cuda_rms_norm_binding_compiles(tmp_path):
    folders = [f"-I{folder}" for folder in cpp_extension.include_paths()]
    # A CPU build of torch has the c10/cuda headers, except for one that CMake generates.
    flags = ["-std=c++20", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]
    source = CELLS / "rms_norm/csrc/binding.cpp"
    command = ["nvcc", *folders, *flags, "-c", source, "-o", tmp_path / "binding.o"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert b"rms_norm_cuda" in (tmp_path / "binding.o").read_bytes()


@pytest.mark.gpu
@pytest.mark.skipif(not (torch.version.cuda and torch.cuda.is_available()), reason="needs CUDA")
@pytest.mark.parametrize(
    "cell",
    [
        "activation/triton_fused.py",
        "attention/sdpa_efficient.py",
        "attention/sdpa_flash.py",
        "rms_norm/cuda_fused.py",
    ],
)
def test_accelerator_cell_passes_on_a_card(records, native_cache, cell):
    run_benchmark(**benchmark_of(cell), **QUICK)
    assert {outcome(record)[0] for record in records()} == {"passed"}
    assert {record["op"] for record in records()} == {Path(cell).parent.name}
