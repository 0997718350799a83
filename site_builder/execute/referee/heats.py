"""The rounds of one workload in one launch: which count, which are retaken, and when to stop."""

import math
import time
from dataclasses import dataclass, field

from site_builder.execute.referee.player import Player, Ready, Turn
from site_builder.model.match import Heat, Round

UNTIMED_MS, TIMED_MS = 0.5, 1.0
"""How long each part of a turn lasts, for a quick call."""
LEAST_UNTIMED = 4
"""A quick call needs so many to get its caches and threads back, however little time they take."""
WARM_UP_MS = 3.0
"""A call that is slower than a quarter of this gets fewer untimed calls."""
COLD_MS = 100.0
"""A slower call gets no untimed one, as what the last turn left in the caches no longer matters."""
_MOST_CALLS = 30

LAUNCH_SECONDS = 0.27
"""Of turns, for each contender. Launches differ more than turns do, so time is better spent on
another launch."""
LEAST_HEAT_SECONDS, MOST_HEAT_SECONDS = 0.06, 0.2
LEAST_ROUNDS, MOST_ROUNDS = 4, 80
LOST_SHARE = 0.15
"""A turn was disturbed if its threads waited for a core for more than this share of it."""
WAIT_SECONDS = 30.0
"""How long a match waits out other work, before it lets disturbed rounds count."""
_FREE_RETAKES = 3
_KEPT_RETAKES = 50


def heat_seconds(workloads: int) -> float:
    return min(max(LAUNCH_SECONDS / workloads, LEAST_HEAT_SECONDS), MOST_HEAT_SECONDS)


@dataclass
class Patience:
    """What is left of a match's time for waiting out other work."""

    seconds: float = WAIT_SECONDS
    in_a_row: int = 0

    @property
    def spent(self) -> float:
        return WAIT_SECONDS - self.seconds

    def allows_retake(self, seconds: float) -> bool:
        """Of a disturbed round that took so long. After several in a row, it waits a little."""
        self.in_a_row += 1
        if self.in_a_row <= _FREE_RETAKES:
            return True
        if self.seconds <= 0:
            return False
        pause = min(0.02 * self.in_a_row, 0.5)
        time.sleep(pause)
        self.seconds -= seconds + pause
        return True


@dataclass(frozen=True)
class TurnPlan:
    """How one contender's turns on one workload are asked for."""

    contender: int
    player: Player
    workload: str
    """As its cell names it."""
    role: str
    ready: Ready

    def take(self, core: int) -> Turn:
        call_ms = max(self.ready.call_ms[self.role], 1e-3)
        untimed = max(
            min(LEAST_UNTIMED, math.ceil(WARM_UP_MS / call_ms)), int(UNTIMED_MS / call_ms)
        )
        timed = max(1, round(TIMED_MS / (call_ms * self.ready.batch[self.role])))
        return self.player.ask(
            Turn,
            seconds=min(self.player.seat.bundle.timeout, max(20.0, call_ms / 10)),
            do="turn",
            workload=self.workload,
            role=self.role,
            untimed=0 if call_ms > COLD_MS else min(untimed, _MOST_CALLS),
            timed=min(timed, _MOST_CALLS),
            core=core,
        )


@dataclass
class OpenHeat:
    workload: str
    plans: list[TurnPlan]
    wanted_seconds: float
    rounds: list[Round] = field(default_factory=list)
    retaken: list[Round] = field(default_factory=list)
    disturbed: bool = False
    seconds: float = 0.0
    """That the rounds which count took, for each contender."""

    @property
    def wall(self) -> bool:
        return len({plan.ready.timer for plan in self.plans}) > 1

    @property
    def progress(self) -> float:
        """It reaches 1 when there are enough rounds."""
        played = len(self.rounds)
        return max(
            played / MOST_ROUNDS, min(played / LEAST_ROUNDS, self.seconds / self.wanted_seconds)
        )

    @property
    def core(self) -> int:
        """Which of two cores leads. It changes each quarter, as moving threads takes time."""
        return int(4 * self.progress) % 2

    def next_round(self, plans: list[TurnPlan]) -> list[TurnPlan]:
        """The baseline moves from process to process, so that it keeps no process's luck."""
        hosts = [plan for plan in plans if plan.role == "baseline"]
        rivals = [plan for plan in plans if plan.role != "baseline"]
        return [*rivals, hosts[len(self.rounds) % len(hosts)]] if hosts else rivals

    def add(self, turns: dict[int, Turn], seconds: float, patience: Patience) -> None:
        times = {n: _rounded(turns[n].wall_ms if self.wall else turns[n].ms) for n in sorted(turns)}
        if any(turn.lost > LOST_SHARE for turn in turns.values()):
            if patience.allows_retake(seconds):
                self.retaken.append(times)
                return
            self.disturbed = True
        else:
            patience.in_a_row = 0
        self.rounds.append(times)
        self.seconds += seconds / len(turns)

    def closed(self) -> Heat:
        return Heat(
            workload=self.workload,
            rounds=tuple(self.rounds),
            retaken=tuple(self.retaken[:_KEPT_RETAKES]),
            disturbed=self.disturbed,
            wall=self.wall,
        )


def _rounded(ms: float) -> float:
    return float(f"{ms:.5g}")
