"""Small operations, and a way to run one and read its records."""

import json
from importlib.resources import files
from pathlib import Path

import torch

from kernels_benchmark_tools import Operation, run_benchmark
from kernels_benchmark_tools.devices import resolve
from kernels_benchmark_tools.frameworks.base import TORCH
from kernels_benchmark_tools.protocol import Benchmark
from kernels_benchmark_tools.request import Request, select_workloads
from kernels_benchmark_tools.timing.contender import OwnFlags

SCHEMA = json.loads(files("kernels_benchmark_tools").joinpath("record.schema.json").read_text())


def softmax(x):
    return x.softmax(-1)


def uniform(wl, dtype, device):
    return (torch.rand(wl["rows"], wl["cols"], dtype=dtype, device=device),)


def operation(reference=softmax, make_inputs=uniform, rows=4, cols=64, **more):
    workloads = more.pop("workloads", [{"name": "only", "rows": rows, "cols": cols}])
    return Operation("op", workloads, make_inputs, reference, **more)


def read(name):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    lines = Path(f"{name}.jsonl").read_text().splitlines()
    return [json.loads(line, parse_constant=refuse) for line in lines]


def run(op, function, *, every=False, name="impl", **options):
    """The last record, or every one. Sampling is short unless `reps` and `warmup` say otherwise."""
    import jsonschema

    run_benchmark(op, name, impl_func=function, **{"reps": 6, "warmup": 1} | options)
    records = read(op.name if isinstance(op, Operation) else getattr(op, "value", op))
    jsonschema.Draft202012Validator(SCHEMA).validate(records[-1])
    return records if every else records[-1]


def set_up(
    op, function, *, dtype="float32", mutates_inputs=False, framework=TORCH, pass_="forward"
):
    request = Request(
        operation=op,
        impl_name="impl",
        tags={},
        impl=function,
        reps=None,
        warmup=1,
        device=resolve(),
        framework=framework,
        mutates_inputs=mutates_inputs,
        tolerance=None,
        pass_=pass_,
        flags=framework.read_flags(),
    )
    (wl,) = select_workloads(op, None, dtype, request.device)
    benchmark = Benchmark(request, wl, OwnFlags(framework, request.flags))
    benchmark.set_up()
    return benchmark


def checked(op, function, **options):
    benchmark = set_up(op, function, **options)
    benchmark.check()
    return benchmark


def codes(record):
    return {warning["code"] for warning in record["warnings"]}


def message(record, code):
    return " ".join(w["message"] for w in record["warnings"] if w["code"] == code)


def assert_wrong(record, reason):
    assert (record["status"], record["ok"], record["corr"]["ok"]) == ("wrong", False, False)
    assert reason in record["err"]["msg"]
    assert record["lat_ms"] is record["wall_ms"] is record["speedup"] is None
