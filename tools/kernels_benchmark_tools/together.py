"""Several benchmarks of one workload take turns with one baseline, until the answer is known."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial

from . import script, stats
from .errors import BaselineFailed
from .protocol import Benchmark
from .request import Request
from .sampler import MOST_ROUNDS, OpenHeat, TakeTurn, Turn, patience, play
from .timing.contender import Role
from .warnings import BenchmarkWarning

SECONDS, ROUNDS = 0.04, 18
"""A close call gets this long for each contender, and at least this many rounds."""
MOST_SECONDS = 1.0
"""For each contender, once there are enough rounds for an interval."""

Key = Benchmark | Role


class _UntilKnown(OpenHeat[Key]):
    @property
    def stopped(self) -> str:
        played = len(self.rounds)
        if self.reps is None and played >= stats.MIN_FOR_INTERVAL:
            if self._spent >= MOST_SECONDS:
                return "budget"
            if played % stats.MIN_FOR_INTERVAL:
                return ""
            if self._is_known():
                return "precision"
            if played < MOST_ROUNDS and self._seems_different():
                return ""
        return super().stopped

    def _speedups(self) -> Iterator[stats.Speedup]:
        pairs = itertools.combinations(map(self.times, self.contenders), 2)
        return itertools.starmap(stats.speedup, pairs)

    def _seems_different(self) -> bool:
        """Noisy turns get more rounds, but only where those may show a difference that counts."""
        values = (each.value for each in self._speedups())
        return any(max(value, 1 / value) > 1 + stats.THRESHOLD for value in values)

    def _is_known(self) -> bool:
        return all(each.verdict == "same" or _is_clear(*each.ci95) for each in self._speedups())


def _is_clear(low: float, high: float) -> bool:
    """Of an interval that is looked at again and again, and so would miss 1 by chance.

    It must clear the threshold, and would still miss 1 if it were twice as wide.
    """
    return max(low, 1 / high) > max(1 + stats.THRESHOLD, math.sqrt(high / low))


class _Out(Exception):
    """A benchmark has failed in its turn."""


def sample(benchmarks: Sequence[Benchmark], request: Request) -> None:
    """Each gets its `heat`, or fails. All must be warm."""
    while playing := [each for each in benchmarks if not each.error]:
        hosts = [each for each in playing if _has_baseline(each)]
        contenders: dict[Key, TakeTurn] = {
            each: partial(_take_turn, each, request) for each in playing
        }
        if hosts:
            contenders[Role.BASELINE] = partial(hosts[0].take_turn, Role.BASELINE)
        heat = _UntilKnown(contenders, SECONDS, ROUNDS, request.reps)
        findings = request.device.watch()
        try:
            play([heat], patience())
        except _Out:
            continue
        except BaselineFailed:
            timing = hosts[0].timing
            assert timing
            del timing.calls[Role.BASELINE]
            continue
        finally:
            warnings = findings()
        for each in playing:
            _give_own_part(each, heat, warnings)
        return


def _has_baseline(benchmark: Benchmark) -> bool:
    return benchmark.timing is not None and Role.BASELINE in benchmark.timing.calls


def _take_turn(benchmark: Benchmark, request: Request, core: int) -> Turn:
    try:
        with script.attempt(request.device.synchronize):
            return benchmark.take_turn(Role.IMPLEMENTATION, core)
    except Exception as error:
        benchmark.fail(error)
        raise _Out from error


def _give_own_part(
    benchmark: Benchmark, heat: OpenHeat[Key], found: list[BenchmarkWarning]
) -> None:
    assert benchmark.timing
    keys: dict[Role, Key] = {Role.IMPLEMENTATION: benchmark}
    if _has_baseline(benchmark):
        keys[Role.BASELINE] = Role.BASELINE
    benchmark.timing.warnings += found
    benchmark.heat = OpenHeat(
        {role: heat.contenders[key] for role, key in keys.items()},
        heat.seconds,
        rounds=[{role: turns[key] for role, key in keys.items()} for turns in heat.rounds],
        disturbed=heat.disturbed,
        sustained=heat.sustained,
    )
