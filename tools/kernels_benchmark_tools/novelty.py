"""Finds implementations that are quicker on an input that they have seen."""

from . import stats
from .inputs import Inputs
from .problem import Problem
from .sides import Side
from .timing import Timing

SUSPICIOUS = 1.25
"""How many times longer new values must take."""

_ALIKE = 1.1
_JITTER_MS = 0.001
_TO_CLEAR, _TO_CONVICT, _MAX_ROUNDS = -2, 4, 12


def remembers_inputs(problem: Problem, impl: Side, inputs: Inputs) -> bool:
    """Times seen values against new ones, until one answer has a clear lead.

    The buffers are written before both, so that the caches are in the same state.
    """
    timer, lead = problem.device.wall_timer(), 0

    def time() -> float:
        with impl.turn() as call:
            return timer.sample(call, lambda _: [inputs.args], 1).wall

    for _ in range(_MAX_ROUNDS):
        # Freeing the old values between the two calls would move the output to colder memory.
        old, new = inputs.values, problem.draw()
        inputs.restore()
        time()
        inputs.load(old, unnoticed=True)
        seen = time()
        inputs.load(new)
        lead += 1 if time() > SUSPICIOUS * seen + _JITTER_MS else -1
        if not _TO_CLEAR < lead < _TO_CONVICT:
            break
    return lead > 0


def false_alarm(seen: Timing, new: Timing) -> bool:
    """Whether timing on new values gave the same speedup, as after noise on a busy machine."""
    if len(new.series) < 2 or len(new.series[0].samples) < stats.MIN_FOR_INTERVAL:
        return False
    before, after = (stats.speedup(*(s.lat for s in timing.series)) for timing in (seen, new))
    still_faster = before["verdict"] != "faster" or after["value"] > 1
    return bool(still_faster and before["value"] < _ALIKE * after["value"])
