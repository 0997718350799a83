"""What other benchmarking tools' reports become, when they are imported."""

import json

import pytest

from tests.formats.reports import LIGER, aggregate, google, nvbench, pytest_report, repetition


def by_workload(desk):
    return {(record.impl, record.label): record for record in desk.records()}


def test_google_benchmark_keeps_units_repetitions_counters_and_errors(desk):
    rows = [
        *(repetition("copy/64/threads:2", t, items=10 * t, label="<b>") for t in (1, 2, 6)),
        *(aggregate("copy/64/threads:2", kind, 99) for kind in ("mean", "stddev", "cv")),
        aggregate("summed", "mean", 5),
        aggregate("summed", "stddev", 0.5),
        {"name": "copy_BigO", "big_o": "N", "real_coefficient": 4.2},
        repetition("slow", 2, time_unit="s"),
        repetition("broken", 0, error_occurred=True, error_message="No disk."),
        repetition("spared", 0, skipped=True, skip_message="No card."),
        repetition("removed", 0),
    ]
    assert "6 results" in desk.take("before.json", google(*rows))
    copy, summed, slow, broken, spared, removed = desk.records()
    assert (copy.op, copy.impl, copy.corr.ok) == ("copies", "before", None)
    assert copy.wl.axes == {"benchmark": "copy", "arg0": 64, "threads": 2}
    assert (copy.lat_ms.statistic, copy.lat_ms.reps, copy.lat_ms.p50) == ("mean", 3, None)
    assert (copy.lat_ms.value, *copy.lat_ms.raw_times) == pytest.approx((3e-3, 1e-3, 2e-3, 6e-3))
    assert copy.counters == {"CPU time (us)": 1, "iterations": 1000, "items": 30, "label": "<b>"}
    assert (summed.lat_ms.value, summed.lat_ms.std, summed.lat_ms.reps) == (5e-3, 5e-4, 3)
    assert slow.lat_ms.value == 2000
    assert [each.status for each in (broken, spared, removed)] == ["error", "skipped", "error"]
    assert (broken.err.msg, copy.ts) == ("No disk.", "2026-01-02T02:04:05.000000Z")
    desk.run("build", "--no-run", status=None)
    page = (desk.root / "output/imported/google-benchmark/copies/before.html").read_text()
    assert "not checked" in page and "&lt;b&gt;" in page and "CPU time (us)" in page
    assert not any(b"a-private-host" in data for data in desk.files().values())


def test_three_repetitions_get_the_interval_of_three(desk):
    desk.take("a.json", google(*(repetition("copy", time) for time in (99, 100, 101))))
    desk.run("build", "--no-run")
    (table,) = json.loads((desk.root / "output/_ops/copies.json").read_text())["tables"]
    low, high = table["entries"][0]["workloads"][0]["time_ms"]["ci95"]
    assert (low, high) == pytest.approx((0.1 / 1.02484, 0.102484), rel=1e-4)


def test_aggregates_of_an_old_google_benchmark_are_no_benchmarks(desk):
    times = {"copy": 4, "copy_mean": 4, "copy_stddev": 1}
    desk.take("old.json", google(*({"name": n, "real_time": t} for n, t in times.items())))
    assert [(each.wl.name, each.lat_ms.value) for each in desk.records()] == [("copy", 4e-6)]


def test_two_hosts_are_never_in_one_table(desk):
    desk.take("a.json", google(host="one"))
    desk.take("b.json", google(host="two"))
    assert len({record.op_digest for record in desk.records()}) == 2


def test_only_a_pytest_groups_tests_are_rivals(desk):
    desk.take("0001_abc.json", pytest_report())
    found = {(r.op, r.impl, r.wl.name, r.lat_ms.p50, r.lat_ms.reps) for r in desk.records()}
    assert found == {
        ("sums", "test_sum", "8", 2, 40),
        ("sums", "test_loop", "8", 2, 40),
        ("test_it", "pytest", "test_alone", 2, 40),
    }


def test_nvbench_gives_the_cards_time(desk):
    desk.take("main.json", nvbench())
    timed, skipped = desk.records()
    assert (timed.op, timed.wl.name, timed.wl.axes) == ("copy", "N=2^6", {"N": 64})
    assert (timed.lat_ms.mean, timed.lat_ms.std, timed.lat_ms.reps) == (2, 0.02, 100)
    assert timed.counters["cold/bw/global/bytes_per_second (B/s)"] == 8e10
    assert (timed.env.gpu, timed.timer, skipped.reason) == (
        "NVIDIA X200",
        "events",
        "Skipped: Too small.",
    )


def test_liger_joins_time_and_memory_in_each_pass(desk):
    assert "5 results" in desk.take("all.csv", LIGER)
    found = by_workload(desk)
    full = found["liger", "T=1024, full pass"]
    assert (full.lat_ms.p50, full.peak_bytes, full.wl.dtype) == (0.5, 2.5 * 2**20, "bfloat16")
    assert (full.wl.axes, full.counters) == (
        {"H": 8, "T": 1024},
        {"p20 (ms)": 0.25, "p80 (ms)": 0.75},
    )
    assert found["liger", "T=1024"].peak_bytes is None
    assert found["torch", "T=2048, full pass"].status == "skipped"
    assert found["liger", "T=4096, full pass"].counters == {"peak memory (B)": 8 * 2**20}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.json", json.dumps(google(), indent=1)[:-20], "g.json:16: It is cut short"),
        ("g.json", google(repetition("a", 1), repetition("b", -1)), "`benchmarks[1]`: Expected"),
        ("g.json", google(repetition("a", 1, time_unit="h")), "'h' - at `time_unit`"),
        ("g.json", google(date="last week"), "`context`: 'last week' is not a time"),
        ("p.json", pytest_report(median=5), "`benchmarks[0]`: `stats.median` does not lie between"),
        ("n.json", nvbench(mean="fast"), "`benchmarks[0].states[0]`: 'fast' is not a number"),
        ("n.json", nvbench(device=3), "its `device`, 3, is not among"),
        ("l.csv", LIGER.replace("1.5,", "x,"), "l.csv:3: Bad record: `y_value_50` is 'x'"),
        ("l.csv", LIGER.replace("MB", "Mb"), "l.csv:6: Bad record: `metric_unit` is 'Mb'"),
        ("l.csv", LIGER[:-40], "l.csv:7: Bad record: Object missing required field"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_a_malformed_report_is_named_with_its_place(desk, name, content, message):
    said = desk.refusal(desk.write(name, content))
    assert name in said and message in said
