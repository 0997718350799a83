"""The one rule by which an interval becomes a verdict."""

from typing import Literal

from site_builder.analysis.estimates import Estimate

Verdict = Literal["faster", "slower", "same", "inconclusive"]


def verdict_of(ratio: Estimate, threshold: float) -> Verdict:
    """`ratio` is how much longer it takes."""
    most, least = 1 + threshold, 1 / (1 + threshold)
    if ratio.low > 1 and ratio.value > most:
        return "slower"
    if ratio.high < 1 and ratio.value < least:
        return "faster"
    return "same" if least <= ratio.low and ratio.high <= most else "inconclusive"
