"""The regression gate: each cell's latest results against earlier ones."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from site_builder.analysis import versions
from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.comparison import Comparison, compare, over_most
from site_builder.analysis.entries import Entries
from site_builder.analysis.findings import Finding, Gate, GateVerdict
from site_builder.analysis.measurements import Measurement, busy_warning
from site_builder.analysis.versions import Version
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.page import CellKey
from site_builder.model.record import Record
from site_builder.model.run import Run
from site_builder.model.site import CellState, Site

_FEWEST_FOR_MOST = 4
_Key = tuple[CohortKey, str, WorkloadKey]
_Measurements = dict[_Key, Measurement]


def gate(
    site: Site, read: Callable[[Run], Sequence[Record]], base: Sequence[Run] | None = None
) -> Gate:
    """Compare with the runs of `base`, or without it with the site's own earlier ones."""
    entries = Entries(read)
    earlier: dict[CellKey, list[Run]] = {}
    for run in site.runs if base is None else base:
        if not run.reproduces:
            earlier.setdefault(run.key, []).append(run)
    choose = versions.against_history if base is None else versions.against_base
    findings = [*_broken_pages(site)]
    for cell, state in sorted(site.states.items()):
        findings += _unmeasured(cell, state)
        for current in (latest for latest in state.latest_runs if not latest.outdated):
            after, before = choose(current.runs, earlier.get(cell, ()))
            if not after and current.newest.results:
                findings.append(_about_cell(current.newest, "not rerun"))
            elif after and (before or not after[0].origin):
                findings += _against_earlier(after, before, entries)
    for cell in sorted(earlier.keys() - site.states.keys()):
        last = earlier[cell][-1]
        if last.results and not last.origin:
            findings.append(_about_cell(last, "gone"))
    stale = [cell for cell, state in sorted(site.states.items()) if _needs_build(state)]
    return Gate(tuple(_judge(findings)), tuple(stale))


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
            yield _about_cell(latest.newest, "outdated", latest.outdated)
    if not state.latest_runs and state.absence in ("not run", "blocked"):
        yield Finding(scope="cell", cell=str(cell), verdict="not run", reason=state.reason)


def _about_cell(run: Run, verdict: GateVerdict, reason: str = "") -> Finding:
    return Finding(scope="cell", cell=str(run.key), verdict=verdict, reason=reason, run=run)


def _measurements(version: Version, entries: Entries) -> _Measurements:
    return {
        (entry.cohort.untimed, entry.impl, key): measurement
        for entry in entries.of(version)
        for key, measurement in entry.in_natural_order().items()
    }


def _name(measurement: Measurement) -> tuple[str, str, str]:
    """Under which it may be found in another cohort."""
    return measurement.cohort.op, measurement.impl, measurement.record.wl.name


def _against_earlier(after: Version, before: list[Version], entries: Entries) -> Iterator[Finding]:
    run, now = after[0], _measurements(after, entries)
    explained = run.outcome == "wrong" and any(each.record.failed for each in now.values())
    if run.outcome in ("failed", "wrong") and not explained:
        again = bool(before) and before[0][0].outcome == run.outcome
        yield _about_cell(run, "still wrong" if again else "newly wrong", run.reason)
        return
    past = _Past(now, (_measurements(version, entries) for version in before))
    for key, measurement in now.items():
        yield _about_workload(
            measurement, past.same.get(key, []), past.named.get(_name(measurement))
        )
    names = {_name(measurement) for measurement in now.values()}
    for old in past.nearest.values():
        if _name(old) not in names and versions.place_of(old.run) == versions.place_of(run):
            reason = run.reason if run.outcome == "skipped" else ""
            yield Finding(
                scope="workload", cell=str(run.key), verdict="gone", reason=reason, before=old
            )


class _Past:
    """Earlier measurements, read only as far back as is needed to find a passed one for each."""

    def __init__(self, now: _Measurements, earlier: Iterable[_Measurements]) -> None:
        self.same: dict[_Key, list[Measurement]] = {}
        """Of the same cohort and workload, nearest first, down to one that passed."""
        self.named: dict[tuple[str, str, str], Measurement] = {}
        self.nearest: _Measurements = {}
        wanted = set(now)
        for measurements in earlier:
            self.nearest = self.nearest or measurements
            for key, measurement in measurements.items():
                self.named.setdefault(_name(measurement), measurement)
                if key in wanted:
                    self.same.setdefault(key, []).append(measurement)
            wanted -= {key for key, measurement in measurements.items() if measurement.ok}
            if not wanted:
                break


def _about_workload(
    new: Measurement, same: list[Measurement], namesake: Measurement | None
) -> Finding:
    old = same[0] if same else namesake
    found = Finding(scope="workload", cell=str(new.run.key), verdict="new", before=old, after=new)
    if not new.ok:
        return replace(found, verdict=_without_time(old, new), reason=new.record.reason)
    if not old:
        return found
    if not same:
        return replace(found, verdict="not comparable")
    timed, fixed = same[-1], old.record.failed
    if not timed.ok:
        return replace(found, verdict="fixed" if fixed else "new")
    if timed.cohort != new.cohort:
        return replace(found, before=timed, verdict="not comparable")
    verdict = "fixed" if fixed else "same"
    return replace(found, before=timed, verdict=verdict, comparison=compare(timed, new))


def _without_time(old: Measurement | None, new: Measurement) -> GateVerdict:
    if new.record.failed:
        # An error that has become a wrong answer is news.
        again = old is not None and old.status in (new.status, "wrong")
        return "still wrong" if again else "newly wrong"
    return "gone" if old and old.ok else "not run"


def _judge(findings: Sequence[Finding]) -> Iterator[Finding]:
    """This comes last, as how strict each test must be depends on how many there are."""
    groups = [list(group) for _, group in itertools.groupby(findings, _implementation)]
    broad = [len(_by_speedup(group)) >= _FEWEST_FOR_MOST for group in groups]
    tests = sum(bool(finding.comparison) for finding in findings) + sum(broad)
    for group, is_broad in zip(groups, broad, strict=True):
        tested = [_tested(finding, tests) for finding in group]
        yield from tested
        if is_broad:
            compared = [finding.comparison for finding in tested if finding.comparison]
            most = Finding(scope="most workloads", cell=group[0].cell, verdict="same")
            yield _with_verdict(most, over_most(_by_speedup(tested)), compared)


def _implementation(finding: Finding) -> object:
    subject = finding.subject
    return (finding.cell, subject.cohort.untimed, subject.impl) if subject else finding.cell


def _by_speedup(findings: Iterable[Finding]) -> list[Comparison]:
    compared = filter(None, (finding.comparison for finding in findings))
    return [comparison for comparison in compared if comparison.basis == "speedup"]


def _tested(finding: Finding, tests: int) -> Finding:
    if not finding.comparison:
        return finding
    comparison = compare(finding.comparison.before, finding.comparison.after, tests)
    return _with_verdict(finding, comparison, [comparison])


def _with_verdict(finding: Finding, result: Comparison, parts: Sequence[Comparison]) -> Finding:
    """A busy machine is named beside a change, but never silences the alarm."""
    finding = replace(finding, before=result.before, after=result.after, comparison=result)
    if not result.changed:
        return finding
    busy = busy_warning(*(side for part in parts for side in (part.before, part.after)))
    verdict = "regression" if result.verdict == "slower" else "faster"
    return replace(finding, verdict=verdict, busy=busy)
