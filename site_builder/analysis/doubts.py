"""Where an edit lacks the evidence that it made nothing slower. The gate then cannot pass it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from site_builder.analysis.changes import is_edited
from site_builder.analysis.findings import ALARMS, Doubt, Finding
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.versions import Version
from site_builder.model.run import Run


def with_doubts(
    findings: Sequence[Finding],
    run: Run,
    before: Sequence[Version],
    limit: float,
    *,
    has_base: bool,
) -> Iterator[Finding]:
    """The findings are about `run`. `limit` is the slowdown that must be ruled out."""
    timed = {each.after.impl for each in findings if each.after and each.after.ok}
    for finding in findings:
        old = finding.before.run if finding.before else before[0][0] if before else None
        if not old or finding.verdict in ALARMS or not is_edited(old, run):
            yield finding
        elif finding.verdict == "not run" and finding.after and finding.after.impl not in timed:
            yield replace(finding, doubt="skipped")
        else:
            yield replace(finding, doubt=_doubt(finding, run, limit, has_base=has_base))


def _doubt(finding: Finding, run: Run, limit: float, *, has_base: bool) -> Doubt | None:
    old, new = finding.before, finding.after
    if finding.verdict == "still wrong":
        return "failing"
    if finding.verdict == "gone":
        return "skipped" if new or run.outcome == "skipped" else "changed"
    if finding.verdict == "fixed" and not old:
        # A base that failed to run may have done so for a cause outside it, such as a timeout.
        return "base failed" if has_base else None
    if not (old and old.ok and new and new.ok):
        return None
    if finding.verdict == "not comparable":
        return "changed" if old.run.machine == run.machine else "unmatched"
    if _is_checked(old) and not _is_checked(new):
        return "unchecked"
    if not finding.comparison:
        return "dropout" if finding.reason else "unmatched"
    if finding.comparison.disturbed:
        return "disturbed"
    # Every workload must rule it out, so more of them give chance no more ways to pass. This
    # interval therefore needs none of the widening that the tests for a regression get.
    return "noisy" if finding.comparison.ratio.high >= 1 + limit else None


def _is_checked(measurement: Measurement) -> bool:
    """With a tolerance of 1, an output of zeros passes."""
    return measurement.tolerance < 1
