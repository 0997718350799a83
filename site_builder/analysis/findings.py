"""What the regression gate finds."""

from collections import Counter
from typing import Literal, get_args

import msgspec

from site_builder.analysis.comparison import Comparison
from site_builder.analysis.measurements import Measurement
from site_builder.model.page import CellKey
from site_builder.model.run import Run

GateVerdict = Literal[
    "regression",
    "more memory",
    "newly wrong",
    "broken",
    "still wrong",
    "faster",
    "fixed",
    "same",
    "inconclusive",
    "not comparable",
    "outdated",
    "new",
    "gone",
    "not run",
    "not rerun",
]
ALARMS = ("regression", "more memory", "newly wrong", "broken")
GateOutcome = Literal["passed", "failed", "outdated", "nothing compared"]
MemoryRise = tuple[float, float]
"""The peak before, and the peak after."""


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """About one implementation on one workload or on all of them, or about a whole cell."""

    scope: Literal["workload", "all workloads", "cell"]
    cell: str
    verdict: GateVerdict
    reason: str = ""
    """As the run, the record or the page gives it."""
    run: Run | None = None
    """The run that a finding about a whole cell rests on."""
    before: Measurement | None = None
    after: Measurement | None = None
    comparison: Comparison | None = None
    """Set where the two met in a match."""
    memory: MemoryRise | None = None

    @property
    def subject(self) -> Measurement | None:
        return self.after or self.before


def about_cell(run: Run, verdict: GateVerdict, reason: str = "") -> Finding:
    return Finding(scope="cell", cell=str(run.key), verdict=verdict, reason=reason, run=run)


class Gate(msgspec.Struct, frozen=True):
    findings: tuple[Finding, ...]
    stale: tuple[CellKey, ...]
    """Cells that have changed since all their runs."""
    threshold: float

    @property
    def tested(self) -> int:
        """The number of workloads whose times were compared."""
        return sum(not each.disturbed for each in self._comparisons)

    @property
    def disturbed(self) -> int:
        """The number of workloads whose match other work disturbed, so that it shows nothing."""
        return sum(each.disturbed for each in self._comparisons)

    @property
    def _comparisons(self) -> list[Comparison]:
        return [f.comparison for f in self.findings if f.comparison and f.scope == "workload"]

    @property
    def unmeasured(self) -> int:
        """The number of workloads that have two times, but no match to compare them."""
        return sum(1 for f in self.findings if f.verdict == "inconclusive" and not f.comparison)

    @property
    def tally(self) -> dict[str, int]:
        """A finding on all workloads counts only where it is a change."""
        found = Counter(
            finding.verdict
            for finding in self.findings
            if finding.scope != "all workloads" or finding.verdict in ("regression", "faster")
        )
        return {verdict: found[verdict] for verdict in get_args(GateVerdict) if found[verdict]}

    @property
    def outcome(self) -> GateOutcome:
        if any(finding.verdict in ALARMS for finding in self.findings):
            return "failed"
        if self.stale:
            return "outdated"
        return "passed" if self.tested else "nothing compared"
