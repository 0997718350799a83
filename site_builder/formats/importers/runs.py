"""From a foreign file's records to runs that the store can hold."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec

from site_builder import limits
from site_builder.formats.fields import EXPORTED_FROM, MANIFESTS
from site_builder.formats.importers.imported_record import ImportedRecord
from site_builder.model.job import File
from site_builder.model.record import Record
from site_builder.model.run import ARTIFACTS, RUN_FORMAT, UNDATED, Run
from site_builder.store import new_run_id, timestamp
from site_builder.store.record_fields import Object
from site_builder.support.digests import digest_bytes, digest_value, short_digest
from site_builder.support.masking import Masker

IMPORTED = "imported"


class PendingRun(msgspec.Struct, frozen=True):
    """A run that is not yet in the store, with the bytes of its files."""

    run: Run
    contents: dict[str, bytes]
    records: tuple[Record, ...]
    exported_from: frozenset[str]


def make_runs(imported: Iterable[ImportedRecord]) -> list[PendingRun]:
    """One run for each page, machine, operation and cohort, oldest first."""
    groups: dict[str, list[ImportedRecord]] = defaultdict(list)
    for one in imported:
        key = digest_value([one.page, one.machine, one.batch, one.record.op, one.record.op_digest])
        groups[key].append(one)
    masker = Masker()
    made = [_make_run(group, masker) for group in groups.values()]
    return sorted(made, key=lambda pending: pending.run.started)


def coverage(records: Iterable[Record]) -> frozenset[str]:
    """What was measured. Only a later run that measures all of it may take a run's place."""
    return frozenset(
        digest_value([r.op, r.op_digest, r.pass_, r.impl, r.wl, r.env.threads]) for r in records
    )


def _make_run(group: Sequence[ImportedRecord], masker: Masker) -> PendingRun:
    first, records = group[0], [one.record for one in group]
    op = _slug(first.record.op)
    digest = digest_value([first.origin.format, sorted(digest_value(one.content) for one in group)])
    when = max((one.when for one in group if one.when), default=None)
    results = f"{ARTIFACTS}{op}.jsonl"
    lines = [_stored(one, masker) for one in group]
    contents = {results: msgspec.json.Encoder().encode_lines(lines)}
    if len(contents[results]) > limits.RECORD_FILE_BYTES:
        cause = f"its run's records are over {limits.megabytes(limits.RECORD_FILE_BYTES)}"
        raise first.entry.error(cause, "Split the file.")
    if all(one.manifests for one in group):
        contents[MANIFESTS] = msgspec.json.encode([one.manifests for one in group])
    # Of two results without a date, neither is known to be the later, so each keeps a cell.
    cell = short_digest(sorted(coverage(records)) if when else digest)
    started = when or datetime.fromisoformat(UNDATED)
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
    return PendingRun(run, contents, tuple(records), exported_from)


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
