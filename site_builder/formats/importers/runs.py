"""From a foreign file's rows to runs that the store can hold."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec

from site_builder import limits
from site_builder.formats.importers.documents import Entry, Object
from site_builder.formats.importers.rows import Row, short_digest, slug
from site_builder.formats.results import EXPORTED_FROM, MANIFESTS
from site_builder.model.job import File
from site_builder.model.record import Record
from site_builder.model.run import ARTIFACTS, RUN_FORMAT, UNDATED, Outcome, Run
from site_builder.store import new_run_id, timestamp
from site_builder.store.record_fields import BadRecordError, parse_record
from site_builder.support.digests import digest_bytes, digest_value
from site_builder.support.masking import Masker

IMPORTED = "imported"


class Candidate(msgspec.Struct, frozen=True):
    run: Run
    contents: dict[str, bytes]
    records: tuple[Record, ...]
    exported_from: frozenset[str]


def check_record(data: Object, entry: Entry) -> Record:
    """Refuse what the reader of a cell's records would pass over or mend."""
    try:
        record, _ = parse_record(data, b"", entry.line or 1, "results")
    except BadRecordError as error:
        raise entry.error(error.cause, error.remedy) from None
    if data["ok"] and record.err and record.err.type == "NoTiming" and not data.get("err"):
        raise entry.error("it passed, but its latency is missing, or is not a time above zero")
    return record


def make_runs(rows: Iterable[Row]) -> list[Candidate]:
    """One run for each page, machine, operation and cohort, oldest first."""
    groups: dict[str, list[tuple[Row, Record]]] = defaultdict(list)
    for row in rows:
        record = check_record(row.record, row.entry)
        key = digest_value([row.page, row.machine, row.batch, record.op, record.op_digest])
        groups[key].append((row, record))
    masker = Masker()
    made = [_make_run([r for r, _ in g], [r for _, r in g], masker) for g in groups.values()]
    return sorted(made, key=lambda candidate: candidate.run.started)


def coverage(records: Iterable[Record]) -> frozenset[str]:
    """What was measured. Only a later run that measures all of it may take a run's place."""
    return frozenset(
        digest_value([r.op, r.op_digest, r.impl, r.wl, r.env.threads]) for r in records
    )


def _make_run(rows: Sequence[Row], records: Sequence[Record], masker: Masker) -> Candidate:
    first, op = rows[0], slug(records[0].op)
    digest = digest_value([first.origin.format, sorted(digest_value(row.content) for row in rows)])
    when = max((row.when for row in rows if row.when), default=None)
    results = f"{ARTIFACTS}{op}.jsonl"
    contents = {results: msgspec.json.Encoder().encode_lines([_stored(r, masker) for r in rows])}
    if len(contents[results]) > limits.RECORD_FILE_BYTES:
        cause = f"its run's records are over {limits.megabytes(limits.RECORD_FILE_BYTES)}"
        raise first.entry.error(cause, "Split the file.")
    if all(row.manifests for row in rows):
        contents[MANIFESTS] = msgspec.json.encode([row.manifests for row in rows])
    # Of two results without a date, neither is known to be the later, so each keeps a cell.
    cell = short_digest(sorted(coverage(records)) if when else digest)
    started = when or datetime.fromisoformat(UNDATED)
    outcome, reason = _outcome(records)
    run = Run(
        format=RUN_FORMAT,
        id=new_run_id(started, digest),
        page="/".join([IMPORTED, *map(slug, first.page[: limits.FOLDER_DEPTH // 4])]),
        cell=f"{op}-{cell}",
        title=first.title,
        started=timestamp(started),
        outcome=outcome,
        reason=reason,
        machine=first.machine,
        python=first.machine.python,
        files={name: File(digest_bytes(data), len(data)) for name, data in contents.items()},
        results=(results,),
        origin=first.origin,
    )
    exported_from = frozenset(row.exported_from for row in rows)
    return Candidate(run, contents, tuple(records), exported_from)


def _stored(row: Row, masker: Masker) -> Object:
    """An error's text comes from a log, which is where a token may have been printed."""
    record, error = row.record, row.record.get("err")
    if isinstance(error, dict) and isinstance(error.get("msg"), str):
        record = record | {"err": error | {"msg": masker.mask(error["msg"])}}
    if row.when and not record.keys() & {"ts", EXPORTED_FROM}:
        record = {"ts": timestamp(row.when)} | record
    return record


def _outcome(records: Sequence[Record]) -> tuple[Outcome, str]:
    if failed := sum(record.failed for record in records):
        return "wrong", f"The source reports {failed} of {len(records)} results as wrong or failed."
    return "passed", ""
