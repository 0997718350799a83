"""What a reader of a foreign format returns, and the helpers that readers share."""

import math
import re
from datetime import UTC, datetime

import msgspec

from site_builder.formats.importers.documents import Entry, Object
from site_builder.model.machine import Gpu, Machine
from site_builder.model.run import Origin
from site_builder.support.digests import digest_value, hex_of

_BACKENDS = {
    "cuda": r"nvidia|tesla|geforce|quadro|\brtx|\b(g?[abh][1-8]00|l40s?|a10g?|[lt]4|v100)\b",
    "rocm": r"\bamd\b|radeon|instinct|\bmi[0-9]{2,3}",
    "xpu": r"intel",
    "mps": r"apple",
}


class Row(msgspec.Struct, frozen=True, kw_only=True):
    """One result. Rows alike in page, machine, `batch`, operation and cohort become one run."""

    entry: Entry
    record: Object
    """In the harness's format. A mean has no `p50`; `corr.ok` is absent if nothing was checked."""
    content: object
    """All that the file says of the result, and nothing taken from its name: it decides the id."""
    page: tuple[str, ...]
    """The names of the page's folders below `imported/`, then its own."""
    title: str
    machine: Machine
    origin: Origin
    when: datetime | None = None
    batch: str = ""
    exported_from: str = ""
    """The id of the run, if site-builder exported the result."""
    manifests: Object | None = None
    """KernelIndex's own manifests, kept so that they leave with the digests that they came with."""


def cohort(label: str, *facts: object, timer: str = "unspecified") -> Object:
    """The fields of a record that keep it from being ranked against other sources' results."""
    return {
        "op_digest": digest_value([label, *facts]),
        "protocol": {"cohort": label, "timer": timer},
    }


def mean_timing(mean: float, std: float, count: int, **others: object) -> Object:
    """A mean, with the normal 95% interval that its standard deviation implies."""
    margin = 1.96 * std / math.sqrt(count)
    interval = [mean - margin, mean + margin] if margin < mean else None
    return given(mean=mean, std=std, ci95=interval, reps=count, **others)


def failure(kind: str, message: str, status: str = "error") -> Object:
    return {"ok": False, "status": status, "lat_ms": None, "err": {"type": kind, "msg": message}}


def given(**fields: object) -> Object:
    """Only the fields that have a value."""
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}


def backend_of(card: str) -> str:
    """Empty if the name does not tell."""
    name = card.lower().replace("_", " ")
    return next((backend for backend, form in _BACKENDS.items() if re.search(form, name)), "")


def gpus(card: str, backend: str = "") -> tuple[Gpu, ...]:
    return (Gpu(backend or backend_of(card), card),) if card else ()


def moment(text: str, entry: Entry) -> datetime:
    """A time without a zone is read as UTC."""
    try:
        found = datetime.fromisoformat(text.strip())
        found = found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        found = None
    if found is None or found.year < 1970:
        raise entry.error(f"{text!r} is not a time such as 2026-01-31T12:00:00Z")
    return found


def short_digest(value: object, length: int = 6) -> str:
    return hex_of(digest_value(value))[:length]


def slug(name: str) -> str:
    """A part of a path. Different names keep different slugs, also where case is ignored."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:80].strip("-_")
    if plain == name and plain != "index":
        return plain
    return f"{plain}-{short_digest(name)}".lstrip("-")
