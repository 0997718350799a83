"""A training kernel through a real build: its passes, configurations and memory."""

import csv
import io
import json

import pytest

from tests.matches.cells import gate, harness_cell, matches

pytestmark = pytest.mark.torch

CELL = """
class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, pause):
        ctx.pause = pause
        clock.advance(pause)
        return x + x

    @staticmethod
    def backward(ctx, upstream):
        clock.advance(30 + ctx.pause)
        torch.empty({scratch}, dtype=torch.uint8)
        return upstream * {factor}, None

def kernel(x, pause):
    assert pause == 1 or not IN_MATCH
    return Double.apply(x, pause)

benchmark("mine", kernel, passes=("forward", "backward"), configs=[dict(pause=9), dict(pause=1)])
"""


def test_each_pass_is_matched_and_gated_on_its_own(site):
    harness_cell(site, "mine", CELL.format(scratch=0, factor=2))
    site.build()
    found = [(match.pass_, match.method, match.dropouts) for match in matches(site)]
    assert sorted(found) == [("backward", "turns", ()), ("forward", "turns", ())]
    tables = json.loads((site.output / "_ops/double.json").read_text())["tables"]
    assert [(t["pass"], t["baseline_leads"]) for t in tables] == [
        ("forward", False),
        ("backward", True),
    ]
    site.run("export", "--format", "csv", "-o", "all.csv")
    rows = csv.DictReader(io.StringIO((site.root / "all.csv").read_text()))
    assert [row["pass"] for row in rows] == ["forward", "backward"]

    harness_cell(site, "mine", CELL.format(scratch=2**20, factor=2))
    site.build("--no-match")
    rows = gate(site, status=1)["rows"]
    assert [(row["pass"], row["verdict"]) for row in rows] == [
        ("forward", "inconclusive"),
        ("backward", "more memory"),
    ]

    harness_cell(site, "mine", CELL.format(scratch=0, factor=2.01))
    site.build("--no-match", status=1)
    assert "mine on small, backward pass: input[0].grad is off by" in site.last("mine").reason
