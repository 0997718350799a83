"""One launch of a group of contenders, who are alive together and take short turns."""

import contextlib
import math
import os
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import psutil

from site_builder.execute.referee.player import (
    BaselineFailed,
    Finished,
    Player,
    PlayerFailed,
    Ready,
    Turn,
)
from site_builder.model.match import Heat, Lineup, Round

UNTIMED_MS, TIMED_MS = 1.0, 2.0
"""How long each part of a turn lasts, for a quick call."""
LEAST_UNTIMED = 4
"""A quick call needs so many to get its caches and threads back, however little time they take."""
WARM_UP_MS = 3.0
"""A call that is slower than a quarter of this gets fewer untimed calls."""
COLD_MS = 100.0
"""A slower call gets no untimed one, as what the last turn left in the caches no longer matters."""

HEAT_SECONDS = 0.1
"""For each contender."""
LEAST_ROUNDS, MOST_ROUNDS = 3, 40
LOST_SHARE = 0.15
"""A turn was disturbed if its threads waited for a core for more than this share of it."""
WAIT_SECONDS = 30.0
"""How long a match spends on disturbed rounds, before it lets them count."""
_FREE_RETAKES = 3
_KEPT_RETAKES = 50
_SPARE_MEMORY = 0.05


class Crowded(Exception):
    """The contenders do not fit on the machine together."""


@dataclass
class Patience:
    """What is left of a match's time for retaking rounds."""

    seconds: float = WAIT_SECONDS

    @property
    def spent(self) -> float:
        return WAIT_SECONDS - self.seconds


@dataclass(frozen=True)
class _Turns:
    """How one contender's turns are asked for."""

    contender: int
    player: Player
    role: str
    untimed: int
    timed: int
    seconds: float

    def take(self) -> Turn:
        command = {"role": self.role, "untimed": self.untimed, "timed": self.timed}
        return self.player.ask(Turn, self.seconds, do="turn", **command)


class Group:
    def __init__(
        self,
        lineup: Lineup,
        players: Sequence[Player],
        host: Player | None,
        patience: Patience,
        drop: Callable[[PlayerFailed], None],
    ) -> None:
        """`host` plays the baseline as well. `drop` is told of each player that fails."""
        self._lineup, self._players, self._host = lineup, list(players), host
        self._patience, self._drop = patience, drop
        self._chance = random.Random()

    def play(self, report: Callable[[str], None]) -> Iterator[Heat]:
        try:
            self._start()
            for number, workload in enumerate(self._lineup.workloads, 1):
                report(f"workload {number} of {len(self._lineup.workloads)}")
                if heat := self._heat(workload):
                    yield heat
        finally:
            for player in self._players:
                player.close()

    def _start(self) -> None:
        """As many at once as there are cores, since importing a framework takes seconds."""
        waiting = self._chance.sample(self._players, len(self._players))
        cores = os.cpu_count() or 1
        while waiting:
            starting, waiting = waiting[:cores], waiting[cores:]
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
            self._host = None
        except PlayerFailed as failure:
            self._drop(failure)
            (player,) = (each for each in self._players if each.number == failure.seat)
            player.close()
            self._players.remove(player)

    def _require_room(self) -> None:
        memory = psutil.virtual_memory()
        if len(self._players) > 1 and memory.available < _SPARE_MEMORY * memory.total:
            raise Crowded("the machine has too little memory for them all")

    def _heat(self, workload: str) -> Heat | None:
        ready: dict[Player, Ready] = {}
        for player in self._chance.sample(self._players, len(self._players)):
            if task := player.seat.tasks.get(workload):
                with self._dropping():
                    player.reach(task.call)
                    wishes = {"baseline": player is self._host, "new_values": task.new_values}
                    ready[player] = player.ask(Ready, do="set_up", workload=task.name, **wishes)
                self._require_room()
        wall = len({each.timer for each in ready.values()}) > 1
        rounds, retaken, disturbed = self._rounds(ready, wall)
        for player in [each for each in ready if each in self._players]:
            with self._dropping():
                disturbed |= bool(player.ask(Finished, do="finish").busy)
        if not rounds:
            return None
        return Heat(
            workload=workload,
            rounds=tuple(rounds),
            retaken=tuple(retaken[:_KEPT_RETAKES]),
            disturbed=disturbed,
            wall=wall,
        )

    def _rounds(
        self, ready: dict[Player, Ready], wall: bool
    ) -> tuple[list[Round], list[Round], bool]:
        """The rounds that count, those that were retaken, and whether any disturbed one counts."""
        rounds: list[Round] = []
        retaken: list[Round] = []
        disturbed = False
        seconds = 0.0
        in_a_row = 0
        while (turns := self._turns(ready)) and not _is_enough(len(rounds), seconds / len(turns)):
            start = time.monotonic()
            taken = self._round(turns)
            times = {n: _rounded(t.wall_ms if wall else t.ms) for n, t in taken.items()}
            is_disturbed = any(turn.lost > LOST_SHARE for turn in taken.values())
            in_a_row = in_a_row + 1 if is_disturbed else 0
            if in_a_row > _FREE_RETAKES and self._patience.seconds > 0:
                time.sleep(min(0.02 * in_a_row, 0.5))
                self._patience.seconds -= time.monotonic() - start
                retaken.append(times)
            elif 0 < in_a_row <= _FREE_RETAKES:
                retaken.append(times)
            elif len(taken) == len(turns):
                rounds.append(times)
                seconds += time.monotonic() - start
                disturbed |= is_disturbed
        return rounds, retaken, disturbed

    def _round(self, turns: list[_Turns]) -> dict[int, Turn]:
        taken = {}
        for each in self._chance.sample(turns, len(turns)):
            if each.player in self._players:
                with self._dropping():
                    taken[each.contender] = each.take()
        return dict(sorted(taken.items()))

    def _turns(self, ready: dict[Player, Ready]) -> list[_Turns]:
        turns = []
        for player in self._players:
            if player in ready:
                turns.append(_plan_turns(player.number, player, "implementation", ready[player]))
                if player is self._host and "baseline" in ready[player].call_ms:
                    baseline = len(self._lineup.seats)
                    turns.append(_plan_turns(baseline, player, "baseline", ready[player]))
        return turns


def _plan_turns(contender: int, player: Player, role: str, ready: Ready) -> _Turns:
    call_ms = max(ready.call_ms[role], 1e-3)
    untimed = min(LEAST_UNTIMED, math.ceil(WARM_UP_MS / call_ms))
    untimed = 0 if call_ms > COLD_MS else max(untimed, min(int(UNTIMED_MS / call_ms), 50))
    timed = max(1, min(round(TIMED_MS / (call_ms * ready.batch[role])), 30))
    seconds = min(player.seat.bundle.timeout, max(20.0, call_ms / 10))
    return _Turns(contender, player, role, untimed, timed, seconds)


def _is_enough(rounds: int, seconds_each: float) -> bool:
    return rounds >= MOST_ROUNDS or (rounds >= LEAST_ROUNDS and seconds_each >= HEAT_SECONDS)


def _rounded(ms: float) -> float:
    return float(f"{ms:.5g}")
