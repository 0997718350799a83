"""One launch of contenders who are alive together and take short turns."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import psutil

from kernels_benchmark_tools import sampler
from kernels_benchmark_tools.sampler import OpenHeat, Retakes, Turn, chance
from site_builder.execute.referee.contenders import (
    HELD_BYTES,
    BaselineFailed,
    ContenderProcess,
    DroppedOut,
)
from site_builder.model.match import Dropout, DueMatch, Heat, Round

LAUNCH_SECONDS = 0.12
"""Of turns, for each contender. Launches differ more than turns do, so time is better spent on
another launch."""
LEAST_HEAT_SECONDS = 0.02
_KEPT_RETAKES = 50
_SPARE_MEMORY = 0.05


class Crowded(Exception):
    """The contenders do not fit on the machine together."""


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
        self._timers: dict[str, set[str]] = {}
        self._held_bytes = 0

    def play(self, first_core: int) -> list[Heat]:
        """Workloads are held together while they fit, so that their rounds alternate."""
        heats: list[Heat] = []
        self._for_all(ContenderProcess.begin_launch)
        self._require_room()
        for workload in self._due.workloads:
            if not self._can_hold(workload):
                heats += self._play_held()
            self._set_up(workload, first_core)
        heats += self._play_held()
        self._for_all(ContenderProcess.end_launch)
        return heats

    def _for_all(self, step: Callable[[ContenderProcess], None]) -> None:
        """Side by side, as nothing is being timed."""
        with ThreadPoolExecutor(os.cpu_count()) as pool:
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
            raise Crowded("there is too little memory for them all")

    def _can_hold(self, workload: str) -> bool:
        tasks = ((each, each.job.tasks.get(workload)) for each in self._processes.values())
        in_same_calls = all(task.call == process.call for process, task in tasks if task)
        return in_same_calls and self._held_bytes < HELD_BYTES

    def _set_up(self, workload: str, first_core: int) -> None:
        seconds = max(LAUNCH_SECONDS / len(self._due.workloads), LEAST_HEAT_SECONDS)
        heat = self._held[workload] = OpenHeat({}, seconds, first_core=first_core)
        timers, size = self._timers.setdefault(workload, set()), 0
        for process in chance.sample(list(self._processes.values()), len(self._processes)):
            if (task := process.job.tasks.get(workload)) is None:
                continue
            with self._dropping():
                baseline = process is self._host and task.baseline_fits
                ready = process.set_up(task, baseline=baseline, processes=len(self._processes))
                for role, call_ms in ready.call_ms.items():
                    number = self._baseline if role == "baseline" else process.number
                    heat.contenders[number] = partial(process.take_turn, task, role, call_ms)
                timers.add(ready.timer)
                size = max(size, ready.bytes)
            self._require_room()
        self._held_bytes += size

    def _play_held(self) -> list[Heat]:
        while any(heat.contenders and not heat.stopped for heat in self._held.values()):
            with self._dropping():
                sampler.play(self._held.values(), self._retakes)
        for workload, heat in self._held.items():
            for process in [self._processes[n] for n in heat.contenders if n in self._processes]:
                with self._dropping():
                    finished = process.ask(do="finish", workload=process.job.tasks[workload].name)
                    heat.disturbed |= bool(finished.busy)
        held, self._held, self._held_bytes = self._held, {}, 0
        return [_closed(key, heat, self._timers[key]) for key, heat in held.items() if heat.rounds]


def _closed(workload: str, heat: OpenHeat[int], timers: set[str]) -> Heat:
    wall = len(timers) > 1

    def times(turns: dict[int, Turn]) -> Round:
        found = ((n, turns[n].wall_ms if wall else turns[n].ms) for n in sorted(turns))
        return {number: float(f"{ms:.5g}") for number, ms in found}

    return Heat(
        workload=workload,
        rounds=tuple(map(times, heat.rounds)),
        retaken=tuple(map(times, heat.retaken[:_KEPT_RETAKES])),
        disturbed=heat.disturbed,
        wall=wall,
        timer="wall" if wall else min(timers),
    )
