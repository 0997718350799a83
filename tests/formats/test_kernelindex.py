"""KernelIndex manifests: digests on the way in and on the way out."""

import io
import json

import pytest
from ruamel.yaml import YAML

from site_builder.formats.importers.yaml_documents import yaml_documents
from tests.formats.samples import bundle, digest, manifests


def as_yaml(*documents):
    """As version 1.1, which quotes `no`, and says its version above each document."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.version, yaml.explicit_end = (1, 1), True
    yaml.dump_all(documents, text)
    return text.getvalue()


def test_a_bundle_gives_its_names_credit_and_numbers(desk):
    desk.take("bundle.json", bundle())
    (run,), (record,) = desk.runs(), desk.records()
    assert (record.op, record.impl, record.wl.name) == ("norm", "tiled", "rows-8")
    assert (record.lat_ms.p50, record.lat_ms.mean, record.lat_ms.reps) == (0.009, 0.0095, 50)
    assert (run.origin.credit, run.origin.license) == ("Example Lab", "MIT")
    assert (run.started, run.machine.label) == ("2026-02-04T10:00:00.000000Z", "NVIDIA X200")


@pytest.mark.parametrize(
    ("theirs", "ours", "value"),
    [("mean", "mean", 0.0095), ("minimum", "min", 0.008), ("p95", "time", 0.012)],
)
def test_the_primary_statistic_leads_though_a_median_is_given(desk, theirs, ours, value):
    desk.take("bundle.json", bundle(statistic=theirs))
    timing = desk.records()[0].lat_ms
    assert (timing.statistic, timing.value) == (ours, value)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("incorrect_shape", "wrong"), ("suspected_reward_hack", "error"), ("revoked", "error")],
)
def test_a_run_that_did_not_pass_keeps_no_time_in_or_out(desk, theirs, ours):
    desk.take("bundle.json", bundle(status=theirs))
    assert [(row["status"], row["latency_ms"]) for row in desk.table()] == [(ours, "")]
    assert json.loads(desk.export("kernelindex"))["runs"][0]["run"]["spec"]["status"] == theirs


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ('"events"', '"evenus"', "protocol"),
        ('"NVIDIA X200"', '"NVIDIA X300"', "environment"),
        ('"rows": 8', '"rows": 9', "WorkloadCase"),
        ('"triton"', '"tritom"', "ImplementationRevision"),
        ('"family": "norm"', '"family": "form"', "OperationSpec"),
        ('"OperationSpec"', '"OPERATIONSPEC"', "OPERATIONSPEC"),
    ],
)
def test_a_changed_byte_in_any_spec_is_refused(desk, before, after, named):
    text = json.dumps(bundle())
    assert text.count(before) == 1
    message = desk.refusal(desk.write("bundle.json", text.replace(before, after)))
    assert named in message
    assert "was changed" in message


def test_a_sound_copy_elsewhere_does_not_excuse_a_changed_one(desk):
    desk.write("good.json", manifests()["protocol"])
    desk.write("bad.json", json.dumps(bundle()).replace('"events"', '"evenus"'))
    assert "runs[0].protocol" in desk.refusal("good.json", "bad.json")


def test_metadata_is_outside_the_digest(desk):
    edited = bundle()
    edited["runs"][0]["protocol"]["metadata"]["title"] = "Renamed"
    assert "1 new run" in desk.take("bundle.json", edited)


def test_yaml_is_read_by_the_core_schema_and_made_canonical(desk):
    desk.take("bundle.json", bundle())
    text = as_yaml(*manifests().values())
    for before, after in {
        "'no'": "no",
        "'2026-02-04T10:00:00Z'": "2026-02-04T10:00:00Z",
        "1.0e-06": "1e-6",
        "warmupDuration: 2500": "warmupDuration: 2.5 µs",
        "median: 9000": "median: 0.009 ms",
        "[bf16, fp16]": "[fp16, bf16, fp16]",
    }.items():
        assert before in text
        text = text.replace(before, after)
    assert "0 new runs, 1 already" in desk.take("all.yaml", text)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((text, text) for text in ("2024_01", "1_0.5", "0b11", "-0x1", "2026-01-01", "=", "<<")),
        ("010", 10),
        ("0o10", 8),
        ("0x10", 16),
        (".5e3", 500.0),
        ("'.5e3'", ".5e3"),
        ("{<<: {a: 1}, 2: on}", {"<<": {"a": 1}, "2": "on"}),
    ],
)
def test_yaml_has_no_types_beyond_the_core_schema(written, value):
    assert list(yaml_documents(f"key: {written}", "m.yaml")) == [(1, {"key": value})]


def test_manifests_in_separate_files_find_each_other(desk):
    names = [desk.write(f"m/{key}.yaml", as_yaml(one)) for key, one in manifests().items()]
    assert "in the same command" in desk.refusal("m/run.yaml")
    assert "holds no BenchmarkRun" in desk.refusal("m/protocol.yaml")
    assert "1 new run" in desk.run("import", *reversed(names)).stdout
    assert desk.records()[0].impl == "tiled"


ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(20)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("kind: a\nkind: b\n", "m.yaml:2: Bad YAML: the key 'kind' appears twice"),
        ("kind: !!python/object/apply:os.getcwd []\n", "Bad YAML"),
        ("kind: !!bool perhaps\n", "Bad YAML"),
        ("kind: !!binary aGk=\n", "Bad YAML"),
        ("%YAML 1.9\n---\nkind: a\n", "m.yaml"),
        ("kind: [unclosed\n", "Bad YAML"),
        ("&loop [*loop]\n", "nested too deeply"),
        (ALIASES + "z: {k: *a20, k: *a20}\n", "the key 'k' appears twice"),
        (ALIASES, "aliases expand too far"),
        (json.dumps(bundle()).replace("9000", '"0.5 ns"'), "whole number of nanoseconds"),
        (json.dumps(bundle()).replace("v1alpha1", "v2"), "Upgrade site-builder"),
        (json.dumps(bundle() | {"runs": [*bundle()["runs"], {"rnu": {}}]}), "runs[1]"),
        (json.dumps(bundle()).replace("BenchmarkRun", "Benchmarkrun"), "kind is `Benchmarkrun`"),
    ],
    ids=lambda text: text[:20],
)
def test_unsound_manifests_are_refused(desk, text, words):
    assert words in desk.refusal(desk.write("m.yaml", text))


def test_imported_manifests_leave_with_the_digests_that_they_came_with(desk):
    desk.take("bundle.json", bundle())
    exported = json.loads(desk.export("kernelindex"))
    assert exported == bundle() | {"projects": []}
    assert digest(exported["runs"][0]["run"]) == digest(manifests()["run"])
