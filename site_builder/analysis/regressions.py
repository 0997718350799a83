"""One cell's latest version against its earlier ones, workload by workload."""

import functools
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.comparison import compare
from site_builder.analysis.entries import Entries, Entry
from site_builder.analysis.findings import ALARMS, Finding, GateVerdict, MemoryRise, about_cell
from site_builder.analysis.matches import Matches
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.versions import Version
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.run import Run, hardware_and_device

_Key = tuple[CohortKey, str, WorkloadKey]
_Measurements = dict[_Key, Measurement]
LEAST_RISE = 0.05
_LEAST_BYTES = 2**14
_LEAST_INEXACT_BYTES = 2**21
"""Resident pages are counted in batches, and a card's allocator rounds its blocks."""
_PAGES_IN_DOUBT = 2**19
"""For each thread."""


def _measurements(entries: Iterable[Entry]) -> _Measurements:
    found = (each for entry in entries for each in entry.in_natural_order().values())
    return {(each.cohort.untimed, each.impl, each.key): each for each in found}


def _name(measurement: Measurement) -> tuple[str, str, str]:
    """Under which it may be found in another cohort."""
    return measurement.cohort.title, measurement.impl, measurement.record.wl.name


def against_earlier(
    after: Version, reruns: Sequence[Run], before: list[Version], entries: Entries, matches: Matches
) -> Iterator[Finding]:
    run, latest = after[0], entries.of(after)
    now = _measurements(latest)
    explained = run.outcome == "wrong" and any(each.record.failed for each in now.values())
    if run.outcome in ("failed", "wrong") and not explained:
        again = bool(before) and before[0][0].outcome == run.outcome
        yield about_cell(run, "still wrong" if again else "newly wrong", run.reason)
        return
    past = _Past(now, map(entries.of, before))

    @functools.cache
    def step(old_run: str, cohort: CohortKey, impl: str) -> tuple[Entry, Entry] | None:
        old = past.entries[old_run, cohort, impl]
        new = next(entry for entry in latest if (entry.cohort, entry.impl) == (cohort, impl))
        return matches.step(old, new) or matches.step(old, new.with_reruns(reruns, old))

    for key, new in now.items():
        found = _about_workload(new, past.same.get(key, []), past.named.get(_name(new)))
        old = found.before
        if old and old.ok and found.verdict in ("inconclusive", "fixed"):
            found = _as_played(found, step(old.run.id, new.cohort, new.impl), new.key)
            found = _with_memory(found, _memory_rise(old, new, matches.threshold))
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

    def __init__(self, now: _Measurements, earlier: Iterable[list[Entry]]) -> None:
        self.entries: dict[tuple[str, CohortKey, str], Entry] = {}
        """By the id of the newest run, the cohort and the implementation."""
        self.same: dict[_Key, list[Measurement]] = {}
        """Of the same cohort and workload, nearest first, down to one that passed."""
        self.named: dict[tuple[str, str, str], Measurement] = {}
        self.nearest: _Measurements = {}
        wanted = set(now)
        for version in earlier:
            self.entries |= {(entry.run.id, entry.cohort, entry.impl): entry for entry in version}
            measurements = _measurements(version)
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
