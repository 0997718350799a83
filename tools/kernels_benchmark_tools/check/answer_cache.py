"""Finds implementations that are quicker on an input that they have seen."""

import statistics

from ..frameworks.base import Inputs
from ..stats import Speedup
from ..timing.contender import Contender
from .case import WorkloadCase

SUSPICIOUS = 1.25
"""How many times longer new values must take."""

_ALIKE = 1.1
_JITTER_MS = 0.001
_LEAST_ROUNDS, _MOST_ROUNDS = 2, 12


def remembers_inputs(case: WorkloadCase, impl: Contender, inputs: Inputs) -> bool:
    """Whether every call on new values, in round after round, is slower than usual on seen ones.

    Other work can slow any call but can hasten none, so one quick call on new values clears it.
    The buffers are written before both calls, so that the caches are in the same state.
    """
    timer = case.device.wall_timer()

    def time_one_call() -> float:
        with impl.turn() as call:
            return timer.time(call, [impl.arguments(inputs)])[1]

    def time_seen_and_new() -> tuple[float, float]:
        # Freeing the old values between the two calls would move the output to colder memory.
        old, new = inputs.values, case.draw()
        inputs.restore()
        time_one_call()
        inputs.load(old, unnoticed=True)
        seen_ms = time_one_call()
        inputs.load(new)
        return seen_ms, time_one_call()

    rounds = []
    for count in range(1, _MOST_ROUNDS + 1):
        rounds.append(time_seen_and_new())
        seen, new = zip(*rounds, strict=True)
        is_clear = min(new) <= SUSPICIOUS * statistics.median_low(seen) + _JITTER_MS
        if is_clear and count >= _LEAST_ROUNDS:
            return False
    return True


def false_alarm(before: Speedup | None, after: Speedup | None) -> bool:
    """Whether timing on new values gave the same speedup, as after noise on a busy machine."""
    if before is None or after is None:
        return False
    if before.verdict == "faster" and after.value <= 1:
        return False
    return before.value < _ALIKE * after.value
