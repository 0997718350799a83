"""What a Google Benchmark program writes with `--benchmark_out`."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from site_builder.formats.fields import given
from site_builder.formats.importers import records
from site_builder.formats.importers.foreign_file import FileEntry, ForeignFile, Name, numbered
from site_builder.formats.importers.records import ImportedRecord
from site_builder.store.record_fields import Object
from site_builder.support.grouping import grouped

NAME = "Google Benchmark results"
MARK = b'"num_cpus"'
_NOTES = "Each figure is the mean time of one iteration in one thread, over the repetitions."
_ORIGIN = records.tool_origin(
    "google-benchmark", "Timed with Google Benchmark", "google/benchmark", _NOTES
)
_MILLISECONDS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3}
_OLD_AGGREGATE = re.compile(r"(.+)_(mean|median|stddev)")
_UNDIVIDED_SINCE = (1, 8, 5, 12)
"""Before this commit, which 1.9.0 was the first to hold, times were divided by the threads."""
_Time = Annotated[float, msgspec.Meta(ge=0, le=1e18)]


class _Context(msgspec.Struct):
    date: str = ""
    host_name: str = ""
    executable: str = ""
    num_cpus: Annotated[int, msgspec.Meta(ge=0, le=10**6)] = 0
    cpu_scaling_enabled: bool = False
    library_build_type: str = ""


class _Row(msgspec.Struct):
    """One repetition, or an aggregate of them. Any other key is a counter."""

    name: Name
    run_name: str = ""
    run_type: str = ""
    aggregate_name: str = ""
    aggregate_unit: str = ""
    family_index: int = 0
    per_family_instance_index: int = 0
    repetitions: int = 0
    repetition_index: int | None = None
    threads: Annotated[int, msgspec.Meta(ge=0, le=10**6)] = 1
    real_time: _Time | None = None
    cpu_time: _Time | None = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    skip_message: str = ""
    big_o: str = ""


class _Repetitions(msgspec.Struct):
    """The rows of one benchmark."""

    first: FileEntry
    name: str
    registered: tuple[int, int]
    """Its place in the program. Two benchmarks may have one name."""
    runs: list[FileEntry] = []
    aggregates: dict[str, FileEntry] = {}


def recognises(entry: FileEntry) -> bool:
    return entry.has("context", "benchmarks")


def read(file: ForeignFile) -> Iterator[ImportedRecord]:
    for entry in file.entries:
        context = entry.get("context", _Context)
        seen: Counter[object] = Counter()
        for name, alike in grouped((b.name, b) for b in _benchmarks(entry)).items():
            # Earlier releases took namesakes for repetitions of one benchmark.
            runs = [run for each in alike for run in each.runs]
            aggregates = {kind: row for each in alike for kind, row in each.aggregates.items()}
            former: list[object] = [[context, [row.value for row in (*runs, *aggregates.values())]]]
            for rows in sorted(alike, key=lambda each: each.registered):
                found = _imported(numbered(name, seen), rows, entry.child("context"), file)
                yield replace(found, former_contents=former)
                former = []


def _benchmarks(report: FileEntry) -> list[_Repetitions]:
    found: list[_Repetitions] = []
    latest: dict[object, _Repetitions] = {}
    for entry in report.child("benchmarks").items():
        row = _row(entry)
        # These rows fit a curve to the others, and have no time.
        if row.big_o or (entry.has("rms") and not entry.has("real_time")):
            continue
        name, aggregate = row.run_name or row.name, row.aggregate_name
        if not aggregate and row.run_type != "iteration":
            old = _OLD_AGGREGATE.fullmatch(row.name)
            name, aggregate = (old[1], old[2]) if old else (name, "")
        registered = row.family_index, row.per_family_instance_index
        rows = latest.get((name, registered))
        if not rows or _starts_again(rows, row, aggregate):
            rows = latest[name, registered] = _Repetitions(entry, name, registered)
            found.append(rows)
        if aggregate:
            rows.aggregates[aggregate] = entry
        else:
            rows.runs.append(entry)
    return found


def _starts_again(rows: _Repetitions, row: _Row, aggregate: str) -> bool:
    """Old versions give no place in the program, so only the order of the rows tells."""
    if aggregate:
        return aggregate in rows.aggregates
    return bool(rows.aggregates) or row.repetition_index == 0


def _is_own(key: str, value: object) -> bool:
    """A counter may have any name, even that of a key which its row lacks. It is always a float."""
    is_counter = isinstance(value, float) and not key.endswith(("_time", "_index", "repetitions"))
    return key in _Row.__struct_fields__ and not is_counter


def _row(entry: FileEntry) -> _Row:
    own = {key: value for key, value in entry.parse(Object).items() if _is_own(key, value)}
    return replace(entry, value=own).parse(_Row)


def _imported(
    name: str, rows: _Repetitions, described: FileEntry, file: ForeignFile
) -> ImportedRecord:
    context = described.parse(_Context)
    op = ("" if file.cell else records.program_name(context.executable)) or file.path.stem
    host = [context.host_name, context.num_cpus]
    timer = "manual" if "manual_time" in rows.name.split("/") else "wall"
    threads = _threads(rows)
    divides = _divides_by_threads(described.value.get("library_version"))
    fields = {
        "op": op,
        "impl": file.impl,
        "wl": records.workload(name, _axes(rows.name, name.removeprefix(rows.name))),
        "warnings": list(_warnings(context, is_doubtful=threads > 1 and divides is None)),
        **records.cohort_on_host(file, "Google Benchmark", host, timer=timer),
        **_outcome(rows, threads if divides else 1),
    }
    when = described.moment(context.date.replace("/", "-")) if context.date else None
    content = [context, [row.value for row in (*rows.runs, *rows.aggregates.values())]]
    found = records.imported(rows.first, fields, _ORIGIN, content, when, cores=context.num_cpus)
    return replace(found, title=op) if op == file.impl else found


def _threads(rows: _Repetitions) -> int:
    """The name may end in an argument called `threads`, or the key be a counter's."""
    row, named = _row(rows.first), re.search(r"/threads:([0-9]{1,6})\Z", rows.name)
    is_only_named = not row.run_type or isinstance(rows.first.value.get("threads"), float)
    return int(named[1]) if named and is_only_named else max(row.threads, 1)


def _divides_by_threads(version: object) -> bool | None:
    """None for a build that does not know its version. Before 1.8.4, reports name none."""
    if version is None:
        return True
    found = re.match(r"v?([1-9]\d?)\.(\d{1,3})\.(\d{1,3})(?:[.-](\d{1,6})\b)?", str(version))
    return tuple(map(int, found.groups("0"))) < _UNDIVIDED_SINCE if found else None


def _axes(name: str, number: str) -> Object:
    """`copy/64/threads:2` is the benchmark `copy`, with `arg0` of 64 and `threads` of 2."""
    words: list[str] = []
    sizes: Object = {}
    for part in name.split("/"):
        if size := re.fullmatch(r"(?:(\w+):)?(-?[0-9]{1,18})", part):
            sizes[size[1] or f"arg{len(sizes)}"] = int(size[2])
        else:
            words.append(part)
    return {"benchmark": "/".join(words) + number, **sizes} if sizes else {}


def _warnings(context: _Context, *, is_doubtful: bool) -> Iterator[Object]:
    if is_doubtful:
        message = "The report names no release. Before 1.9.0, this time was divided by the threads."
        yield {"code": "unknown_version", "message": message, "remedy": "Link a release."}
    if context.cpu_scaling_enabled:
        message = "The processor's frequency was free to change."
        yield {"code": "cpu_scaling", "message": message, "remedy": "Fix it, and measure again."}
    if context.library_build_type == "debug":
        message = "Google Benchmark says that it was built for debugging."
        yield {"code": "debug_build", "message": message, "remedy": "Link a release build of it."}


def _outcome(rows: _Repetitions, divisor: int) -> Object:
    """The report's times were divided by `divisor`."""
    for row in map(_row, rows.runs):
        if row.error_occurred:
            return records.failure("Error", row.error_message)
        if row.skipped:
            return records.failure("Skipped", row.skip_message, "skipped")
    if not rows.runs and "mean" not in rows.aggregates:
        raise rows.first.error("it has neither repetitions nor their mean")
    summarised = rows.runs or [rows.aggregates["mean"]]
    times = [divisor * _milliseconds(entry) for entry in summarised]
    if not any(times):
        return records.failure(
            "NoTime", "Its time is zero. The compiler may have removed the work."
        )
    if rows.runs:
        deviation = statistics.stdev(times) if len(times) > 1 else None
        spread = given(std=deviation, reps=len(times), raw_times=times)
    else:
        stated = rows.aggregates.get("stddev")
        repetitions = _row(summarised[0]).repetitions
        spread = given(std=stated and divisor * _milliseconds(stated), reps=repetitions or None)
    cpu_divisor = divisor if "process_time" in rows.name.split("/") else 1
    others = {"counters": _counters(summarised, cpu_divisor)}
    return records.timed(mean=statistics.fmean(times), **spread) | others


def _milliseconds(entry: FileEntry) -> float:
    row = _row(entry)
    if row.real_time is None:
        raise entry.error("it has no `real_time`")
    return row.real_time * _MILLISECONDS[row.time_unit]


def _counters(entries: list[FileEntry], cpu_divisor: int) -> Object:
    """Numbers are averaged over the repetitions. The CPU time stays in the program's unit."""
    found: dict[str, list[Any]] = {}
    for entry in entries:
        row = _row(entry)
        given_by_user = {k: v for k, v in entry.value.items() if not _is_own(k, v)}
        if row.aggregate_name:
            # An aggregate has its number of repetitions there.
            given_by_user.pop("iterations", None)
        cpu = {f"CPU time ({row.time_unit})": row.cpu_time and cpu_divisor * row.cpu_time}
        for name, value in records.counters(cpu | given_by_user).items():
            found.setdefault(name, []).append(value)
    return {
        name: values[0] if str in map(type, values) else statistics.mean(values)
        for name, values in found.items()
    }
