"""From a foreign file's records to runs, and how each stands to the runs on its page."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

import msgspec
from msgspec.structs import replace

from site_builder import limits
from site_builder.formats.fields import EXPORTED_FROM, MANIFESTS
from site_builder.formats.importers.records import ImportedRecord
from site_builder.model.job import File
from site_builder.model.record import Record
from site_builder.model.run import ARTIFACTS, RUN_FORMAT, UNDATED, Run, moment_of
from site_builder.store import new_run_id, timestamp
from site_builder.store.record_fields import Object
from site_builder.support.digests import digest_bytes, digest_value, short_digest
from site_builder.support.grouping import grouped
from site_builder.support.masking import Masker

IMPORTED = "imported"
_Reader = Callable[[Run], Sequence[Record]]
_DROPPED_SECONDS = 60
_ROUNDING = 1e-5
"""A spreadsheet saves a time to the minute, and a number to about ten characters."""
_PLACE_TAGS = ("module", "test")


class PendingRun(msgspec.Struct, frozen=True):
    """A run that is not yet in the store, with the bytes of its files."""

    run: Run
    contents: dict[str, bytes]
    records: tuple[Record, ...]
    exported_from: frozenset[str]
    former_ids: set[str]
    """Of the runs in which earlier releases stored these results."""
    has_rounds: bool


def make_runs(imported: Iterable[ImportedRecord]) -> list[PendingRun]:
    """One run for each page, machine, operation and cohort, newest first."""
    results, masker = list(imported), Masker()
    former_ids: dict[int, str] = {}
    for group in grouped((digest_value(r.former_group or _group(r)), r) for r in results).values():
        contents = ([r.content] if r.former_contents is None else r.former_contents for r in group)
        run_id = new_run_id(max(map(_start, group)), _digest(group, itertools.chain(*contents)))
        former_ids |= dict.fromkeys(map(id, group), run_id)
    made = [
        _make_run(part, {former_ids[id(one)] for one in part}, masker)
        for group in grouped((_group(one), one) for one in results).values()
        for part in _without_repeats(group)
    ]
    by_id = {pending.run.id: pending for pending in made}
    made = [replace(each, former_ids=each.former_ids - by_id.keys()) for each in by_id.values()]
    return sorted(made, key=lambda pending: pending.run.started, reverse=True)


def _group(one: ImportedRecord) -> str:
    return digest_value([one.page, one.machine, one.batch, one.record.op, one.record.op_digest])


def _without_repeats(group: list[ImportedRecord]) -> list[list[ImportedRecord]]:
    """The newest result of each subject, then the one before it, and so on.

    The code may have changed between two results of one name, so they must not be averaged.
    """
    if group[0].has_rounds:
        return [group]
    ages = []
    for repeats in grouped((_subject_of(one.record), one) for one in group).values():
        distinct = {digest_value(one.content): one for one in repeats}.values()
        ages += list(enumerate(sorted(distinct, key=_start, reverse=True)))
    return list(grouped(ages).values())


def _start(one: ImportedRecord) -> datetime:
    return one.when or datetime.fromisoformat(UNDATED)


def _digest(group: Sequence[ImportedRecord], contents: Iterable[object]) -> str:
    return digest_value([group[0].origin.format, sorted(map(digest_value, contents))])


def _make_run(group: Sequence[ImportedRecord], former_ids: set[str], masker: Masker) -> PendingRun:
    first, records = group[0], [one.record for one in group]
    op = _slug(first.record.op)
    digest, started = _digest(group, (one.content for one in group)), max(map(_start, group))
    results = f"{ARTIFACTS}{op}.jsonl"
    lines = [_stored(one, masker) for one in group]
    contents = {results: msgspec.json.Encoder().encode_lines(lines)}
    if len(contents[results]) > limits.RECORD_FILE_BYTES:
        cause = f"its run's records are over {limits.megabytes(limits.RECORD_FILE_BYTES)}"
        raise first.entry.error(cause, "Split the file.")
    if all(one.manifests for one in group):
        contents[MANIFESTS] = msgspec.json.encode([one.manifests for one in group])
    # Of two results without a date, neither is known to be the later, so each keeps a cell.
    dated = any(one.when for one in group)
    cell = short_digest(sorted(set(map(_subject_of, records))) if dated else digest)
    failed = sum(record.failed for record in records)
    reason = f"The source reports {failed} of {len(records)} results as wrong or failed."
    run = Run(
        format=RUN_FORMAT,
        id=new_run_id(started, digest),
        page="/".join([IMPORTED, *map(_slug, first.page[: limits.FOLDER_DEPTH // 4])]),
        cell=f"{op}-{cell}",
        title=first.title,
        started=timestamp(started),
        outcome="wrong" if failed else "passed",
        reason=reason if failed else "",
        machine=first.machine,
        python=first.machine.python,
        files={name: File(digest_bytes(data), len(data)) for name, data in contents.items()},
        results=(results,),
        origin=first.origin,
    )
    exported_from = frozenset(one.exported_from for one in group)
    return PendingRun(run, contents, tuple(records), exported_from, former_ids, first.has_rounds)


def _stored(imported: ImportedRecord, masker: Masker) -> Object:
    """An error's text comes from a log, which is where a token may have been printed."""
    fields = imported.record.original()
    error = fields.get("err")
    if isinstance(error, dict) and isinstance(error.get("msg"), str):
        error["msg"] = masker.mask(error["msg"])
    if imported.when and "ts" not in fields and EXPORTED_FROM not in fields:
        return {"ts": timestamp(imported.when)} | fields
    return fields


def _slug(name: str) -> str:
    """A part of a path. Different names keep different slugs, also where case is ignored."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:80].strip("-_")
    if plain == name and plain != "index":
        return plain
    return f"{plain}-{short_digest(name)}".lstrip("-")


def _subject_of(record: Record) -> str:
    """What it measured."""
    r = record
    return digest_value([r.op, r.op_digest, r.pass_, r.impl, r.wl, r.env.threads])


def copy_of(run: Run, others: Iterable[Run], read: _Reader) -> Run | None:
    """The run that has the same times from the same minute, if there is one."""
    ours = _by_subject(read(run))
    for other in others:
        if abs(moment_of(other) - moment_of(run)) < _DROPPED_SECONDS:
            theirs = _by_subject(read(other))
            same = ours.keys() == theirs.keys() and _covers(ours, theirs)
            times = [(_time(ours[key]), _time(theirs[key])) for key in ours] if same else []
            if any(time for time, _ in times) and all(_close(*pair) for pair in times):
                return other
    return None


def reads_alike(records: Sequence[Record], held: Sequence[Record]) -> bool:
    """Whether two readings of one source agree, but for the names that its file's name gives."""

    def facts(record: Record) -> str:
        has_interval = bool(record.lat_ms and record.lat_ms.ci95)
        return digest_value([record.wl, record.pass_, record.status, record.timer, has_interval])

    def ordered(found: Sequence[Record]) -> list[Record]:
        return sorted(found, key=lambda record: (facts(record), _time(record)))

    return len(records) == len(held) and all(
        facts(new) == facts(old)
        and _close(_time(new), _time(old))
        and (new.peak_bytes is None or _close(new.peak_bytes, old.peak_bytes or 0))
        for new, old in zip(ordered(records), ordered(held), strict=True)
    )


def cell_of(run: Run, others: Sequence[Run], read: _Reader) -> str:
    """Two runs share a history if the later measures all that the earlier did."""
    ours = _by_subject(read(run))
    newest = {other.cell: other for other in sorted(others, key=lambda other: other.started)}
    for cell, other in newest.items():
        theirs = _by_subject(read(other))
        later, earlier = (ours, theirs) if other.started < run.started else (theirs, ours)
        if other.started != run.started and _covers(later, earlier):
            return cell
    return f"{run.cell}-{short_digest(run.id)}" if run.cell in newest else run.cell


def _by_subject(records: Iterable[Record]) -> dict[str, Record]:
    return {_subject_of(record): record for record in records}


def _covers(later: dict[str, Record], earlier: dict[str, Record]) -> bool:
    """Tests of one name in two modules are not the same. Older imports do not name the module."""
    return earlier.keys() <= later.keys() and all(
        later[key].tags.get(tag, record.tags[tag]) == record.tags[tag]
        for key, record in earlier.items()
        for tag in _PLACE_TAGS
        if tag in record.tags
    )


def _time(record: Record) -> float:
    return record.lat_ms.value if record.lat_ms else 0.0


def _close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_ROUNDING)
