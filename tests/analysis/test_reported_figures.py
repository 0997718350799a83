"""Figures that records report: which are pooled, and which have an interval."""

import pytest

from site_builder.report import figures, numbers
from site_builder.report.data import estimate_data
from tests.factories import minimal, tables_of


def entries(results, *records):
    results.add("op/a", list(records))
    tables = tables_of(results.site(), results.records())
    return [entry for found in tables.values() for t in found for entry in t.ranking.entries]


def timed(name="w", **times):
    return minimal() | {"wl": {"name": name}, "lat_ms": times}


@pytest.mark.parametrize(
    "times",
    [
        {"p50": 2},
        {"mean": 2, "std": 0, "reps": 9},
        {"mean": 2, "std": 0.5, "reps": 1},
        {"p50": 2, "std": 0.5, "iqr": 0.5, "reps": 50},
        {"p50": 2, "raw_times": [1, 2, 3], "reps": 3},
        {"min": 2, "std": 0.5, "reps": 50},
    ],
)
def test_a_figure_whose_spread_is_unknown_has_no_interval_and_nor_has_its_mean(results, times):
    known = timed("known", **times, ci95=[1.9, 2.2])
    (entry,) = entries(results, timed(**times), known)
    bare, other = entry.measurements.values()
    assert estimate_data(bare.time) == {"value": 2, "ci95": None}
    assert "95% interval" not in [
        h.text for h in figures.summary_grid(entry.cohort, [bare]).headings
    ]
    assert (entry.time.interval, other.time.interval) == (None, (1.9, 2.2))


def test_a_medians_interval_comes_from_its_samples(results):
    (entry,) = entries(results, timed(p50=5, raw_times=[1, 2, 3, 4, 5, 6, 7, 80, 90]))
    assert entry.time.interval == (2, 80)


def test_a_speedup_has_no_interval_unless_both_times_have_one(results):
    against = {"baseline": {"lat_ms": {"p50": 4}}}
    (entry,) = entries(results, timed(p50=2, ci95=[1.9, 2.2]) | against)
    assert numbers.ratio_and_range(entry.speedup) == "2.00×"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"config": {"block": 1}}, {"config": {"block": 2}}),
        ({"protocol": {"timer": "events"}}, {"protocol": {"timer": "graph"}}),
        ({"env": {"torch": "2.8"}}, {"env": {"torch": "2.9"}}),
        ({"wl": {"name": "w", "device": "cuda:0"}}, {"wl": {"name": "w", "device": "cuda:1"}}),
        ({"protocol": {"cohort": "nvbench"}}, {"protocol": {"cohort": "nvbench"}}),
    ],
)
def test_namesakes_that_differ_are_never_averaged(results, one, other):
    found = entries(results, timed(p50=1) | one, timed(p50=9) | other)
    assert [entry.time.value for entry in found] == [1, 9]


def test_the_exported_rounds_of_another_tools_report_are_pooled(results):
    report = {"protocol": {"cohort": "nvbench"}}
    rounds = [timed(p50=ms) | report | {"exported_from": {"run": f"{ms}"}} for ms in (1, 4)]
    assert [entry.time.value for entry in entries(results, *rounds)] == [2]


def test_a_wrong_round_stays_with_the_round_that_passed(results):
    passed = timed(p50=1) | {"protocol": {"timer": "events"}, "config": {"block": 1}}
    wrong = passed | {"ok": False, "status": "wrong", "protocol": {}, "config": None}
    (entry,) = entries(results, passed, wrong)
    assert entry.statuses == {"wrong"}


def test_a_time_is_called_wall_only_if_the_wall_clock_was_read(results):
    manual = timed(p50=1) | {"impl": "b", "protocol": {"timer": "manual"}}
    found = entries(results, timed(p50=2), manual)
    assert [row.timer for e in found for row in e.measurements.values()] == ["manual", "wall"]
