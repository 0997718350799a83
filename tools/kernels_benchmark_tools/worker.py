"""Playing in a match: `run_benchmark` takes short turns at a referee's command.

The referee is the builder. It names a socket in the cell's environment, over which each message is
one line of JSON. A call of `run_benchmark` announces itself, and then obeys these commands:

    prepare  Build one workload and check the implementation on it, ahead of any launch.
    fork     Play a launch in a fork of this process, if that is safe.
    set_up   Prepare a workload unless it is held, and warm it up on one of its timers.
    step     Check the kernel in a captured model's scenario, unless it has been.
    steps    Play a heat of that scenario's whole steps, against the unchanged model.
    turn     Make some untimed calls, and give the median of some timed ones.
    finish   Check the implementation again, and free the workload.
    end      End the fork. Its parent answers.
    skip     Return to the cell, having measured nothing more.
    run      Return to the cell after measuring as usual.
"""

import gc
import json
import os
import socket
import traceback
from collections.abc import Sequence
from dataclasses import astuple, replace
from functools import cache
from typing import IO, Any

from . import forks
from .devices import heap
from .devices.base import Watch
from .devices.host import free_bytes
from .errors import BaselineFailed, TimerFailed, WrongResult, describe
from .models.steps import Step
from .operation import Pass, Workload
from .protocol import Benchmark
from .request import Request
from .sampler import REFEREE_VARIABLE, Retakes
from .timing.contender import OwnFlags, Role

Message = dict[str, Any]


def has_referee() -> bool:
    return bool(os.environ.get(REFEREE_VARIABLE))


def serve(request: Request, workloads: Sequence[Workload]) -> bool:
    """Obey until told to return. The result says whether to measure as usual."""
    worker = _Worker(request, workloads)
    reply: Message = {"op": request.operation.name, "impl": request.impl_name, "commands": 3}
    while True:
        command = _exchange(reply)
        step = command.pop("do")
        if step in ("skip", "run"):
            return bool(step == "run")
        try:
            reply = getattr(worker, step)(**command)
        except Exception as error:  # noqa: BLE001 - the referee decides what becomes of a contender
            traceback.print_exc()
            reply = _failure(error)


class _Worker:
    """It holds each workload, by name, until `finish`."""

    def __init__(self, request: Request, workloads: Sequence[Workload]) -> None:
        self._request = request
        self._workloads = {wl["name"]: wl for wl in workloads}
        self._flags = OwnFlags(request.framework, request.flags)
        self._held: dict[str, Benchmark] = {}
        self._prepared_bytes = 0
        self._inherited: list[Benchmark] = []
        """A fork never frees these. To use their memory again, it would have to copy it."""
        self._steps: dict[str, Step] = {}
        self._watches: dict[str, Watch] = {}

    def prepare(self, workload: str, pass_: Pass, config: int | None, most_bytes: int) -> Message:
        """It is held only if all that is held then fits in `most_bytes`."""
        if workload in self._held:
            self._held[workload].check_timed_inputs()
            return {"held": True}
        benchmark = self._hold(workload, pass_, config)
        self._prepared_bytes += benchmark.input_bytes
        if self._prepared_bytes > most_bytes:
            del self._held[workload]
        else:
            benchmark.free_buffers()
        return {"held": workload in self._held}

    def fork(self) -> Message:
        if not forks.can_fork():
            return {"forked": False}
        self._inherited = list(self._held.values())
        heap.plug_holes()
        # The fork would copy each page that a collection touches.
        gc.freeze()
        if not forks.fork_launch():
            return {"free_bytes": free_bytes()}
        heap.shuffle_small_blocks()
        return {"forked": True}

    def end(self) -> None:
        forks.end_launch()

    def set_up(
        self,
        workload: str,
        pass_: Pass,
        config: int | None,
        baseline: bool,
        new_values: bool,
        processes: int,
        wall_time: bool,
    ) -> Message:
        """`processes` is how many of the match's are alive."""
        benchmark = self._held.get(workload) or self._hold(workload, pass_, config)
        roles = list(Role) if baseline else [Role.IMPLEMENTATION]
        count = self._request.warmup or 1
        benchmark.warm_up(roles, new_values=new_values, wall_time=wall_time, calls=count)
        assert benchmark.timing is not None
        if wall_time and not self._watches:
            # A new process runs its first hundreds of calls slowly, which only quick ones notice.
            quick = [role for role, calls in benchmark.timing.calls.items() if calls.call_ms < 1]
            for role in quick * 2:
                benchmark.take_turn(role)
        self._watches[workload] = self._request.device.watch_match(processes)
        return {
            "timer": benchmark.timing.name,
            "has_two_times": self._request.has_two_times,
            "notes": [warning.message for warning in benchmark.timing.warnings],
            "bytes": benchmark.input_bytes,
            "call_ms": {role.value: each.call_ms for role, each in benchmark.timing.calls.items()},
        }

    def step(self, scenario: str, configs: dict[str, int]) -> Message:
        if scenario not in self._steps:
            self._steps[scenario] = Step(self._request, scenario, configs)
            self._steps[scenario].check()
        return {}

    def steps(self, scenario: str, seconds_each: float, wait: float) -> Message:
        """`wait` is how long it may wait for other work to end."""
        heat = self._steps[scenario].play(seconds_each, retakes := Retakes(wait))
        rounds, retaken = (
            [[turns[role].ms for role in Role] for turns in each]
            for each in (heat.rounds, heat.retaken)
        )
        findings = {"disturbed": heat.disturbed, "waited": retakes.spent}
        return {"rounds": rounds, "retaken": retaken, **findings}

    def turn(self, workload: str, role: str, core: int) -> Message:
        return {"turn": astuple(self._held[workload].take_turn(Role(role), core))}

    def finish(self, workload: str) -> Message:
        findings = self._watches.pop(workload)()
        busy = [warning.message for warning in findings if warning.code == "busy_device"]
        self._held.pop(workload).check_timed_inputs()
        # The host's heap keeps its pages, which the next workload would have to touch anew.
        if not self._held and self._request.device.backend != "cpu":
            self._request.device.release()
        return {"busy": " ".join(busy)}

    def _hold(self, workload: str, pass_: Pass, config: int | None) -> Benchmark:
        """`config` is a position in `configs`."""
        request = replace(self._request, pass_=pass_)
        chosen = None if config is None else request.configs[config]
        benchmark = Benchmark(request, self._workloads[workload], self._flags, chosen)
        with request.device.within_memory():
            benchmark.set_up()
            benchmark.check_once()
        self._held[workload] = benchmark
        return benchmark


def _failure(error: Exception) -> Message:
    if isinstance(error, WrongResult):
        return {"fault": "wrong", "reason": str(error)}
    if isinstance(error, BaselineFailed):
        return {"fault": "baseline", "reason": str(error)}
    if isinstance(error, TimerFailed):
        return {"fault": "timer", "reason": str(error)}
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
