"""What the regression gate finds."""

from collections import Counter
from typing import Literal, get_args

import msgspec

from site_builder.analysis.comparison import Comparison
from site_builder.analysis.measurements import Measurement
from site_builder.model.run import Run
from site_builder.support.grouping import grouped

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
Doubt = Literal[
    "unbuilt",
    "disturbed",
    "noisy",
    "unmatched",
    "dropout",
    "changed",
    "replaced",
    "skipped",
    "failing",
    "base failed",
    "unchecked",
]
"""Why an edit cannot pass, although nothing was found against it."""
GateOutcome = Literal["passed", "failed", "outdated", "unproven", "nothing compared"]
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
    doubt: Doubt | None = None

    @property
    def subject(self) -> Measurement | None:
        return self.after or self.before


def about_cell(run: Run, verdict: GateVerdict, reason: str = "") -> Finding:
    return Finding(scope="cell", cell=str(run.key), verdict=verdict, reason=reason, run=run)


class Gate(msgspec.Struct, frozen=True):
    findings: tuple[Finding, ...]
    threshold: float
    limit: float
    """The slowdown that an edit must rule out."""

    @property
    def tested(self) -> int:
        """The number of workloads whose times were compared."""
        compared = (each.comparison for each in self.findings if each.scope == "workload")
        return sum(not each.disturbed for each in compared if each)

    @property
    def doubts(self) -> dict[Doubt, list[Finding]]:
        return grouped((finding.doubt, finding) for finding in self.findings if finding.doubt)

    @property
    def is_untouched(self) -> bool:
        """No benchmark has run since the base."""
        return all(finding.verdict == "not rerun" for finding in self.findings)

    @property
    def tally(self) -> dict[str, int]:
        """A finding on all workloads counts only as a change that no single one shows."""

        def kind(finding: Finding) -> object:
            subject = finding.subject
            return finding.cell, finding.verdict, subject and (subject.cohort, subject.impl)

        singles = [finding for finding in self.findings if finding.scope != "all workloads"]
        shown = set(map(kind, singles))
        changes = (each for each in self.findings if each.verdict in ("regression", "faster"))
        counted = singles + [each for each in changes if kind(each) not in shown]
        found = Counter(finding.verdict for finding in counted)
        return {verdict: found[verdict] for verdict in get_args(GateVerdict) if found[verdict]}

    @property
    def outcome(self) -> GateOutcome:
        if any(finding.verdict in ALARMS for finding in self.findings):
            return "failed"
        if doubts := self.doubts:
            return "outdated" if "unbuilt" in doubts else "unproven"
        return "passed" if self.tested else "nothing compared"
