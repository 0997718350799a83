"""Which rounds count, and when a heat has enough."""

from itertools import chain, repeat

import pytest

from kernels_benchmark_tools import sampler
from kernels_benchmark_tools.sampler import OpenHeat, Retakes, Turn


def heat_with(lost, reps):
    lost = iter(lost)
    turns = {0: lambda core: Turn(1.0), 1: lambda core: Turn(2.0, next(lost))}
    return OpenHeat(turns, 1.0, reps=reps)


def test_a_round_in_which_one_turn_lost_its_core_is_retaken():
    heat, retakes = heat_with([0.0, 0.5, 0.05], reps=2), Retakes(30)
    sampler.play([heat], retakes)
    assert (len(heat.rounds), len(heat.retaken), heat.disturbed) == (2, 1, False)
    assert (heat.retaken[0][1].lost, retakes.spent) == (0.5, 0)


def test_once_the_wait_is_over_disturbed_rounds_count_and_mark_the_heat():
    heat = heat_with(repeat(0.9), reps=2)
    sampler.play([heat], Retakes(0.15))
    assert (len(heat.retaken), len(heat.rounds), heat.disturbed) == (5, 2, True)


def test_heats_alternate_and_the_leading_core_changes():
    seen = []

    def heat(name):
        return OpenHeat({0: lambda core: seen.append((name, core)) or Turn(1)}, 1.0, reps=8)

    sampler.play([heat("a"), heat("b")], Retakes())
    assert seen == [("a", 0), ("b", 0)] * 4 + [("a", 1), ("b", 1)] * 4


def test_a_heat_goes_on_without_a_contender_that_raised():
    heat = heat_with(chain([0.0], map(float, "x")), reps=3)
    with pytest.raises(ValueError, match="float"):
        sampler.play([heat], Retakes())
    del heat.contenders[1]
    sampler.play([heat], Retakes())
    assert [sorted(turns) for turns in heat.rounds] == [[0, 1], [0], [0]]
