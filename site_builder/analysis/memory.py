"""Peak memory: whether it rose from one version to the next, and where a table's is greatest."""

from site_builder.analysis.measurements import Measurement
from site_builder.analysis.rankings import Column, Ranking

LEAST_RISE = 0.05
_LEAST_BYTES = 2**14
_LEAST_INEXACT_BYTES = 2**21
"""Resident pages are counted in batches, and a card's allocator rounds its blocks."""
_PAGES_IN_DOUBT = 2**19
"""For each thread."""

MemoryRise = tuple[float, float]
"""The peak before, and the peak after."""


def memory_rise(before: Measurement, after: Measurement, threshold: float) -> MemoryRise | None:
    """None unless it is clear. What only one of the two could see is left out of both."""
    if before.peak_bytes is None or after.peak_bytes is None:
        return None
    old, new = before.peak_bytes, after.peak_bytes
    old_outside, new_outside = before.record.peak_outside_bytes, after.record.peak_outside_bytes
    least = _LEAST_BYTES if after.cohort.backend == "cpu" else _LEAST_INEXACT_BYTES
    if old_outside is None or new_outside is None:
        old, new = old - (old_outside or 0), new - (new_outside or 0)
    elif new_outside:
        least = max(_LEAST_INEXACT_BYTES, _PAGES_IN_DOUBT * after.cohort.threads)
    is_clear = new - old >= least and new > old * (1 + max(threshold, LEAST_RISE))
    return (before.peak_bytes, after.peak_bytes) if is_clear else None


def heaviest(ranking: Ranking) -> Column | None:
    """The workload that takes the most memory, of those for which the most lines have a figure."""

    def weight(column: Column) -> tuple[int, float]:
        own = (e.measurements.get(column.key) for e in ranking.entries if e.contends)
        sizes = [each.peak_bytes for each in own if each] + [ranking.baseline_peak_bytes(column)]
        known = [size for size in sizes if size is not None]
        return len(known), max(known, default=0)

    column = max(ranking.columns, key=weight, default=None)
    return column if column and weight(column)[0] else None
