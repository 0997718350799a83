"""The shipped cells that are written in torch, on small workloads and in every usual dtype."""

import runpy
from collections import Counter
from functools import partial

import pytest
import torch

import kernels_benchmark_tools
from kernels_benchmark_tools import KernelTypeEnum, run_benchmark
from kernels_benchmark_tools.operation import call_with_dtype_if_wanted
from tests.catalogue.support import CELLS, QUICK, TINY, benchmark_of, inputs, operation, outcome

pytestmark = pytest.mark.torch

TORCH_CELLS = sorted(str(path.relative_to(CELLS)) for path in CELLS.glob("*/torch_*.py"))
FIRST_WORKLOAD = {
    "attention_causal": {
        "name": "two_blocks",
        "batch": 1,
        "seq_len": 150,
        "heads": 2,
        "head_dim": 64,
    },
    "gqa_paged_prefill": "N64_ragged",
}


@pytest.fixture(autouse=True)
def without_inductor():
    """Compiling takes far longer than all else here. A build of the site runs it for real."""
    with torch.compiler.set_stance("force_eager"), torch._dynamo.config.patch(recompile_limit=8):
        yield


def test_every_operation_has_a_page_for_the_cpu():
    pages = [path for path in CELLS.glob("*/[!_]*.py") if "\n# devices =" not in path.read_text()]
    counts = Counter(path.parent.name for path in pages)
    assert [member.value for member in KernelTypeEnum if not counts[member.value]] == []


@pytest.mark.parametrize("cell", [*TORCH_CELLS, "attention/sdpa_flash.py"])
def test_cell_computes_its_folders_operation_at_odd_sizes(cell):
    call, name = benchmark_of(cell), cell.split("/")[0]
    arguments = inputs(name, TINY[name], torch.float32)
    expected = operation(name).reference(*arguments)
    assert call["kernel_type"].value == name
    if "prepare" in call:
        arguments = arguments[0], call["prepare"](arguments[1])
    torch.testing.assert_close(call["impl_func"](*arguments), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("cell", TORCH_CELLS)
def test_honest_half_precision_passes(records, cell, dtype):
    name = cell.split("/")[0]
    offered = call_with_dtype_if_wanted(operation(name).workloads, "cpu", torch.float32)
    wl = FIRST_WORKLOAD.get(name) or next(iter(offered))
    if (name, dtype) == ("linear_cross_entropy", "float16"):
        # Most CPUs have no float16 products, and would take half a minute.
        wl = {**wl, "vocab": 256}
    run_benchmark(**benchmark_of(cell), dtype=dtype, workloads=[wl], **QUICK)
    found = records()
    assert {record["status"]: record["err"] for record in found} == {"passed": None}
    codes = {warning["code"] for record in found for warning in record["warnings"]}
    # Half of the bias moves its mean by less than bfloat16 rounds the result.
    expected = {"weak_check"} if (name, dtype) == ("gemm_logsumexp", "bfloat16") else set()
    assert {"weak_check", "baseline_failed", "config_failed", "shared_state"} & codes == expected


@pytest.mark.parametrize("cell", sorted(CELLS.glob("examples/[!_]*.py")), ids=lambda p: p.stem)
def test_example_passes(records, monkeypatch, cell):
    for name in ("run_benchmark", "run_benchmark_class"):
        quick = partial(getattr(kernels_benchmark_tools, name), **QUICK)
        monkeypatch.setattr(kernels_benchmark_tools, name, quick)
    runpy.run_path(str(cell))
    assert [outcome(record) for record in records()] == [("passed", None)] * 2
