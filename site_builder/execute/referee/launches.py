"""A match from start to end: environments, then launches until there are enough."""

import contextlib
import math
import random
import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from msgspec.structs import replace

from site_builder.errors import SourceError
from site_builder.execute.draft import BUILDER_VERSION
from site_builder.execute.interface import WantsLaunch
from site_builder.execute.referee.heats import LEAST_ROUNDS, Patience
from site_builder.execute.referee.player import NoTurns, Player, PlayerFailed
from site_builder.execute.referee.processes import play_processes
from site_builder.execute.referee.turns import Crowded, Group
from site_builder.execute.steps import PreparedJob
from site_builder.execute.uv import InstallError
from site_builder.model.job import Bundle
from site_builder.model.machine import Machine
from site_builder.model.match import (
    MATCH_FORMAT,
    Dropout,
    Heat,
    Launch,
    Lineup,
    Match,
    Method,
    Seat,
)
from site_builder.store import timestamp

Prepare = Callable[[Bundle], contextlib.AbstractContextManager[PreparedJob]]

_NO_MEMORY = re.compile(r"out of memory|MemoryError|can't allocate memory|SIGKILL", re.IGNORECASE)
# What CUDA tells a second process on a card that is in exclusive mode.
_EXCLUSIVE = re.compile(r"busy or unavailable", re.IGNORECASE)


class _Exclusive(Exception):
    """The device serves one process at a time."""


def play(
    lineup: Lineup,
    machine: Machine,
    prepare: Prepare,
    wants_launch: WantsLaunch,
    report: Callable[[str], None],
) -> Match:
    """All take turns if they can. If not, the match begins again by the next best method."""
    started, clock = datetime.now(UTC), time.monotonic()
    with contextlib.ExitStack() as held:
        jobs, dropouts = _prepare_all(lineup, prepare, held)
        match = Match(
            format=MATCH_FORMAT,
            op=lineup.op,
            pass_=lineup.pass_,
            started=timestamp(started),
            duration=0.0,
            machine=machine,
            method="turns",
            contenders=lineup.contenders,
            dropouts=tuple(dropouts),
            launches=(),
            builder=BUILDER_VERSION,
        )
        if own := [seat.contender.impl for seat in lineup.seats if not seat.takes_turns]:
            match = replace(match, method="processes", why=f"{own[0]} writes its own records")
        while True:
            try:
                played = _Referee(lineup, jobs, match, report).play(wants_launch)
                return replace(played, duration=round(time.monotonic() - clock, 3))
            except (NoTurns, Crowded, _Exclusive) as obstacle:
                method, why = _fallback(obstacle, match.method, len(jobs))
                match = replace(match, method=method, why=why)


def _fallback(obstacle: Exception, method: Method, seats: int) -> tuple[Method, str]:
    if isinstance(obstacle, NoTurns):
        return "processes", f"{obstacle} does not answer the referee"
    smaller_groups = isinstance(obstacle, Crowded) and method == "turns" and seats > 2
    return "pairs" if smaller_groups else "processes", str(obstacle)


def _prepare_all(
    lineup: Lineup, prepare: Prepare, held: contextlib.ExitStack
) -> tuple[dict[int, PreparedJob], list[Dropout]]:
    jobs, dropouts = {}, []
    for number, seat in enumerate(lineup.seats):
        try:
            jobs[number] = held.enter_context(_as_it_ran(seat, prepare))
        except (InstallError, SourceError) as error:
            dropouts.append(Dropout(contender=number, fault="not started", reason=str(error)))
    return jobs, dropouts


@contextlib.contextmanager
def _as_it_ran(seat: Seat, prepare: Prepare) -> Iterator[PreparedJob]:
    """The job's usual environment, or one with its run's versions if that has moved on."""
    usual = [] if seat.is_pinned else [replace(seat.bundle, pins={})]
    for bundle in (*usual, seat.bundle):
        # The referee keeps the time, step by step.
        with prepare(replace(bundle, timeout=math.inf)) as job:
            if job.environment.packages == seat.packages:
                yield job
                return
    cause = "The packages that it ran with are no longer to be had."
    raise SourceError(seat.bundle.job.script, cause, "Build it with --rerun.")


def _baseline_hosts(players: list[Player]) -> list[Player]:
    """A few of those that can play it on the most workloads."""
    able = [player for player in players if player.seat.has_baseline]
    most = max((len(player.seat.tasks) for player in able), default=0)
    able = [player for player in able if len(player.seat.tasks) == most]
    # Beside another framework, each turn would first wait for the other's threads to stop.
    able = [player for player in able if player.seat.framework == "torch"] or able
    return random.sample(able, min(len(able), LEAST_ROUNDS))


class _Referee:
    """Plays a match by one method."""

    def __init__(
        self,
        lineup: Lineup,
        jobs: dict[int, PreparedJob],
        match: Match,
        report: Callable[[str], None],
    ) -> None:
        self._lineup, self._jobs, self._match, self._report = lineup, dict(jobs), match, report
        self._players = {n: Player(n, lineup.seats[n], lineup.op, job) for n, job in jobs.items()}
        self._patience = Patience()

    def play(self, wants_launch: WantsLaunch) -> Match:
        clock = time.monotonic()
        while self._has_contest():
            launch = self._launch()
            # Waiting for other work to end takes nothing from the budget.
            seconds = time.monotonic() - clock - self._patience.spent
            launches = (*self._match.launches, launch)
            self._match = replace(self._match, launches=launches, duration=seconds)
            if not wants_launch(self._match):
                break
        return self._match

    def _has_contest(self) -> bool:
        has_baseline = any(self._lineup.seats[number].has_baseline for number in self._jobs)
        return len(self._jobs) + has_baseline > 1

    def _launch(self) -> Launch:
        number = len(self._match.launches)

        def report(stage: str) -> None:
            self._report(f"launch {number + 1}, {stage}")

        if self._match.method == "processes":
            return play_processes(self._lineup, self._jobs, report, self._drop)
        heats: list[Heat] = []
        groups = self._groups()
        hosts = _baseline_hosts(groups[0])
        for group in groups:
            still_in = [player for player in group if player.number in self._jobs]
            heats += Group(self._lineup, still_in, hosts, self._patience, self._drop).play(report)
            hosts = []
        return tuple(heats)

    def _groups(self) -> list[list[Player]]:
        players = [self._players[number] for number in self._jobs]
        if self._match.method == "turns" or len(players) < 2:
            return [players]
        anchor = max(players, key=lambda player: (len(player.seat.tasks), player.seat.has_baseline))
        return [[anchor, player] for player in players if player is not anchor]

    def _drop(self, failure: PlayerFailed) -> None:
        beside_others = self._match.method != "processes" and len(self._jobs) > 1
        if beside_others and failure.fault in ("error", "crashed"):
            if _EXCLUSIVE.search(failure.reason):
                raise _Exclusive("the card serves one process at a time")
            if _NO_MEMORY.search(failure.reason):
                raise Crowded("there is too little memory for them all")
        del self._jobs[failure.seat]
        dropout = Dropout(
            contender=failure.seat, fault=failure.fault, reason=failure.reason, log=failure.log
        )
        self._match = replace(self._match, dropouts=(*self._match.dropouts, dropout))
