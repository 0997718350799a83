"""The gate's tests, which share one error rate."""

import itertools
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from site_builder.analysis.comparison import Comparison, compare
from site_builder.analysis.findings import ALARMS, Finding, GateVerdict
from site_builder.analysis.launches import ERROR_RATE


def judged(findings: Sequence[Finding]) -> Iterator[Finding]:
    """This comes last, as how strict each test must be depends on how many there are.

    Each implementation gets an equal share of the error rate (Bonferroni's correction). Half of
    that goes to the test over all its workloads, and half to the tests of single ones.
    """
    groups = [list(group) for _, group in itertools.groupby(findings, _implementation)]
    tested = sum(any(finding.comparison for finding in group) for group in groups)
    for group in groups:
        compared = [finding.comparison for finding in group if finding.comparison]
        if len(compared) < 2:
            yield from (_tested(finding, ERROR_RATE / max(tested, 1)) for finding in group)
            continue
        half = ERROR_RATE / tested / 2
        yield from (_tested(finding, half / len(compared)) for finding in group)
        parts = [each for each in compared if not each.disturbed] or compared
        overall = compare([each.before for each in parts], [each.after for each in parts], half)
        finding = Finding(scope="all workloads", cell=group[0].cell, verdict="inconclusive")
        yield _with_verdict(finding, overall)


def _implementation(finding: Finding) -> object:
    subject = finding.subject
    return (finding.cell, subject.cohort.untimed, subject.impl) if subject else finding.cell


def _tested(finding: Finding, error_rate: float) -> Finding:
    if not finding.comparison:
        return finding
    before, after = finding.comparison.before, finding.comparison.after
    return _with_verdict(finding, compare([before], [after], error_rate))


def _with_verdict(finding: Finding, result: Comparison) -> Finding:
    verdict: GateVerdict = "regression" if result.verdict == "slower" else result.verdict
    if finding.verdict == "fixed" and not result.changed:
        verdict = "fixed"
    if finding.memory and verdict != "regression":
        verdict = "more memory"
    doubt = None if verdict in ALARMS else finding.doubt
    found = replace(finding, before=result.before, after=result.after, comparison=result)
    return replace(found, verdict=verdict, doubt=doubt)
