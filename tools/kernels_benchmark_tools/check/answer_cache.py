"""Finds implementations that are quicker on an input that they have seen."""

from ..frameworks.base import Inputs
from ..timing import stats
from ..timing.contender import Contender, Role
from ..timing.sampling import Timing
from .case import WorkloadCase

SUSPICIOUS = 1.25
"""How many times longer new values must take."""

_ALIKE = 1.1
_JITTER_MS = 0.001
_LEAD_TO_CLEAR = -2
_LEAD_TO_SUSPECT = 4
_MAX_ROUNDS = 12


def remembers_inputs(case: WorkloadCase, impl: Contender, inputs: Inputs) -> bool:
    """Times seen values against new ones, until one answer has a clear lead.

    The buffers are written before both, so that the caches are in the same state.
    """
    timer = case.device.wall_timer()

    def time_one_call() -> float:
        with impl.turn() as call:
            return timer.sample(call, lambda _: [impl.framework.convert(inputs.args)], 1).wall

    lead = 0
    for _ in range(_MAX_ROUNDS):
        # Freeing the old values between the two calls would move the output to colder memory.
        old, new = inputs.values, case.draw()
        inputs.restore()
        time_one_call()
        inputs.load(old, unnoticed=True)
        seen_ms = time_one_call()
        inputs.load(new)
        new_ms = time_one_call()
        lead += 1 if new_ms > SUSPICIOUS * seen_ms + _JITTER_MS else -1
        if lead in (_LEAD_TO_CLEAR, _LEAD_TO_SUSPECT):
            break
    return lead > 0


def false_alarm(seen: Timing, new: Timing) -> bool:
    """Whether timing on new values gave the same speedup, as after noise on a busy machine."""
    before, after = seen.speedup(), new.speedup()
    if before is None or after is None:
        return False
    if len(new.series[Role.IMPLEMENTATION].lat) < stats.MIN_FOR_INTERVAL:
        return False
    if before.verdict == "faster" and after.value <= 1:
        return False
    return before.value < _ALIKE * after.value
