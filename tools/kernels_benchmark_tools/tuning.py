"""Chooses among an implementation's configurations, on one workload.

The times taken here only choose. The quickest of many noisy times is too low, so the winner is then
measured afresh.
"""

import math
import random
import statistics
from dataclasses import dataclass, field

from .check.failure import Failure
from .clock import perf_counter
from .operation import Config, Workload
from .protocol import Benchmark
from .request import Request
from .timing.contender import OwnFlags, Role

LEAST_ROUNDS, MOST_ROUNDS = 4, 60
SECONDS = 0.5
CONTENDING = 1.25
"""After the least rounds, only those within this factor of the quickest go on."""
_TURN_MS, _SLOW_CALL_MS = 1.0, 100.0
_MOST_CALLS = 20


@dataclass
class ConfigTrial:
    config: Config
    failure: Failure | None = None
    first_call_ms: float | None = None
    turns: list[float] = field(default_factory=list)
    """Each one's median, in milliseconds."""
    ms: float = math.inf


def try_configs(request: Request, wl: Workload, flags: OwnFlags) -> list[ConfigTrial]:
    """Check each on one seed, and let those that pass take turns. They come in the order given."""
    benchmark = Benchmark(request, wl, flags)
    benchmark.set_up()
    trials = [ConfigTrial(config) for config in request.configs]
    for trial in trials:
        try:
            trial.first_call_ms = benchmark.check_config(trial.config)
        except Exception as error:  # noqa: BLE001 - the other configurations go on
            trial.failure = Failure.of(error)
    _take_turns(benchmark, [trial for trial in trials if not trial.failure])
    return trials


def ranked(trials: list[ConfigTrial]) -> list[ConfigTrial]:
    """Those that have not failed, the quickest first."""
    return sorted((trial for trial in trials if not trial.failure), key=lambda trial: trial.ms)


def _take_turns(benchmark: Benchmark, playing: list[ConfigTrial]) -> None:
    start, chance = perf_counter(), random.Random()
    for played in range(1, MOST_ROUNDS + 1):
        for trial in chance.sample(playing, len(playing)):
            try:
                trial.turns.append(_turn(benchmark, trial))
            except Exception as error:  # noqa: BLE001 - the other configurations go on
                trial.failure = Failure.of(error)
        playing = [trial for trial in playing if not trial.failure]
        if played < LEAST_ROUNDS:
            continue
        _estimate(playing)
        quickest = min((trial.ms for trial in playing), default=0)
        playing = [trial for trial in playing if trial.ms <= CONTENDING * quickest]
        if len(playing) < 2 or perf_counter() - start > SECONDS:
            return


def _turn(benchmark: Benchmark, trial: ConfigTrial) -> float:
    benchmark.configure(trial.config)
    if benchmark.timing is None:
        benchmark.warm_up([Role.IMPLEMENTATION], calls=1)
    assert benchmark.timing is not None
    untimed_ms = benchmark.timing.series[Role.IMPLEMENTATION].untimed_ms
    usual_ms = untimed_ms + (trial.turns[-1] if trial.turns else _TURN_MS)
    samples = benchmark.take_turn(
        Role.IMPLEMENTATION,
        untimed=int(usual_ms < _SLOW_CALL_MS),
        timed=min(max(round(_TURN_MS / usual_ms), 1), _MOST_CALLS),
    )
    return statistics.median(sample.wall if sample.flaw else sample.lat for sample in samples)


def _estimate(trials: list[ConfigTrial]) -> None:
    """Each turn counts against its own round, so that a change in the machine's pace cancels."""
    rounds = zip(*(trial.turns for trial in trials), strict=True)
    paces = [statistics.geometric_mean(turns) for turns in rounds]
    for trial in trials:
        shares = [turn / pace for turn, pace in zip(trial.turns, paces, strict=True)]
        trial.ms = statistics.median(shares) * statistics.median(paces)
