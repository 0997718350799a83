"""Which rounds count."""

from site_builder.execute.referee.heats import OpenHeat, Patience, TurnPlan
from site_builder.execute.referee.player import Turn


def turns(lost):
    return {0: Turn(1.0, 1.5, 0.0), 1: Turn(2.0, 2.5, lost)}


def test_a_round_in_which_one_turn_lost_its_core_is_retaken():
    heat, patience = OpenHeat("w", [], 1.0), Patience()
    for lost in (0.0, 0.5, 0.05):
        heat.add(turns(lost), 0.01, patience)
    closed = heat.closed()
    assert (len(closed.rounds), closed.retaken, closed.disturbed) == (2, ({0: 1.0, 1: 2.0},), False)
    assert patience.spent == 0


def test_once_patience_runs_out_disturbed_rounds_count_and_mark_the_heat():
    heat, patience = OpenHeat("w", [], 1.0), Patience(seconds=1.0)
    for _ in range(7):
        heat.add(turns(0.9), 0.5, patience)
    closed = heat.closed()
    assert (len(closed.retaken), len(closed.rounds), closed.disturbed) == (5, 2, True)


def test_each_round_has_one_baseline_from_the_next_host():
    rivals = [TurnPlan(n, f"player {n}", "w", "implementation", None) for n in range(3)]
    hosts = [TurnPlan(3, f"player {n}", "w", "baseline", None) for n in range(2)]
    heat, played = OpenHeat("w", [], 1.0), []
    for _ in range(3):
        played.append(heat.next_round([*hosts, *rivals]))
        heat.add(turns(0.0), 0.01, Patience())
    assert played == [[*rivals, hosts[0]], [*rivals, hosts[1]], [*rivals, hosts[0]]]
    assert heat.next_round(rivals) == rivals
