"""One cell's latest version against its earlier ones, workload by workload."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from site_builder.analysis.changes import is_edited
from site_builder.analysis.comparison import compare
from site_builder.analysis.entries import Entries, Entry
from site_builder.analysis.findings import (
    ALARMS,
    Doubt,
    Finding,
    GateVerdict,
    MemoryRise,
    about_cell,
)
from site_builder.analysis.matches import Matches
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.versions import Version, namesake, predecessor
from site_builder.model.run import Run, hardware_and_device

LEAST_RISE = 0.05
_LEAST_BYTES = 2**14
_LEAST_INEXACT_BYTES = 2**21
"""Resident pages are counted in batches, and a card's allocator rounds its blocks."""
_PAGES_IN_DOUBT = 2**19
"""For each thread."""


def against_earlier(
    after: Version, reruns: Sequence[Run], before: list[Version], entries: Entries, matches: Matches
) -> Iterator[Finding]:
    run, latest = after[0], entries.of(after)
    last_outcome = before[0][0].outcome if before else None
    explained = run.outcome == "wrong" and any(each.record.failed for each in _measurements(latest))
    if run.failed and not explained:
        again = last_outcome == run.outcome
        yield about_cell(run, "still wrong" if again else "newly wrong", run.reason)
        return
    # A run that failed may have stopped before some of its benchmarks.
    nearest = next((entries.of(each) for each in before if each[0].outcome != "failed"), [])
    present = set(map(_identity, _measurements(latest)))
    left = [each for each in _measurements(nearest) if _identity(each) not in present]
    found: list[Finding] = []
    for new in latest:
        old = predecessor(new, latest, map(entries.of, before))
        step = matches.step(old, new.with_reruns(reruns, old)) if old else None
        last = namesake(new, nearest) or old
        found += _about_entry(new, old, last, left, step, matches.threshold)
    for each in found:
        if each.verdict == "new" and last_outcome == "failed" and not nearest:
            yield replace(each, verdict="fixed", reason="It failed to run before.")
        else:
            yield each
    accounted = {_identity(each.before) for each in found if each.before}
    yield from _gone(run, [each for each in left if _identity(each) not in accounted])


def _about_entry(
    new: Entry,
    old: Entry | None,
    last: Entry | None,
    left: Sequence[Measurement],
    step: tuple[Entry, Entry] | None,
    threshold: float,
) -> Iterator[Finding]:
    """`old` is its predecessor, and `step` has the two as they played.

    `last` is its nearest version, and `left` has what that version measured and this one does not.
    """
    named = {_name(each): each for each in left}
    passed = {key: old.measurements[key] for key in old.passed} if old else {}
    for key, now in new.in_natural_order().items():
        timed, same = passed.get(key), last.measurements.get(key) if last else None
        found = _about_workload(now, same, timed, named.get(_name(now)))
        if timed and now.ok:
            found = _as_played(found, step, now)
            # This needs no match, since memory does not vary as time does.
            if found.verdict not in ALARMS and (rise := _memory_rise(timed, now, threshold)):
                found = replace(found, verdict="more memory", memory=rise)
        yield found
    for key, now in new.scenarios.items():
        if old and (timed := old.scenarios.get(key)):
            yield _as_played(_about_workload(now, None, timed, None), step, now)


def _gone(run: Run, left: Sequence[Measurement]) -> Iterator[Finding]:
    reason = run.reason if run.outcome == "skipped" else ""
    for old in left:
        # Other hardware may run other workloads of the same code.
        if hardware_and_device(old.run) == hardware_and_device(run) or is_edited(old.run, run):
            yield Finding(
                scope="workload", cell=str(run.key), verdict="gone", reason=reason, before=old
            )


def _measurements(entries: Sequence[Entry]) -> Iterator[Measurement]:
    return (each for entry in entries for each in entry.in_natural_order().values())


def _identity(measurement: Measurement) -> object:
    return measurement.cohort.untimed, measurement.impl, measurement.key


def _name(measurement: Measurement) -> tuple[str, str, str]:
    """Under which it may be found in another cohort."""
    return measurement.cohort.title, measurement.impl, measurement.record.wl.name


def _about_workload(
    new: Measurement, last: Measurement | None, timed: Measurement | None, named: Measurement | None
) -> Finding:
    """`last` is the same workload in the nearest version, and `timed` in the predecessor.

    `named` has only the same names.
    """
    old = last or timed or named
    found = Finding(scope="workload", cell=str(new.run.key), verdict="new", before=old, after=new)
    if not new.ok:
        return replace(found, verdict=_without_time(old, new), reason=new.record.reason)
    if last and last.record.failed:
        return replace(found, before=timed or last, verdict="fixed")
    if timed:
        return replace(found, before=timed, verdict="inconclusive")
    return replace(found, verdict="not comparable") if old and old.ok else found


def _as_played(found: Finding, step: tuple[Entry, Entry] | None, new: Measurement) -> Finding:
    if step is None:
        return found
    if dropout := step[0].dropout or step[1].dropout:
        if not step[0].dropout and dropout.fault != "not started":
            return replace(found, verdict="newly wrong", reason=f"In the match: {dropout.reason}")
        return replace(found, reason=dropout.reason)
    before, after = ((entry.measurements | entry.scenarios)[new.key] for entry in step)
    if not before.match or not after.match:
        return found
    return replace(found, before=before, after=after, comparison=compare([before], [after]))


def _without_time(old: Measurement | None, new: Measurement) -> GateVerdict:
    if new.record.out_of_memory and old and old.ok:
        return "more memory"
    if new.record.failed:
        # An error that has become a wrong answer is news.
        again = old is not None and old.status in (new.status, "wrong")
        return "still wrong" if again else "newly wrong"
    return "gone" if old and old.ok else "not run"


def _memory_rise(before: Measurement, after: Measurement, threshold: float) -> MemoryRise | None:
    """None unless it is clear. What only one of the two could see is left out of both."""
    if before.peak_bytes is None or after.peak_bytes is None:
        return None
    old, new = before.peak_bytes, after.peak_bytes
    old_outside, new_outside = before.record.peak_outside_bytes, after.record.peak_outside_bytes
    least = _LEAST_BYTES if after.cohort.backend == "cpu" else _LEAST_INEXACT_BYTES
    if old_outside is None or new_outside is None:
        old, new = old - (old_outside or 0), new - (new_outside or 0)
    elif new_outside:
        least = max(_LEAST_INEXACT_BYTES, _PAGES_IN_DOUBT * after.cohort.threads)
    is_clear = new - old >= least and new > old * (1 + max(threshold, LEAST_RISE))
    return (before.peak_bytes, after.peak_bytes) if is_clear else None


def with_doubts(
    findings: list[Finding], run: Run, before: list[Version], limit: float, *, has_base: bool
) -> Iterator[Finding]:
    """An edit cannot pass without evidence that `run` is not slower by as much as `limit`."""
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
    # With a tolerance of 1, an output of zeros passes.
    if old.tolerance < 1 <= new.tolerance:
        return "unchecked"
    if not finding.comparison:
        return "dropout" if finding.reason else "unmatched"
    if finding.comparison.disturbed:
        return "disturbed"
    # Every workload must rule it out, so more of them give chance no more ways to pass. This
    # interval therefore needs none of the widening that the tests for a regression get.
    return "noisy" if finding.comparison.ratio.high >= 1 + limit else None
