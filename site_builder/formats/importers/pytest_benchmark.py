"""What pytest-benchmark writes with `--benchmark-json` or `--benchmark-save`."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from site_builder.formats.fields import given
from site_builder.formats.importers.foreign_file import Count, FileEntry, ForeignFile, Name
from site_builder.formats.importers.imported_record import (
    ImportedRecord,
    cohort_on_host,
    counters,
    imported,
    moment,
    timed,
    tool_origin,
    workload,
)
from site_builder.store.record_fields import Object

NAME = "pytest-benchmark results"
MARK = b'"machine_info"'
_NOTES = "Each figure is the median over the rounds, of one iteration's time."
_ORIGIN = tool_origin(
    "pytest-benchmark", "Timed with pytest-benchmark", "ionelmc/pytest-benchmark", _NOTES
)
_MOST_SAMPLES = 10_000
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class _PytestStats(msgspec.Struct):
    median: _Seconds
    mean: _Seconds
    min: _Seconds
    max: _Seconds
    rounds: Count
    stddev: _Seconds | None = None
    iqr: _Seconds | None = None
    iqr_outliers: int | None = None
    iterations: int | None = None
    ops: float | None = None
    data: list[_Seconds] = []


class _PytestBenchmark(msgspec.Struct):
    name: Name
    stats: _PytestStats
    fullname: str = ""
    group: str | None = None
    params: dict[str, Any] | None = None
    extra_info: dict[str, Any] = {}


class _PytestCpu(msgspec.Struct):
    brand_raw: str = ""
    brand: str = ""
    count: int | None = None


class _PytestMachine(msgspec.Struct):
    node: str = ""
    system: str = ""
    machine: str = ""
    python_version: str = ""
    cpu: _PytestCpu = msgspec.field(default_factory=_PytestCpu)


class _PytestReport(msgspec.Struct):
    machine_info: _PytestMachine
    benchmarks: list[Any]
    commit_info: dict[str, Any] = {}
    datetime: str = ""


def recognises(entry: FileEntry) -> bool:
    return entry.has("machine_info", "benchmarks")


def read(file: ForeignFile) -> Iterator[ImportedRecord]:
    for entry in file.entries:
        report = replace(entry.parse(_PytestReport), benchmarks=[])
        for result in entry.child("benchmarks").items():
            yield _imported(result, report, file)


def _imported(entry: FileEntry, report: _PytestReport, file: ForeignFile) -> ImportedRecord:
    benchmark, info = entry.parse(_PytestBenchmark), report.machine_info
    op, impl, name = _names(benchmark, file)
    cpu, stats = info.cpu.brand_raw or info.cpu.brand, benchmark.stats
    plain = (str, int, float)
    axes = {key: v for key, v in (benchmark.params or {}).items() if isinstance(v, plain)}
    if axes and not benchmark.group:
        axes = {"test": name.partition("[")[0], **axes}
    fields = {
        "op": op,
        "impl": impl,
        "tags": given(commit=report.commit_info.get("id")),
        "wl": workload(name, axes),
        "env": given(cpu=cpu, py=info.python_version),
        "counters": counters({"iterations": stats.iterations, "ops": stats.ops})
        | counters(benchmark.extra_info),
        **cohort_on_host(file, "pytest-benchmark", info.node),
        **_times(stats, entry),
    }
    when = moment(report.datetime, entry) if report.datetime else None
    machine = {"platform": info.system.lower(), "arch": info.machine, "cores": info.cpu.count or 0}
    return imported(entry, fields, _ORIGIN, [report, benchmark], when, **machine)


def _names(benchmark: _PytestBenchmark, file: ForeignFile) -> tuple[str, str, str]:
    """The operation, implementation and workload. Only the tests of a group are rivals.

    Saved files are numbered, so a name taken from one would give each run a page of its own.
    """
    module, _, test = benchmark.fullname.partition("::")
    test = test or benchmark.name
    if not benchmark.group:
        return PurePosixPath(module).stem or "pytest", file.cell or "pytest", test
    function, _, parameters = test.partition("[")
    return benchmark.group, function, parameters.removesuffix("]") or "default"


def _times(stats: _PytestStats, entry: FileEntry) -> Object:
    if not stats.min <= stats.median <= stats.max:
        raise entry.error("`stats.median` does not lie between `stats.min` and `stats.max`")
    seconds = given(
        p50=stats.median,
        mean=stats.mean,
        min=stats.min,
        max=stats.max,
        std=stats.stddev,
        iqr=stats.iqr,
    )
    samples = stats.data if len(stats.data) <= _MOST_SAMPLES else []
    return timed(
        **{name: 1e3 * value for name, value in seconds.items()},
        reps=stats.rounds,
        outliers=stats.iqr_outliers,
        raw_times=[1e3 * sample for sample in samples],
    )
