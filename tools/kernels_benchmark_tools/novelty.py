"""Finds implementations that are quicker on an input that they have seen."""

from .inputs import Inputs
from .problem import Problem
from .sides import Side

SUSPICIOUS = 1.25
"""How many times longer new values must take."""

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
        values = problem.draw()
        inputs.restore()
        time()
        inputs.rewrite()
        seen = time()
        inputs.load(values)
        lead += 1 if time() > SUSPICIOUS * seen else -1
        if not _TO_CLEAR < lead < _TO_CONVICT:
            break
    return lead > 0
