"""What a Google Benchmark program writes with `--benchmark_out`."""

import re
import statistics
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from site_builder.formats.fields import given
from site_builder.formats.importers.foreign_file import FileEntry, ForeignFile, Name
from site_builder.formats.importers.imported_record import (
    ImportedRecord,
    cohort_on_host,
    counters,
    failure,
    imported,
    moment,
    timed,
    tool_origin,
    workload,
)
from site_builder.store.record_fields import Object

NAME = "Google Benchmark results"
MARK = b'"num_cpus"'
_NOTES = "Each figure is the mean real time of one iteration, over the repetitions."
_ORIGIN = tool_origin("google-benchmark", "Timed with Google Benchmark", "google/benchmark", _NOTES)
_MILLISECONDS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3}
_OLD_AGGREGATE = re.compile(r"(.+)_(mean|median|stddev)")
_Time = Annotated[float, msgspec.Meta(ge=0, le=1e18)]


class _GoogleContext(msgspec.Struct):
    date: str = ""
    host_name: str = ""
    executable: str = ""
    num_cpus: Annotated[int, msgspec.Meta(ge=0, le=10**6)] = 0
    cpu_scaling_enabled: bool = False
    library_build_type: str = ""


class _GoogleReport(msgspec.Struct):
    context: _GoogleContext
    benchmarks: list[Any]


class _GoogleRow(msgspec.Struct):
    """One repetition, or an aggregate of them. Any other key is a counter."""

    name: Name
    run_name: str = ""
    run_type: str = ""
    aggregate_name: str = ""
    aggregate_unit: str = ""
    family_index: int = 0
    per_family_instance_index: int = 0
    repetitions: int = 0
    repetition_index: int = 0
    real_time: _Time | None = None
    cpu_time: _Time | None = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    skip_message: str = ""


class _Repetitions(msgspec.Struct):
    """The rows of one benchmark."""

    first: FileEntry
    runs: list[FileEntry] = []
    aggregates: dict[str, FileEntry] = {}


def recognises(entry: FileEntry) -> bool:
    return entry.has("context", "benchmarks")


def read(file: ForeignFile) -> Iterator[ImportedRecord]:
    for entry in file.entries:
        entry.parse(_GoogleReport)
        for name, rows in _by_benchmark(entry.child("benchmarks")).items():
            yield _imported(name, rows, entry.child("context"), file)


def _by_benchmark(listed: FileEntry) -> dict[str, _Repetitions]:
    found: dict[str, _Repetitions] = {}
    for entry in listed.items():
        # These rows fit a curve to the others, and have no time.
        if entry.has("big_o") or (entry.has("rms") and not entry.has("real_time")):
            continue
        row = entry.parse(_GoogleRow)
        name, aggregate = row.run_name or row.name, row.aggregate_name
        if not aggregate and row.run_type != "iteration":
            old = _OLD_AGGREGATE.fullmatch(row.name)
            name, aggregate = (old[1], old[2]) if old else (name, "")
        rows = found.setdefault(name, _Repetitions(entry))
        if aggregate:
            rows.aggregates[aggregate] = entry
        else:
            rows.runs.append(entry)
    return found


def _imported(
    name: str, rows: _Repetitions, described: FileEntry, file: ForeignFile
) -> ImportedRecord:
    context = described.parse(_GoogleContext)
    program = "" if file.cell else PureWindowsPath(context.executable).name.removesuffix(".exe")
    op = program or file.path.stem
    fields = {
        "op": op,
        "impl": file.impl,
        "wl": workload(name, _axes(name)),
        "warnings": list(_warnings(context)),
        **cohort_on_host(file, "Google Benchmark", [context.host_name, context.num_cpus]),
        **_outcome(rows),
    }
    content = [context, [each.value for each in (*rows.runs, *rows.aggregates.values())]]
    when = moment(context.date.replace("/", "-"), described) if context.date else None
    found = imported(rows.first, fields, _ORIGIN, content, when, cores=context.num_cpus)
    return replace(found, title=op) if op == file.impl else found


def _axes(name: str) -> Object:
    """`copy/64/threads:2` is the benchmark `copy`, with `arg0` of 64 and `threads` of 2."""
    words: list[str] = []
    sizes: Object = {}
    for part in name.split("/"):
        if size := re.fullmatch(r"(?:(\w+):)?(-?[0-9]{1,18})", part):
            sizes[size[1] or f"arg{len(sizes)}"] = int(size[2])
        else:
            words.append(part)
    return {"benchmark": "/".join(words), **sizes} if sizes else {}


def _warnings(context: _GoogleContext) -> Iterator[Object]:
    if context.cpu_scaling_enabled:
        message = "The processor's frequency was free to change."
        yield {"code": "cpu_scaling", "message": message, "remedy": "Fix it, and measure again."}
    if context.library_build_type == "debug":
        message = "Google Benchmark says that it was built for debugging."
        yield {"code": "debug_build", "message": message, "remedy": "Link a release build of it."}


def _outcome(rows: _Repetitions) -> Object:
    for row in (entry.parse(_GoogleRow) for entry in rows.runs):
        if row.error_occurred:
            return failure("Error", row.error_message)
        if row.skipped:
            return failure("Skipped", row.skip_message, "skipped")
    if not rows.runs and "mean" not in rows.aggregates:
        raise rows.first.error("it has neither repetitions nor their mean")
    summarised = rows.runs or [rows.aggregates["mean"]]
    times = [_milliseconds(entry) for entry in summarised]
    if not any(times):
        return failure("NoTime", "Its time is zero. The compiler may have removed the work.")
    if rows.runs:
        deviation = statistics.stdev(times) if len(times) > 1 else None
        spread = given(std=deviation, reps=len(times), raw_times=times)
    else:
        stated = rows.aggregates.get("stddev")
        repetitions = summarised[0].parse(_GoogleRow).repetitions
        spread = given(std=stated and _milliseconds(stated), reps=repetitions or None)
    return timed(mean=statistics.fmean(times), **spread) | {"counters": _counters(summarised)}


def _milliseconds(entry: FileEntry) -> float:
    row = entry.parse(_GoogleRow)
    if row.real_time is None:
        raise entry.error("it has no `real_time`")
    return row.real_time * _MILLISECONDS[row.time_unit]


def _counters(entries: list[FileEntry]) -> Object:
    """Numbers are averaged over the repetitions. The CPU time stays in the program's unit."""
    found: dict[str, list[Any]] = {}
    for entry in entries:
        row = entry.parse(_GoogleRow)
        own = {key: value for key, value in entry.value.items() if key not in row.__struct_fields__}
        if row.aggregate_name:
            # An aggregate has its number of repetitions there.
            own.pop("iterations", None)
        for name, value in counters({f"CPU time ({row.time_unit})": row.cpu_time, **own}).items():
            found.setdefault(name, []).append(value)
    return {
        name: values[0] if str in map(type, values) else statistics.mean(values)
        for name, values in found.items()
    }
