import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from site_builder.analysis.comparison import noise_between
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.pooling import FLOORS, Reading, pool
from site_builder.analysis.ranks import ranks
from site_builder.analysis.verdicts import verdict_of
from site_builder.report.wording import rank_text


def pooled(*values, within=0.0, floor=0.04):
    return pool([Reading(value, within) for value in values], len(values), floor)


def test_one_run_gets_the_floor_and_more_if_its_samples_are_noisy():
    assert (pooled(2.0).value, pooled(2.0).high) == (2.0, pytest.approx(2.08))
    assert pooled(2.0, within=0.1).high > 2.2


def test_rounds_that_agree_narrow_the_interval_but_only_so_far():
    assert [pooled(*[1] * n).high for n in (2, 3)] == pytest.approx([1.028, 1.013], abs=0.001)
    assert pooled(*[1] * 400).high == pytest.approx(1 + FLOORS.least)


def test_rounds_that_differ_widen_it_to_hold_them():
    assert pooled(1.0, 1.5).low < 1.0 < 1.5 < pooled(1.0, 1.5).high


@pytest.mark.parametrize(
    ("rounds", "spread"), [(1, 0.02), (2, 0.02), (3, 0.2), (5, 0.2), (20, 0.2)]
)
def test_intervals_cover_the_truth_as_often_as_they_say(rounds, spread):
    dice = random.Random(0)
    found = [pooled(*(dice.lognormvariate(0, spread) for _ in range(rounds))) for _ in range(3000)]
    assert 0.935 < sum(each.low <= 1 <= each.high for each in found) / len(found) < 0.995


@pytest.mark.parametrize("rows", [1, 10, 100])
def test_noise_moves_a_comparison_one_time_in_twenty_however_many_rows_it_has(rows):
    dice, spread = random.Random(0), math.log(1.04) / 1.96

    def moved():
        before, after = (pooled(dice.lognormvariate(0, spread)) for _ in "ab")
        return abs(math.log(after.value / before.value)) > math.log(
            noise_between(before, after, rows)
        )

    assert 0.02 < sum(any(moved() for _ in range(rows)) for _ in range(600)) / 600 < 0.08


@pytest.mark.parametrize(
    ("speedup", "within", "verdict"),
    [
        (1.2, 0, "faster"),
        (0.8, 0, "slower"),
        (1.01, 0, "same"),
        (1.03, 0, "inconclusive"),
        (1.2, 0.3, "inconclusive"),
    ],
)
def test_a_verdict_needs_the_whole_interval(speedup, within, verdict):
    assert verdict_of(pooled(speedup, within=within), FLOORS.least) == verdict


def test_a_tie_takes_up_places():
    found = [rank_text(rank) for rank in ranks([pooled(2.0), pooled(1.0), pooled(1.02)])]
    assert found == ["#3 of 3", "#1 of 3, tied", "#1 of 3, tied"]


@given(st.lists(st.tuples(st.floats(1, 10), st.floats(1.01, 1.5)), max_size=8))
def test_overlapping_intervals_share_a_rank_and_a_better_rank_is_clearly_faster(drawn):
    costs = [Estimate(value, value / width, value * width) for value, width in drawn]
    for (one, first), (other, second) in itertools.permutations(
        zip(costs, ranks(costs), strict=True), 2
    ):
        assert first.place >= second.place or one.high < other.low
