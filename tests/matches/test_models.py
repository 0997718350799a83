"""A captured model through a real build: its match, its pages and the gate."""

import json

import pytest

from tests.matches.cells import gate, harness_cell, matches, table

pytestmark = pytest.mark.torch

CELL = """
from kernels_benchmark_tools import capture

class Slow(torch.nn.Module):
    def forward(self, x):
        return baseline(x)

model, x = torch.nn.Sequential(Slow(), torch.nn.Linear(8, 8), Slow()), torch.randn(4, 8)
slow = capture(model, {{"decode": lambda: model(x)}}, name="tiny").operation(Slow)
for name, kernel in {{"quick": sleeps({ms}), "late": sleeps(12)}}.items():
    run_benchmark(slow, name, impl_func=lambda layer, x: kernel(x), reps=6, warmup=1)
"""


def test_whole_steps_are_matched_shown_and_gated(site):
    harness_cell(site, "mine", CELL.format(ms=1))
    site.build()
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
    assert "_models/tiny.html" in site.html("index")

    harness_cell(site, "mine", CELL.format(ms=6))
    site.build()
    rows = [row for row in gate(site, status=1)["rows"] if row["impl"] == "quick"]
    assert {row["workload"]: row["verdict"] for row in rows}["decode step"] == "regression"
