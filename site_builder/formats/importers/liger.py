"""The CSV to which Liger-Kernel's benchmark scripts append."""

import math
import re
from collections.abc import Iterator
from typing import Literal

import msgspec

from site_builder.formats.fields import given
from site_builder.formats.importers.foreign_file import FileEntry, ForeignFile, Name
from site_builder.formats.importers.imported_record import (
    ImportedRecord,
    backend_of,
    cohort_on_host,
    failure,
    imported,
    moment,
    timed,
    tool_origin,
    workload,
)
from site_builder.model.record import PASSES
from site_builder.store.record_fields import Object
from site_builder.support.digests import digest_value

NAME = "Liger-Kernel results"
MARK = b"kernel_provider"
_NOTES = "Each figure is a median. Peak memory counts all that was allocated, inputs too."
_ORIGIN = tool_origin(
    "liger", "Timed with the benchmarks of Liger-Kernel", "linkedin/Liger-Kernel", _NOTES
)
_SCALES = {
    "speed": {"us": 1e-3, "ms": 1.0, "s": 1e3},
    "memory": {"KB": 2.0**10, "MB": 2.0**20, "GB": 2.0**30},
}
"""To milliseconds and to bytes."""
_GROUPED = re.compile(r"[1-9]\d{0,2}([,\s]\d{3})+|[1-9]\d{0,2}(\.\d{3}){2,}")


class _LigerRow(msgspec.Struct):
    kernel_name: Name
    kernel_provider: Name
    kernel_operation_mode: str
    metric_name: Literal["speed", "memory"]
    metric_unit: str
    x_name: Name
    x_value: Name
    y_value_50: str
    y_value_20: str
    y_value_80: str
    extra_benchmark_config_str: str
    gpu_name: Name
    timestamp: str
    liger_version: Name


def recognises(entry: FileEntry) -> bool:
    return entry.has("kernel_name", "kernel_provider")


def read(file: ForeignFile) -> Iterator[ImportedRecord]:
    """Time and memory stand in separate rows, which become one record."""
    speeds: dict[str, list[FileEntry]] = {}
    memories: dict[str, FileEntry] = {}
    for entry in file.entries:
        row = entry.parse(_LigerRow)
        subject = [row.kernel_name, row.kernel_provider, row.kernel_operation_mode]
        key = digest_value([*subject, _workload(row, entry), row.gpu_name, row.liger_version])
        if row.metric_name == "speed":
            speeds.setdefault(key, []).append(entry)
        else:
            memories[key] = entry
    for key, entries in speeds.items():
        for entry in entries:
            yield _imported(entry, _times(entry) | _peak(memories.get(key)), file)
    for key, entry in memories.items():
        if key not in speeds:
            size = given(**{"peak memory (B)": _peak(entry).get("peak_bytes")})
            skip = failure("Skipped", "Only its memory was measured.", "skipped")
            yield _imported(entry, skip | {"counters": size}, file)


def _imported(entry: FileEntry, outcome: Object, file: ForeignFile) -> ImportedRecord:
    row = entry.parse(_LigerRow)
    mode, card = row.kernel_operation_mode, row.gpu_name
    label = "Liger's benchmarks" if file.cell else f"Liger {row.liger_version}"
    if mode and mode not in PASSES:
        label += f", {mode}"
    fields = {
        "op": row.kernel_name,
        "impl": row.kernel_provider,
        "pass": mode if mode in PASSES else "forward",
        "tags": {"liger": row.liger_version},
        "wl": _workload(row, entry),
        "env": given(gpu=card, backend=backend_of(card)),
        **cohort_on_host(file, label, None, timer="events"),
        **outcome,
    }
    when = moment(row.timestamp, entry)
    return imported(entry, fields, _ORIGIN, [fields, when], when)


def _workload(row: _LigerRow, entry: FileEntry) -> Object:
    try:
        config = msgspec.json.decode(row.extra_benchmark_config_str or "{}", type=Object)
    except (ValueError, RecursionError):
        raise entry.error("`extra_benchmark_config_str` is not a JSON object") from None
    dtype = str(config.pop("dtype", None) or "").removeprefix("torch.")
    try:
        number = _number(entry, "x_value", row.x_value)
        x: object = int(number) if number.is_integer() else number
    except ValueError:
        x = row.x_value
    return workload(f"{row.x_name}={x}", config | {row.x_name: x}, dtype=dtype)


def _number(entry: FileEntry, column: str, text: str) -> float:
    """A spreadsheet may have saved a decimal comma. Raises `ValueError` on other text."""
    if _GROUPED.fullmatch(text):
        raise entry.error(
            f"`{column}` is {text!r}, which may have a thousands separator",
            "Save the numbers without one, and with a decimal point.",
        )
    return float(text.replace(",", "."))


def _figure(entry: FileEntry, column: str) -> float | None:
    """None where the benchmark gave none."""
    row = entry.parse(_LigerRow)
    scales, text = _SCALES[row.metric_name], getattr(row, column)
    if row.metric_unit not in scales:
        raise entry.error(f"`metric_unit` is {row.metric_unit!r}", f"Use {' or '.join(scales)}.")
    try:
        value = _number(entry, column, text or "nan")
    except ValueError:
        raise entry.error(f"`{column}` is {text!r}, which is not a number") from None
    if value < 0:
        raise entry.error(f"`{column}` is negative")
    return value * scales[row.metric_unit] if math.isfinite(value) else None


def _times(entry: FileEntry) -> Object:
    median, low, high = (_figure(entry, f"y_value_{percent}") for percent in (50, 20, 80))
    if median is None:
        return failure("NoTime", "The benchmark gave no time.")
    return timed(p50=median) | {"counters": given(**{"p20 (ms)": low, "p80 (ms)": high})}


def _peak(entry: FileEntry | None) -> Object:
    size = _figure(entry, "y_value_50") if entry else None
    return {} if size is None else {"peak_bytes": round(size)}
