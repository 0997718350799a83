"""Results on the way out, and back in again."""

import json

import pytest

from tests.factories import GPU, Results, record
from tests.formats.desk import SHARED, needs_shared
from tests.formats.samples import FILES, digest, legacy, trace

NUMBERS = ("op", "impl", "workload", "status", "checked", "statistic", "latency_ms", "samples")
SIGNATURE = {
    "inputs": [
        {"name": "X", "dtype": "bfloat16", "shape": [4, 8]},
        {"name": "eps", "dtype": "float", "shape": None},
    ],
    "outputs": [{"name": "output", "dtype": "bfloat16", "shape": [4, 8]}],
}


@pytest.fixture
def full(desk):
    """Every foreign format, and runs of our own with rounds, a wrong row and odd names."""
    for name, content in FILES.items():
        desk.take(name, content)
    ours = Results(desk.store.root)
    for p50 in (1.0, 1.5):
        ours.add("act/eager", [record(p50=p50, signature=SIGNATURE, run=str(p50))])
    odd = record("Fúsed (v2)", "9 × 9", gpu="Example GPU", wl={"Rows": 4, "mode": "a", "on": True})
    failed = [record("Fúsed (v2)", s, gpu="Example GPU", status=s) for s in ("wrong", "error")]
    ours.add("act/fused", [odd, *failed], machine=GPU)
    for run in ours.runs:
        desk.store.mark_imported(run.id)
    return desk


def manifests_of(bundle):
    yield from (*bundle["operations"], *bundle["workloads"])
    yield from (one["manifest"] for one in bundle["implementations"])
    yield from (manifest for one in bundle["runs"] for manifest in one.values())


def numbers(desk):
    """KernelIndex holds whole nanoseconds."""
    rows = (row | {"latency_ms": f"{float(row['latency_ms'] or 0):.6f}"} for row in desk.table())
    return sorted([row[column] for column in NUMBERS] for row in rows)


@pytest.mark.parametrize("kind", ["jsonl", "kernelindex"])
def test_export_import_and_export_again_gives_the_same_bytes(full, other, kind):
    first = full.export(kind)
    other.take("exported", first)
    assert other.export(kind) == first
    assert numbers(other) == numbers(full)
    assert len(numbers(full)) == 17


@pytest.mark.parametrize("kind", ["jsonl", "kernelindex"])
def test_importing_ones_own_export_adds_nothing(full, kind):
    assert " 0 new runs" in full.take("exported", full.export(kind))


def test_rounds_leave_as_one_figure_and_as_all_their_records(full):
    (row,) = (row for row in full.table() if (row["impl"], row["workload"]) == ("eager", "small"))
    assert float(row["latency_ms"]) == float(row["p50_ms"]) == pytest.approx(1.5**0.5)
    assert (row["samples"], row["verdict"], row["match"]) == ("82", "inconclusive", "")
    lines = map(json.loads, full.export("jsonl").splitlines())
    rounds = [line for line in lines if line["exported_from"]["page"] == "act/eager"]
    assert [line["lat_ms"]["p50"] for line in rounds] == [1.0, 1.5]


def test_credit_travels_through_an_export(full, other):
    other.take("exported.jsonl", full.export("jsonl"))
    credits = [{row["credit"] for row in one.table()} for one in (full, other)]
    assert credits[0] == credits[1] >= {"Example Lab"}


def test_every_digest_in_a_bundle_leads_to_a_manifest_in_it(full):
    bundle = json.loads(full.export("kernelindex"))
    kinds = {digest(manifest): manifest["kind"] for manifest in manifests_of(bundle)}
    for one in bundle["runs"]:
        spec = one["run"]["spec"]
        assert spec["protocolDigest"] == digest(one["protocol"])
        assert spec["environmentDigest"] == digest(one["environment"])
        assert kinds[spec["workloadDigest"]] == "WorkloadCase"
        assert kinds[spec["implementationDigest"]] == "ImplementationRevision"
    assert {kinds[one["spec"]["operationSpecDigest"]] for one in bundle["workloads"]} == {
        "OperationSpec"
    }
    workload = next(one for one in bundle["workloads"] if one["metadata"].get("title") == "small")
    assert workload["spec"]["tensors"] == {"x": {"shape": [4, 8], "dtype": "bf16"}}


@needs_shared
def test_manifests_are_valid_against_kernelindexs_schemas(full):
    check_schemas(json.loads(full.export("kernelindex")))


def check_schemas(bundle):
    jsonschema = pytest.importorskip("jsonschema")
    schemas = [json.loads(p.read_text()) for p in (SHARED / "data/kernelindex").glob("*.json")]
    validators = {schema["title"]: jsonschema.Draft202012Validator(schema) for schema in schemas}
    distinct = {json.dumps(manifest): manifest for manifest in manifests_of(bundle)}
    for manifest in distinct.values():
        validators[manifest["kind"]].validate(manifest)
    assert {manifest["kind"] for manifest in distinct.values()} == set(validators)


def test_a_wrong_result_leaves_marked_and_without_its_time(desk):
    desk.take("relu.jsonl", [legacy(p50=0.125, ok=False)])
    line = json.loads(desk.export("jsonl"))
    assert (line["status"], line["ok"], line["lat_ms"]) == ("wrong", False, None)
    spec = json.loads(desk.export("kernelindex"))["runs"][0]["run"]["spec"]
    assert spec["status"] == "incorrect_numerical"
    assert "timing" not in spec
    assert b"0.125" not in desk.export("csv")


def test_outdated_results_and_failed_cells_are_left_out_and_named(desk):
    desk.take("traces.jsonl", [trace()])
    ours = Results(desk.store.root)
    ours.add("edited", [record("edited")])
    desk.write("cells/edited.py", "# /// script\n# dependencies = []\n# ///\nprint('new')\n")
    desk.store.mark_imported(ours.add("crashed", [record("crashed")], outcome="failed").id)
    passed = ours.add("racy", [record("racy")])
    desk.store.mark_imported(ours.add("racy", outcome="wrong", duration=0, follows=(passed.id,)).id)
    said = desk.run("export", "--format", "jsonl")
    assert [json.loads(line)["impl"] for line in said.stdout.splitlines()] == ["tiled"]
    assert "Left out racy on Example CPU, 8 cores: its cell failed" in said.stderr
    assert "Left out edited on Example CPU, 8 cores: it is outdated" in said.stderr
    assert "Left out crashed on Example CPU, 8 cores: its cell failed" in said.stderr


def test_a_noisy_result_leaves_with_its_warning(desk):
    noisy = record(warnings=[{"code": "spread", "message": "The IQR is 46% of the p50."}])
    desk.take("activation.jsonl", [noisy])
    assert all(b"The IQR is 46%" in desk.export(kind) for kind in ("jsonl", "csv", "kernelindex"))


def test_a_damaged_run_is_named_and_does_not_leave(desk):
    desk.take("traces.jsonl", [trace(), trace(solution="other")])
    run = desk.runs()[0]
    desk.store.path(run, run.results[0]).write_text("{}")
    said = desk.run("export", "--format", "jsonl")
    assert (len(said.stdout.splitlines()), run.id in said.stderr) == (1, True)


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\tx", "＝1"])
def test_a_name_that_starts_like_a_formula_is_text(desk, name):
    desk.take("relu.jsonl", [legacy(impl=name, workload='a,"b"\nc é')])
    (row,) = desk.table()
    assert (row["impl"], row["workload"], row["p50_ms"]) == (f"'{name}", 'a,"b"\nc é', "0.5")
    assert desk.export("csv").startswith(b"\xef\xbb\xbfop,")


def test_the_file_is_written_only_when_there_is_something_to_write(desk):
    desk.write("cells/_empty.py", "")
    desk.write("out/all.csv", "kept")
    assert "no results" in desk.run("export", "--format=csv", "-o", "out/all.csv", status=1).stderr
    assert (desk.root / "out/all.csv").read_text() == "kept"
    desk.take("traces.jsonl", [trace()])
    desk.run("export", "--format=csv", "-o", "out/all.csv")
    assert (desk.root / "out/all.csv").read_bytes() == desk.export("csv")
    desk.run("export", "--format=csv", "-o", "out/all.csv/below", status=2)
    desk.run("export", "--format=csv", "-o", "results/runs/all.csv", status=2)
