import functools
import math
import random

import pytest

from site_builder.analysis import budget
from site_builder.analysis.estimates import Estimate, around
from site_builder.analysis.launches import LaunchTimes, launch_times, ratio_of, time_of
from site_builder.analysis.measurements import pool
from site_builder.analysis.rankings import ranks
from site_builder.model.match import Dropout, Heat
from site_builder.report.wording import rank_text
from tests.factories import GPU, contender, made_up_match

EDIT = [contender("previous"), contender("current")]
RIVALS = [contender(impl="a"), contender(impl="b")]


def pooled(*values, within=0.0):
    return pool([around(value, within, 1) for value in values], len(values))


def test_one_run_has_the_interval_of_its_samples():
    found = pooled(2.0, within=0.1)
    assert (found.value, found.high) == (2.0, pytest.approx(2.21, abs=0.001))


def test_rounds_that_differ_widen_it_to_hold_them():
    assert pooled(1.0, 1.5).low < 1.0 < 1.5 < pooled(1.0, 1.5).high


@pytest.mark.parametrize(("rounds", "spread"), [(2, 0.02), (3, 0.2), (5, 0.2), (20, 0.2)])
def test_intervals_over_rounds_cover_the_truth_as_often_as_they_say(rounds, spread):
    dice = random.Random(0)
    found = [pooled(*(dice.lognormvariate(0, spread) for _ in range(rounds))) for _ in range(3000)]
    assert 0.935 < sum(each.low <= 1 <= each.high for each in found) / len(found) < 0.995


def noisy(dice, launches, spreads, shared):
    """Its true time is 1. `shared` is the spread of a launch's luck on all workloads."""
    luck = [dice.gauss(0, shared) for _ in range(launches)]
    return LaunchTimes(
        (f"w{number}", [each + dice.gauss(0, spread) for each in luck])
        for number, spread in enumerate(spreads)
    )


@functools.cache
def coverage(launches, noise, trials=1500):
    """Of the ratio on the first workload, on the last and over all, and of the first's time."""
    spreads, shared = NOISES[noise]
    dice, hits = random.Random(0), [0] * 4
    for _ in range(trials):
        before, after = (noisy(dice, launches, spreads, shared) for _ in "ab")
        keys = list(before)
        found = [ratio_of(before, after, some) for some in (keys[:1], keys[-1:], keys)]
        for number, estimate in enumerate([*found, time_of(after, keys[:1])]):
            hits[number] += estimate.low <= 1 <= estimate.high
    names = ("first", "last", "all", "time")
    return {name: count / trials for name, count in zip(names, hits, strict=True)}


NOISES = {
    "one workload": ([0.02], 0),
    "alike": ([0.02] * 4, 0),
    "fourfold": ([0.04, 0.03, 0.02, 0.01], 0),
    "one fourfold": ([0.04, 0.01, 0.01, 0.01], 0),
    "half shared": ([0.02] * 4, 0.02),
    "mostly shared": ([0.005] * 4, 0.02),
}


@pytest.mark.parametrize("launches", [3, 5, 12])
@pytest.mark.parametrize("noise", NOISES)
def test_the_interval_over_all_workloads_covers_the_truth(launches, noise):
    assert coverage(launches, noise)["all"] >= 0.93


@pytest.mark.parametrize("launches", [3, 5, 12])
@pytest.mark.parametrize("noise", NOISES)
def test_the_interval_of_one_workload_covers_the_truth(launches, noise):
    found = coverage(launches, noise)
    assert min(found["first"], found["last"], found["time"]) >= 0.93


def play_out(dice, contenders, spread, seconds, ratio=1.0):
    """A match on two workloads, whose launches take a second each, until the rule stops it."""
    launches = []
    while True:
        match = made_up_match(
            contenders, launches, schedule=tuple((n, 1) for n in range(len(launches)))
        )
        if not budget.wants_launch(match, seconds, 0.02):
            return match
        turns = [{0: 1.0, 1: ratio * dice.lognormvariate(0, spread)} for _ in "ab"]
        launches.append(tuple(Heat(workload=f"w{n}", rounds=(turns[n],)) for n in range(2)))


@pytest.mark.parametrize(
    ("contenders", "spread", "seconds"),
    [(EDIT, 0.1, 3), (RIVALS, 0.1, 3), (RIVALS, 0.03, 4), (EDIT, 0.03, 12)],
)
def test_the_stopping_rule_finds_no_more_differences_than_chance_allows(
    contenders, spread, seconds
):
    dice, trials, false = random.Random(0), 600, 0
    for _ in range(trials):
        times = launch_times(play_out(dice, contenders, spread, seconds))
        false += ratio_of(times[0], times[1], ["w0", "w1"]).verdict(0.02) in (
            "faster",
            "slower",
        )
    assert false / trials <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / trials)


@pytest.mark.parametrize(
    ("ratio", "spread", "seconds", "launches"),
    [
        pytest.param(2.0, 0.001, 99, 3, id="clearly different"),
        pytest.param(2.7, 0.03, 99, 4, id="far apart and noisy"),
        pytest.param(1.0, 0.0001, 99, 3, id="clearly the same"),
        pytest.param(1.0, 0.03, 99, budget.MOST_LAUNCHES, id="open"),
        pytest.param(1.0, 0.02, 0, 4, id="no time"),
        pytest.param(1.03, 0.04, 2.5, 6, id="overtime"),
        pytest.param(1.0, 0.5, 0, budget.MOST_IN_DOUBT, id="the gate is in doubt"),
    ],
)
def test_launches_are_added_while_a_verdict_is_open(ratio, spread, seconds, launches):
    assert len(play_out(random.Random(0), EDIT, spread, seconds, ratio).launches) == launches


@pytest.mark.parametrize("spread", [0.03, 0.1])
def test_an_edit_plays_until_it_can_pass_and_a_slowdown_at_the_limit_seldom_does(spread):
    def passes(ratio):
        times = launch_times(play_out(dice, EDIT, spread, 0, ratio))
        return all(ratio_of(times[0], times[1], [key]).high < 1.1 for key in ("w0", "w1"))

    dice = random.Random(0)
    assert sum(passes(1.0) for _ in range(40)) >= 39
    assert sum(passes(1.1) for _ in range(40)) <= 2


@pytest.mark.parametrize(
    ("ratios", "is_open"),
    [
        pytest.param([(1.0, 1.0), (1.01, 1.0), (1.0, 1.01), (0.99, 0.99)], False, id="harmless"),
        pytest.param([(1.5, 1.5), (1.4, 1.6), (1.6, 1.4), (1.5, 1.52)], False, id="slower"),
        pytest.param(
            [(1.1, 0.9), (1.14, 0.88), (1.07, 0.93), (1.1, 0.9)], True, id="one is slower"
        ),
        pytest.param([(1.03, 1.03), (1.05, 1.05), (1.02, 1.02), (1.04, 1.04)], True, id="unsure"),
        pytest.param([(0.97, 0.97), (0.94, 0.94), (0.98, 0.98), (0.96, 0.96)], True, id="faster?"),
        pytest.param([(0.7, 0.7), (0.68, 0.72), (0.72, 0.69), (0.7, 0.71)], False, id="faster"),
    ],
)
def test_a_match_for_an_edit_alone_ends_once_the_edit_is_answered(ratios, is_open):
    launches = [
        tuple(Heat(workload=f"w{n}", rounds=({0: 1.0, 1: each},)) for n, each in enumerate(pair))
        for pair in ratios
    ]
    match = made_up_match(EDIT, launches, schedule=((0, 1),) * 4)
    assert budget.wants_launch(match, 99, 0.02)
    assert budget.wants_launch(match, 99, 0.02, for_edits=True) == is_open


def test_a_strict_match_goes_on_where_another_has_its_answer():
    heats = [(Heat(workload="w", rounds=({0: 1.0, 1: each},)),) for each in (1, 1.03, 0.97, 1)]
    match = made_up_match(EDIT, heats, schedule=((0, 1),) * 4)
    assert [budget.wants_launch(match, 0, 0.02, strict=each) for each in (False, True)] == [
        False,
        True,
    ]


def test_a_spike_a_retaken_round_and_a_dropout_move_no_figure():
    rounds = (*({0: pace, 1: 2 * pace, 2: 5.0} for pace in (1, 1, 1, 1, 1, 1)), {0: 1, 1: 90, 2: 5})
    heat = Heat(workload="w", rounds=rounds, retaken=({0: 50.0, 1: 1.0},) * 20)
    out = (Dropout(contender=2, fault="hung", reason="It hung."),)
    times = launch_times(made_up_match([*RIVALS, contender(impl="c")], [(heat,)] * 3, dropouts=out))
    assert list(times) == [0, 1]
    assert ratio_of(times[0], times[1], ["w"]).value == pytest.approx(2)


def steady(ratio, *, apart=1, timer="wall", **fields):
    """Five launches that agree exactly, so that all of an interval is the allowance for drift."""
    launch = (Heat(workload="w", rounds=({0: 1.0, 1: ratio},), timer=timer),)
    schedule = tuple((n * apart, 0.5) for n in range(5))
    times = launch_times(made_up_match(EDIT, [launch] * 5, schedule=schedule, **fields))
    return ratio_of(times[0], times[1], ["w"], 0.01)


def test_a_short_match_of_unlike_kernels_allows_for_more_drift_than_a_spread_one():
    short, spread = steady(3.0).half_width, steady(3.0, apart=60).half_width
    assert (short, spread) == (pytest.approx(0.1, abs=0.01), pytest.approx(0.046, abs=0.002))


def test_the_allowance_for_drift_hides_no_change_of_three_percent():
    assert (steady(1.03).verdict(0.02), steady(1.002).verdict(0.02)) == ("slower", "same")


@pytest.mark.parametrize("timer", ["events", ""])
def test_a_cards_own_timer_gets_no_allowance(timer):
    assert steady(3.0, timer=timer, machine=GPU).half_width == pytest.approx(0, abs=1e-9)
    assert steady(3.0, machine=GPU).half_width > 0.05


def test_two_launches_give_no_figure():
    heat = Heat(workload="w", rounds=({0: 1.0, 1: 2.0},))
    assert launch_times(made_up_match(RIVALS, [(heat,)] * 2)) == {}


@pytest.mark.parametrize(
    ("ratio", "verdict", "inverse"),
    [
        (Estimate(1.2, 1.1, 1.3), "slower", "faster"),
        (Estimate(1.03, 1.001, 1.06), "slower", "faster"),
        (Estimate(1.0, 0.99, 1.01), "same", "same"),
        (Estimate(1.01, 1.005, 1.015), "same", "same"),
        (Estimate(1.015, 1.005, 1.025), "inconclusive", "inconclusive"),
        (Estimate(1.2, 0.99, 1.45), "inconclusive", "inconclusive"),
        (Estimate(1.0, 0.9, 1.1), "inconclusive", "inconclusive"),
    ],
)
def test_the_one_verdict_rule_reads_alike_from_both_sides(ratio, verdict, inverse):
    assert (ratio.verdict(0.02), ratio.inverse.verdict(0.02)) == (verdict, inverse)


def test_a_tie_takes_up_places():
    found = [rank_text(rank) for rank in ranks([2, 0, 0])]
    assert found == ["#3 of 3", "#1 of 3, tied", "#1 of 3, tied"]
