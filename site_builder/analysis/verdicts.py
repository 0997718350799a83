"""The one rule by which an interval becomes a verdict."""

from typing import Literal

from site_builder.analysis.estimates import Estimate

Verdict = Literal["faster", "slower", "same", "inconclusive"]

THRESHOLD = 0.02
"""The least difference that counts."""


def verdict_of(ratio: Estimate) -> Verdict:
    """`ratio` is how much longer it takes."""
    most, least = 1 + THRESHOLD, 1 / (1 + THRESHOLD)
    if ratio.low > 1 and ratio.value > most:
        return "slower"
    if ratio.high < 1 and ratio.value < least:
        return "faster"
    return "same" if least <= ratio.low and ratio.high <= most else "inconclusive"
