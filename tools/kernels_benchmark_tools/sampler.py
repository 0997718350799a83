"""The one sampler: contenders take turns in rounds, and a workload's rounds make a heat.

A lone script, tuning and the builder's referee all use it, so it needs only the standard library.
"""

import math
import os
import random
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from . import stats
from .clock import perf_counter

K = TypeVar("K")

REFEREE_VARIABLE = "KERNELS_BENCHMARK_REFEREE"
"""The socket at which a contender finds the referee. It is set only during a match."""
BRIEF_VARIABLE = "KERNELS_BENCHMARK_BRIEF"
"""Set for a cell's run, whose figures a match will replace."""

LOST_SHARE = 0.15
"""A turn was disturbed if its threads waited for a core for more than this share of it."""
PRECISION = 0.005
"""A heat ends early once its ratios are known as closely as this."""
MOST_ROUNDS = 200
FULL_CLOCK = 0.97
"""A turn was throttled if the card's clock was below this share of its full speed."""
REST_SECONDS = 0.25
"""In which a card's clock recovers."""
SUSTAINED = "This work keeps the card below its full clock, so the times are sustained ones."
_RESTS, _HEATING_SECONDS = 2, 1.0
_FREE_RETAKES = 3
_ROUNDS_ON_A_CORE = 4

# Cells seed the global generator, and forks would repeat a private one.
chance = random.SystemRandom()


def with_steady_heap(variables: Mapping[str, str]) -> dict[str, str]:
    """For a process that times on a CPU: each call gets the memory that the one before it freed.

    glibc's thread cache holds on to the scraps beside an aligned block, so the block's place is too
    small for the next of its size. Tensors then move to cold memory on some calls. How often is a
    matter of luck that a process hands on to all its forks, and it can double a kernel's time.
    """
    tunables = ("glibc.malloc.tcache_count=0", variables.get("GLIBC_TUNABLES"))
    return {**variables, "GLIBC_TUNABLES": ":".join(filter(None, tunables))}


@dataclass(frozen=True)
class Turn:
    """The median of a contender's timed calls."""

    ms: float
    lost: float = 0.0
    """The share of the turn for which its threads waited for a core."""
    clock: float = 1.0
    """The card's clock, as a share of its full speed."""


TakeTurn = Callable[[int], Turn]
"""Its argument says which of two cores leads."""


@dataclass
class Retakes:
    """Disturbed rounds are played again, until this much time has gone on waiting for quiet."""

    seconds: float = 0.0
    spent: float = 0.0
    in_a_row: int = 0

    def allows(self, round_seconds: float) -> bool:
        self.in_a_row += 1
        if self.in_a_row <= _FREE_RETAKES:
            return True
        if self.spent >= self.seconds:
            return False
        pause = min(0.02 * self.in_a_row, 0.5)
        time.sleep(pause)
        self.spent += round_seconds + pause
        return True


def patience(seconds: float = 0.3) -> Retakes:
    """Outside a match. A disturbed heat has no verdict, so a moment's other work is waited out."""
    return Retakes(0.0 if os.environ.get(BRIEF_VARIABLE) else seconds)


@dataclass
class OpenHeat(Generic[K]):
    """A heat that is being played. To put a contender out, remove it from `contenders`."""

    contenders: dict[K, TakeTurn]
    seconds: float
    """How long to play, for each contender."""
    least: int = 4
    reps: int | None = None
    """Exactly so many rounds, however long they take."""
    first_core: int = 0
    rounds: list[dict[K, Turn]] = field(default_factory=list)
    retaken: list[dict[K, Turn]] = field(default_factory=list)
    disturbed: bool = False
    """Disturbed rounds had to count."""
    sustained: bool = False
    """The work itself keeps throttling the card, so the rounds are played without rests."""
    _throttled: int = 0
    _heating: float = 0.0
    _spent: float = 0.0
    _order: list[K] = field(default_factory=list)

    @property
    def stopped(self) -> str:
        """Why it has enough rounds. Empty while it has not."""
        played = len(self.rounds)
        if self.reps is not None:
            return "reps" if played >= self.reps else ""
        if played >= MOST_ROUNDS:
            return "samples"
        if played >= self.least and self._spent >= self.seconds:
            return "budget"
        return "precision" if self._is_precise() else ""

    @property
    def throttles(self) -> bool:
        """Rests have not kept the card at its full clock."""
        return self._throttled > _RESTS

    def times(self, contender: K) -> list[float]:
        return [turns[contender].ms for turns in self.rounds]

    def play_round(self, retakes: Retakes) -> None:
        """If a turn raises, the round is not kept."""
        # Every second round reverses the one before, so that a steady trend favours nobody.
        is_mirror = len(self.rounds) % 2 and set(self._order) == self.contenders.keys()
        shuffled = chance.sample(list(self.contenders), len(self.contenders))
        order = self._order[::-1] if is_mirror else shuffled
        core = (self.first_core + len(self.rounds) // _ROUNDS_ON_A_CORE) % 2
        if self.throttles and not (self._heating or self.sustained):
            # From a rested card, only its own work can be what throttles it.
            time.sleep(REST_SECONDS)
        start = perf_counter()
        turns = {contender: self.contenders[contender](core) for contender in order}
        seconds = perf_counter() - start
        if not self._is_at_its_clock(min(turn.clock for turn in turns.values()), seconds):
            self.retaken.append(turns)
            return
        if all(turn.lost <= LOST_SHARE for turn in turns.values()):
            retakes.in_a_row = 0
        elif retakes.allows(seconds):
            self.retaken.append(turns)
            return
        else:
            self.disturbed = True
        self._order = order
        self.rounds.append(turns)
        self._spent += seconds / len(turns)

    def _is_at_its_clock(self, clock: float, seconds: float) -> bool:
        """All rounds that count are at the full clock, or all at the one that the work sustains."""
        if self.sustained:
            return True
        if not self.throttles:
            if clock < FULL_CLOCK:
                self._throttled += 1
                time.sleep(0 if self.throttles else REST_SECONDS)
            return clock >= FULL_CLOCK
        self._heating += seconds
        if clock < FULL_CLOCK:
            # This round is not kept either, as the clock may have fallen part of the way through.
            self.retaken += self.rounds
            self.rounds, self._spent, self.sustained = [], 0.0, True
        return not self.sustained and self._heating >= _HEATING_SECONDS

    def _is_precise(self) -> bool:
        # Sorting after every round would evict the kernels' data.
        if not self.rounds or len(self.rounds) % (2 * stats.MIN_FOR_INTERVAL):
            return False
        first, *others = map(self.times, self.contenders)
        ratios = [[a / b for a, b in zip(first, other, strict=True)] for other in others]
        intervals = map(stats.median_interval, ratios or [first])
        return all(math.log(high / low) / 2 <= PRECISION for low, high in intervals)


def play(heats: Iterable[OpenHeat[K]], retakes: Retakes) -> None:
    """The heats alternate, so that each is spread over the whole time.

    What a turn raises is passed on. Call this again to go on without that contender.
    """
    waiting = list(heats)
    while waiting := [heat for heat in waiting if heat.contenders and not heat.stopped]:
        # A heat that throttles the card would throttle the others too, so it plays last and alone.
        for heat in [heat for heat in waiting if not heat.throttles] or waiting[:1]:
            heat.play_round(retakes)
