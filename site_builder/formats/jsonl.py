"""Records, one a line: kernels-benchmarks', our harness's, and those that we export."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from site_builder.formats.importers.documents import Document, Entry, Object
from site_builder.formats.importers.rows import Row, cohort, gpus, moment
from site_builder.formats.importers.runs import IMPORTED, check_record
from site_builder.formats.results import EXPORTED_FROM, Result, Source
from site_builder.model.machine import Machine
from site_builder.model.record import RECORD_SCHEMA, Record
from site_builder.model.run import Origin

NAME = "benchmark records"
_TIMES = ("lat_ms", "wall_ms", "baseline", "speedup", "compile_ms")
# kernels-benchmarks names an operation only in the name of its file.
_OPERATIONS = (
    "activation",
    "attention",
    "causal_conv1d",
    "deformable_detr",
    "layer_norm",
    "openai_moe",
    "relu",
    "rms_norm",
    "rotary",
)


def recognises(entry: Entry) -> bool:
    return entry.has("impl", "wl") or entry.has("impl", "lat_ms")


def read(document: Document) -> Iterator[Row]:
    for entry in document.entries:
        data = entry.parse(Object)
        data["op"] = data.get("op") or _operation(document.path)
        record = check_record(data, entry)
        if EXPORTED_FROM in data:
            yield _exported_row(entry, data, document)
        else:
            yield _plain_row(entry, data, record, document)


def _operation(path: Path) -> str:
    named = [op for op in _OPERATIONS if op in path.stem.lower()]
    return named[0] if len(named) == 1 else path.stem


def _plain_row(entry: Entry, data: Object, record: Record, document: Document) -> Row:
    env, ours = record.env, data.get("schema") == RECORD_SCHEMA
    origin = Origin(format="jsonl", source=document.path.name)
    if not ours:
        # The records name no processor, so the platform is all that tells two CPUs apart.
        fields = cohort("kernels-benchmarks", record.op, "" if env.gpu else env.plat, timer="wall")
        data = data | fields | {"protocol": fields["protocol"] | record.protocol}
        origin = Origin(
            format="kernels-benchmarks",
            source=document.path.name,
            credit="Records in the format of kernels-benchmarks (huggingface/kernels-benchmarks)",
            url="https://github.com/huggingface/kernels-benchmarks",
        )
    platform = env.plat.partition("-")[0].lower()
    return Row(
        entry=entry,
        record=data,
        content=entry.value,
        page=("records" if ours else "kernels-benchmarks", record.op, record.impl),
        title=f"{record.op}: {record.impl}",
        machine=Machine(
            platform="darwin" if platform == "macos" else platform,
            cpu=env.cpu,
            gpus=gpus(env.gpu, env.backend),
            python=env.py,
        ),
        origin=origin,
        when=moment(record.ts, entry) if record.ts else None,
        batch=record.run,
    )


def _exported_row(entry: Entry, data: Object, document: Document) -> Row:
    source = entry.child(EXPORTED_FROM).parse(Source)
    folder, *rest = source.page.split("/")
    return Row(
        entry=entry,
        record=data,
        content=entry.value,
        page=tuple(rest) if folder == IMPORTED and rest else ("records", folder, *rest),
        title=source.title or source.page,
        machine=source.machine,
        origin=source.origin or Origin(format="jsonl", source=document.path.name),
        when=moment(source.started, entry) if source.started else None,
        batch=source.cell,
        exported_from=source.run,
    )


def write(results: Sequence[Result]) -> bytes:
    lines = sorted(((result.source, result.record) for result in results), key=_order)
    return msgspec.json.Encoder().encode_lines([_line(*line) for line in lines])


def _order(line: tuple[Source, Record]) -> tuple[str, ...]:
    source, record = line
    return source.page, source.cell, source.run, record.op, record.op_digest


def _line(source: Source, record: Record) -> Object:
    """kernels-benchmarks times a wrong result too. Those times do not leave."""
    untimed = {} if record.ok else dict.fromkeys(_TIMES)
    verdict = {"op": record.op, "status": record.status, "ok": record.ok}
    return record.original() | verdict | untimed | {EXPORTED_FROM: source}
