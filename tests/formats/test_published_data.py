"""Files that other projects really published. They are not part of this repository."""

import json

import pytest

from tests.formats.desk import SHARED, needs_shared
from tests.formats.test_export import check_schemas

pytestmark = needs_shared
RECORD = SHARED / "reference/run-record.json"


def test_a_kernelindex_record_imports_and_leaves_unchanged(desk):
    desk.run("import", RECORD)
    timing = desk.records()[0].lat_ms
    assert (timing.statistic, timing.value, timing.std, timing.p50) == ("mean", 8.28, 0.187, None)
    assert json.loads(desk.export("kernelindex"))["runs"] == [json.loads(RECORD.read_text())]


@pytest.mark.parametrize(("before", "after"), [("cuda_events", "cuda_eventz"), ("sm_90", "sm_91")])
def test_a_changed_byte_in_its_protocol_or_environment_is_refused(desk, before, after):
    desk.write("record.json", RECORD.read_text().replace(before, after))
    assert "was changed" in desk.refusal("record.json")


def test_kernelbench_exports_the_numbers_that_kernelindex_has_for_it(desk, other):
    assert desk.run("import", SHARED / "data/kernelbench").stdout.count("250 results") == 2
    exported = desk.export("kernelindex")
    bundle = json.loads(exported)
    (ours,) = [
        one["run"]["spec"]
        for one in bundle["runs"]
        if "/torch_eager/51_Gemm_Subtract" in one["run"]["spec"]["sourceNative"]["externalId"]
    ]
    theirs = json.loads(RECORD.read_text())["run"]["spec"]
    assert ours["timing"]["latencyNs"]["confidence95"] == [8243348, 8316652]
    assert (ours["timing"], ours["measurements"]) == (theirs["timing"], theirs["measurements"])
    assert (len(bundle["runs"]), len(bundle["workloads"])) == (500, 250)
    check_schemas(bundle)
    other.take("bundle.json", exported)
    assert other.export("kernelindex") == exported


def test_records_of_kernels_benchmarks_own_harness_keep_their_numbers(desk):
    path = SHARED / "data/kernels-benchmarks-activation.jsonl"
    desk.run("import", path)
    theirs = [json.loads(line) for line in path.read_text().splitlines()]
    ours = [json.loads(line) for line in desk.export("jsonl").splitlines()]
    assert [line["lat_ms"] for line in ours] == [line["lat_ms"] for line in theirs]
    assert {line["op"] for line in ours} == {"activation"}
