"""One launch of a group of contenders, who are alive together and take short turns."""

import contextlib
import os
import random
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import psutil

from site_builder.execute.referee.heats import OpenHeat, Patience, TurnPlan, heat_seconds
from site_builder.execute.referee.player import (
    BaselineFailed,
    Finished,
    Player,
    PlayerFailed,
    Ready,
)
from site_builder.model.match import Heat, Lineup, Task

T = TypeVar("T")

HELD_BYTES = 128 * 2**20
"""Workloads are held together until their inputs pass this, and their rounds alternate.

The state of a shared machine favours one kernel or another for tenths of a second at a time. A
workload whose rounds are spread over seconds averages more of that out.
"""
_SPARE_MEMORY = 0.05


class Crowded(Exception):
    """The contenders do not fit on the machine together."""


class Group:
    def __init__(
        self,
        lineup: Lineup,
        players: Sequence[Player],
        hosts: Sequence[Player],
        patience: Patience,
        drop: Callable[[PlayerFailed], None],
    ) -> None:
        """`hosts` take turns at playing the baseline. `drop` is told of each player that fails."""
        self._lineup, self._players, self._hosts = lineup, list(players), list(hosts)
        self._patience, self._drop = patience, drop

    def play(self, report: Callable[[str], None]) -> list[Heat]:
        heats: list[Heat] = []
        held: list[OpenHeat] = []
        try:
            report("starting")
            self._start()
            for number, workload in enumerate(self._lineup.workloads, 1):
                if held and not self._can_hold(held, workload):
                    heats += self._play_held(held)
                    held = []
                report(f"workload {number} of {len(self._lineup.workloads)}")
                held.append(self._set_up(workload))
            return heats + self._play_held(held)
        finally:
            with ThreadPoolExecutor() as pool:
                list(pool.map(Player.close, self._players))

    def _start(self) -> None:
        """Several at once, since importing a framework takes seconds."""
        waiting = _shuffled(self._players)
        at_once = 3 * (os.cpu_count() or 1)
        while waiting:
            starting, waiting = waiting[:at_once], waiting[at_once:]
            for player in starting:
                player.start()
            for player in starting:
                with self._dropping():
                    player.reach(min(task.call for task in player.seat.tasks.values()))
            self._require_room()

    @contextlib.contextmanager
    def _dropping(self) -> Iterator[None]:
        try:
            yield
        except BaselineFailed:
            self._hosts = []
        except PlayerFailed as failure:
            self._drop(failure)
            (player,) = (each for each in self._players if each.number == failure.seat)
            player.close()
            self._players.remove(player)

    def _require_room(self) -> None:
        memory = psutil.virtual_memory()
        if len(self._players) > 1 and memory.available < _SPARE_MEMORY * memory.total:
            raise Crowded("there is too little memory for them all")

    def _can_hold(self, held: list[OpenHeat], workload: str) -> bool:
        sizes = (max((plan.ready.bytes for plan in heat.plans), default=0) for heat in held)
        tasks = ((player, player.seat.tasks.get(workload)) for player in self._players)
        in_same_calls = all(task.call == player.call for player, task in tasks if task)
        return in_same_calls and sum(sizes) < HELD_BYTES

    def _set_up(self, workload: str) -> OpenHeat:
        plans = []
        for player in _shuffled(self._players):
            task = player.seat.tasks.get(workload)
            if task is None:
                continue
            with self._dropping():
                player.reach(task.call)
                ready = player.ask(
                    Ready,
                    do="set_up",
                    workload=task.name,
                    baseline=player in self._hosts and task.baseline_fits,
                    new_values=task.new_values,
                    processes=len(self._players),
                    **self._unusual(task),
                )
                positions = {"implementation": player.number, "baseline": len(self._lineup.seats)}
                for role in positions.keys() & ready.call_ms.keys():
                    plans.append(TurnPlan(positions[role], player, task.name, role, ready))
            self._require_room()
        return OpenHeat(workload, plans, heat_seconds(len(self._lineup.workloads)))

    def _unusual(self, task: Task) -> dict[str, Any]:
        """Only these are sent, since the harness of an older revision knows neither."""
        found: dict[str, Any] = {} if task.config is None else {"config": task.config}
        return found if self._lineup.pass_ == "forward" else found | {"pass_": self._lineup.pass_}

    def _play_held(self, held: list[OpenHeat]) -> list[Heat]:
        """The heat that is least far on goes next, so that all are spread over the same time."""
        while waiting := [heat for heat in held if self._still_in(heat) and heat.progress < 1]:
            heat = min(waiting, key=lambda heat: heat.progress)
            self._round(heat)
        for heat in held:
            for plan in self._still_in(heat):
                if plan.role == "implementation":
                    with self._dropping():
                        finished = plan.player.ask(Finished, do="finish", workload=plan.workload)
                        heat.disturbed |= bool(finished.busy)
        return [heat.closed() for heat in held if heat.rounds]

    def _still_in(self, heat: OpenHeat) -> list[TurnPlan]:
        playing = [plan for plan in heat.plans if plan.player in self._players]
        return [plan for plan in playing if plan.role != "baseline" or plan.player in self._hosts]

    def _round(self, heat: OpenHeat) -> None:
        """One in which somebody drops out is not kept."""
        plans, turns = heat.next_round(self._still_in(heat)), {}
        start = time.monotonic()
        with self._dropping():
            for plan in _shuffled(plans):
                turns[plan.contender] = plan.take(heat.core)
            heat.add(turns, time.monotonic() - start, self._patience)


def _shuffled(items: Sequence[T]) -> list[T]:
    return random.sample(items, len(items))
