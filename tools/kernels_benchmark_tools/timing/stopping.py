"""When there are enough samples."""

import math
from collections.abc import Sequence

from . import stats

PRECISION = 0.005
"""The half-width sought for the interval of the speedup, or of the p50 without a baseline."""

MIN_SECONDS = 0.2
BUDGET_SECONDS = 0.35
OVERTIME_SECONDS = 0.7
"""For a speedup whose interval is still too wide to tell a small difference from none."""
COARSE = 0.02

MIN_SAMPLES = 12
SLOW_SECONDS = 2.0
"""Past this, settle for the fewest samples that give an interval."""
MAX_SAMPLES = 1000


def reason_to_stop(
    times: Sequence[float], baseline: Sequence[float] | None, seconds: float, reps: int | None
) -> str | None:
    count = len(times)
    if reps is not None:
        return "reps" if count >= reps else None
    if count >= MAX_SAMPLES:
        return "samples"
    enough = MIN_SAMPLES if seconds < SLOW_SECONDS else stats.MIN_FOR_INTERVAL
    if count < enough or seconds < MIN_SECONDS:
        return None
    if count > 50 and count % 20 != 0:
        # Sorting after every pair would evict the kernel's data and use up the budget.
        return None
    if baseline is None:
        low, high = stats.median_interval(times)
        undecided = False
    else:
        speedup = stats.speedup(times, baseline)
        low, high = speedup.ci95
        undecided = speedup.verdict == "inconclusive"
    half_width = math.log(high / low) / 2
    if half_width <= PRECISION:
        return "precision"
    budget = OVERTIME_SECONDS if undecided and half_width > COARSE else BUDGET_SECONDS
    return "budget" if seconds >= budget else None
