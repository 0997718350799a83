"""The one rule by which an interval becomes a verdict."""

from typing import Literal

from site_builder.analysis.estimates import Estimate

Verdict = Literal["faster", "slower", "same", "inconclusive"]

SAME_WITHIN = 0.10
"""A speedup is `same` if its interval holds 1 and stays within this, and it is within `_NEAR`."""
_NEAR = 0.02


def verdict_of(speedup: Estimate, margin: float) -> Verdict:
    """A difference counts when its whole interval lies further from 1 than `margin`."""
    if speedup.low > 1 + margin:
        return "faster"
    if speedup.high < 1 / (1 + margin):
        return "slower"
    narrow = 1 / (1 + SAME_WITHIN) <= speedup.low <= 1 <= speedup.high <= 1 + SAME_WITHIN
    near = abs(speedup.value - 1) <= _NEAR
    return "same" if narrow and near else "inconclusive"
