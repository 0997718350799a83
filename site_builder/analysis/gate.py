"""The regression gate: each cell's latest results against earlier ones."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from site_builder.analysis import versions
from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.comparison import Comparison, compare
from site_builder.analysis.entries import Entries, Entry
from site_builder.analysis.findings import ALARMS, Finding, Gate, GateVerdict
from site_builder.analysis.launches import ERROR_RATE
from site_builder.analysis.matches import Matches, MatchSource
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.memory import MemoryRise, memory_rise
from site_builder.analysis.versions import Version
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.page import CellKey
from site_builder.model.record import Record
from site_builder.model.run import Run, hardware_and_device
from site_builder.model.site import CellState, Site
from site_builder.settings import THRESHOLD

_Key = tuple[CohortKey, str, WorkloadKey]
_Measurements = dict[_Key, Measurement]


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
                findings.append(_about_cell(current.newest, "not rerun"))
            elif after and (before or not after[0].origin):
                alike = versions.reruns(after, own.get(cell, ()))
                findings += _against_earlier(after, alike, before, entries, played)
    for cell in sorted(earlier.keys() - site.states.keys()):
        last = earlier[cell][-1]
        if last.results and not last.origin:
            findings.append(_about_cell(last, "gone"))
    stale = [cell for cell, state in sorted(site.states.items()) if _needs_build(state)]
    return Gate(tuple(_judge(findings)), tuple(stale), threshold)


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


class _Version:
    """A version's measurements, and the entries that hold them."""

    def __init__(self, runs: Version, entries: Entries) -> None:
        self.entries = {(entry.cohort, entry.impl): entry for entry in entries.of(runs)}
        self.measurements: _Measurements = {
            (entry.cohort.untimed, entry.impl, key): measurement
            for entry in self.entries.values()
            for key, measurement in entry.in_natural_order().items()
        }


def _name(measurement: Measurement) -> tuple[str, str, str]:
    """Under which it may be found in another cohort."""
    return measurement.cohort.title, measurement.impl, measurement.record.wl.name


def _against_earlier(
    after: Version, reruns: Sequence[Run], before: list[Version], entries: Entries, matches: Matches
) -> Iterator[Finding]:
    run, latest = after[0], _Version(after, entries)
    now = latest.measurements
    explained = run.outcome == "wrong" and any(each.record.failed for each in now.values())
    if run.outcome in ("failed", "wrong") and not explained:
        again = bool(before) and before[0][0].outcome == run.outcome
        yield _about_cell(run, "still wrong" if again else "newly wrong", run.reason)
        return
    past = _Past(now, (_Version(runs, entries) for runs in before))

    @functools.cache
    def step(old_run: str, cohort: CohortKey, impl: str) -> tuple[Entry, Entry] | None:
        old = past.versions[old_run].entries[cohort, impl]
        new = latest.entries[cohort, impl]
        return matches.step(old, new) or matches.step(old, new.with_reruns(reruns, old))

    for key, new in now.items():
        found = _about_workload(new, past.same.get(key, []), past.named.get(_name(new)))
        old = found.before
        if old and old.ok and found.verdict in ("inconclusive", "fixed"):
            found = _as_played(found, step(old.run.id, new.cohort, new.impl), key[2])
            found = _with_memory(found, memory_rise(old, new, matches.threshold))
        yield found
    names = {_name(measurement) for measurement in now.values()}
    for old in past.nearest.values():
        if _name(old) not in names and hardware_and_device(old.run) == hardware_and_device(run):
            reason = run.reason if run.outcome == "skipped" else ""
            yield Finding(
                scope="workload", cell=str(run.key), verdict="gone", reason=reason, before=old
            )


class _Past:
    """Earlier measurements, read only as far back as is needed to find a passed one for each."""

    def __init__(self, now: _Measurements, earlier: Iterable[_Version]) -> None:
        self.versions: dict[str, _Version] = {}
        """By the id of the newest run."""
        self.same: dict[_Key, list[Measurement]] = {}
        """Of the same cohort and workload, nearest first, down to one that passed."""
        self.named: dict[tuple[str, str, str], Measurement] = {}
        self.nearest: _Measurements = {}
        wanted = set(now)
        for version in earlier:
            measurements = version.measurements
            self.nearest = self.nearest or measurements
            for key, measurement in measurements.items():
                self.versions[measurement.run.id] = version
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
    return replace(found, before=timed, verdict="fixed" if fixed else "inconclusive")


def _as_played(found: Finding, step: tuple[Entry, Entry] | None, key: WorkloadKey) -> Finding:
    if step is None:
        return found
    if dropout := step[0].dropout or step[1].dropout:
        if not step[0].dropout and dropout.fault != "not started":
            return replace(found, verdict="newly wrong", reason=f"In the match: {dropout.reason}")
        return replace(found, reason=dropout.reason)
    before, after = (entry.measurements[key] for entry in step)
    if not before.match or not after.match:
        return found
    return replace(found, before=before, after=after, comparison=compare([before], [after]))


def _with_memory(found: Finding, rise: MemoryRise | None) -> Finding:
    """It needs no match, since memory does not vary as time does."""
    if rise is None or found.verdict in ALARMS:
        return found
    return replace(found, verdict="more memory", memory=rise)


def _without_time(old: Measurement | None, new: Measurement) -> GateVerdict:
    if new.record.out_of_memory and old and old.ok:
        return "more memory"
    if new.record.failed:
        # An error that has become a wrong answer is news.
        again = old is not None and old.status in (new.status, "wrong")
        return "still wrong" if again else "newly wrong"
    return "gone" if old and old.ok else "not run"


def _judge(findings: Sequence[Finding]) -> Iterator[Finding]:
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
    found: dict[tuple[str, str], list[Comparison]] = {}
    for comparison in compared:
        found.setdefault((comparison.match, comparison.before.run.id), []).append(comparison)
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
