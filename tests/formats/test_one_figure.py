"""The terminal, the pages, their JSON and every export give one figure and one verdict."""

import json

import pytest

from site_builder.cli.recap import recap
from site_builder.report import numbers
from site_builder.report.recap import match_recap
from tests.factories import Results, record
from tests.render.markup import Markup

BUSY = {"code": "busy_device", "message": "Other work took the cores."}


@pytest.fixture
def results(desk, monkeypatch):
    """By its own run, `a` is twice as fast as the baseline. Only `a` has the third workload."""
    found = Results(desk.store.root)
    times = {"small": 0.5, "large": 0.5, "huge": 0.125}
    found.add("op/a", [record("a", name, ms, warnings=[BUSY]) for name, ms in times.items()])
    found.add("op/b", [record("b", name, 0.8) for name in ("small", "large")])
    for run in found.runs:
        desk.store.mark_imported(run.id)
    return found


def built(desk, name):
    desk.run("build")
    (html,) = desk.root.glob(f"*/{name}.html")
    return Markup(html.read_text()), json.loads(html.with_suffix(".json").read_text())


def entry_of_a(desk):
    (table,) = built(desk, "_ops/activation")[1]["tables"]
    return next(entry for entry in table["entries"] if entry["impl"] == "a")


@pytest.mark.parametrize(
    ("options", "verdict"),
    [({}, "slower"), ({"pairs": True}, "slower"), ({"disturbed": ["small"]}, "inconclusive")],
)
def test_every_outlet_gives_the_matchs_figure_and_verdict(desk, results, options, verdict):
    match = results.match(*results.runs, pace={"a": 2.5}, **options)
    entry = entry_of_a(desk)
    shown = next(each for each in entry["workloads"] if each["name"] == "small")
    time, speedup = shown["time_ms"], shown["speedup"]
    assert (time["value"], speedup["value"]) == pytest.approx((1.25, 0.8))
    assert (shown["verdict"], shown["match"], entry["verdict"]) == (verdict, match.id, verdict)

    assert entry["speedup"]["value"] == pytest.approx(0.8)
    said = match_recap(match, 0.02)[0]
    assert said.startswith(f"a: 0.800× ({numbers.ratio_range(*entry['speedup']['ci95'])})")
    assert f"the speed of baseline: {verdict}" in said

    page, _ = built(desk, "op/a")
    main, statistics = page.table("p50", "Verdict")[0], page.table("N", "Std")[0]
    assert (main["p50"].split(" disturbed")[0], main["Verdict"]) == ("1.25 ms", verdict)
    assert (statistics["p50"], statistics["N"]) == ("1.25 ms", "12")
    assert (statistics["Min"], statistics["Max"]) == ("1.19 ms", "1.32 ms")
    assert main["Speedup"] == statistics["Speedup"] == "0.800×"
    assert main["Baseline"] == statistics["Ref"] == "1.00 ms"
    assert page.table("Bandwidth")[0]["Bandwidth"] == "3.20 GB/s"

    row = desk.table()[0]
    assert (row["verdict"], row["match"], row["samples"]) == (verdict, match.id, "12")
    assert row["warnings"] == ""
    columns = (
        "latency_ms",
        "ci95_low_ms",
        "ci95_high_ms",
        "speedup",
        "speedup_low",
        "speedup_high",
    )
    figures = [time["value"], *time["ci95"], speedup["value"], *speedup["ci95"]]
    assert [float(row[column]) for column in columns] == figures

    line = json.loads(desk.export("jsonl").splitlines()[0])
    assert line["lat_ms"]["p50"] == 0.5
    expected = {"id": match.id, "time_ms": time, "speedup": speedup, "verdict": verdict}
    assert expected.items() <= line["in_match"].items()

    runs = (one["run"] for one in json.loads(desk.export("kernelindex"))["runs"])
    run = next(run for run in runs if run["metadata"]["title"] == "activation · small · a")
    assert run["spec"]["timing"]["latencyNs"]["median"] == 1_250_000
    assert run["metadata"]["labels"]["match"] == match.id
    measured = {each["metric"]: each["value"] for each in run["spec"]["measurements"]}
    assert measured["speedup"] == speedup["value"]


def test_without_a_match_every_outlet_gives_the_runs_figure_and_no_verdict(desk, results):
    shown, row = entry_of_a(desk)["workloads"][0], desk.table()[0]
    assert shown["speedup"]["value"] == float(row["speedup"]) == 2.0
    assert shown["verdict"] == row["verdict"] == "inconclusive"
    assert "speedup 2.00× to 8.00×" in recap(desk.store, results.runs[0])[0]


def test_a_reported_interval_is_shown_and_exported_as_it_was_reported(desk):
    time, speedup = {"p50": 0.5, "ci95": [0.49, 0.6]}, {"value": 2.0, "ci95": [1.5, 2.1]}
    desk.take(
        "activation.jsonl", [record("a", "small", 0.5) | {"lat_ms": time, "speedup": speedup}]
    )
    (shown,), (row,) = entry_of_a(desk)["workloads"], desk.table()
    assert (shown["time_ms"]["ci95"], shown["speedup"]["ci95"]) == ([0.49, 0.6], [1.5, 2.1])
    ends = ("ci95_low_ms", "ci95_high_ms", "speedup_low", "speedup_high")
    assert [row[end] for end in ends] == ["0.49", "0.6", "1.5", "2.1"]
    (run,) = json.loads(desk.export("kernelindex"))["runs"]
    assert run["run"]["spec"]["timing"]["latencyNs"]["confidence95"] == [490_000, 600_000]


def test_a_runs_own_figures_stay_on_its_page_and_out_of_the_terminal(desk, results):
    run = results.runs[0]
    results.match(*results.runs, pace={"a": 2.5})
    assert recap(desk.store, run, match_follows=True) == ["a on activation: passed (3 workloads)"]
    own = built(desk, f"_runs/{run.id}")[0].table("N", "Std")[0]
    assert (own["N"], own["p50"], own["Speedup"]) == ("41", "500 µs", "2.00×")


def test_a_matchs_figures_survive_an_import(desk, other, results):
    results.match(*results.runs, pace={"a": 2.5})
    first = desk.export("jsonl")
    other.take("exported", first)
    assert other.export("jsonl") == first


def test_a_rival_without_a_rank_has_no_say_in_the_workloads_of_a_mean(desk, results):
    lax = [record("lax", name, 0.5, corr={"ok": None}) for name in ("small", "large", "huge")]
    results.add("op/lax", lax)
    desk.store.mark_imported(results.runs[-1].id)
    match = results.match(*results.runs)
    speedup = entry_of_a(desk)["speedup"]
    assert speedup["value"] == pytest.approx(2.0)
    said = match_recap(match, 0.02, unranked={2})[0]
    assert said.startswith(f"a: 2.00× ({numbers.ratio_range(*speedup['ci95'])})")
