"""Playing in a match: `run_benchmark` takes short turns at a referee's command.

The referee is the builder. It names a socket in the cell's environment, over which each message is
one line of JSON. A call of `run_benchmark` announces itself, and then obeys these commands:

    set_up   Build one workload, check the implementation on it, and warm it up.
    turn     Make some untimed calls, and give the median of some timed ones.
    finish   Check the implementation again, and free the workload.
    skip     Return to the cell, having measured nothing more.
    run      Return to the cell after measuring as usual.
"""

import json
import math
import os
import socket
import statistics
import traceback
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from typing import IO, Any

from .devices.base import Watch
from .devices.contention import Contention
from .devices.placement import leading_from
from .errors import BaselineFailed, WrongResult, describe
from .operation import Pass, Workload
from .protocol import Benchmark
from .request import Request
from .timing.contender import OwnFlags, Role
from .timing.sampling import Series, TimerFailed

REFEREE_VARIABLE = "KERNELS_BENCHMARK_REFEREE"
WARM_CALLS = 2
_TRIES = 10
_FEW_FAULTS = 16
_TRIES_WITH_FAULTS = 3

Message = dict[str, Any]


def has_referee() -> bool:
    return bool(os.environ.get(REFEREE_VARIABLE))


def serve(request: Request, workloads: Sequence[Workload]) -> bool:
    """Obey until told to return. The result says whether to measure as usual."""
    worker = _Worker(request, workloads)
    steps = {"set_up": worker.set_up, "turn": worker.turn, "finish": worker.finish}
    reply: Message = {"op": request.operation.name, "impl": request.impl_name}
    while True:
        command = _exchange(reply)
        step = command.pop("do")
        if step not in steps:
            return bool(step == "run")
        try:
            reply = steps[step](**command)  # type: ignore[operator]
        except Exception as error:  # noqa: BLE001 - the referee decides what becomes of a contender
            traceback.print_exc()
            reply = _failure(error)


class _Worker:
    """It holds each workload, by name, from `set_up` to `finish`."""

    def __init__(self, request: Request, workloads: Sequence[Workload]) -> None:
        self._request = request
        self._workloads = {wl["name"]: wl for wl in workloads}
        self._flags = OwnFlags(request.framework, request.flags)
        self._on_cpu = request.device.backend == "cpu"
        self._held: dict[str, Benchmark] = {}
        self._watches: dict[str, Watch] = {}
        self._always_faults: set[tuple[str, str]] = set()

    def set_up(
        self,
        workload: str,
        baseline: bool,
        new_values: bool,
        processes: int,
        pass_: Pass = "forward",
        config: int | None = None,
    ) -> Message:
        """`processes` is how many of the match's are alive. `config` is a position in `configs`."""
        request = replace(self._request, pass_=pass_)
        chosen = None if config is None else request.configs[config]
        benchmark = Benchmark(request, self._workloads[workload], self._flags, chosen)
        with request.device.within_memory():
            benchmark.set_up()
            benchmark.check_once()
        roles = list(Role) if baseline else [Role.IMPLEMENTATION]
        benchmark.warm_up(roles, new_values=new_values, calls=self._request.warmup or WARM_CALLS)
        assert benchmark.timing is not None
        # The first scatter makes the arena, which takes as long as many turns.
        benchmark.scatter_inputs()
        self._held[workload] = benchmark
        self._watches[workload] = self._request.device.watch_match(processes)
        series = {role.value: each for role, each in benchmark.timing.series.items()}
        return {
            "timer": benchmark.timing.timer.name,
            "bytes": benchmark.input_bytes,
            "call_ms": {role: _call_ms(each, pass_) for role, each in series.items()},
            "batch": {role: each.batch for role, each in series.items()},
        }

    def turn(self, workload: str, role: str, untimed: int, timed: int, core: int) -> Message:
        benchmark = self._held[workload]
        with leading_from(core) if self._on_cpu else nullcontext():
            benchmark.scatter_inputs()
            benchmark.take_turn(Role(role), untimed=min(untimed, 1), timed=0)
        for tries in range(1, _TRIES + 1):
            before = Contention.now()
            taken = benchmark.take_turn(Role(role), untimed=max(untimed - 1, 0), timed=timed)
            after = Contention.now()
            # Fresh pages are slow only once, unless the kernel itself asks for them on every call.
            if after.faults - before.faults > _FEW_FAULTS:
                if tries < _TRIES_WITH_FAULTS and (workload, role) not in self._always_faults:
                    continue
                self._always_faults.add((workload, role))
            else:
                self._always_faults.discard((workload, role))
            if samples := [sample for sample in taken if sample.valid]:
                return {
                    "ms": _middle([sample.lat for sample in samples]),
                    "wall_ms": _middle([sample.wall for sample in samples]),
                    "lost": after.share_lost_since(before),
                }
        raise TimerFailed(f"the timer gave no usable sample in {_TRIES} turns")

    def finish(self, workload: str) -> Message:
        busy = [warning.message for warning in self._watches.pop(workload)()]
        self._held.pop(workload).check_after_turns()
        # The host's heap keeps its pages, which the next workload would have to touch anew.
        if not self._held and not self._on_cpu:
            self._request.device.release()
        return {"busy": " ".join(busy)}


def _call_ms(series: Series, pass_: Pass) -> float:
    """What each call adds to a turn. A backward pass brings its forward pass."""
    return series.latest_ms + (series.untimed_ms if pass_ == "backward" else 0.0)


def _middle(times: Sequence[float]) -> float:
    return math.exp(statistics.median(map(math.log, times)))


def _failure(error: Exception) -> Message:
    if isinstance(error, WrongResult):
        return {"fault": "wrong", "reason": str(error)}
    if isinstance(error, BaselineFailed):
        return {"fault": "baseline", "reason": str(error)}
    return {"fault": "error", "reason": describe(error)}


@cache
def _connection() -> IO[bytes]:
    with socket.socket(socket.AF_UNIX) as referee:
        referee.connect(os.environ[REFEREE_VARIABLE])
        return referee.makefile("rwb")  # type: ignore[return-value]


def _exchange(reply: Message) -> Message:
    connection = _connection()
    connection.write(json.dumps(reply).encode() + b"\n")
    connection.flush()
    line = connection.readline()
    if not line:
        raise SystemExit("The referee has gone.")
    command: Message = json.loads(line)
    return command
