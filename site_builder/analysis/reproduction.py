"""Whether a reader's repeat of a run bears it out."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from site_builder.analysis.changes import Change, changes_between
from site_builder.analysis.comparison import Comparison, compare_runs, overall
from site_builder.analysis.entries import Entries, Entry
from site_builder.analysis.estimates import around
from site_builder.analysis.matches import Matches
from site_builder.analysis.measurements import Measurement, busy_warning
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.job import contents
from site_builder.model.match import Dropout, Match
from site_builder.model.record import Record
from site_builder.model.run import Run
from site_builder.support.digests import hex_of

_Key = tuple[str, str, WorkloadKey, str, int]
RepeatVerdict = Literal["agrees", "disagrees", "inconclusive", "not comparable"]
Refusal = Literal["", "itself", "other job", "skipped", "failed", "no records"]

# A test that would accept more than this has shown nothing.
_WIDEST = {"speedup": 1.5, "time": 2.5}
# Neighbours on a shared host can all but double its times, and leave its speedups as they were.
_SHARED_HOST = 2.0


class _Figures(NamedTuple):
    """One side's, on one workload."""

    own: Measurement
    played: Measurement | None
    """From a match against its own baseline."""
    mean: Measurement | None
    """From that match, over all of the implementation's workloads."""
    dropout: Dropout | None
    is_step: bool
    """It is of a model's whole step."""


def match_to_repeat(
    entry: Entry, records: Mapping[str, Sequence[Record]], matches: Matches
) -> Match | None:
    """Its newest, unless that had a rival's different baseline, which a reader cannot play."""

    def baselines(run_id: str) -> set[tuple[str, str]]:
        found = (r for r in records.get(run_id, ()) if r.op == entry.cohort.op)
        return {
            (r.baseline.fingerprint or r.baseline.digest, r.env.torch) for r in found if r.baseline
        }

    match = next((match for match, _ in matches.as_current(entry)), None)
    if match is None or match.baseline is None:
        return None
    # A host that was pruned or archived has no records, and is taken to have been alike.
    host = match.contenders[match.baseline].run
    return match if baselines(host) <= baselines(entry.run.id) else None


def _figures_of(
    entries: Sequence[Entry], records: Mapping[str, Sequence[Record]], matches: Matches
) -> Iterator[tuple[_Key, _Figures]]:
    """The device is no part of the key, so that rows still stand side by side on another."""
    seen: Counter[object] = Counter()
    for entry in entries:
        match = match_to_repeat(entry, records, matches)
        in_match = matches.as_played(entry, match) if match else entry
        passed = in_match.over(sorted(in_match.passed))
        mean = overall(passed) if len(passed) > 1 and all(map(_is_sure, passed)) else None
        for workload, own in (entry.measurements | entry.scenarios).items():
            key = (entry.cohort.title, entry.impl, workload, entry.cohort.dtype)
            shown = (in_match.measurements | in_match.scenarios)[workload]
            played = shown if shown.match and shown.speedup else None
            is_step = workload in entry.scenarios
            yield (*key, seen[key]), _Figures(own, played, mean, in_match.dropout, is_step)
            seen[key] += 1


def _is_sure(measurement: Measurement) -> bool:
    return bool(measurement.match and measurement.speedup and not measurement.disturbed)


class Repeated(msgspec.Struct, frozen=True, kw_only=True):
    """One measurement of the original, beside the repeat's."""

    original: Measurement
    repeat: Measurement | None
    verdict: RepeatVerdict
    cause: Literal["", "noisy", "drifted", "disturbed"] = ""
    """Why it is inconclusive, unless a figure has `moved`."""
    comparison: Comparison | None = None
    obstacle: Change | None = None
    """The difference that keeps the two from being compared."""
    moved: Comparison | None = None
    """The test, of the speedup or of the time, that the repeat failed."""
    dropout: Dropout | None = None
    """The repeat passed in its run, but did not finish its match."""
    is_mean: bool = False
    """Its figures are the geometric means of the implementation's other rows."""


class Agreement(msgspec.Struct, frozen=True, kw_only=True):
    repeat: Run
    verdict: RepeatVerdict
    refusal: Refusal
    """Why the measurements did not decide the verdict."""
    rows: tuple[Repeated, ...]
    differences: tuple[Change, ...]
    """From the original's machine and packages to the repeat's."""
    lacks_match: bool
    """The original's match went untested, as the repeat has none to set beside it."""

    @property
    def agrees(self) -> bool:
        return self.verdict == "agrees"

    @property
    def reach(self) -> float:
        """The largest factor by which a figure could have moved, and still have agreed."""
        found = (row.comparison for row in self.rows if row.comparison)
        return max(min(each.noise, _WIDEST[each.basis]) for each in found)

    @property
    def is_played(self) -> bool:
        """Some of its figures are from matches."""
        return any(row.original.match for row in self.rows)


def agreement(
    original: Run, repeat: Run, records: Mapping[str, Sequence[Record]], matches: Matches
) -> Agreement:
    """It agrees when the same job, on the same kind of device, gave the same figures.

    Those are their matches' figures if both have played, as those are what a page shows.
    `records` is by run id.
    """
    entries = Entries(lambda run: records.get(run.id, ()))
    theirs = dict(_figures_of(entries.of([original]), records, matches))
    ours = dict(_figures_of(entries.of([repeat]), records, matches))
    tests = max(2 * len(theirs), 1)
    any_repeated = next((each.own for each in ours.values()), None)
    rows: list[Repeated] = []
    for _, group in itertools.groupby(theirs, lambda key: (theirs[key].own.cohort, key[1])):
        pairs = [(theirs[key], ours.get(key)) for key in group]
        own = [
            _beside(old, new, tests) if new else _missing(old.own, any_repeated)
            for old, new in pairs
            if not old.is_step
        ]
        rows += _with_mean(own, *pairs[0], tests)
        # A repeat lacks a step only if one of its workloads failed, whose own row says so.
        rows += [_beside(old, new, tests) for old, new in pairs if old.is_step and new]
    refusal = _refusal(original, repeat, rows)
    # Asking by name for the device that the original found by itself is no difference.
    backends = {record.env.backend for record in records.get(original.id, ())}
    implied = {Change("options", "--device", "", backend) for backend in backends}
    return Agreement(
        repeat=repeat,
        verdict=_verdict(original, refusal, rows),
        refusal=refusal,
        rows=tuple(rows),
        lacks_match=any(each.played for each in theirs.values())
        and not any(row.original.match for row in rows),
        differences=tuple(c for c in changes_between(original, repeat) if {c} != implied),
    )


def _with_mean(
    rows: list[Repeated], theirs: _Figures, ours: _Figures | None, tests: int
) -> list[Repeated]:
    """One implementation's rows, and then their mean if two matches gave them all."""
    timed = [row for row in rows if row.original.ok or (row.repeat and row.repeat.ok)]
    are_played = all(row.comparison and row.original.match for row in timed)
    if not (are_played and theirs.mean and ours and ours.mean):
        return rows
    mean = replace(_by_figures(compare_runs(theirs.mean, ours.mean, tests), tests), is_mean=True)
    return [*rows, mean]


def _missing(old: Measurement, any_repeated: Measurement | None) -> Repeated:
    obstacle = _obstacle(old, any_repeated) if any_repeated else None
    verdict: RepeatVerdict = "not comparable" if obstacle else "disagrees"
    return Repeated(original=old, repeat=None, verdict=verdict, obstacle=obstacle)


def _beside(theirs: _Figures, ours: _Figures, tests: int) -> Repeated:
    old, new = theirs.own, ours.own
    was, now = theirs.played, ours.played
    if was and now and (was.timer, was.wall) == (now.timer, now.wall):
        old, new = was, now
    row = Repeated(original=old, repeat=new, verdict="not comparable")
    if out := ours.dropout:
        verdict: RepeatVerdict = "disagrees" if out.fault == "wrong" else "inconclusive"
        return replace(row, verdict=verdict, dropout=out)
    obstacle = _obstacle(old, new)
    if not (old.ok and new.ok):
        return replace(row, verdict=_by_status(old, new, obstacle))
    if obstacle:
        return replace(row, obstacle=obstacle)
    found = compare_runs(old, new, tests)
    if old.disturbed or new.disturbed:
        return replace(row, comparison=found, verdict="inconclusive", cause="disturbed")
    return _by_figures(found, tests)


def _obstacle(old: Measurement, new: Measurement) -> Change | None:
    """Why times cannot be compared. The host of a card may differ; the card may not."""
    before, after = _must_match(old), _must_match(new)
    if old.ok and new.ok:
        before["statistic"], after["statistic"] = old.cohort.statistic, new.cohort.statistic
    name = next((name for name in before if before[name] != after[name]), None)
    return Change("cohort", name, before[name], after[name]) if name else None


def _must_match(measurement: Measurement) -> dict[str, str]:
    cohort, machine = measurement.cohort, measurement.run.machine
    cards = "" if cohort.backend == "cpu" else ", ".join(gpu.name for gpu in machine.gpus)
    return {
        "device": cohort.gpu or cards or machine.cpu,
        "threads": "" if cohort.gpu else str(cohort.threads or machine.cores),
        "definition": hex_of(cohort.definition)[:8],
    }


def _by_status(old: Measurement, new: Measurement, obstacle: Change | None) -> RepeatVerdict:
    if old.status == new.status:
        return "agrees"
    # A smaller card runs out of memory, but no card excuses a wrong answer.
    excused = "skipped" in (old.status, new.status) or obstacle
    return "not comparable" if excused and new.status != "wrong" else "disagrees"


def _by_figures(found: Comparison, tests: int) -> Repeated:
    row = Repeated(original=found.before, repeat=found.after, comparison=found, verdict="agrees")
    # A speedup can hold while both of its times are far off, so the time is tested as well.
    by_time = compare_runs(found.before, found.after, tests, basis="time")
    if found.before.record.timer == "wall" and found.basis == "speedup":
        width = max(by_time.ratio.half_width, math.log(_SHARED_HOST))
        by_time = replace(by_time, ratio=around(by_time.ratio.value, width, 1))
    moved = [test for test in (found, by_time) if test.changed]
    # Other work widens the noise by an unknown amount, but it does not excuse everything.
    if far := [test for test in moved if _is_far(test)]:
        return replace(row, verdict="disagrees", moved=far[0])
    if moved:
        verdict = "inconclusive" if busy_warning(found.before, found.after) else "disagrees"
        return replace(row, verdict=verdict, moved=moved[0])
    if found.noise > _noise_limit(found):
        return replace(row, verdict="inconclusive", cause="noisy")
    if _is_far(found):
        return replace(row, verdict="inconclusive", cause="drifted")
    return row


def _is_far(comparison: Comparison) -> bool:
    return _distance(comparison.ratio.value) > _WIDEST[comparison.basis]


def _noise_limit(comparison: Comparison) -> float:
    """A speedup far from 1 has a wide tolerance however good its samples."""
    speedup = comparison.before.speedup
    if comparison.basis == "time" or not speedup:
        return _WIDEST["time"]
    return min(_WIDEST["speedup"] * math.sqrt(_distance(speedup.value)), _WIDEST["time"])


def _distance(ratio: float) -> float:
    """The factor from 1, either way."""
    return max(ratio, 1 / ratio)


def _refusal(original: Run, repeat: Run, rows: list[Repeated]) -> Refusal:
    if repeat.id == original.id:
        return "itself"
    jobs = (job for job in (original.job, repeat.job) if job)
    work = [(job.source_digest, [contents(need.artifacts) for need in job.needs]) for job in jobs]
    if len(work) < 2 or work[0] != work[1]:
        return "other job"
    if repeat.outcome in ("skipped", "failed"):
        return repeat.outcome
    return "" if rows else "no records"


def _verdict(original: Run, refusal: Refusal, rows: list[Repeated]) -> RepeatVerdict:
    if refusal == "failed":
        return "inconclusive" if original.outcome == "failed" else "disagrees"
    if refusal:
        return "not comparable"
    found = {row.verdict for row in rows}
    worst_first: tuple[RepeatVerdict, ...] = ("disagrees", "not comparable", "inconclusive")
    for verdict in worst_first:
        if verdict in found:
            return verdict
    return "agrees" if any(row.comparison for row in rows) else "inconclusive"
