"""What pytest-benchmark writes with `--benchmark-json` or `--benchmark-save`."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from site_builder.formats.fields import given
from site_builder.formats.importers import records
from site_builder.formats.importers.foreign_file import Count, FileEntry, ForeignFile, Name
from site_builder.formats.importers.records import ImportedRecord
from site_builder.store.record_fields import Object
from site_builder.support.grouping import grouped

NAME = "pytest-benchmark results"
MARK = b'"machine_info"'
_NOTES = "Each figure is the median over the rounds, of one iteration's time."
_ORIGIN = records.tool_origin(
    "pytest-benchmark", "Timed with pytest-benchmark", "ionelmc/pytest-benchmark", _NOTES
)
_MOST_SAMPLES = 10_000
_PROVIDERS = ("provider", "kernel_provider", "impl", "implementation", "backend")
"""The parameters that name an implementation."""
_WALL_CLOCKS = ("perf_counter", "time", "monotonic", "default_timer")
_MOST_NAME = 200
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class _Stats(msgspec.Struct):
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


class _Benchmark(msgspec.Struct):
    name: Name
    stats: _Stats
    fullname: str = ""
    group: Any = None
    params: dict[str, Any] | None = None
    extra_info: dict[str, Any] = {}


class _Cpu(msgspec.Struct):
    brand_raw: str = ""
    brand: str = ""
    count: int | None = None


class _Machine(msgspec.Struct):
    node: str = ""
    system: str = ""
    machine: str = ""
    python_version: str = ""
    cpu: _Cpu = msgspec.field(default_factory=_Cpu)


class _Report(msgspec.Struct):
    machine_info: _Machine
    benchmarks: list[Any]
    commit_info: dict[str, Any] = {}
    datetime: str = ""


class _Test(msgspec.Struct):
    """A benchmark, with the parts of its name."""

    entry: FileEntry
    benchmark: _Benchmark
    group: str
    module: str
    function: str
    ids: str
    """pytest's names for its parameters, in brackets."""
    provider: str
    params: Object
    """All but the provider."""

    @property
    def stem(self) -> str:
        return PurePosixPath(self.module).stem or "pytest"


def recognises(entry: FileEntry) -> bool:
    return entry.has("machine_info", "benchmarks")


def read(file: ForeignFile) -> Iterator[ImportedRecord]:
    for entry in file.entries:
        report = replace(entry.parse(_Report), benchmarks=[])
        tests = [_test(result) for result in entry.child("benchmarks").items()]
        for beside in grouped(((t.group, "" if t.group else t.stem), t) for t in tests).values():
            places = {(test.module, test.function, bool(test.provider)) for test in beside}
            for test in beside:
                yield _imported(test, _names(test, places, file), report, file)


def _test(entry: FileEntry) -> _Test:
    benchmark = entry.parse(_Benchmark)
    module, _, name = benchmark.fullname.partition("::")
    function, bracket, ids = (name or benchmark.name).partition("[")
    params = {key: _plain(value) for key, value in (benchmark.params or {}).items()}
    key = next((key for key in _PROVIDERS if _provider(params.get(key))), None)
    provider = _provider(params.pop(key)) if key else ""
    group = "" if benchmark.group is None else str(benchmark.group)
    return _Test(entry, benchmark, group, module, function, bracket + ids, provider, params)


def _plain(value: object) -> object:
    """An object is saved as its `repr`, whose address differs from run to run."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", value) if isinstance(value, str) else value


def _text(value: object) -> str:
    return re.sub(r"(?s)\AUNSERIALIZABLE\[(.*)\]\Z", r"\1", str(value))


def _provider(value: object) -> str:
    """Empty unless it is a name, or has one as a function, a class and a member of an enum do."""
    if not isinstance(value, str | int):
        return ""
    text = _text(value).strip()
    named = re.match(r"<([\w.]+)", re.sub(r"^<(?:function |built-in \w+ |class ')", "<", text))
    return named[1] if named else "" if text.startswith("<") else text


def _names(test: _Test, places: set[tuple[str, str, bool]], file: ForeignFile) -> Object:
    """Only providers, and the tests of a group, are rivals. `places` are those of its neighbours.

    Saved files are numbered, so a name taken from one would give each run a page of its own.
    """
    tags = given(module=test.module)
    if test.group:
        has_namesake = any(m != test.module and f == test.function for m, f, _ in places)
        op, impl = test.group, f"{test.module}::{test.function}" if has_namesake else test.function
        name = test.ids[1:-1] or "default"
    else:
        has_namesake = any(module != test.module for module, *_ in places)
        op = test.module.removesuffix(".py").replace("/", ".") if has_namesake else test.stem
        impl, name = file.cell or "pytest", test.function + test.ids
    axes = {key: v for key, v in test.params.items() if isinstance(v, str | int | float)}
    if test.provider:
        tags["test"] = test.function
        is_alone = not test.group or sum(has_provider for *_, has_provider in places) == 1
        op = test.group or f"{op}.{test.function}"
        impl = test.provider if is_alone else f"{impl}[{test.provider}]"
        name = " ".join(f"{key}={_text(value)}" for key, value in test.params.items())
        name = name[:_MOST_NAME] or "default"
    elif axes and not test.group:
        axes = {"test": test.function, **axes}
    return {"op": op, "impl": impl, "wl": records.workload(name, axes), "tags": tags}


def _imported(test: _Test, names: Object, report: _Report, file: ForeignFile) -> ImportedRecord:
    entry, benchmark, info = test.entry, test.benchmark, report.machine_info
    cpu, stats = info.cpu.brand_raw or info.cpu.brand, benchmark.stats
    fields = {
        **names,
        "tags": given(commit=report.commit_info.get("id")) | names["tags"],
        "env": given(cpu=cpu, py=info.python_version),
        "counters": records.counters({"iterations": stats.iterations, "ops": stats.ops})
        | records.counters(benchmark.extra_info),
        **records.cohort_on_host(file, "pytest-benchmark", info.node, timer=_timer(entry)),
        **_times(stats, entry),
    }
    when = entry.moment(report.datetime) if report.datetime else None
    machine = {"platform": info.system.lower(), "arch": info.machine, "cores": info.cpu.count or 0}
    former = [test.group, test.function] if test.group else [test.stem, "pytest"]
    found = records.imported(entry, fields, _ORIGIN, [report, benchmark], when, **machine)
    return replace(found, former_group=[former, info])


def _timer(entry: FileEntry) -> str:
    name = str(entry.get("options.timer", Any, None) or "time").rpartition(".")[2]
    return "wall" if name.removesuffix("_ns") in _WALL_CLOCKS else name


def _times(stats: _Stats, entry: FileEntry) -> Object:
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
    if not stats.median:
        return records.not_timed("Its time is zero, so its timer is too coarse for it.")
    samples = stats.data if len(stats.data) <= _MOST_SAMPLES else []
    return records.timed(
        **{name: 1e3 * value for name, value in seconds.items()},
        reps=stats.rounds,
        outliers=stats.iqr_outliers,
        raw_times=[1e3 * sample for sample in samples],
    )
