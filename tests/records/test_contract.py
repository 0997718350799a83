"""The harness and the builder share no code, so this runs the one and reads it with the other."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import msgspec
import pytest

from site_builder.analysis.measurements import basis_of
from site_builder.model.record import Record
from site_builder.store.native_builds import NativeBuild, read_native_build
from site_builder.store.records import read_records
from site_builder.support.files import bundled
from tests import factories

SCHEMA = json.loads((bundled("harness") / "kernels_benchmark_tools/record.schema.json").read_text())
CELL = """
import torch
from kernels_benchmark_tools import Operation, run_benchmark

double = Operation(
    name="double",
    workloads=[{"name": "small", "rows": 64}],
    make_inputs=lambda wl, dtype, device: (torch.rand(wl["rows"], 64), torch.tensor(2.0)),
    reference=lambda x, by: x * by,
    parameters=[1],
    flops=lambda wl: 64 * wl["rows"],
    bytes=lambda wl, dtype: 128 * wl["rows"] * dtype.itemsize,
)

def raises(x, by):
    raise RuntimeError("no kernel")

options = {"device": "cpu", "warmup": 1}
run_benchmark(double, "honest", {"family": "torch"}, lambda x, by, n: x * by, reps=20,
              configs=[{"n": 1}], prepare=torch.clone, **options)
run_benchmark(double, "loose", None, lambda x, by: x + x, reps=2, tolerance=0.01, **options)
run_benchmark(double, "wrong", None, lambda x, by: x * float("nan"), reps=2, **options)
run_benchmark(double, "raises", None, raises, reps=2, **options)
"""
DERIVED = {"line", "json", "axes", "value", "statistic"}
OTHER_TOOLS_ONLY = {"counters", "exported_from", "rtol", "atol", "mae", "mse", "ref"}


def run_cell(code: str, folder: Path) -> subprocess.CompletedProcess:
    pytest.importorskip("torch")
    (folder / "cell.py").write_text(code)
    changes = {
        "PYTHONPATH": str(bundled("harness")),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TORCH_EXTENSIONS_DIR": str(folder / "extensions"),
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, "cell.py"]
    return subprocess.run(command, cwd=folder, env=os.environ | changes, capture_output=True)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    done = run_cell(CELL, folder)
    assert done.returncode == 1, done.stderr.decode()
    return folder / "double.jsonl"


@pytest.fixture(scope="module")
def records(written):
    found, problems = read_records(written, written.name)
    assert problems == []
    return {record.impl: record for record in found}


@pytest.mark.torch
def test_every_line_is_strict_json_that_fits_the_schema(written):
    lines = written.read_text().splitlines()
    assert len(lines) == 4
    for line in lines:
        jsonschema.validate(json.loads(line, parse_constant=pytest.fail), SCHEMA)


# Of a call's profile. This cell has no compiled code, and no kernel on a card.
COMPILED_ONLY = {
    *("breaks", "generated", "loops", "arch", "block", "grid", "occupancy"),
    *("registers", "shared_bytes", "spilled_bytes"),
}


def lost(read, data, path=""):
    """The fields that the builder reads and the harness did not write, or wrote otherwise."""
    if isinstance(read, tuple) and read and isinstance(read[0], msgspec.Struct):
        for each, item in zip(read, data, strict=True):
            yield from lost(each, item, path)
    elif isinstance(read, msgspec.Struct):
        for name in set(read.__struct_fields__) - DERIVED - OTHER_TOOLS_ONLY - COMPILED_ONLY:
            key = name.removesuffix("_")
            if key not in data:
                yield f"{path}{key}"
            elif data[key] is not None:
                yield from lost(getattr(read, name), data[key], f"{path}{key}.")
    elif json.loads(json.dumps(read)) != data:
        yield path


@pytest.mark.torch
def test_every_field_that_the_builder_reads_arrives_unchanged(records):
    for impl in ("honest", "loose"):
        assert list(lost(records[impl], records[impl].original())) == []
    honest, loose = records["honest"], records["loose"]
    empty = {name for name in Record.__struct_fields__ if not getattr(honest, name)}
    troubles = {"err", "absmax", "warnings", "out_of_memory", "baseline_out_of_memory"}
    optional = {"peak_outside_bytes", "counters", "exported_from", "model", "calls"}
    assert empty <= troubles | optional
    assert (honest.lat_ms.statistic, len(honest.lat_ms.raw_times)) == ("p50", 20)
    assert honest.speedup.value == honest.original()["speedup"]["value"]
    assert (honest.wl.axes, honest.timer, honest.env.threads) == ({"rows": 64}, "wall", 1)
    assert (loose.corr.tolerance, bool(loose.warnings[0].remedy)) == (0.01, True)


@pytest.mark.torch
def test_the_trace_that_a_record_names_is_beside_it(written, records):
    assert (written.parent / records["honest"].trace).is_file()


@pytest.mark.torch
def test_failures_arrive_with_their_reasons(records):
    wrong, raises = records["wrong"], records["raises"]
    assert (wrong.status, raises.status) == ("wrong", "error")
    assert "nan" in wrong.reason.lower()
    assert set(wrong.corr.worst[0]) >= {"output", "index", "got", "expected"}
    assert "no kernel" in raises.reason


@pytest.mark.torch
def test_all_rows_fall_in_one_cohort_with_one_baseline(records, tmp_path):
    (table,) = factories.tables_of_run(
        factories.Results(tmp_path).add("a/b"), list(records.values())
    )
    sound = [entry for entry in table.ranking.entries if entry.contends]
    assert {entry.impl for entry in sound} == {"honest", "loose"}
    assert basis_of([each for entry in sound for each in entry.measurements.values()]) == "speedup"
    assert len(table.ranking.entries) == 4


@pytest.mark.torch
@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_report_of_a_native_build_arrives_whole(tmp_path):
    (tmp_path / "k.cpp").write_text('#error "stop here"\n')
    run_cell("from kernels_benchmark_tools import load_native\nload_native('k', 'k.cpp')", tmp_path)
    path = tmp_path / "k.build.json"
    report = read_native_build(path)
    assert set(json.loads(path.read_text())) == set(NativeBuild.__struct_fields__)
    assert (report.ok, report.sources, len(report.compilers)) == (False, ("k.cpp",), 1)
    assert "stop here" in report.log


@pytest.mark.parametrize("status", ["passed", "wrong", "error", "skipped"])
def test_the_records_that_other_tests_make_up_fit_the_schema(status):
    jsonschema.validate(factories.record(status=status), SCHEMA)
    jsonschema.validate(factories.minimal(), SCHEMA)
