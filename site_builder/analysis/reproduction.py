"""Whether a reader's repeat of a run bears it out."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from site_builder.analysis import cohorts, estimates
from site_builder.analysis.changes import changes_between
from site_builder.analysis.cohorts import WorkloadKey
from site_builder.analysis.results import (
    Agreement,
    AgreementRow,
    Change,
    Finding,
    Result,
    Setting,
    Shift,
)
from site_builder.analysis.rows import Row, cost, disturbance, shift_between
from site_builder.model.job import contents
from site_builder.model.record import Record
from site_builder.model.run import Run
from site_builder.report.numbers import percent_change
from site_builder.support.text import count

# A test that would accept more than this has shown nothing.
_WIDEST = {"speedup": 1.5, "time": 2.5}
# Neighbours on a shared host can all but double its times, and leave its speedups as they were.
_SHARED_HOST = 2.0
_Key = tuple[str, str, WorkloadKey, str, int]


class _Side(NamedTuple):
    run: Run
    setting: Setting
    row: Row


def agreement(
    original: Run,
    original_records: Sequence[Record],
    repeat: Run,
    repeat_records: Sequence[Record],
) -> Agreement:
    """It agrees when the same job, on the same kind of device, gave the same figures."""
    theirs, ours = _sides(original, original_records), _sides(repeat, repeat_records)
    tests = max(2 * len(theirs), 1)
    rows = [_row(key, side, ours.get(key), ours, tests) for key, side in theirs.items()]
    verdict, summary = _refusal(original, repeat, rows) or _verdict(rows)
    # Asking by name for the device that the original found by itself is no difference.
    implied = {Change("options", "--device", "", r.env.backend) for r in original_records}
    return Agreement(
        repeat=repeat,
        verdict=verdict,
        summary=summary,
        rows=tuple(rows),
        differences=tuple(c for c in changes_between(original, repeat) if {c} != implied),
    )


def _sides(run: Run, records: Sequence[Record]) -> dict[_Key, _Side]:
    """The device is no part of the key, so that rows still stand side by side on another."""
    sides = {}
    seen: Counter[object] = Counter()
    for (setting, impl), rows in cohorts.sheet_of([run], {run.id: records}).items():
        for workload, row in rows.items():
            key = (setting.op, impl, workload, setting.dtype)
            sides[*key, seen[key]] = _Side(run, setting, row)
            seen[key] += 1
    return sides


def _row(
    key: _Key, old: _Side, new: _Side | None, repeated: dict[_Key, _Side], tests: int
) -> AgreementRow:
    before, after, shift = old.row.result(), new.row.result() if new else None, None
    if not new:
        elsewhere = repeated and _obstacle(old, next(iter(repeated.values())))
        verdict: Finding = "not comparable" if elsewhere else "disagrees"
        note = elsewhere or "The repeat has no such row."
    elif not (old.row.ok and new.row.ok):
        verdict, note = _statuses(old, new)
    elif note := _obstacle(old, new):
        verdict = "not comparable"
    else:
        before, after, shift = shift_between(old.row, new.row, tests)
        verdict, note = _figures(before, after, shift, tests, disturbance(new.row, old.row))
    return AgreementRow(
        op=key[0],
        impl=key[1],
        workload=key[2].name,
        original=before,
        repeat=after,
        shift=shift,
        verdict=verdict,
        note=note,
    )


def _obstacle(old: _Side, new: _Side) -> str:
    """Why times cannot be compared. The host of a card may differ; the card may not."""
    for name, read in _MUST_MATCH.items():
        if read(old) != read(new):
            return f"{name}: {read(old) or 'unknown'} → {read(new) or 'unknown'}"
    both_timed = old.row.ok and new.row.ok
    if both_timed and old.setting.statistic != new.setting.statistic:
        return f"statistic: {old.setting.statistic} → {new.setting.statistic}"
    return ""


def _device(side: _Side) -> str:
    machine = side.run.machine
    cards = "" if side.setting.backend == "cpu" else ", ".join(gpu.name for gpu in machine.gpus)
    return side.setting.gpu or cards or machine.cpu


def _threads(side: _Side) -> str:
    return "" if side.setting.gpu else str(side.setting.threads or side.run.machine.cores)


def _definition(side: _Side) -> str:
    return cohorts.traits(side.setting, side.run.machine)["definition"]


_MUST_MATCH = {"device": _device, "threads": _threads, "definition": _definition}


def _statuses(old: _Side, new: _Side) -> tuple[Finding, str]:
    was, now = old.row.record, new.row.record
    if was.status == now.status:
        return "agrees", f"Both are {'errors' if now.status == 'error' else now.status}."
    note = f"{was.status} → {now.status}. {now.reason}".strip()
    # A smaller card runs out of memory, but no card excuses a wrong answer.
    excused = "skipped" in (was.status, now.status) or _obstacle(old, new)
    return "not comparable" if excused and now.status != "wrong" else "disagrees", note


def _figures(
    before: Result, after: Result, shift: Shift, tests: int, busy: str
) -> tuple[Finding, str]:
    # A speedup can hold while both of its times are far off, so the time is tested as well.
    by_time = estimates.shift(cost(before, "time"), cost(after, "time"), "time", tests)
    if before.record.timer == "wall" and shift.basis == "speedup":
        by_time = Shift(by_time.ratio, max(by_time.noise, _SHARED_HOST), "time")
    if moved := [test for test in (shift, by_time) if test.slower or test.faster]:
        # Other work widens the noise by an unknown amount, but it does not excuse everything.
        beyond = [test for test in moved if _distance(test.ratio) > _WIDEST[test.basis]]
        test = (beyond or moved)[0]
        factor = test.ratio if test.basis == "time" else 1 / test.ratio
        note = f"The {test.basis} moved by {percent_change(factor)}. {busy}".strip()
        return "inconclusive" if busy and not beyond else "disagrees", note
    if shift.noise > _noise_limit(before, shift):
        return "inconclusive", "The samples are too noisy to tell."
    if _distance(shift.ratio) > _WIDEST[shift.basis]:
        moved_by = percent_change(1 / shift.ratio)
        return "inconclusive", f"The speedup moved by {moved_by}, which may be noise."
    return "agrees", ""


def _noise_limit(before: Result, shift: Shift) -> float:
    """A speedup far from 1 has a wide interval however good its samples: see `speedup_floor`."""
    if shift.basis == "time" or not before.speedup:
        return _WIDEST["time"]
    return min(_WIDEST["speedup"] * math.sqrt(_distance(before.speedup.value)), _WIDEST["time"])


def _distance(ratio: float) -> float:
    """The factor from 1, either way."""
    return max(ratio, 1 / ratio)


def _refusal(original: Run, repeat: Run, rows: list[AgreementRow]) -> tuple[Finding, str] | None:
    if repeat.id == original.id:
        return "not comparable", "A run cannot bear itself out."
    if _work(original) is None or _work(original) != _work(repeat):
        return "not comparable", "The repeat did not run the same code and inputs."
    if repeat.outcome == "skipped":
        return "not comparable", f"The repeat was skipped. {repeat.reason}".strip()
    if repeat.outcome == "failed":
        verdict: Finding = "inconclusive" if original.outcome == "failed" else "disagrees"
        return verdict, f"The repeat failed. {repeat.reason}".strip()
    if not rows:
        return "not comparable", "The cell ran again, but the original has no records to compare."
    return None


def _work(run: Run) -> object:
    if not run.job:
        return None
    return run.job.source_digest, [contents(need.artifacts) for need in run.job.needs]


def _verdict(rows: list[AgreementRow]) -> tuple[Finding, str]:
    tally = Counter(row.verdict for row in rows)
    notes = {row.verdict: row.note for row in reversed(rows)}
    total = count(len(rows), "row")
    if tally["disagrees"]:
        return "disagrees", f"The repeat disagrees on {tally['disagrees']} of {total}."
    if tally["not comparable"]:
        why = notes["not comparable"].rstrip(".")
        return "not comparable", f"{tally['not comparable']} of {total} cannot be compared ({why})."
    if tally["inconclusive"]:
        message = (
            f"{tally['inconclusive']} of {total} had too much noise. Repeat on an idle machine."
        )
        return "inconclusive", message
    if not any(row.shift for row in rows):
        return "inconclusive", "The repeat fails as the original did, so no time was confirmed."
    return "agrees", f"The repeat agrees within noise on {'all ' * (len(rows) > 1)}{total}."
