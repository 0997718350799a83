"""Matches on a card. The processes and the referee are real, and the card is simulated."""

from types import SimpleNamespace

import pytest
from pytest import approx

from kernels_benchmark_tools.errors import TimerFailed
from kernels_benchmark_tools.sampler import Retakes, Turn
from site_builder.execute.referee.contenders import HELD_BYTES, Reply
from site_builder.execute.referee.launches import OpenLaunch
from site_builder.execute.referee.matches import _on_one_timer
from site_builder.model.match import Heat, Task
from tests.matches.cells import matches, table
from tests.support import REPOSITORY, TORCH

CELL = f"""
import sys, types
sys.path.append({str(REPOSITORY)!r})
from kernels_benchmark_tools import run_benchmark
from tests.harness.simulation import Clock, SimulatedCard
from tests.harness.support import operation

patch = types.SimpleNamespace(setattr=setattr, delenv=lambda *_, **__: None)
card = SimulatedCard(patch, Clock().install(patch), "cuda")
workloads = [dict(name=name, rows=rows, cols=8) for name, rows in dict(small=2, large=3).items()]
op = operation(baseline=card.kernel(0.013, launch_ms=0.019), workloads=workloads)
"""


@pytest.mark.torch
def test_a_kernel_that_wins_on_the_device_and_loses_for_its_caller(site):
    code = """
kernel = lambda x: card.kernel(0.005, launch_ms=0.079, waits=len(x) == 3)(x)
run_benchmark(op, "compiled", impl_func=kernel, reps=6, warmup=1, workloads=WORKLOADS)
"""
    site.cards("Card A")
    site.page("compiled", CELL + code.replace("WORKLOADS", "['small']"), TORCH)
    assert "faster; slower by wall time, at 0.40" in site.run("build")
    found = table(site, "op")
    assert found["summary"] == (
        "compiled is the fastest of 2, over 1 workload, by device time. By wall time the "
        "baseline wins: its caller waits 35.0 µs, against 87.0 µs for compiled. "
        "Caution for compiled: slower by wall time."
    )
    (small,) = found["entries"][0]["workloads"]
    assert (small["timer"], small["speedup"]["value"]) == ("device", approx(2.6, rel=0.001))
    page = (site.output / "_ops/op.html").read_text()
    assert "Wall p50" in page
    assert "slower by wall time" in page
    assert "by wall time, baseline wins" in (site.output / "index.html").read_text()

    site.page("compiled", CELL + code.replace("WORKLOADS", "None"), TORCH)
    site.build()
    rows = {each["name"]: each for each in table(site, "op")["entries"][0]["workloads"]}
    assert (rows["small"]["timer"], rows["large"]["timer"]) == ("device", "wall")
    assert rows["large"]["time_ms"]["value"] == approx(0.09, rel=0.01)
    assert "it waits for the device" in (site.output / "_ops/op.html").read_text()
    assert len(matches(site)) == 2


class Player:
    """It takes 1 ms by its own timer and 2 ms on the wall clock, or 3 ms after a profile."""

    call = 0

    def __init__(self, number, timer, workloads):
        self.number, self.timer, self.held, self.on_wall = number, timer, set(), {}
        tasks = {name: Task(name=name, call=0, record=("", 0)) for name in workloads}
        self.job = SimpleNamespace(tasks=tasks, contender=SimpleNamespace(impl=f"k{number}"))
        self.has_profiled, self.most_held = False, 0

    def set_up(self, task, *, baseline, processes, wall_time):
        self.held.add(task.name)
        self.most_held = max(self.most_held, len(self.held))
        self.on_wall[task.name] = wall_time
        self.has_profiled |= not wall_time
        timer, call_ms = (
            "wall" if wall_time else self.timer.replace("failing", "device"),
            {"implementation": 1.0},
        )
        return Reply(timer=timer, has_two_times=True, bytes=HELD_BYTES // 2, call_ms=call_ms)

    def take_turn(self, task, role, call_ms, core):
        assert task.name in self.held
        if self.timer == "failing" and not self.on_wall[task.name]:
            raise TimerFailed("it gave no sample")
        return Turn(2 + self.has_profiled if self.on_wall[task.name] else 1)

    def ask(self, do, workload):
        self.held.remove(workload)
        return Reply()


@pytest.mark.parametrize(("timer", "ms"), [("device", 1), ("events", 2), ("failing", 2)])
def test_wall_times_come_first_though_the_workloads_do_not_fit_together(monkeypatch, timer, ms):
    monkeypatch.setattr(OpenLaunch, "_for_all", lambda *_: None)
    due = SimpleNamespace(scenarios=(), jobs=[0, 1], workloads=tuple("abcde"))
    players = [Player(0, "device", due.workloads), Player(1, timer, due.workloads)]
    heats = OpenLaunch(due, players, None, Retakes(), None).play(0, ())
    assert [heat.workload for heat in heats] == list("abcde")
    assert {tuple(heat.rounds[0].values()) for heat in heats} == {(ms, ms)}
    assert {tuple(heat.on_wall().rounds[-1].values()) for heat in heats} == {(2, 2)}
    assert [(each.most_held, each.held) for each in players] == [(2, set())] * 2


def test_a_timer_that_fails_in_one_launch_puts_that_workload_on_the_wall_clock_in_all():
    def timed(workload, timer):
        return Heat(workload=workload, rounds=({0: 1.0},), wall_rounds=({0: 2.0},), timer=timer)

    launches = [(timed("a", "device"), timed("b", each)) for each in ("device", "events")]
    for a, b in _on_one_timer(launches):
        assert (a.timer, a.rounds, b.timer, b.rounds) == ("device", ({0: 1},), "wall", ({0: 2},))
