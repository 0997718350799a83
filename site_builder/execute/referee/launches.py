"""One launch of contenders who are alive together and take short turns."""

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial

import psutil

from kernels_benchmark_tools import sampler
from kernels_benchmark_tools.errors import BaselineFailed, TimerFailed
from kernels_benchmark_tools.sampler import OpenHeat, Retakes, TakeTurn, Turn, chance
from site_builder.execute.referee.contenders import HELD_BYTES, ContenderProcess, DroppedOut
from site_builder.model.match import LONG_SWEEP, Dropout, DueMatch, Heat, Round

LAUNCH_SECONDS = 0.12
"""Of turns, for each contender. Launches differ more than turns do, so time is better spent on
another launch."""
LEAST_HEAT_SECONDS = 0.02
STEP_SECONDS = 0.25
"""The same, of a model's steps in each scenario."""
_KEPT_RETAKES = 50
_SPARE_MEMORY = 0.05


class Crowded(Exception):
    """The contenders do not fit on the machine together."""


@dataclass
class _Heats:
    """Those of one workload: on the wall clock, and on a card by its own timer too."""

    wall: OpenHeat[int]
    own: OpenHeat[int] | None = None
    timers: set[str] = field(default_factory=set)
    """The contenders' own."""
    notes: dict[str, set[str]] = field(default_factory=dict)
    """Each with the names of those who made it."""

    def note(self, process: ContenderProcess, note: str) -> None:
        self.notes.setdefault(note, set()).add(process.job.contender.impl)

    def keep_to_wall(self) -> None:
        """Rivals need one timer, and they have their wall times already."""
        if self.own:
            self.own.reps, self.own.rounds = 0, []

    def turn(self, process: ContenderProcess, take: TakeTurn, core: int) -> Turn:
        try:
            return take(core)
        except TimerFailed as failure:
            self.note(process, f"The wall timer was used, because {failure}.")
            self.keep_to_wall()
            raise


class OpenLaunch:
    def __init__(
        self,
        due: DueMatch,
        processes: Sequence[ContenderProcess],
        host: ContenderProcess | None,
        retakes: Retakes,
        drop: Callable[[Dropout], None],
    ) -> None:
        """The baseline plays in `host`. `drop` is told of each contender that fails."""
        self._due, self._host, self._retakes, self._drop = due, host, retakes, drop
        self._processes = {process.number: process for process in processes}
        self._baseline = len(due.jobs)
        self._held: dict[str, OpenHeat[int]] = {}
        self._workloads: dict[str, _Heats] = {}
        self._has_two_times = False
        self._held_bytes = 0

    def play(self, first_core: int, steppers: Collection[int]) -> list[Heat]:
        """A card's own timer slows a process's launches for good, so all wall times come first.

        `steppers` are those that have yet to play a model's steps in this launch.
        """
        self._for_all(ContenderProcess.begin_launch)
        self._require_room()
        steps = list(self._play_steps(steppers))
        self._play_each(self._due.workloads, first_core, wall_time=True)
        if self._has_two_times:
            held_first = sorted(self._due.workloads, key=lambda each: each not in self._held)
            self._play_each(held_first, first_core, wall_time=False)
        self._finish_held()
        self._for_all(ContenderProcess.end_launch)
        heats = (_closed(key, each) for key, each in self._workloads.items() if each.wall.rounds)
        return [*heats, *steps]

    def _play_steps(self, steppers: Collection[int]) -> Iterator[Heat]:
        """Each against the unchanged model in its own process: a model's copies differ by more
        than a layer does."""
        for key, number in itertools.product(self._due.scenarios, steppers):
            process = self._processes.get(number)
            if process and (task := process.job.tasks.get(key)):
                with self._dropping():
                    wait = max(self._retakes.seconds - self._retakes.spent, 0)
                    reply = process.play_steps(task, STEP_SECONDS, wait)
                    self._retakes.spent += reply.waited
                    heat = OpenHeat[int]({}, STEP_SECONDS, disturbed=reply.disturbed)
                    heat.rounds, heat.retaken = (
                        [{number: Turn(own), self._baseline: Turn(usual)} for own, usual in each]
                        for each in (reply.rounds, reply.retaken)
                    )
                    yield _closed(key, _Heats(heat))

    def _play_each(self, workloads: Sequence[str], first_core: int, *, wall_time: bool) -> None:
        """Workloads are held together while they fit, so that their rounds alternate."""
        for workload in workloads:
            if workload not in self._held and not self._can_hold(workload):
                self._play_held()
                self._finish_held()
            self._set_up(workload, first_core, wall_time)
        self._play_held()

    def _for_all(self, step: Callable[[ContenderProcess], None]) -> None:
        """Side by side, as nothing is being timed."""
        machine = self._due.machine
        with ThreadPoolExecutor(math.ceil(machine.quota or machine.cores or 1)) as pool:
            steps = [pool.submit(step, process) for process in self._processes.values()]
            try:
                wait(steps)
            except KeyboardInterrupt:
                for process in self._processes.values():
                    process.cancel()
                raise
        for each in steps:
            with self._dropping():
                each.result()

    @contextlib.contextmanager
    def _dropping(self) -> Iterator[None]:
        try:
            yield
        except BaselineFailed:
            self._remove(self._baseline)
        except DroppedOut as failure:
            self._drop(failure.dropout)
            if (process := self._processes.pop(failure.dropout.contender)) is self._host:
                self._remove(self._baseline)
            self._remove(process.number)

    def _remove(self, contender: int) -> None:
        for heat in self._held.values():
            heat.contenders.pop(contender, None)
        if contender == self._baseline:
            self._host = None

    def _require_room(self) -> None:
        memory = psutil.virtual_memory()
        if len(self._processes) > 1 and memory.available < _SPARE_MEMORY * memory.total:
            raise Crowded

    def _can_hold(self, workload: str) -> bool:
        tasks = ((each, each.job.tasks.get(workload)) for each in self._processes.values())
        in_same_calls = all(task.call == process.call for process, task in tasks if task)
        return in_same_calls and self._held_bytes < HELD_BYTES

    def _set_up(self, workload: str, first_core: int, wall_time: bool) -> None:
        was_held, size = workload in self._held, 0
        heat = self._held[workload] = _new_heat(len(self._due.workloads), first_core)
        heats = self._workloads.setdefault(workload, _Heats(heat))
        for process in chance.sample(list(self._processes.values()), len(self._processes)):
            if (task := process.job.tasks.get(workload)) is None:
                continue
            with self._dropping():
                baseline, alive = process is self._host and task.baseline_fits, len(self._processes)
                ready = process.set_up(
                    task, baseline=baseline, processes=alive, wall_time=wall_time
                )
                for role, call_ms in ready.call_ms.items():
                    number = self._baseline if role == "baseline" else process.number
                    take = partial(process.take_turn, task, role, call_ms)
                    heat.contenders[number] = partial(heats.turn, process, take)
                self._has_two_times |= ready.has_two_times
                for note in ready.notes:
                    heats.note(process, note)
                heats.timers.update([] if wall_time else [ready.timer])
                size = max(size, ready.bytes)
            self._require_room()
        self._held_bytes += 0 if was_held else size
        if not wall_time:
            heats.own = heat
            if len(heats.timers) > 1 or "wall" in heats.timers:
                heats.keep_to_wall()

    def _play_held(self) -> None:
        while any(heat.contenders and not heat.stopped for heat in self._held.values()):
            with self._dropping(), contextlib.suppress(TimerFailed):
                sampler.play(self._held.values(), self._retakes)

    def _finish_held(self) -> None:
        for workload, heat in self._held.items():
            for process in [self._processes[n] for n in heat.contenders if n in self._processes]:
                with self._dropping():
                    finished = process.ask(do="finish", workload=process.job.tasks[workload].name)
                    heat.disturbed |= bool(finished.busy)
        self._held, self._held_bytes = {}, 0


def _new_heat(workloads: int, first_core: int) -> OpenHeat[int]:
    if workloads <= LONG_SWEEP:
        seconds = max(LAUNCH_SECONDS / workloads, LEAST_HEAT_SECONDS)
        return OpenHeat({}, seconds, first_core=first_core)
    # A round and its reverse may be all that there is time for.
    return OpenHeat({}, LEAST_HEAT_SECONDS * LONG_SWEEP / workloads, 2, first_core=first_core)


def _closed(workload: str, heats: _Heats) -> Heat:
    wall, own = heats.wall, heats.own
    shown = own if own and own.rounds else wall
    return Heat(
        workload=workload,
        rounds=_rounds(shown.rounds),
        wall_rounds=() if shown is wall else _rounds(wall.rounds),
        retaken=_rounds(shown.retaken[:_KEPT_RETAKES]),
        disturbed=wall.disturbed or bool(own and own.disturbed),
        sustained=shown.sustained,
        wall=shown is wall and own is not None,
        timer="wall" if shown is wall else min(heats.timers),
        notes=tuple(f"{', '.join(sorted(names))}: {note}" for note, names in heats.notes.items()),
    )


def _rounds(rounds: Sequence[dict[int, Turn]]) -> tuple[Round, ...]:
    return tuple({n: float(f"{turns[n].ms:.5g}") for n in sorted(turns)} for turns in rounds)
