"""What a bisection looks for, and what it may conclude."""

import math
from typing import Literal, NamedTuple

import msgspec

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.comparison import Comparison, compare
from site_builder.analysis.findings import Gate
from site_builder.model.run import Revision

BisectOutcome = Literal["slower", "wrong", "spread", "unconfirmed", "no difference"]


class Probe(NamedTuple):
    revision: Revision
    state: Literal["good", "bad", "skipped"]
    change: Comparison | None = None
    """Against the good end."""
    note: str = ""


class Slowdown(NamedTuple):
    """The workloads of one implementation on which two ends differ most."""

    rows: tuple[tuple[CohortKey, str, str], ...]

    @property
    def cohort(self) -> CohortKey:
        return self.rows[0][0]

    def within(self, gate: Gate) -> Comparison | None:
        """Over all of them, if one undisturbed match measured them all."""
        found = [each for each in _measured(gate) if _row(each) in self.rows]
        if len(found) != len(self.rows) or len({each.match for each in found}) > 1:
            return None
        return compare([each.before for each in found], [each.after for each in found])


class Bisection(msgspec.Struct, frozen=True, kw_only=True):
    outcome: BisectOutcome
    """`spread` and `unconfirmed` mean that `first` was not surely slower than its parent."""
    good: Revision
    bad: Revision
    gate: Gate
    """Of `first` against `parent`, or else of the two ends."""
    ends: Comparison | None = None
    slowdown: Slowdown | None = None
    """The workloads that `step` is over."""
    first: Revision | None = None
    """Where the search ended."""
    parent: Revision | None = None
    """The last good commit before it that could be measured."""
    skipped: tuple[Revision, ...] = ()
    """Those between the two. Any of them may hold the cause."""
    step: Comparison | None = None
    fault: str = ""
    merge: Revision | None = None
    """The commit that brought `first` in from a branch."""
    probes: tuple[Probe, ...] = ()

    @property
    def commit(self) -> Revision | None:
        return self.first if self.outcome in ("slower", "wrong") else None

    @property
    def is_spread(self) -> bool:
        return bool(self.step and self.ends and leaves_more(self.step, self.ends))


def slowdown_in(gate: Gate) -> Slowdown | None:
    """Of the worst regression. Workloads that it hardly touches would only dilute it."""
    regressions = [
        f.comparison for f in gate.findings if f.verdict == "regression" and f.comparison
    ]
    if not regressions:
        return None
    worst = max(regressions, key=lambda each: each.ratio.value)
    own = [each for each in _measured(gate) if each.after.run.id == worst.after.run.id]
    touched = [each for each in own if each.ratio.value >= math.sqrt(worst.ratio.value)]
    return Slowdown(tuple(row for row in map(_row, touched) if row[:2] == _row(worst)[:2]))


def shows_slowdown(probe: Comparison, ends: Comparison) -> bool:
    """Both are against the good end. Without a verdict, a commit goes with the nearer end."""
    return probe.verdict == "slower" or probe.ratio.value > math.sqrt(ends.ratio.value)


def leaves_more(step: Comparison, ends: Comparison) -> bool:
    """Whether one commit's step surely falls short of the whole, and by enough to count."""
    rest = ends.ratio.value / step.ratio.value
    return step.ratio.high < ends.ratio.low and rest > 1 + ends.threshold


def _measured(gate: Gate) -> list[Comparison]:
    found = (finding.comparison for finding in gate.findings if finding.scope == "workload")
    return [each for each in found if each and not each.disturbed]


def _row(comparison: Comparison) -> tuple[CohortKey, str, str]:
    after = comparison.after
    return after.cohort, after.impl, after.workload
