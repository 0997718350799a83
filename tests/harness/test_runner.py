import gc
import inspect
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
import textwrap
import weakref
from pathlib import Path

import jsonschema
import pytest
import torch

from kernels_benchmark_tools import KernelTypeEnum, Operation, run_benchmark
from kernels_benchmark_tools.errors import Unsupported
from kernels_benchmark_tools.native import compilers
from kernels_benchmark_tools.operation import PerWorkload
from tests.harness.support import SCHEMA, assert_wrong, codes, operation, read, softmax, uniform

ROOT = Path(__file__).parents[2]
THREE = [{"name": f"w{cols}", "rows": 2, "cols": cols} for cols in (8, 16, 32)]


@pytest.mark.parametrize("cell", ["torch_eager", "torch_in_place"])
def test_a_swiglu_cell_gives_nine_passing_rows(tmp_path, under_builder, cell):
    done = subprocess.run(
        [sys.executable, ROOT / "cells" / "activation" / f"{cell}.py"],
        cwd=tmp_path,
        env=os.environ | {"OMP_NUM_THREADS": "1", "KERNELS_BENCHMARK_DEVICE": "cpu"},
        capture_output=True,
        text=True,
        check=True,
    )
    records = read(tmp_path / "activation")
    names = [f"cpu_T{t}_D{d}" for t in (128, 256, 512) for d in (768, 1024, 2048)]
    assert [(r["wl"]["name"], r["status"]) for r in records] == [(n, "passed") for n in names]
    assert re.findall(rf"(?m)^{cell} +(\S+) +[\d.]+ +True$", done.stdout) == names
    assert re.findall(rf"PROFILE TRACE: {cell} \| (\S+)", done.stdout) == names
    assert "profiler_start" not in done.stderr


def test_importing_the_package_does_not_import_torch():
    code = "import sys, kernels_benchmark_tools; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_schema_describes_every_field_of_every_kind_of_record(bench):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    for function in (softmax, torch.zeros_like, lambda x: 1 / 0):
        record = bench(operation(), function)
        assert record.keys() == SCHEMA["properties"].keys() - {"counters"}
        for part in ("env", "protocol", "corr"):
            assert record[part].keys() <= SCHEMA["properties"][part]["properties"].keys()


def test_the_schema_takes_a_minimal_record_but_no_timing_on_a_wrong_one(bench):
    valid = jsonschema.Draft202012Validator(SCHEMA).is_valid
    minimal = {"impl": "a", "wl": {"name": "w"}, "ok": True, "lat_ms": {"p50": 1}}
    assert valid(minimal)
    assert not valid(minimal | {"lat_ms": None})
    assert not valid(bench(operation(), softmax) | {"ok": False, "status": "wrong"})


def test_the_statistics_are_printed(bench, clock, under_builder, capsys):
    op = operation(baseline=clock.taking(3), flops=4e9, bytes=lambda wl, dt: 1e6 * dt.itemsize)
    record = bench(op, clock.taking(2))
    lines = capsys.readouterr().out.splitlines()
    at = next(i for i, line in enumerate(lines) if line.startswith("Benchmark"))
    row = dict(zip(lines[at].split(), lines[at + 1].split(), strict=True))
    expected = {
        "N": "6",
        "Speedup": "1.50x",
        "p50(ms)": "2.00",
        "Ref(ms)": "3.00",
        "Correct": "yes",
    }
    assert row.items() >= (expected | {"GB/s": "2.00", "TFLOP/s": "2.00"}).items()
    speedup = "  only: speedup 1.500x, 95% CI 1.500-1.500 within this process; peak "
    assert any(line.startswith(speedup) for line in lines)
    digests = record["impl_digest"][7:14], record["op_digest"][7:14]
    assert "Implementation: {}  Benchmark: {}".format(*digests) in lines
    assert f"  PyTorch  {torch.__version__}" in lines


def test_the_profile_has_full_names_and_a_trace(bench):
    long_name = "a_kernel_with_a_long_name_" * 8

    def labelled(x):
        with torch.profiler.record_function(long_name):
            return softmax(x)

    record = bench(operation(), labelled, name="../a b/é")
    event = next(event for event in record["profile"] if event["name"] == long_name)
    assert event["calls"] in (1, 3)
    assert event["cpu_us"] >= event["self_cpu_us"] > 0
    assert event["device_us"] is None
    assert Path(record["trace"]).parent == Path("traces")
    events = json.loads(Path(record["trace"]).read_text())["traceEvents"]
    assert long_name in {event["name"] for event in events}


@pytest.mark.parametrize("error", [KeyError("k"), torch.OutOfMemoryError("full"), MemoryError()])
def test_an_exception_costs_one_row(bench, capsys, error):
    def fails_once(x):
        if x.shape[-1] == 16:
            raise error
        return softmax(x)

    records = bench(operation(workloads=THREE), fails_once, every=True)
    status = "error" if isinstance(error, KeyError) else "skipped"
    assert [record["status"] for record in records] == ["passed", status, "passed"]
    assert records[1]["out_of_memory"] == (status == "skipped")
    assert records[1]["err"] == {"type": type(error).__name__, "msg": str(error)}
    printed = capsys.readouterr().out
    assert "in fails_once" in printed
    assert "kernels_benchmark_tools" not in printed


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"make_inputs": lambda wl, dtype, device: wl["missing"]}, "make_inputs raised KeyError"),
        ({"make_inputs": lambda *_: {"x": 1}}, "must return a tuple of arguments, not dict"),
        ({"reference": lambda x: 1 / 0}, "the reference raised ZeroDivisionError"),
        ({"reference": lambda x: None}, "the reference must return a tensor"),
        ({"flops": lambda wl: wl["missing"]}, "flops raised KeyError"),
    ],
)
def test_a_fault_in_the_operation_is_not_blamed_on_the_implementation(bench, parts, reason):
    record = bench(operation(**parts), softmax)
    assert record["status"] == "error"
    assert reason in record["err"]["msg"]


def test_two_benchmarks_share_a_file_that_a_new_process_starts_afresh(bench):
    Path("op.jsonl").write_text("left by an earlier run\n")
    calls = []
    bench(operation(), lambda x: (calls.append(1), softmax(x))[1], name="a b")
    calls_in_first = len(calls)
    first, second = bench(operation(), softmax, name="a_b", every=True)
    assert (first["impl"], second["impl"]) == ("a b", "a_b")
    assert len(calls) == calls_in_first
    assert first["trace"] != second["trace"]
    assert first["op_digest"] == second["op_digest"]
    assert first["impl_digest"] != second["impl_digest"]


def test_workloads_are_kept_by_name_or_replaced(bench):
    op = operation(workloads=iter(THREE[:2]), optional_workloads=lambda kind: THREE[2:])
    bench(op, softmax)
    bench(op, softmax, workloads=["w32", "w8"])
    mine = {"name": "mine", "rows": 1, "cols": 5, "dtype": torch.float16, "seed": 7}
    records = bench(op, softmax, workloads=[mine], every=True)
    assert [record["wl"]["name"] for record in records] == ["w8", "w16", "w32", "w8", "mine"]
    assert records[-1]["wl"] == mine | {"dtype": "float16", "device": "cpu"}


def test_functions_for_workloads_and_counts_may_take_no_arguments(bench):
    (record,) = bench(operation(workloads=lambda: THREE[:1], flops=lambda: 5), softmax, every=True)
    assert (record["wl"]["name"], record["flops"]) == ("w8", 5)


def test_odd_tags_become_strict_json(bench):
    tags = {"nan": float("nan"), 3: torch.float16, "block": (1, 2), "html": "<b>\udc80"}
    record = bench(operation(), softmax, impl_tags=tags)
    assert record["tags"] == {
        "nan": None,
        "3": "torch.float16",
        "block": [1, 2],
        "html": "<b>\udc80",
    }


def test_the_reference_gets_a_higher_precision_and_the_rest_as_made(bench):
    seen = set()

    def make_inputs(wl, dtype, device):
        return torch.rand(4, 8, dtype=dtype), torch.rand(8), torch.randperm(4), 0.5, None

    def function(x, weight, order, scale, bias):
        seen.add((x.dtype, weight.dtype, order.dtype, scale, bias))
        return (x * weight * scale)[order].to(x.dtype)

    record = bench(operation(function, make_inputs), function, dtype="bfloat16")
    rest = torch.float32, torch.int64, 0.5, None
    assert seen == {(torch.bfloat16, *rest), (torch.float32, *rest)}
    assert record["signature"]["inputs"][1] == {"name": "weight", "dtype": "float32", "shape": [8]}
    assert record["signature"]["outputs"] == [
        {"name": "output", "dtype": "bfloat16", "shape": [4, 8]}
    ]


def test_a_reference_tied_to_its_precision_still_serves_with_a_warning(bench):
    weight = torch.randn(64, 3)
    array = weight.numpy()
    op = operation(lambda x: x @ torch.from_numpy(array).float())
    assert "reference_precision" in codes(bench(op, lambda x: (weight.t() @ x.t()).t()))
    assert_wrong(bench(op, lambda x: -x @ weight), "is off by")


def test_modules_built_for_a_workload_share_their_weights(bench):
    def linear(bias):
        return PerWorkload(lambda wl, dtype, device: torch.nn.Linear(64, 8, bias, dtype=dtype))

    record = bench(operation(linear(True)), linear(True), dtype="bfloat16")
    assert record["ok"]
    assert record["corr"]["baseline_absmax"] > 0
    assert "reference_precision" not in codes(record)
    assert_wrong(bench(operation(linear(True)), linear(False)), "is off by")


def test_gradients_are_on_only_for_inputs_that_ask(bench):
    def gradient(x):
        return torch.autograd.grad(x.sin().sum(), x)[0]

    op = operation(torch.cos, lambda *args: uniform(*args)[0].requires_grad_())
    assert bench(op, gradient)["ok"]
    assert bench(operation(), lambda x: None if torch.is_grad_enabled() else softmax(x))["ok"]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"kernel_type": "softmin"}, "^'softmin' is not an operation.*: activation, relu"),
        ({"impl_name": None}, "must be a name"),
        ({"impl_func": None}, "impl_func must be a function"),
        ({"impl_tags": softmax, "impl_func": None}, "pass it as impl_func="),
        ({"reps": 0}, "1 or more"),
        ({"warmup": 1.5}, "whole number"),
        ({"dtype": "fp16"}, "not a torch dtype"),
        ({"device": "gpu"}, "Use one of cuda, rocm, xpu, mps, cpu"),
        ({"tolerance": float("nan")}, "must be a number"),
        ({"workloads": ["cpu_T128_D769"]}, "Did you mean 'cpu_T128_D768'"),
        ({"workloads": []}, "no workloads"),
        ({"workloads": [{"rows": 1}]}, "dict with a name"),
        ({"workloads": ["T128_D768"] * 2}, "Two workloads are named"),
    ],
)
def test_an_unusable_argument_is_explained_before_anything_is_written(bench, arguments, reason):
    usual = {"kernel_type": KernelTypeEnum.ACTIVATION, "impl_name": "a", "impl_func": softmax}
    with pytest.raises(ValueError, match=reason) as raised:
        run_benchmark(**usual | arguments)
    assert len(raised.traceback) == 2
    assert not list(Path().iterdir())


def test_an_operation_cannot_name_a_file_elsewhere():
    with pytest.raises(ValueError, match="cannot name a file"):
        Operation("../x", THREE, uniform, softmax)


def test_an_unwritable_file_is_explained(bench):
    Path("op.jsonl").mkdir()
    with pytest.raises(ValueError, match=r"Cannot write op\.jsonl"):
        bench(operation(), softmax)


def test_a_compiler_that_was_used_is_recorded_by_its_version(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(compilers, "_used", {})
    program = tmp_path / "stand in"
    program.write_text("#!/bin/sh\necho A compiler\necho release 12.8\n")
    program.chmod(0o755)
    assert compilers.use_compiler("no-such-compiler") is None
    compilers.use_compiler(str(program))
    found = bench(operation(), softmax)["env"]["compilers"]
    assert found[str(program)] == "release 12.8"
    assert "no-such-compiler" not in found


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_torch_compile_records_its_compiler_and_its_function(bench):
    def doubled(x):
        return x * 2 + 1

    eager = bench(operation(doubled), doubled)
    compiled = bench(operation(doubled), torch.compile(doubled))
    assert compiled["ok"]
    assert compiled["impl_digest"] == eager["impl_digest"]
    assert any(re.search(r"\d\.\d", line) for line in compiled["env"]["compilers"].values())
    # Generated code gives its source away, so it is kept only for code in the cell's folder.
    assert compiled["call"]["graphs"] == 1 and "generated" not in compiled["call"]
    Path("own.py").write_text(textwrap.dedent(inspect.getsource(doubled)))
    own = runpy.run_path(str(Path("own.py").absolute()))["doubled"]
    code = Path(bench(operation(doubled), torch.compile(own))["call"]["generated"]).read_text()
    assert "kernel(" in code and tempfile.gettempdir() not in code


def test_an_unsupported_workload_is_skipped(bench):
    def refuses(*_):
        raise Unsupported("too wide")

    for record in (bench(operation(), refuses), bench(operation(make_inputs=refuses), softmax)):
        assert (record["status"], record["err"]["msg"]) == ("skipped", "too wide")


@pytest.mark.parametrize("fault", [torch.zeros_like, lambda x: x[99]], ids=["wrong", "error"])
def test_a_failed_workloads_tensors_are_freed_before_the_next(bench, fault):
    seen, still_held = [], []

    def kernel(x):
        still_held.append(any(earlier() is not None for earlier in seen))
        seen.append(weakref.ref(x))
        return fault(x)

    workloads = [{"name": name, "rows": 4, "cols": 64} for name in "abc"]
    gc.disable()
    try:
        bench(operation(workloads=workloads), kernel)
    finally:
        gc.enable()
    assert still_held == [False, False, False]
