"""Chooses among an implementation's configurations, on one workload.

The times taken here only choose. The quickest of many noisy times is too low, so the winner is then
measured afresh.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from . import script, stats
from .check.failure import Failure
from .operation import Config, Workload
from .protocol import Benchmark
from .request import Request
from .sampler import OpenHeat, Retakes, Turn
from .timing.contender import OwnFlags, Role

SECONDS = 0.1
"""For each configuration that stays in the running."""
CONTENDING = 1.25
"""After the least rounds, only those within this factor of the quickest go on."""
_WORST_FIRST = ("wrong", "error", "skipped")


@dataclass
class ConfigTrial:
    config: Config
    failure: Failure | None = None
    first_call_ms: float | None = None
    ms: float = math.inf


def attempt(request: Request, wl: Workload, config: int | None) -> AbstractContextManager[None]:
    """A crash in it is that of one row, or of the configuration at this position."""
    return script.attempt(request.device.synchronize, request.pass_, wl["name"], config)


def try_configs(request: Request, wl: Workload, flags: OwnFlags) -> list[ConfigTrial]:
    """Check each on one seed, and let those that pass take turns. They come in the order given."""
    benchmark = Benchmark(request, wl, flags)
    benchmark.set_up()
    trials = [ConfigTrial(config) for config in request.configs]

    @contextmanager
    def trying(number: int) -> Iterator[None]:
        """What it raises is its own failure, after which the other configurations go on."""
        benchmark.configure(trials[number].config)
        try:
            with attempt(request, wl, number):
                yield
        except Exception as error:
            trials[number].failure = Failure.of(error)
            # Or the next would be blamed for what it wrote there.
            benchmark.restore_inputs()
            raise

    for number, trial in enumerate(trials):
        with suppress(Exception), trying(number):
            trial.first_call_ms = benchmark.check_config(trial.config)
    _take_turns(benchmark, trials, trying)
    return trials


def best(trials: list[ConfigTrial]) -> int | None:
    """The position of the quickest that has not failed, or else of the worst failure."""

    def standing(number: int) -> tuple[int, float]:
        failure = trials[number].failure
        return (_WORST_FIRST.index(failure.status), 0) if failure else (-1, trials[number].ms)

    return min(range(len(trials)), key=standing, default=None)


def _take_turns(
    benchmark: Benchmark,
    trials: list[ConfigTrial],
    trying: Callable[[int], AbstractContextManager[None]],
) -> None:
    paces: dict[int, tuple[float, int]] = {}
    wall_time = False
    for number in (n for n, trial in enumerate(trials) if not trial.failure):
        with suppress(Exception), trying(number):
            benchmark.warm_up([Role.IMPLEMENTATION], wall_time=wall_time, profiling=False, calls=1)
            calls = benchmark.calls(Role.IMPLEMENTATION)
            paces[number] = calls.latest_ms, calls.batch
            # If one defeats the device's timer, all go by the wall clock.
            wall_time |= any(warning.code == "wall_timer" for warning in benchmark.warnings)

    def take_turn(number: int, core: int) -> Turn:
        calls = benchmark.calls(Role.IMPLEMENTATION)
        calls.latest_ms, calls.batch = paces[number]
        with trying(number):
            return benchmark.take_turn(Role.IMPLEMENTATION, core)

    heat = OpenHeat({n: partial(take_turn, n) for n in paces}, SECONDS)
    retakes = Retakes()
    while heat.contenders and not heat.stopped:
        with suppress(Exception):
            heat.play_round(retakes)
        heat.contenders = {n: each for n, each in heat.contenders.items() if not trials[n].failure}
        if len(heat.rounds) >= heat.least:
            rounds = [{n: turn.ms for n, turn in turns.items()} for turns in heat.rounds]
            typical = stats.typical_logs(rounds, list(heat.contenders))
            for number, log in typical.items():
                trials[number].ms = math.exp(log)
                if log > min(typical.values()) + math.log(CONTENDING):
                    del heat.contenders[number]
            if len(heat.contenders) < 2:
                return
