"""What each foreign format becomes."""

import json
import re

import pytest

from site_builder.commands.build import ProjectState
from site_builder.settings import load_project
from site_builder.store.records import read_run_records
from tests.factories import tables_of
from tests.formats import samples
from tests.formats.samples import COMPILED, EAGER, kernelbench, legacy, trace


def tables(desk, op):
    site = ProjectState(load_project(desk.root / "cells")).site()
    records = {run.id: read_run_records(desk.store, run) for run in site.runs}
    return [table.ranking for table in tables_of(site, records)[op]]


def test_kernelbench_keeps_its_mean_and_invents_no_median_date_or_check(desk):
    assert "4 results, 2 new runs" in desk.take(EAGER, kernelbench())
    record = next(record for record in desk.records() if record.wl.name == "1_Copy")
    assert (record.lat_ms.statistic, record.lat_ms.value, record.lat_ms.p50) == ("mean", 4, None)
    assert record.lat_ms.ci95 == pytest.approx((3.9804, 4.0196))
    assert (record.ts, record.corr.ok, record.wl.dtype) == ("", None, "")
    assert not any(run.dated or run.job for run in desk.runs())
    assert {run.origin.source for run in desk.runs()} == {EAGER}


def test_kernelbench_ranks_eager_against_compiled_on_one_host_only(desk):
    desk.take(EAGER, kernelbench())
    desk.take(COMPILED, kernelbench(0.5))
    desk.take("X200_Cloud/baseline_time_torch.json", kernelbench(0.25))
    found = {
        t.cohort.group: [e.impl for e in t.entries] for t in tables(desk, "kernelbench_level1")
    }
    assert found == {
        "KernelBench on X200_Lab": ["torch_compile_inductor_default", "torch_eager"],
        "KernelBench on X200_Cloud": ["torch_eager"],
    }


def test_a_folder_of_the_users_own_is_neither_a_host_nor_published(desk):
    desk.take("secret-plans/baseline_time_torch.json", kernelbench())
    desk.take("Downloads/baseline_time_torch_compile_cudagraphs (1).json", kernelbench(2))
    (table,) = tables(desk, "kernelbench_level2")
    assert [entry.impl for entry in table.entries] == ["torch_eager", "torch_compile_cudagraphs"]
    assert not any(b"secret-plans" in content for content in desk.files().values())


def test_a_problem_that_kernelbench_could_not_time_is_not_timed_and_fails_no_build(desk):
    timings = kernelbench()
    timings["level1"]["2_Scan.py"] = None
    desk.take(EAGER, timings)
    assert [(r.wl.name, r.status) for r in desk.records() if not r.ok] == [("2_Scan", "skipped")]
    assert "wrong" not in desk.run("build", "--no-run").output
    (page,) = desk.root.glob("output/imported/kernelbench/*/torch_eager.html")
    assert "Not timed" in page.read_text() and "is wrong" not in page.read_text()


@pytest.mark.parametrize("trials", [1, 2])
def test_a_mean_of_few_trials_gets_no_interval_of_many(desk, trials):
    timing = {"mean": 4, "std": 0.1, "min": 3, "max": 5, "num_trials": trials}
    desk.take(EAGER, {"level1": {"1_Copy.py": timing}})
    (row,) = desk.table()
    assert row["ci95_high_ms"][:4] == {1: "", 2: "4.89"}[trials]


def test_undated_results_never_hide_each_other(desk):
    desk.take(EAGER, kernelbench())
    desk.take(EAGER, kernelbench(2))
    assert sorted(row["latency_ms"] for row in desk.table() if "Add" in row["workload"]) == [
        "16.0",
        "32.0",
    ]


@pytest.mark.parametrize(
    ("verified", "status", "checked"),
    [(True, "passed", "yes"), (None, "passed", "no"), (False, "wrong", "yes")],
)
def test_kernels_benchmark_says_whether_the_output_was_checked(desk, verified, status, checked):
    desk.take("report.json", samples.kernels_report(verified))
    large, _ = desk.table()
    assert (large["op"], large["impl"], large["workload"]) == ("Gate", "kernel_0a1b2c3", "large")
    assert (large["status"], large["checked"], large["p50_ms"]) == (status, checked, "")
    assert large["mean_ms"] == ("0.4" if status == "passed" else "")
    assert desk.runs()[0].machine.devices == {"cpu", "rocm"}


def test_traces_keep_their_status_and_a_workload_alone_is_no_result(desk):
    statuses = ("PASSED", "INCORRECT_NUMERICAL", "TIMEOUT")
    traces = [trace(size, status=status) for size, status in enumerate(statuses)]
    desk.take("traces.jsonl", [*traces, trace(9) | {"solution": None, "evaluation": None}])
    assert [record.status for record in desk.records()] == ["passed", "wrong", "error"]
    assert desk.records()[0].lat_ms.statistic == "mean"
    assert desk.records()[2].reason == "TIMEOUT: it went badly"
    assert desk.runs()[0].started == "2026-02-02T08:30:00.250000Z"


def test_traces_without_a_uuid_meet_on_the_same_workload(desk):
    traces = [trace(8), trace(8, solution="other"), trace(16)]
    for each in traces:
        del each["workload"]["uuid"]
    desk.take("t.jsonl", traces)
    (table,) = tables(desk, "norm_h64")
    assert sorted(len(table.on(column)) for column in table.columns) == [1, 2]


def test_an_import_from_a_subfolder_goes_to_the_projects_store(site):
    site.page("op/a")
    file = site.write("logs/t.jsonl", json.dumps(trace()))
    site.run("import", file.name, cwd=file.parent)
    assert len(site.runs()) == 1
    assert list(file.parent.iterdir()) == [file]


def test_traces_rank_by_their_own_time_and_not_by_an_unsteady_reference(desk):
    desk.take("t.jsonl", [trace(latency=0.01), trace(latency=0.05, solution="slow", reference=9)])
    (table,) = tables(desk, "norm_h64")
    assert [entry.impl for entry in table.entries] == ["tiled", "slow"]
    assert not any(entry.speedup for entry in table.entries)


@pytest.mark.parametrize("name", ["AMD EPYC 9654 96-Core Processor", "Intel(R) Xeon(R) 6767P"])
def test_a_trace_from_a_processor_is_not_taken_for_its_makers_card(desk, name):
    on_cpu = trace()
    on_cpu["evaluation"]["environment"]["hardware"] = name
    desk.take("traces.jsonl", [on_cpu])
    machine, env = desk.runs()[0].machine, desk.records()[0].env
    assert (machine.cpu, machine.gpus, env.backend, env.gpu) == (name, (), "cpu", "")


def test_kernels_benchmark_on_two_unnamed_processors_is_not_ranked_together(desk):
    for commit, system in (("aaa", "Linux 6.1"), ("bbb", "Linux 6.1"), ("ccc", "Linux 6.8-aws")):
        report = samples.kernels_report() | {"kernelCommitSha": commit}
        report["machineInfo"] |= {"gpu": "N/A", "backend": "CPU", "os": system}
        report["machineInfo"]["pytorchVersion"] = "2.9.0+cpu"
        desk.take("report.json", report)
    assert sorted(len(table.entries) for table in tables(desk, "Gate")) == [1, 2]


@pytest.mark.parametrize(
    ("torch", "gpu", "backend", "label"),
    [
        ("2.10.0+cu128", "N/A", "cuda", "Unknown machine"),
        ("2.10.0+rocm7.1", "N/A", "rocm", "Unknown machine"),
        ("2.10.0", "N/A", "", "Unknown machine"),
        ("2.10.0", "Apple M3 Max", "mps", "Apple M3 Max, x86_64"),
        ("2.10.0+cpu", "N/A", "cpu", "x86_64"),
    ],
)
def test_kernels_benchmark_is_not_believed_when_it_says_cpu(desk, torch, gpu, backend, label):
    for commit in ("aaa", "bbb"):
        report = samples.kernels_report() | {"kernelCommitSha": commit}
        report["machineInfo"] |= {"gpu": gpu, "backend": "CPU", "pytorchVersion": torch}
        desk.take("report.json", report)
    assert (desk.records()[0].env.backend, desk.runs()[0].machine.label) == (backend, label)
    assert len(tables(desk, "Gate")) == (2 if label == "Unknown machine" else 1)


def test_a_token_in_a_traces_log_is_masked(desk, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "hf_0123456789abcdef")
    failed = trace(status="RUNTIME_ERROR")
    failed["evaluation"]["log"] = "401 for hf_0123456789abcdef"
    desk.take("traces.jsonl", [failed])
    assert desk.records()[0].err.msg == "401 for ***masked***"


def test_a_wrong_result_of_anothers_fails_a_build_that_runs_nothing(desk):
    desk.take("traces.jsonl", [trace(), trace(9, status="INCORRECT_NUMERICAL")])
    assert desk.run("build", "--no-run", status=None).exit_code == 1


def test_a_later_trace_replaces_only_what_it_measures_again(desk):
    desk.take("a.jsonl", [trace(8, 0.1, day=1)])
    desk.take("b.jsonl", [trace(8, 0.2, day=2), trace(16, 0.3, day=2)])
    desk.take("c.jsonl", [trace(32, 0.4, day=3)])
    assert sorted(row["latency_ms"] for row in desk.table()) == ["0.2", "0.3", "0.4"]
    assert len(desk.runs()) == 3


def test_traces_of_one_name_in_one_file_are_a_history_and_no_average(desk):
    traces = [trace(16, 0.3, day=1), trace(8, 0.1, day=2)]
    desk.take("t.jsonl", traces)
    desk.take("t.jsonl", [trace(8, 0.9, day=3), *traces, *traces])
    assert sorted(row["latency_ms"] for row in desk.table()) == ["0.3", "0.9"]


def test_traces_of_one_id_on_other_inputs_are_two_workloads(desk):
    other = trace(latency=0.9, day=3)
    other["workload"]["inputs"] = {"eps": {"type": "scalar", "value": 1}}
    desk.take("t.jsonl", [trace(latency=0.1), other])
    assert [row["latency_ms"] for row in desk.table()] == ["0.1", "0.9"]


def test_joined_files_without_dates_are_not_averaged(desk):
    desk.take(EAGER, [kernelbench(), kernelbench(9)])
    assert {row["latency_ms"] for row in desk.table() if "Add" in row["workload"]} == {
        "16.0",
        "144.0",
    }


def test_an_older_file_imported_later_does_not_take_the_newer_ones_place(desk):
    desk.take("relu.jsonl", [legacy(p50=2.0, run="new", day=9)])
    desk.take("relu.jsonl", [legacy(p50=1.0, run="old", day=1)])
    assert [row["latency_ms"] for row in desk.table()] == ["2.0"]


def test_a_file_that_grew_adds_only_its_new_run(desk):
    desk.take("relu.jsonl", [legacy()])
    said = desk.take("relu.jsonl", [legacy(), legacy(run="b2", day=4)])
    assert "1 new run, 1 already in the store" in said


def test_kernels_benchmarks_records_take_their_operation_from_the_file(desk):
    desk.take("old-rms_norm (2).jsonl", [legacy(), legacy(impl="fused", p50=0.1, run="b2")])
    (table,) = tables(desk, "rms_norm")
    assert [entry.impl for entry in table.entries] == ["fused", "eager"]
    assert table.cohort.group == "kernels-benchmarks"


def test_credit_and_licence_can_be_given(desk):
    desk.run("import", desk.write("t.jsonl", [trace()]), "--credit", "A Lab", "--license", "CC0")
    assert [(row["credit"], row["license"]) for row in desk.table()] == [("A Lab", "CC0")]


def test_imported_pages_show_the_mean_the_credit_and_names_as_text(desk):
    desk.take(EAGER, kernelbench())
    desk.take("t.jsonl", [trace(solution="../../<script>alert(1)</script>")])
    desk.run("build", "--no-run")
    pages = {run.page: (desk.root / f"output/{run.page}.html").read_text() for run in desk.runs()}
    eager = next(html for page, html in pages.items() if page.endswith("torch_eager"))
    assert "ScalingIntelligence/KernelBench" in eager
    # A digest may hold those digits.
    assert not re.search(r"\b1970\b", eager)
    assert all(page.startswith("imported/") and ".." not in page for page in pages)
    assert not any("<script>alert" in html for html in pages.values())
