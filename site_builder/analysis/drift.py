"""A figure that moved from one run to a later one, although the code did not change."""

from typing import Literal, NamedTuple

import msgspec

from site_builder.analysis.changes import changes_between
from site_builder.analysis.comparison import tolerance_of, tolerant_ratio
from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.measurements import Basis
from site_builder.model.run import Run, is_next_round
from site_builder.settings import THRESHOLD


class Drift(msgspec.Struct, frozen=True):
    since: Run
    ratio: Estimate
    """The later cost, as a multiple of the earlier."""
    basis: Basis
    cause: Literal["machine", "environment"]
    """The environment, if a package, the driver, a compiler or the like changed."""

    def goes_on(self, earlier: "Drift | None") -> bool:
        return earlier is not None and (self.ratio.value > 1) == (earlier.ratio.value > 1)


class Reading(NamedTuple):
    entry: Entry
    costs: dict[Basis, Estimate]
    """A time, and the inverse of a speedup."""


class DriftFinder:
    """Takes a history's passed points in order, and finds both jumps and creeps.

    A jump is a move from the last point. A creep is a move from the first point since the code
    last changed or the figure last jumped.
    """

    def __init__(self) -> None:
        self._stretch: list[Reading] = []
        self._last_drift: Drift | None = None
        self._has_jumped = False

    def add(self, now: Reading) -> Drift | None:
        last, run = self._stretch[-1] if self._stretch else None, now.entry.run
        if last is None or not _has_same_code(last.entry.run, run):
            self._stretch, self._last_drift, self._has_jumped = [now], None, False
            return None
        if is_next_round(last.entry.run, run) and not changes_between(last.entry.run, run):
            self._stretch.append(now)
            return None
        jump = _moved(last, now)
        goes_on = jump is not None and jump.goes_on(self._last_drift)
        if self._has_jumped and not goes_on:
            self._stretch = [last]
        self._has_jumped = jump is not None and not goes_on
        self._last_drift = jump if self._has_jumped else self._creep(now) or jump
        self._stretch.append(now)
        return self._last_drift

    def _creep(self, now: Reading) -> Drift | None:
        """It is told from the last point that was still level with the first."""
        first = self._stretch[0]
        if not (whole := _moved(first, now)):
            return None
        basis, direction = whole.basis, 1 if whole.ratio.value > 1 else -1

        def is_level(each: Reading) -> bool:
            cost = each.costs.get(basis)
            moved = (cost.value / first.costs[basis].value) ** direction if cost else None
            return moved is not None and moved <= 1 + THRESHOLD

        return _moved(next(filter(is_level, reversed(self._stretch))), now) or whole


def _has_same_code(before: Run, after: Run) -> bool:
    is_own = bool(before.job and after.job)
    return is_own and all(change.kind != "code" for change in changes_between(before, after))


def _moved(before: Reading, after: Reading) -> Drift | None:
    """None if the change is within what two runs are allowed."""
    old, new = before.entry, after.entry
    for basis in (basis for basis in before.costs if basis in after.costs):
        if basis == "speedup" and old.baselines != new.baselines:
            continue
        tolerance = max(tolerance_of(measurement, basis) for measurement in old.over(old.passed))
        ratio = tolerant_ratio(before.costs[basis], after.costs[basis], tolerance)
        if ratio.verdict(threshold=0) in ("faster", "slower"):
            is_changed = bool(changes_between(old.run, new.run))
            return Drift(old.run, ratio, basis, "environment" if is_changed else "machine")
    return None
