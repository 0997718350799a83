"""The regression gate: which cells are compared, and with which earlier runs."""

from collections.abc import Callable, Iterator, Sequence

from site_builder.analysis import versions
from site_builder.analysis.entries import Entries
from site_builder.analysis.error_rates import judged
from site_builder.analysis.findings import Finding, Gate, about_cell
from site_builder.analysis.matches import Matches, MatchSource
from site_builder.analysis.regressions import against_earlier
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
    return Gate(tuple(judged(findings)), tuple(stale), threshold)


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
