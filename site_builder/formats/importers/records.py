"""What a reader of a foreign format returns, and the helpers that readers share."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any
from unicodedata import normalize

import msgspec
from msgspec.structs import replace

from site_builder.formats.fields import given
from site_builder.formats.importers.foreign_file import FileEntry, ForeignFile
from site_builder.model.machine import Gpu, Machine
from site_builder.model.record import MANY_SAMPLES, NOT_TIMED, Record
from site_builder.model.run import Origin
from site_builder.store.record_fields import BadRecordError, Object, parse_record
from site_builder.support.digests import digest_value

Milliseconds = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
_BACKENDS = {
    "cuda": r"nvidia|tesla|geforce|quadro|\brtx|\b(g?[abh][1-8]00|l40s?|a10g?|[lt]4|v100)\b",
    "rocm": r"\bamd\b|radeon|instinct|\bmi[0-9]{2,3}",
    "xpu": r"intel",
    "mps": r"apple",
}


class ImportedRecord(msgspec.Struct, frozen=True, kw_only=True):
    """A record, and what the run that will hold it must say.

    Those alike in page, machine, `batch`, operation and cohort become one run.
    """

    entry: FileEntry
    record: Record
    """A mean has no `p50`; `corr.ok` is absent if nothing was checked."""
    content: object
    """All that the file says of the result, and nothing taken from its name: it decides the id."""
    page: tuple[str, ...]
    """The names of the page's folders below `imported/`, then its own."""
    title: str
    machine: Machine
    origin: Origin
    when: datetime | None = None
    batch: str = ""
    has_rounds: bool = False
    """Its format shows that namesakes measure one thing, so they may be pooled."""
    former_group: object = None
    former_contents: list[object] | None = None
    """What gave its run an id in earlier releases, where that differed. Such a run is replaced."""
    exported_from: str = ""
    """The id of the run, if site-builder exported the result."""
    manifests: Object | None = None
    """KernelIndex's own manifests, kept so that they leave with the digests that they came with."""


def to_record(fields: Object, entry: FileEntry) -> Record:
    """`fields` are in the harness's format. A pass without a time is refused."""
    try:
        record, _ = parse_record(fields, msgspec.json.encode(fields), entry.line or 1, "results")
    except BadRecordError as error:
        raise entry.error(error.cause, error.remedy) from None
    if record.err and record.err.type == "NoTiming" and fields["ok"] and not fields.get("err"):
        raise entry.error("it passed, but its latency is missing, or is not a time above zero")
    return record


def imported(
    entry: FileEntry,
    fields: Object,
    origin: Origin,
    content: object,
    when: datetime | None = None,
    **machine: Any,
) -> ImportedRecord:
    """On the page of its implementation. `machine` has what the record's `env` does not say."""
    # macOS may spell an accent apart from its letter.
    names = ((key, fields[key]) for key in ("op", "impl") if isinstance(fields.get(key), str))
    record = to_record(fields | {key: normalize("NFC", name) for key, name in names}, entry)
    op, impl, env = record.op, record.impl, record.env
    gpus = (Gpu(env.backend or backend_of(env.gpu), env.gpu),) if env.gpu else ()
    stated = Machine(cpu=env.cpu, gpus=gpus, python=env.py)
    return ImportedRecord(
        entry=entry,
        record=record,
        content=content,
        page=(origin.format, op, impl),
        title=f"{op}: {impl}",
        machine=replace(stated, **machine),
        origin=replace(origin, source=origin.source or Path(entry.shown).name),
        when=when,
    )


def tool_origin(name: str, credit: str, repository: str, notes: str = "") -> Origin:
    """Of a tool that is kept on GitHub. `imported` adds the file's name."""
    url = f"https://github.com/{repository}"
    return Origin(format=name, source="", credit=f"{credit} ({repository})", url=url, notes=notes)


def cohort(label: str, *facts: object, timer: str = "unspecified") -> Object:
    """The fields of a record that keep it from being ranked against other sources' results."""
    return {
        "op_digest": digest_value([label, *facts]),
        "protocol": {"cohort": label, "timer": timer},
    }


def cohort_on_host(file: ForeignFile, label: str, host: object, *, timer: str = "wall") -> Object:
    """A cell's run describes its machine itself, so there the file's `host` must not count."""
    return cohort(label, None if file.cell else host, timer=timer)


def timed(**times: object) -> Object:
    """The fields of a result that has a time, and that nothing checked."""
    return {"ok": True, "lat_ms": given(**times)}


def counters(values: Mapping[str, object]) -> dict[str, float | str]:
    """Those that a table can show."""
    found: dict[str, float | str] = {}
    for name, value in values.items():
        if isinstance(value, bool | str):
            found[name] = str(value)
        elif isinstance(value, int | float) and math.isfinite(value):
            found[name] = value
    return found


def workload(name: str, axes: Mapping[str, object], **known: str) -> Object:
    """An axis that has the name of one of a workload's own keys gets an underscore."""
    own = ("name", "dtype", "device", "seed")
    renamed = {f"{key}_" if key in own else key: value for key, value in axes.items()}
    return {"name": name, **given(**known), **renamed}


def timed_mean(mean: float, std: float, count: int, **others: object) -> Object:
    """A mean, with the normal 95% interval if it has enough samples for that."""
    margin = 1.96 * std / math.sqrt(count)
    is_normal = 0 < margin < mean and count >= MANY_SAMPLES
    interval = [mean - margin, mean + margin] if is_normal else None
    return timed(mean=mean, std=std, ci95=interval, reps=count, **others)


def failure(kind: str, message: str, status: str = "error") -> Object:
    return {"ok": False, "status": status, "lat_ms": None, "err": {"type": kind, "msg": message}}


def not_timed(why: str) -> Object:
    """The absence of a time says nothing against a kernel."""
    return failure(NOT_TIMED, why, "skipped")


def program_name(path: str) -> str:
    return PureWindowsPath(path).name.removesuffix(".exe")


def backend_of(card: str) -> str:
    """Empty if the name does not tell."""
    name = card.lower().replace("_", " ")
    return next((backend for backend, pattern in _BACKENDS.items() if re.search(pattern, name)), "")
