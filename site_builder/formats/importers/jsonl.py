"""Records, one a line: kernels-benchmarks', our harness's, and those that we export."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from site_builder.formats.fields import EXPORTED_FROM, ExportSource
from site_builder.formats.importers import records
from site_builder.formats.importers.foreign_file import FileEntry, ForeignFile
from site_builder.formats.importers.records import ImportedRecord
from site_builder.formats.importers.runs import IMPORTED
from site_builder.model.record import RECORD_SCHEMA, Record
from site_builder.model.run import Origin
from site_builder.store.record_fields import Object, is_record

NAME = "benchmark records"
_KERNELS_BENCHMARKS = records.tool_origin(
    "kernels-benchmarks",
    "Records in the format of kernels-benchmarks",
    "huggingface/kernels-benchmarks",
)
# kernels-benchmarks names an operation only in the name of its file.
_COPIED_NAME = re.compile(
    r"(?:.*[- .])?(activation|attention|causal_conv1d|deformable_detr|layer_norm|openai_moe|relu"
    r"|rms_norm|rotary)(?:[\W_]+(?:\d+|copy))*\W*"
)


def recognises(entry: FileEntry) -> bool:
    return is_record(entry.value)


def read(file: ForeignFile) -> Iterator[ImportedRecord]:
    for entry in file.entries:
        data = entry.parse(Object)
        data["op"] = data.get("op") or _operation(file.path)
        if EXPORTED_FROM in data:
            yield _from_export(entry, records.to_record(data, entry), file)
        else:
            yield _from_harness(entry, data)


def _operation(path: Path) -> str:
    """A label in front, or a copy's number or date, is no part of the name. Another word is."""
    copied = _COPIED_NAME.fullmatch(path.stem.lower())
    return copied[1] if copied else path.stem


def _from_harness(entry: FileEntry, data: Object) -> ImportedRecord:
    ours = data.get("schema") == RECORD_SCHEMA
    origin = Origin(format="jsonl", source="") if ours else _KERNELS_BENCHMARKS
    found = records.imported(entry, data, origin, entry.value)
    record = found.record if ours else _in_cohort(found.record, entry)
    platform = record.env.plat.partition("-")[0].lower()
    return replace(
        found,
        record=record,
        page=("records" if ours else origin.format, record.op, record.impl),
        machine=replace(found.machine, platform="darwin" if platform == "macos" else platform),
        when=entry.moment(record.ts) if record.ts else None,
        batch=record.run,
        has_rounds=True,
    )


def _in_cohort(record: Record, entry: FileEntry) -> Record:
    """kernels-benchmarks names no processor, so the platform is all that tells two CPUs apart."""
    platform = "" if record.env.gpu else record.env.plat
    fields = records.cohort("kernels-benchmarks", record.op, platform, timer="wall")
    fields["protocol"] |= record.protocol
    return records.to_record(record.original() | fields, entry)


def _from_export(entry: FileEntry, record: Record, file: ForeignFile) -> ImportedRecord:
    source = entry.child(EXPORTED_FROM).parse(ExportSource)
    folder, *rest = source.page.split("/")
    return ImportedRecord(
        entry=entry,
        record=record,
        content=entry.value,
        page=tuple(rest) if folder == IMPORTED and rest else ("records", folder, *rest),
        title=source.title or source.page,
        machine=source.machine,
        origin=source.origin or Origin(format="jsonl", source=file.path.name),
        when=entry.moment(source.started) if source.started else None,
        batch=source.cell,
        has_rounds=True,
        exported_from=source.run,
    )
