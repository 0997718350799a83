"""A captured model through a real build: its match, its pages and the gate."""

import json

import pytest
from msgspec.structs import replace

from site_builder.analysis.entries import Entries
from site_builder.analysis.matches import Matches
from site_builder.analysis.reproduction import agreement
from site_builder.analysis.savings import savings_of
from site_builder.report.recap import match_recap
from site_builder.report.reproduction import agreement_text
from site_builder.report.savings import saving_values
from site_builder.store import Store
from site_builder.store.records import read_run_records
from tests.compatibility.test_matches_and_json import MODELS
from tests.matches.cells import gate, harness_cell, matches, table

pytestmark = pytest.mark.torch

CELL = """
import threading
from kernels_benchmark_tools import capture

class Slow(torch.nn.Module):
    def forward(self, x):
        return baseline(x)

model, x = torch.nn.Sequential(Slow(), torch.nn.Linear(8, 8), Slow()), torch.randn(4, 8)
with open({log!r}, "ab", buffering=0) as log:
    log.write(b"(")
    threading.Event().wait(0.5)
    slow = capture(model, {{"decode": lambda: model(x)}}, name="tiny").operation(Slow)
    log.write(b")")
for name, kernel in {{"quick": sleeps({ms}), "late": sleeps(12)}}.items():
    run_benchmark(slow, name, impl_func=lambda layer, x: kernel(x), reps=6, warmup=1)
"""


def test_whole_steps_are_matched_shown_and_gated(site, tmp_path_factory):
    log = tmp_path_factory.mktemp("captures") / "log"
    harness_cell(site, "mine", CELL.format(ms=1, log=str(log)))
    site.build()
    assert log.read_text().startswith("()" * 3), "The run and the contenders overlapped."
    (match,) = matches(site)
    assert (match.method, match.dropouts, len(match.scenarios)) == ("turns", (), 1)
    entries = {entry["impl"]: entry for entry in table(site, "tiny.Slow")["entries"]}
    quick, late = (entries[name]["model"]["decode"] for name in ("quick", "late"))
    assert (quick["calls"], quick["match"]) == (2, match.id)
    assert late["saved_ms"]["value"] < 0 < quick["saved_ms"]["value"] < quick["step_ms"]["value"]
    (workload,) = entries["quick"]["workloads"]
    assert workload["calls"] == 2
    assert entries["quick"]["time_ms"]["value"] == pytest.approx(2 * workload["time_ms"]["value"])
    (scenario,) = json.loads((site.output / "_models/tiny.json").read_text())["scenarios"]
    assert [(k["impl"], k["best"]) for k in scenario["kernels"]] == [
        ("quick", True),
        ("late", False),
    ]
    assert "quick saves" in site.html("_models/tiny") and "<strong>adds " in site.html("mine")
    assert "decode step (95% interval " in site.html("_models/tiny")
    assert "_models/tiny.html" in site.html("index")

    harness_cell(site, "mine", CELL.format(ms=6, log=str(log)))
    site.build()
    rows = [row for row in gate(site, status=1)["rows"] if row["impl"] == "quick"]
    assert {row["workload"]: row["verdict"] for row in rows}["decode step"] == "regression"


def stored_model(disturbed):
    """The newest run and match of a stored model."""
    store = Store(MODELS)
    match = max(store.load_matches()[0], key=lambda each: each.started)
    launches = [tuple(replace(h, disturbed=disturbed) for h in heats) for heats in match.launches]
    runs = sorted(store.load()[0], key=lambda run: run.id)
    records = {run.id: read_run_records(store, run) for run in runs}
    return runs[-1], records, replace(match, launches=tuple(launches))


@pytest.mark.parametrize("disturbed", [False, True])
def test_a_disturbed_saving_is_told_only_as_an_interval(disturbed):
    run, records, match = stored_model(disturbed)
    (entry,) = Entries(lambda each: records[each.id]).of([run])
    (saving,) = savings_of(Matches([match]).as_played(entry, match))
    saved, share, *_ = saving_values(saving)
    assert (saved.tone == share.tone == "strong") != disturbed
    assert ("%" in share.text) != disturbed
    told = "batch step: no verdict on its saving (" if disturbed else "batch step: saves "
    assert told in match_recap(match, 0.02)[-1]


def test_a_repeat_has_a_row_for_each_step():
    run, records, match = stored_model(False)
    text = agreement_text(agreement(run, run, records, Matches([match])))
    assert "batch step" in text and "batch_64x256" in text
