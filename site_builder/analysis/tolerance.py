"""How far two runs of the same code may lie apart: a reader's and the publisher's, or two nights'.

The two never meet in a match. A match's speedup is judged by its interval, which allows for drift.
A time, or a figure from one process, has no such allowance, so it gets a stated tolerance.
"""

import math

from site_builder.analysis.comparison import Comparison
from site_builder.analysis.estimates import Estimate, around, t_quantile
from site_builder.analysis.launches import ERROR_RATE
from site_builder.analysis.measurements import Basis, Measurement, basis_of, timers_differ

ON_HOST: dict[Basis, float] = {"speedup": 0.06, "time": 0.30}
ON_DEVICE: dict[Basis, float] = {"speedup": 0.03, "time": 0.05}
"""For each of the two runs, as a fraction. A speedup's is for one near 1."""
_TAILS = 4
"""Degrees of freedom. Large moves are more common than a normal distribution would have them."""


def compare_runs(
    before: Measurement, after: Measurement, tests: int, basis: Basis | None = None
) -> Comparison:
    """For two passed measurements of one workload, as one of `tests` comparisons."""
    if not (before.match and after.match):
        wall = timers_differ([before, after])
        before, after = before.reported(wall=wall), after.reported(wall=wall)
    basis = basis or basis_of([before, after])
    old, new = before.cost(basis), after.cost(basis)
    # The original alone sets it, or a change would widen its own allowance.
    ratio = tolerant_ratio(old, new, tolerance_of(before, basis), tests)
    return Comparison(ratio=ratio, sides=(before, after), basis=basis)


def tolerant_ratio(old: Estimate, new: Estimate, tolerance: float, tests: int = 1) -> Estimate:
    """`new` as a multiple of `old`, with an interval that allows each of them the tolerance."""
    tolerated = math.log1p(tolerance)
    width = math.hypot(tolerated, tolerated, old.half_width, new.half_width)
    usual, strict = (1 - ERROR_RATE / 2 / among for among in (1, tests))
    # A stated tolerance has allowed for the tails already.
    tails = math.inf if tolerance else _TAILS
    strictness = t_quantile(strict, tails) / t_quantile(usual, tails)
    return around(new.value / old.value, strictness * width, 1)


def tolerance_of(measurement: Measurement, basis: Basis) -> float:
    """The further a speedup is from 1, the less noise its two sides share."""
    tolerance = ON_HOST if measurement.timer == "wall" else ON_DEVICE
    if basis == "time" or not measurement.speedup:
        return tolerance["time"]
    if measurement.match:
        return 0.0
    distance = abs(math.log(measurement.speedup.value))
    return min(max(tolerance["speedup"], distance / 2), tolerance["time"])
