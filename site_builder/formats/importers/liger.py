"""The CSV to which Liger-Kernel's benchmark scripts append."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

import msgspec
from msgspec.structs import replace

from site_builder.formats.fields import given
from site_builder.formats.importers import records
from site_builder.formats.importers.foreign_file import FileEntry, ForeignFile, Name
from site_builder.formats.importers.records import ImportedRecord
from site_builder.formats.importers.spreadsheet_cells import Numbers, dates
from site_builder.model.record import PASSES
from site_builder.store.record_fields import Object
from site_builder.support.digests import digest_value
from site_builder.support.grouping import grouped

NAME = "Liger-Kernel results"
MARK = b"kernel_provider"
_NOTES = "Each figure is a median. Peak memory counts all that was allocated, inputs too."
_ORIGIN = records.tool_origin(
    "liger", "Timed with the benchmarks of Liger-Kernel", "linkedin/Liger-Kernel", _NOTES
)
_SCALES = {
    "speed": {"us": 1e-3, "ms": 1.0, "s": 1e3},
    "memory": {"KB": 2.0**10, "MB": 2.0**20, "GB": 2.0**30},
}
"""To milliseconds and to bytes."""
_FIGURES = ("y_value_50", "y_value_20", "y_value_80")
_NOT_TIMED = records.not_timed("The benchmark gave no time.")
_ONLY_MEMORY = records.failure("Skipped", "Only its memory was measured.", "skipped")


class _Row(msgspec.Struct):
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


class _Result(msgspec.Struct):
    """A row, read."""

    entry: FileEntry
    is_time: bool
    subject: Object
    """The fields of a record that say what was measured."""
    when: datetime
    figures: list[float | None]
    """In the order of `_FIGURES`, in milliseconds or bytes."""


def recognises(entry: FileEntry) -> bool:
    return _in_lower_case(entry).has("kernel_name", "kernel_provider")


def read(file: ForeignFile) -> Iterator[ImportedRecord]:
    """Time and memory stand in separate rows, which become one record."""
    rows = [(entry, _in_lower_case(entry).parse(_Row)) for entry in file.entries]
    numbers = Numbers(getattr(row, key) for _, row in rows for key in ("x_value", *_FIGURES))
    former = dict(_former_contents(_by_subject(rows, _FormerNumbers(()), file)))
    for times, memories in _by_subject(rows, numbers, file):
        for result in times or memories:
            # Where files were joined, a time goes with the memory that was measured nearest to it.
            memory = min(memories[::-1], key=lambda m: abs(m.when - result.when), default=None)
            fields, when = _fields(result, memory, _NOT_TIMED), result.when
            found = records.imported(result.entry, fields, _ORIGIN, [fields, when], when)
            yield replace(found, former_contents=former.get(result.entry.line, []))


def _in_lower_case(entry: FileEntry) -> FileEntry:
    if not entry.is_row:
        return entry
    return replace(entry, value={k.lower(): text for k, text in entry.value.items()})


def _by_subject(
    rows: list[tuple[FileEntry, _Row]], numbers: Numbers, file: ForeignFile
) -> list[tuple[list[_Result], list[_Result]]]:
    """The times and the memories of each."""
    moments = dates([(row.timestamp, entry) for entry, row in rows], "timestamp")
    results = (
        _Result(
            entry,
            row.metric_name == "speed",
            _subject(row, numbers.size(row.x_value, "x_value", entry), entry, file),
            when,
            [_figure(row, column, numbers, entry) for column in _FIGURES],
        )
        for (entry, row), when in zip(rows, moments, strict=True)
    )
    return [
        ([each for each in alike if each.is_time], [each for each in alike if not each.is_time])
        for alike in grouped((digest_value(each.subject), each) for each in results).values()
    ]


def _fields(result: _Result, memory: _Result | None, no_time: Object) -> Object:
    size = memory.figures[0] if memory else None
    peak = {} if size is None else {"peak_bytes": round(size)}
    if not result.is_time:
        counters = given(**{"peak memory (B)": peak.get("peak_bytes")})
        return result.subject | _ONLY_MEMORY | {"counters": counters}
    median, low, high = result.figures
    if median is None:
        return result.subject | no_time | peak
    spread = given(**{"p20 (ms)": low, "p80 (ms)": high})
    return result.subject | records.timed(p50=median) | {"counters": spread} | peak


class _FormerNumbers(Numbers):
    """Earlier releases took any point or comma for a decimal mark."""

    def read(self, text: str, column: str, entry: FileEntry) -> float:
        try:
            return float(text.replace(",", "."))
        except ValueError:
            return math.nan


def _former_contents(
    subjects: list[tuple[list[_Result], list[_Result]]],
) -> Iterator[tuple[int | None, list[object]]]:
    """By line. Each time had the last row of memory, and a missing time was an error."""
    no_time = records.failure("NoTime", "The benchmark gave no time.")
    for times, memories in subjects:
        for result in times or memories[-1:]:
            fields = _fields(result, memories[-1] if memories else None, no_time)
            yield result.entry.line, [[fields, result.when]]


def _subject(row: _Row, x: object, entry: FileEntry, file: ForeignFile) -> Object:
    try:
        config = msgspec.json.decode(row.extra_benchmark_config_str or "{}", type=Object)
    except (ValueError, RecursionError):
        raise entry.error("`extra_benchmark_config_str` is not a JSON object") from None
    dtype = str(config.pop("dtype", None) or "").removeprefix("torch.")
    mode, card = row.kernel_operation_mode, row.gpu_name
    label = "Liger's benchmarks" if file.cell else f"Liger {row.liger_version}"
    if mode and mode not in PASSES:
        label += f", {mode}"
    return {
        "op": row.kernel_name,
        "impl": row.kernel_provider,
        "pass": mode if mode in PASSES else "forward",
        "tags": {"liger": row.liger_version},
        "wl": records.workload(f"{row.x_name}={x}", config | {row.x_name: x}, dtype=dtype),
        "env": given(gpu=card, backend=records.backend_of(card)),
        **records.cohort_on_host(file, label, None, timer="events"),
    }


def _figure(row: _Row, column: str, numbers: Numbers, entry: FileEntry) -> float | None:
    """None where the benchmark gave none."""
    scales = _SCALES[row.metric_name]
    if row.metric_unit not in scales:
        raise entry.error(f"`metric_unit` is {row.metric_unit!r}", f"Use {' or '.join(scales)}.")
    if (value := numbers.figure(getattr(row, column), column, entry)) < 0:
        raise entry.error(f"`{column}` is negative")
    scaled = value * scales[row.metric_unit]
    return scaled if math.isfinite(scaled) else None
