"""A figure that moved from one run to a later one, although the code did not change."""

from typing import Literal

import msgspec

from site_builder.analysis.changes import changes_between
from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.measurements import Basis
from site_builder.analysis.tolerance import tolerance_of, tolerant_ratio
from site_builder.model.run import Run, is_next_round

Costs = dict[Basis, Estimate]
"""A time, and the inverse of a speedup."""


class Drift(msgspec.Struct, frozen=True):
    since: Run
    ratio: Estimate
    """The later cost, as a multiple of the earlier."""
    basis: Basis
    cause: Literal["machine", "environment"]
    """The environment, if a package, the driver, a compiler or the like changed."""


def drift_of(before: Entry, old: Costs, after: Entry, new: Costs) -> Drift | None:
    """None if the change is within what two runs are allowed, or the code may be its cause."""
    if not before.run.job or not after.run.job:
        return None
    kinds = {change.kind for change in changes_between(before.run, after.run)}
    if "code" in kinds or (not kinds and is_next_round(before.run, after.run)):
        return None
    passed = before.over(before.passed)
    for basis in (basis for basis in old if basis in new):
        tolerance = max(tolerance_of(measurement, basis) for measurement in passed)
        ratio = tolerant_ratio(old[basis], new[basis], tolerance)
        if ratio.verdict(threshold=0) in ("faster", "slower"):
            return Drift(before.run, ratio, basis, "environment" if kinds else "machine")
    return None
