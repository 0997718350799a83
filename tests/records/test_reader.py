import codecs
import json
import math

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from site_builder import limits
from site_builder.analysis.matches import Matches
from site_builder.analysis.reproduction import agreement
from site_builder.render.charts.rows import samples_chart, speedup_chart
from site_builder.report.reproduction import agreement_text
from site_builder.store.native_builds import read_native_build
from site_builder.store.record_fields import parse_record
from site_builder.store.records import read_records
from tests.factories import Results, jsonl, minimal, record, tables_of_run

# The form that kernels-benchmarks writes: no schema, operation or status, and a timing even for
# a wrong result.
THEIRS = {
    "ts": "2026-01-01T00:00:00Z",
    "run": "abc",
    "impl": "eager",
    "tags": {},
    "wl": {"name": "cpu_T8", "num_tokens": 8, "dtype": "float32", "device": "cpu", "seed": 0},
    "env": {"torch": "2.13.0+cpu", "cuda": "", "gpu": "", "sm": "", "py": "3.11.7", "plat": "x"},
    "lat_ms": {"p10": 0.1, "p50": 0.2, "p90": 0.3, "mean": 0.25, "raw_times": [0.1, 0.2, 0.3]},
    "compile_ms": 0.5,
    "peak_bytes": None,
    "ok": True,
    "absmax": 0.0,
    "corr": {"ok": True, "rtol": 0.001, "atol": 0.001, "absmax": 0.0, "ref": "swiglu_fp32"},
    "err": None,
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("records") / "activation.jsonl"

    def read(*content):
        path.write_bytes(content[0] if isinstance(content[0], bytes) else jsonl(content))
        return read_records(path, "activation.jsonl")

    return read


def test_a_minimal_record_is_enough_and_takes_its_operation_from_the_file(read):
    (found,), problems = read(minimal("mine", "wide", 0.5))
    assert (found.op, found.impl, found.wl.name) == ("activation", "mine", "wide")
    assert (found.status, found.lat_ms.value, found.lat_ms.statistic) == ("passed", 0.5, "p50")
    assert problems == []


def test_kernels_benchmarks_records_are_read_with_their_axes(read):
    (found,), problems = read(THEIRS)
    assert (found.lat_ms.value, found.wl.axes, problems) == (0.2, {"num_tokens": 8}, [])
    assert found.original() == THEIRS


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"ok": False}, "wrong"),
        ({"corr": {"ok": False}}, "wrong"),
        ({"ok": False, "status": "passed"}, "wrong"),
        ({"ok": False, "status": "wrong", "err": {"type": "WrongResult", "msg": "NaN"}}, "wrong"),
        ({"ok": False, "lat_ms": None, "corr": {}, "err": {"type": "OSError", "msg": ""}}, "error"),
        ({"err": "it broke"}, "error"),
        ({"ok": False, "status": "skipped"}, "skipped"),
        ({"ok": False, "tags": "not a table", "env": 3}, "wrong"),
    ],
)
def test_any_sign_of_failure_decides_the_status_and_removes_the_timing(read, changes, status):
    (found,), _ = read(THEIRS | {"speedup": {"value": 9.0}} | changes)
    assert (found.status, found.lat_ms, found.speedup) == (status, None, None)
    assert found.reason


@pytest.mark.parametrize("p50", [0, -1.0, math.nan, math.inf, 1e300, "0.2", True, None])
def test_an_impossible_latency_is_an_error(read, p50):
    (found,), _ = read(minimal(p50=p50))
    assert (found.status, found.lat_ms) == ("error", None)
    assert "lat_ms.p50" in found.reason


def test_a_mean_never_becomes_a_p50(read):
    (found,), _ = read(minimal() | {"lat_ms": {"mean": 8.28, "std": 0.1}})
    assert (found.lat_ms.value, found.lat_ms.statistic, found.lat_ms.p50) == (8.28, "mean", None)


def test_impossible_samples_and_intervals_are_left_out(read):
    timing = {"p50": 1.0, "min": -1, "ci95": [2, 3], "raw_times": [1.0, 0, -1, math.nan, 1.1]}
    (found,), _ = read(minimal() | {"lat_ms": timing})
    assert (found.lat_ms.raw_times, found.lat_ms.ci95, found.lat_ms.min) == ((1.0, 1.1), None, None)


def test_bare_nan_is_read_and_exported_as_null(read):
    (found,), problems = read(THEIRS | {"ok": False, "absmax": math.nan, "tags": {"x": "NaN"}})
    assert (found.status, problems) == ("wrong", [])
    assert (found.original()["absmax"], found.original()["tags"]) == (None, {"x": "NaN"})


def test_a_count_may_be_written_with_a_point(read):
    (found,), problems = read(minimal() | {"env": {"threads": 2.0}})
    assert (found.env.threads, problems) == (2, [])


def test_a_field_of_the_wrong_type_costs_only_itself(read):
    (found,), (problem,) = read(minimal() | {"env": {"threads": "two", "torch": 2.13}})
    assert (found.status, found.env.threads, found.env.torch) == ("passed", None, "2.13")
    assert (problem.error, problem.line) == (False, 1)
    assert "env.threads" in problem.message


CLEAN = jsonl([minimal("café"), minimal("b")]).replace(b"\\u00e9", "é".encode())


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CLEAN,
        b"".join(codecs.BOM_UTF8 + line for line in CLEAN.splitlines(keepends=True)),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", b"  \n\n \t\n"),
        CLEAN.rstrip(),
        CLEAN.decode().encode("utf-16"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, saved):
    found, problems = read(saved)
    assert ([each.impl for each in found], problems) == (["café", "b"], [])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"impl": "cut", "wl": {"na', "cut short"),
        (b"[1, 2]", "not an object"),
        (b'{"impl": "caf\xe9", "wl": {"name": "w"}, "ok": true}', "UTF-8"),
        (b'{"impl": "\\ud800", "wl": {"name": "w"}, "ok": true}', "UTF-8"),
        (b'{"impl": "x", "wl": {"name": "w"}, "ok": "false"}', "`ok`"),
        (b'{"impl": "x", "wl": {}, "ok": true}', "`wl.name`"),
        (b'{"wl": {"name": "w"}, "ok": true}', "`impl`"),
        (b'{"tags": ' + b"[" * 50 + b"]" * 50 + b"}", "nested"),
        (b"[" * 100_000, "not JSON"),
        (b'{"schema": "kernels-benchmark/2"}', "kernels-benchmark/2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_reported_by_number_and_the_rest_are_read(read, line, cause):
    found, (problem,) = read(CLEAN + b"\n" + line + b"\n" + CLEAN)
    assert (len(found), problem.line, problem.error) == (4, 4, True)
    assert cause in problem.message
    assert problem.remedy


def test_utf_16_that_ends_within_a_character_loses_only_its_last_line(read):
    found, (problem,) = read(CLEAN.decode().encode("utf-16")[:-21])
    assert (len(found), problem.line) == (1, 2)


def test_a_file_whose_only_record_is_cut_is_reported(read):
    found, (problem,) = read(jsonl([record()])[:300])
    assert (found, problem.line) == ([], 1)


@pytest.mark.parametrize(
    "content",
    [b"", b'{"step": 1, "loss": 0.5}\nnot json\n', b'{"words": ["impl", "wl"]}\n', b"\xff\x00\x01"],
)
def test_a_file_of_another_kind_is_no_problem(read, content):
    assert read(content) == ([], [])


def test_many_bad_lines_are_counted_rather_than_listed(read):
    _, problems = read(CLEAN + b"x\n" * 1000)
    assert (len(problems), problems[-1].message) == (21, "980 more lines were not read.")


def test_the_limit_refuses_records_but_not_other_files(read, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_FILE_BYTES", 50)
    found, (problem,) = read(CLEAN)
    assert not found
    assert "over the limit" in problem.message
    assert read(b'{"step": 1}\n' * 10) == ([], [])


def test_a_build_report_is_read_and_a_namesake_is_not(tmp_path):
    path = tmp_path / "fused.build.json"
    fields = {"name": "fused", "ok": True, "compilers": {"c++": "g++ 12.2"}}
    path.write_text(json.dumps({"schema": "kernels-benchmark-build/1", **fields}))
    assert read_native_build(path).compilers == {"c++": "g++ 12.2"}
    for other in (json.dumps(fields), "{", "[]"):
        path.write_text(other)
        assert read_native_build(path) is None


def places(value, path=()):
    yield path
    if isinstance(value, dict):
        for key, child in value.items():
            yield from places(child, (*path, key))


EXTREMES = st.sampled_from([0, -1, 1e-320, 1e-9, 3e12, 1e308, 10**30, 10**400, [1e-9, 3e12]])
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5) | EXTREMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Results(tmp_path_factory.mktemp("results")).add("a/b")


@settings(max_examples=500)
@given(st.lists(st.tuples(st.sampled_from(list(places(record()))[1:]), VALUES), max_size=4))
def test_no_value_in_any_field_breaks_reading_or_what_follows(read, run, edits):
    data = record()
    for path, value in sorted(edits, key=lambda edit: -len(edit[0])):
        parent = data
        for key in path[:-1]:
            parent = parent[key]
        parent[path[-1]] = value
    found, problems = read(record("other"), data)
    assert len(found) + sum(problem.error for problem in problems) == 2
    for each in found:
        assert (each.lat_ms is not None) == (each.status == "passed")
        json.dumps(each.original(), allow_nan=False)
    for table in tables_of_run(run, found):
        for result in (
            r for entry in table.ranking.entries for r in entry.measurements.values() if r.time
        ):
            assert 0 < result.time.low <= result.time.value <= result.time.high < math.inf
        specs = (speedup_chart(table), samples_chart(table, table.ranking.entries[0]))
        assert all(spec.height > 0 for spec in specs if spec)
    repeat = msgspec.structs.replace(run, id="other")
    assert "Verdict" in agreement_text(
        agreement(run, repeat, {run.id: found, repeat.id: found}, Matches())
    )


@settings(max_examples=300)
@given(st.binary(max_size=60), st.integers(0, len(CLEAN)))
def test_damage_to_one_part_of_a_file_spares_the_other_lines(read, noise, cut):
    found, problems = read(CLEAN + CLEAN[:cut] + noise + b"\n" + CLEAN)
    assert [each.impl for each in found[:2] + found[-2:]] == ["café", "b"] * 2
    assert all(problem.line is None or problem.line > 2 for problem in problems)


@pytest.mark.parametrize(
    ("kind", "reason"), [("WrongResult", "it is off"), ("KeyError", "KeyError: it is off")]
)
def test_a_reason_names_the_exception_unless_that_only_says_wrong(kind, reason):
    data = {
        "impl": "a",
        "wl": {"name": "w"},
        "ok": False,
        "err": {"type": kind, "msg": "it is off"},
    }
    assert parse_record(data, b"", 1, "op")[0].reason == reason
