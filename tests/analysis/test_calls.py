"""With `calls`, overall figures and ranks go by the total time. A model's steps stand apart."""

import math
import random
from statistics import median
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from site_builder.analysis.launches import LaunchTimes, ratio_of
from site_builder.analysis.savings import best_first
from site_builder.execute.referee import processes
from tests.factories import Results, record, tables_of

TIMES = {"lopsided": {"small": 0.1, "large": 12.0}, "even": {"small": 1.0, "large": 10.0}}


def ranking(folder, calls, *, played):
    results = Results(folder)
    for impl, times in TIMES.items():
        rows = [record(impl, name, ms) | {"calls": calls.get(name)} for name, ms in times.items()]
        results.add(impl, rows)
    if played:
        results.play()
    (table,) = next(iter(tables_of(results.site(), results.records(), results.matches).values()))
    return {entry.impl: entry for entry in table.ranking.entries}


@pytest.mark.parametrize(
    ("calls", "winner"),
    [
        ({}, "lopsided"),
        ({"small": 1, "large": 30}, "even"),
        ({"small": 90, "large": 1}, "lopsided"),
    ],
)
def test_the_rank_follows_the_time(tmp_path, calls, winner):
    entries = ranking(tmp_path, calls, played=True)
    assert min(entries.values(), key=lambda entry: entry.rank.place).impl == winner
    assert entries["even"].rank.place != entries["lopsided"].rank.place


@pytest.mark.parametrize("played", [False, True])
def test_the_overall_time_is_the_total(tmp_path, played):
    entries = ranking(tmp_path, {"small": 2, "large": 30}, played=played)
    assert entries["even"].time.value == pytest.approx(302, rel=0.02)
    assert entries["even"].speedup.value / entries["lopsided"].speedup.value == pytest.approx(
        360.2 / 302, rel=0.02
    )


def steps(own, usual):
    return {
        **{"name": "net", "layer": "Norm", "scenario": "decode", "calls": 61, "workloads": ["a"]},
        **{"times": [own] * 6, "baseline_times": [usual] * 6, "predicted_ms": [1, 0.9, 1.1]},
    }


def test_a_saving_is_against_the_model_in_the_kernels_own_process(tmp_path):
    """The better kernel's process is a tenth slower throughout, as whole processes can be."""
    results, key = Results(tmp_path), '["decode step",{}]'
    for impl, pair in {"better": (42.68, 44.0), "good": (39.6, 40.0)}.items():
        results.add(impl, [record(impl, "a") | {"calls": 61, "model": steps(*pair)}])
    results.play()
    (match,) = results.matches
    records = results.records()
    measured = {n: {key: records[each.run][0]} for n, each in enumerate(match.contenders[:2])}
    heats = tuple(processes._steps(SimpleNamespace(scenarios=[key], jobs=[0, 1]), measured))
    launches = tuple(launch + heats for launch in match.launches)
    played = replace(match, launches=launches, scenarios=(key,))
    for matches, wanted in [([match], [False, False]), ([played], [True, False])]:
        (table,) = tables_of(results.site(), records, matches)["activation"]
        placed = best_first(table.ranking.entries, "decode")
        assert [each.entry.impl for each in placed] == ["better", "good"]
        assert [each.saving.share.value for each in placed] == pytest.approx([0.03, 0.01])
        assert [each.is_best for each in placed] == wanted


def simulated_steps(chance, luck):
    """Four launches of six rounds, in which a step is 2% shorter. One round in eight is far off."""
    launches = [
        [-0.02 + own + chance.gauss(0, 0.1 if chance.random() < 1 / 8 else 0.016) for _ in range(6)]
        for own in (chance.gauss(0, luck) for _ in range(4))
    ]
    usual, kernel = LaunchTimes(step=[0.0] * 4), LaunchTimes(step=[*map(median, launches)])
    kernel.scenarios, kernel.steps = ["step"], {"step": launches}
    return ratio_of(usual, kernel, ["step"]), ratio_of(usual, LaunchTimes(kernel), ["step"])


@pytest.mark.parametrize("luck", [0, 0.01, 0.05])
def test_every_round_of_steps_is_evidence_unless_launches_have_luck_of_their_own(luck):
    chance = random.Random(0)
    pooled, by_launch = zip(*(simulated_steps(chance, luck) for _ in range(400)), strict=True)
    assert sum(each.low < math.exp(-0.02) < each.high for each in pooled) >= 0.92 * 400
    widths = [median(each.half_width for each in found) for found in (pooled, by_launch)]
    assert luck or widths[0] < 0.9 * widths[1]
