"""Other tools' benchmarks that share a name, and figures that mean more than one thing."""

import json

import pytest

from tests.formats.reports import (
    aggregate,
    google,
    nvbench_run,
    pytest_run,
    repetition,
    state,
)


def shown(desk, *columns):
    rows = desk.table()
    return sorted(
        (*(row[c] for c in columns), round(float(row["latency_ms"] or 0), 6)) for row in rows
    )


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        (None, [("cpu.test_ops", "pytest", 1), ("gpu.test_ops", "pytest", 9)]),
        ("mm", [("mm", "cpu/test_ops.py::test_mm", 1), ("mm", "gpu/test_ops.py::test_mm", 9)]),
    ],
)
def test_one_test_name_in_two_modules(desk, group, expected):
    tests = [
        (f"{at}/test_ops.py::test_mm", ms, {"group": group}) for at, ms in (("cpu", 1), ("gpu", 9))
    ]
    desk.take("p.json", pytest_run(*tests))
    assert shown(desk, "op", "impl") == expected


def test_only_the_same_modules_test_continues_a_history(desk):
    for day, (module, ms) in enumerate([("a", 1), ("b", 9), ("a", 2)], 1):
        test = (f"test_{module}.py::test_mm", ms, {"group": "mm"})
        desk.take("p.json", pytest_run(test, date=f"2026-01-0{day}"))
    assert shown(desk, "impl") == [("test_mm", 2), ("test_mm", 9)]


@pytest.mark.parametrize("group", [8, 0, 0.5, [1, 2]])
def test_a_group_need_not_be_text(desk, group):
    desk.take("p.json", pytest_run(("t.py::test_a", 1, {"group": group})))
    assert shown(desk, "op", "impl") == [(str(group), "test_a", 1)]


@pytest.mark.parametrize(
    ("key", "values", "group", "op"),
    [
        ("provider", ("a", "b"), None, "t.test_mm"),
        ("provider", ("a", "b"), "mm", "mm"),
        ("impl", [f"UNSERIALIZABLE[<function {name} at 0x7f10>]" for name in "ab"], "mm", "mm"),
    ],
)
def test_providers_are_rivals_on_the_other_parameters(desk, key, values, group, op):
    tests = [
        (f"t.py::test_mm[case{n}{ms}]", n * ms, {"group": group, "params": {key: value, "n": n}})
        for value, ms in zip(values, (1, 9), strict=True)
        for n in (1, 2)
    ]
    desk.take("p.json", pytest_run(*tests))
    expected = [("a", "n=1", 1), ("a", "n=2", 2), ("b", "n=1", 9), ("b", "n=2", 18)]
    assert shown(desk, "impl", "workload") == expected
    desk.run("build", "--no-run")
    (table,) = json.loads((desk.root / f"output/_ops/{op}.json").read_text())["tables"]
    assert [entry["impl"] for entry in table["entries"]] == ["a", "b"]


def test_two_tests_of_a_group_keep_their_providers_apart(desk):
    fields = {"group": "mm", "params": {"provider": "x"}}
    desk.take("p.json", pytest_run(("t.py::test_a[x]", 1, fields), ("t.py::test_b[x]", 9, fields)))
    assert shown(desk, "impl") == [("test_a[x]", 1), ("test_b[x]", 9)]


def test_a_processs_time_is_not_called_the_wall_clock(desk):
    desk.take("p.json", pytest_run(("t.py::test_a", 1, {"options": {"timer": "process_time"}})))
    assert shown(desk, "timer") == [("process_time", 1)]


@pytest.mark.parametrize(
    "rows",
    [
        [repetition("a", 9000, family_index=1.0), repetition("a", 1000, family_index=0)],
        [repetition("a", t, per_family_instance_index=t) for t in (1000, 9000)],
        [repetition("a", t, repetition_index=n) for t in (1000, 9000) for n in (0, 1)],
        [aggregate("a", "mean", t) for t in (1000, 9000)],
        [row for t in (1000, 9000) for row in (repetition("a", t), aggregate("a", "mean", t))],
    ],
)
def test_a_name_that_was_registered_twice(desk, rows):
    desk.take("g.json", google(*rows))
    assert shown(desk, "workload") == [("a", 1), ("a #2", 9)]


@pytest.mark.parametrize(
    ("version", "ms"),
    [(None, 8), ("v1.8.5", 8), ("v1.8.5-3-gabc", 8), ("v1.8.5-12-ga008", 1), ("1.10.0", 1)],
)
def test_a_threaded_time_has_one_meaning_in_every_version(desk, version, ms):
    rows = repetition("a/threads:8", 1000, threads=8), repetition("b/threads:8", 1000, threads=1)
    desk.take("g.json", google(*rows, library_version=version))
    assert shown(desk, "workload", "warnings") == [("a/threads:8", "", ms), ("b/threads:8", "", 1)]


def test_a_threaded_time_of_an_unknown_version_is_in_doubt(desk):
    desk.take("g.json", google(repetition("a/threads:8", 1, threads=8), library_version="v0.0.0"))
    assert "divided by the threads" in desk.table()[0]["warnings"]


@pytest.mark.parametrize("name", ["threads", "real_time", "name", "skipped", "big_o", "rms"])
def test_a_counter_may_have_any_name(desk, name):
    text = json.dumps(google(repetition("a", 1000, threads=1, LAST=3.0)))
    desk.take("g.json", text.replace("LAST", name))
    assert shown(desk, "workload") == [("a", 1)]
    assert [v for k, v in desk.records()[0].counters.items() if k.startswith(name)] == [3]


def test_a_manual_time_is_labelled_so_and_one_repetition_has_no_interval(desk):
    desk.take("g.json", google(repetition("a", 122), repetition("a/manual_time", 5)))
    assert shown(desk, "timer", "ci95_low_ms") == [("manual", "", 0.005), ("wall", "", 0.122)]
    desk.run("build", "--no-run")
    pages = [path.read_text() for path in (desk.root / "output").rglob("*.html")]
    assert any("host clock, manual" in page for page in pages)
    assert ">manual<" in (desk.root / "output/_ops/copies.html").read_text()
    assert not any("122–122" in page for page in pages)


def test_two_reports_of_one_second_do_not_hide_each_other(desk):
    for time in (1000, 9000):
        desk.take(f"{time}/g.json", google(repetition("a", time)))
    assert shown(desk) == [(1,), (9,)]


def test_two_cards_of_one_model_get_a_table_each(desk):
    desk.take("n.json", nvbench_run("p", ("copy", state(1), state(9, device=1))))
    assert shown(desk, "cohort") == [("nvbench", 1), ("nvbench, device 1", 9)]


def test_one_nvbench_name_twice(desk):
    desk.take("n.json", nvbench_run("p", ("copy", state(1)), ("copy", state(9))))
    assert shown(desk, "workload") == [("default", 1), ("default #2", 9)]


def test_a_state_that_used_no_card_is_under_none(desk):
    skipped = {"name": "Device=0 N=1", "device": 0, "is_skipped": True}
    on_cpu = ("host", state(1, source="cpu_only/time/cpu"), skipped)
    desk.take("n.json", nvbench_run("p", on_cpu, ("copy", state(9))))
    found = sorted((r.op, r.env.backend, r.env.gpu) for r in desk.records())
    assert found == [("p.copy", "cuda", "NVIDIA X200"), *[("p.host", "cpu", "")] * 2]
    assert sorted(len(run.machine.gpus) for run in desk.runs()) == [0, 1]


def test_two_programs_benchmarks_of_one_name_are_two_operations(desk):
    for program in ("cub.sum.base", "scan"):
        desk.take(f"{program}.json", nvbench_run(program, ("base", state(1))))
    assert shown(desk, "op") == [("cub.sum.base", 1), ("scan.base", 1)]
