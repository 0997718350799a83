"""Cells that run another benchmarking tool, whose report becomes their records."""

import json
from pathlib import Path

import pytest

from site_builder.store.records import read_run_records
from tests.formats import reports
from tests.support import row, writes_records

PROGRAM = """
#include <benchmark/benchmark.h>

static void count(benchmark::State& state) {
  for (auto _ : state) {
    for (int i = 0; i < STEPS * state.range(0); ++i) benchmark::DoNotOptimize(i);
  }
  state.counters["steps"] = STEPS;
}
BENCHMARK(count)->Arg(100)->Arg(400)->MinTime(0.02)->Repetitions(3)->Unit(benchmark::kMicrosecond);
BENCHMARK_MAIN();
"""
COMPILE_AND_RUN = """
import hashlib, os
from subprocess import run
program = os.environ["PROGRAMS"] + hashlib.sha256(open("count.cpp", "rb").read()).hexdigest()
if not os.path.exists(program):
    run(["g++", "-O2", "count.cpp", "-lbenchmark", "-lpthread", "-o", program], check=True)
run([program, "--benchmark_out=counting.json"], check=True)
"""
TESTS = """
import pytest

@pytest.mark.benchmark(group="sums", max_time=0.02)
@pytest.mark.parametrize("n", [10, 1000])
def test_sum(benchmark, n):
    benchmark.extra_info["terms"] = n
    benchmark(sum, range(n))
"""


def records(site, page):
    return read_run_records(site.store, site.last(page))


def writing(name, content):
    text = content if isinstance(content, str) else json.dumps(content)
    return f"open({name!r}, 'w').write({text!r})\n"


@pytest.mark.skipif(
    not Path("/usr/include/benchmark/benchmark.h").exists(), reason="needs libbenchmark-dev"
)
def test_a_google_benchmark_program_gets_a_table_a_history_and_a_reproduction(site, tmp_path):
    site.env["PROGRAMS"] = f"{tmp_path}/count-"  # Or each launch of a match would compile again.
    site.page("count", COMPILE_AND_RUN)
    for steps in (1, 20):
        site.write("cells/count.cpp", PROGRAM.replace("STEPS", str(steps)))
        assert site.build() == ["count"]
    small, large = records(site, "count")
    assert (small.op, small.impl, large.wl.axes["arg0"]) == ("counting", "count", 400)
    assert (small.lat_ms.reps, small.counters["steps"]) == (3, 20)
    stated = json.loads(site.file("count", "artifacts/counting.json"))["benchmarks"]
    mean = next(each for each in stated if each.get("aggregate_name") == "mean")
    assert small.lat_ms.value == pytest.approx(mean["real_time"] / 1000)
    assert "not checked" in site.html("count") and "count/400" in site.html("_ops/counting")
    (series,) = json.loads((site.output / "count.json").read_text())["cells"][0]["history"]
    first, second = series["points"]
    assert (second["breaks"], second["step"]["from"]) == ([], first["run"])
    assert "count/400" in site.call("reproduce", "output/count.html", "--yes").stdout


def test_pytest_benchmarks_own_report_gives_records(site):
    site.write("cells/_test_sums.py", TESTS)
    code = 'import pytest\npytest.main(["_test_sums.py", "--benchmark-json=report.json"])'
    site.page("sums", code, ["pytest-benchmark"])
    site.build()
    stated = json.loads(site.file("sums", "artifacts/report.json"))["benchmarks"]
    found = [
        (r.op, r.impl, r.wl.axes, r.counters["terms"], r.lat_ms.p50) for r in records(site, "sums")
    ]
    assert found == [
        ("sums", "test_sum", {"n": n}, n, 1e3 * each["stats"]["median"])
        for n, each in zip((10, 1000), stated, strict=True)
    ]


def test_each_kind_is_read_and_other_files_are_left_alone(site):
    site.page("card", writing("card.json", reports.nvbench()))
    site.page("liger", writing("all.csv", reports.LIGER.replace("nan", "2")))
    site.page(
        "other", writing("a.json", '{"benchmarks": [') + writing("b.csv", "kernel_provider\n1")
    )
    site.page("own", writing("g.json", reports.google()) + writes_records(row()))
    site.build("--no-match")
    found = {
        page: {r.impl for r in records(site, page)} for page in ("card", "liger", "other", "own")
    }
    assert found == {"card": {"card"}, "liger": {"liger", "torch"}, "other": set(), "own": {"mine"}}


def test_a_malformed_report_fails_its_cell_and_gives_no_record(site):
    report = reports.google(reports.repetition("a", 1), reports.repetition("b", "slow"))
    site.page("bad", writing("g.json", report))
    site.build(status=1)
    run = site.last("bad")
    assert (run.outcome, run.results) == ("failed", ())
    assert run.reason.startswith("g.json: Bad record `benchmarks[1]`: Expected `float | null`")
