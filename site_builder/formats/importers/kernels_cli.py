"""What Hugging Face's `kernels benchmark` writes with `--output` or `--json`."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from site_builder.formats.fields import given
from site_builder.formats.importers import records
from site_builder.formats.importers.foreign_file import Count, FileEntry, ForeignFile, Name
from site_builder.formats.importers.records import ImportedRecord, Milliseconds
from site_builder.model.page import DEVICES
from site_builder.store.record_fields import Object

NAME = "kernels benchmark results"
_NOTES = (
    "Each figure is a mean. The file records no date, and names the kernel by its commit alone."
)
_ORIGIN = records.tool_origin("kernels", "Timed with kernels", "huggingface/kernels", _NOTES)
_UNKNOWN_DEVICE = "It does not say which device was measured, so it is ranked against no other."
_BACKEND_OF_BUILD = {"cpu": "cpu", "cu": "cuda", "rocm": "rocm", "xpu": "xpu"}


class _Timing(msgspec.Struct):
    mean_ms: Milliseconds
    std_ms: Milliseconds
    min_ms: Milliseconds
    max_ms: Milliseconds
    iterations: Count
    q1_ms: Milliseconds | None = None
    q3_ms: Milliseconds | None = None
    iqr_ms: Milliseconds | None = None
    outliers: Annotated[int, msgspec.Meta(ge=0)] | None = None


class _Result(msgspec.Struct, rename="camel"):
    workload: Name
    timing_results: _Timing
    verified: bool | None = None


class _Machine(msgspec.Struct, rename="camel"):
    gpu: str = ""
    backend: str = ""
    pytorch_version: str = ""
    os: str = ""
    cpu: str = ""
    gpu_cores: int | None = None


class _Report(msgspec.Struct, rename="camel"):
    results: list[Any]
    machine_info: _Machine
    kernel_commit_sha: str = ""
    benchmark_script_sha: str = ""


def recognises(entry: FileEntry) -> bool:
    return entry.has("results", "machineInfo")


def read(file: ForeignFile) -> Iterator[ImportedRecord]:
    for entry in file.entries:
        report = entry.parse(_Report)
        for result in entry.child("results").items():
            yield _imported(result, report)


def _imported(entry: FileEntry, report: _Report) -> ImportedRecord:
    result, info = entry.parse(_Result), report.machine_info
    benchmark, _, workload = result.workload.rpartition(".")
    op = benchmark or "kernels_benchmark"
    impl = f"kernel_{report.kernel_commit_sha[:12]}".rstrip("_")
    env = _environment(info)
    script = report.benchmark_script_sha
    label = f"kernels benchmark, script {script[:7]}" if script else "kernels benchmark"
    # On Linux the processor's name is its architecture, so only the system tells two apart.
    hardware = info.gpu_cores if "gpu" in env else info.os
    is_unknown = "gpu" not in env and env.get("backend") != "cpu"
    if is_unknown:
        hardware = f"{info.os}, {impl}"
    fields = {
        "op": op,
        "impl": impl,
        "tags": given(commit=report.kernel_commit_sha),
        "wl": {"name": workload, **given(device=env.get("backend"))},
        "env": env,
        # Without a digest of the script, nothing shows that two kernels ran the same work.
        **records.cohort(label, op, script or impl, hardware, timer="wall"),
        **_outcome(result, entry),
    }
    content, platform = [result, replace(report, results=[])], info.os.partition(" ")[0].lower()
    if is_unknown:
        origin = replace(_ORIGIN, notes=f"{_NOTES} {_UNKNOWN_DEVICE}")
        return records.imported(entry, fields, origin, content, platform=platform, cpu="")
    return records.imported(entry, fields, _ORIGIN, content, platform=platform)


def _environment(info: _Machine) -> Object:
    backend, _, version = info.backend.lower().partition(" ")
    if backend == "cpu":
        backend = _true_backend(info)
    fields = given(
        gpu=info.gpu if backend != "cpu" else "",
        cpu=info.cpu,
        torch=info.pytorch_version,
        plat=info.os,
        backend=backend if backend in DEVICES else "",
        cuda=version if backend == "cuda" else "",
    )
    return {key: value for key, value in fields.items() if value not in ("N/A", "Unknown")}


def _true_backend(info: _Machine) -> str:
    """Some versions of `kernels` write CPU for any device. They use the one that torch is for."""
    if info.gpu.startswith("Apple"):
        return "mps"
    build = re.search(r"\+(cpu|cu|rocm|xpu)", info.pytorch_version)
    return _BACKEND_OF_BUILD[build[1]] if build else ""


def _outcome(result: _Result, entry: FileEntry) -> Object:
    if result.verified is False:
        return {"ok": False, "status": "wrong", "corr": {"ok": False}, "lat_ms": None}
    timing = result.timing_results
    if not timing.min_ms <= timing.mean_ms <= timing.max_ms:
        raise entry.error("`mean_ms` does not lie between `min_ms` and `max_ms`")
    times = records.timed_mean(
        timing.mean_ms,
        timing.std_ms,
        timing.iterations,
        min=timing.min_ms,
        max=timing.max_ms,
        p25=timing.q1_ms,
        p75=timing.q3_ms,
        iqr=timing.iqr_ms,
        outliers=timing.outliers,
    )
    return {"ok": True, "corr": given(ok=result.verified)} | times
