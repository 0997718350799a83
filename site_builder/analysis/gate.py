"""The regression gate: which runs it compares, and its tests, which share one error rate."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from site_builder.analysis import versions
from site_builder.analysis.comparison import Comparison, compare
from site_builder.analysis.entries import Entries
from site_builder.analysis.findings import Finding, Gate, GateVerdict, about_cell
from site_builder.analysis.launches import ERROR_RATE
from site_builder.analysis.matches import Matches, MatchSource
from site_builder.analysis.regressions import against_earlier
from site_builder.model.page import CellKey
from site_builder.model.record import Record
from site_builder.model.run import Run
from site_builder.model.site import CellState, Site
from site_builder.settings import THRESHOLD
from site_builder.support.grouping import grouped


def gate(
    site: Site,
    read: Callable[[Run], Sequence[Record]],
    matches: MatchSource,
    base: Sequence[Run] | None = None,
    threshold: float = THRESHOLD,
) -> Gate:
    """Compare with the runs of `base`, or without it with the site's own earlier ones."""
    entries, played = Entries(read), Matches(matches, threshold)
    own = versions.by_cell(site.runs)
    earlier = own if base is None else versions.by_cell(base)
    choose = versions.against_history if base is None else versions.against_base
    findings = [*_broken_pages(site)]
    for cell, state in sorted(site.states.items()):
        if state.latest_runs and all(latest.newest.is_foreign for latest in state.latest_runs):
            continue
        findings += _unmeasured(cell, state)
        for current in (latest for latest in state.latest_runs if not latest.outdated):
            after, before = choose(current.runs, earlier.get(cell, ()))
            if not after and current.newest.results:
                findings.append(about_cell(current.newest, "not rerun"))
            elif after and (before or not after[0].origin):
                alike = versions.reruns(after, own.get(cell, ()))
                findings += against_earlier(after, alike, before, entries, played)
    for cell in sorted(earlier.keys() - site.states.keys()):
        last = earlier[cell][-1]
        if last.results and not last.origin:
            findings.append(about_cell(last, "gone"))
    stale = [cell for cell, state in sorted(site.states.items()) if _needs_build(state)]
    return Gate(tuple(_judged(findings)), tuple(stale), threshold)


def _broken_pages(site: Site) -> Iterator[Finding]:
    for page in site.pages:
        if page.broken:
            error = next(problem for problem in page.problems if problem.error)
            yield Finding(scope="cell", cell=page.slug, verdict="broken", reason=str(error))


def _needs_build(state: CellState) -> bool:
    """A build here could replace its outdated results, and there are no others to go by."""
    measured = any(latest.newest.results for latest in state.latest_runs)
    outdated = all(latest.outdated for latest in state.latest_runs)
    return measured and outdated and state.absence != "skipped"


def _unmeasured(cell: CellKey, state: CellState) -> Iterator[Finding]:
    for latest in state.latest_runs:
        if latest.outdated and latest.newest.results:
            yield about_cell(latest.newest, "outdated", latest.outdated)
    if not state.latest_runs and state.absence in ("not run", "blocked"):
        yield Finding(scope="cell", cell=str(cell), verdict="not run", reason=state.reason)


def _judged(findings: Sequence[Finding]) -> Iterator[Finding]:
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
        parts = _of_one_match([each for each in compared if not each.disturbed] or compared)
        overall = compare([each.before for each in parts], [each.after for each in parts], half)
        finding = Finding(scope="all workloads", cell=group[0].cell, verdict="inconclusive")
        yield _with_verdict(finding, overall)


def _of_one_match(compared: Sequence[Comparison]) -> list[Comparison]:
    """The most that have one match. Others were last right in an older version."""
    found = grouped(((each.match, each.before.run.id), each) for each in compared)
    return max(found.values(), key=len)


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
    return replace(
        finding, verdict=verdict, before=result.before, after=result.after, comparison=result
    )
