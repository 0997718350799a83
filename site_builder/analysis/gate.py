"""The regression gate: which runs it compares, and what it finds of each cell."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from site_builder.analysis import versions
from site_builder.analysis.budget import limit_of
from site_builder.analysis.comparison import Comparison, compare
from site_builder.analysis.entries import Entries
from site_builder.analysis.findings import ALARMS, Doubt, Finding, Gate, GateVerdict, about_cell
from site_builder.analysis.launches import ERROR_RATE
from site_builder.analysis.matches import Matches, MatchSource
from site_builder.analysis.regressions import against_earlier, with_doubts
from site_builder.model.page import CellKey
from site_builder.model.record import Record
from site_builder.model.run import Run
from site_builder.model.site import CellState, Site
from site_builder.settings import THRESHOLD


def gate(
    site: Site,
    read: Callable[[Run], Sequence[Record]],
    matches: MatchSource,
    base: Sequence[Run] | None = None,
    threshold: float = THRESHOLD,
    *,
    strict: bool = False,
) -> Gate:
    """Compare with the runs of `base`, or without it with the site's own earlier ones."""
    entries, played = Entries(read), Matches(matches, threshold)
    own, limit = versions.by_cell(site.runs), limit_of(threshold, strict=strict)
    earlier = own if base is None else versions.by_cell(base)
    choose = versions.against_history if base is None else versions.against_base
    findings = []
    for page in site.pages:
        if error := next((problem for problem in page.problems if problem.error), None):
            findings += [Finding(scope="cell", cell=page.slug, verdict="broken", reason=str(error))]
    for cell, state in sorted(site.states.items()):
        if state.latest_runs and all(latest.newest.is_foreign for latest in state.latest_runs):
            continue
        # One machine's skip is no matter where another has measured the cell.
        present = [latest for latest in state.latest_runs if not latest.outdated]
        ran = [latest for latest in present if latest.newest.outcome != "skipped"]
        findings += _unmeasured(cell, state, is_measured=bool(ran))
        for current in ran or present:
            after, before = choose(current.runs, earlier.get(cell, ()))
            if not after and current.newest.results:
                findings.append(about_cell(current.newest, "not rerun"))
            elif after and (before or not after[0].origin):
                alike = versions.reruns(after, own.get(cell, ()))
                found = list(against_earlier(after, alike, before, entries, played))
                findings += with_doubts(found, after[0], before, limit, has_base=base is not None)
    gone = {cell: earlier[cell][-1] for cell in earlier.keys() - site.states.keys()}
    findings += list(_gone_cells(gone, findings, entries))
    return Gate(tuple(_judged(findings)), threshold, limit)


def _unmeasured(cell: CellKey, state: CellState, *, is_measured: bool) -> Iterator[Finding]:
    """`is_measured` says that some machine has run the cell as it is now."""
    doubt: Doubt = "skipped" if state.absence == "skipped" else "unbuilt"
    for latest in state.latest_runs:
        if latest.outdated and latest.newest.results:
            found = about_cell(latest.newest, "outdated", latest.outdated)
            yield found if is_measured else replace(found, doubt=doubt)
    if not state.latest_runs and state.absence in ("not run", "blocked"):
        found = Finding(scope="cell", cell=str(cell), verdict="not run", reason=state.reason)
        yield replace(found, doubt="unbuilt") if state.absence == "not run" else found


def _gone_cells(
    last_runs: Mapping[CellKey, Run], others: Sequence[Finding], entries: Entries
) -> Iterator[Finding]:
    """One whose operation a new implementation measures may be that one, under other names."""
    new = {each.after.cohort.op for each in others if each.after and each.verdict == "new"}
    for _, run in sorted(last_runs.items()):
        if run.results and not run.origin:
            is_replaced = any(entry.cohort.op in new for entry in entries.of([run]))
            yield replace(about_cell(run, "gone"), doubt="replaced" if is_replaced else None)


def _judged(findings: Sequence[Finding]) -> Iterator[Finding]:
    """This comes last, as how strict each test must be depends on how many there are.

    Each implementation gets an equal share of the error rate (Bonferroni's correction). Half of
    that goes to the test over all its workloads, and half to the tests of single ones.
    """
    groups = [list(group) for _, group in itertools.groupby(findings, _implementation)]
    tested = sum(any(finding.comparison for finding in group) for group in groups)
    for group in groups:
        compared = [finding.comparison for finding in group if finding.comparison]
        share = ERROR_RATE / max(tested, 1) / (2 if len(compared) > 1 else 1)
        for each in group:
            yield (
                _tested(each, [each.comparison], share / len(compared)) if each.comparison else each
            )
        if len(compared) > 1:
            overall = Finding(scope="all workloads", cell=group[0].cell, verdict="inconclusive")
            yield _tested(overall, [c for c in compared if not c.disturbed] or compared, share)


def _implementation(finding: Finding) -> object:
    subject = finding.subject
    return (finding.cell, subject.cohort.untimed, subject.impl) if subject else finding.cell


def _tested(finding: Finding, parts: list[Comparison], error_rate: float) -> Finding:
    result = compare([each.before for each in parts], [each.after for each in parts], error_rate)
    verdict: GateVerdict = "regression" if result.verdict == "slower" else result.verdict
    if finding.verdict == "fixed" and not result.changed:
        verdict = "fixed"
    if finding.memory and verdict != "regression":
        verdict = "more memory"
    doubt = None if verdict in ALARMS else finding.doubt
    found = replace(finding, before=result.before, after=result.after, comparison=result)
    return replace(found, verdict=verdict, doubt=doubt)
