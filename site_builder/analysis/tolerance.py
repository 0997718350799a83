"""How far a reader's run may lie from the publisher's, and still bear it out.

The two never meet in a match, and one process says nothing of the next. So this is a stated
tolerance, chosen from reruns on a shared CPU. It decides no rank and no regression.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

from site_builder.analysis.comparison import Comparison
from site_builder.analysis.estimates import around
from site_builder.analysis.launches import ERROR_RATE
from site_builder.analysis.measurements import Basis, Measurement, basis_of, timers_differ


class Tolerance(NamedTuple):
    """For each of the two runs, as a fraction."""

    speedup: float
    """For one near 1."""
    time: float


ON_HOST = Tolerance(speedup=0.06, time=0.30)
ON_DEVICE = Tolerance(speedup=0.03, time=0.05)
_Z_95 = 1.96


def compare_runs(
    before: Measurement, after: Measurement, tests: int, basis: Basis | None = None
) -> Comparison:
    """For two passed measurements of one workload, as one of `tests` comparisons."""
    wall = timers_differ([before, after])
    before, after = before.estimated(wall=wall), after.estimated(wall=wall)
    basis = basis or basis_of([before, after])
    old, new = before.cost(basis), after.cost(basis)
    # The original alone sets it, or a change would widen its own allowance.
    tolerated = math.log1p(_tolerance(before, basis))
    width = math.hypot(tolerated, tolerated, old.half_width, new.half_width)
    strictness = NormalDist().inv_cdf(1 - ERROR_RATE / 2 / tests) / _Z_95
    ratio = around(new.value / old.value, strictness * width, 1)
    return Comparison(before=before, after=after, ratio=ratio, basis=basis)


def _tolerance(measurement: Measurement, basis: Basis) -> float:
    """The further a speedup is from 1, the less noise its two sides share."""
    on_host = measurement.wall or measurement.record.timer == "wall"
    tolerance = ON_HOST if on_host else ON_DEVICE
    if basis == "time" or not measurement.speedup:
        return tolerance.time
    distance = abs(math.log(measurement.speedup.value))
    return min(max(tolerance.speedup, distance / 2), tolerance.time)
