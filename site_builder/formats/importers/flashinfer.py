"""FlashInfer-Bench traces, which SOL-ExecBench writes too."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from site_builder.formats.fields import given
from site_builder.formats.importers import records
from site_builder.formats.importers.foreign_file import FileEntry, ForeignFile, Name
from site_builder.formats.importers.records import ImportedRecord, Milliseconds
from site_builder.store.record_fields import Object
from site_builder.support.digests import short_digest

NAME = "FlashInfer-Bench traces"
_LOG_CHARACTERS = 2000
_PROCESSOR = re.compile(r"(?i)epyc|ryzen|xeon|core\(tm\)|processor|\bcpu\b|x86_64|aarch64|^arm")
_NOTES = (
    "Each figure is the mean over the harness's trials, and the trace gives no spread. A time "
    "without a zone is read as UTC."
)
_ORIGIN = records.tool_origin(
    "flashinfer-bench",
    "A trace in the format of FlashInfer-Bench",
    "flashinfer-ai/flashinfer-bench",
    _NOTES,
)


class _Workload(msgspec.Struct):
    axes: dict[str, int]
    uuid: Name | None = None
    inputs: dict[str, Any] = {}


class _Environment(msgspec.Struct):
    hardware: Name
    libs: dict[str, str] = {}


class _Correctness(msgspec.Struct):
    """A wrong result's error may be spelled `NaN` or `Infinity`."""

    max_absolute_error: float | str | None = None
    max_relative_error: float | str | None = None


class _Performance(msgspec.Struct):
    latency_ms: Milliseconds
    reference_latency_ms: Milliseconds | None = None
    speedup_factor: float | None = None


class _Evaluation(msgspec.Struct):
    status: Name
    environment: _Environment
    timestamp: str
    log: str | None = None
    correctness: _Correctness | None = None
    performance: _Performance | None = None


class _Trace(msgspec.Struct):
    definition: Name
    workload: _Workload
    solution: Name | None = None
    evaluation: _Evaluation | None = None


def recognises(entry: FileEntry) -> bool:
    return entry.has("definition", "workload")


def read(file: ForeignFile) -> Iterator[ImportedRecord]:
    inputs: dict[object, dict[str, int]] = {}
    for entry in file.entries:
        trace = entry.parse(_Trace)
        # A trace with no evaluation only describes a workload.
        if trace.evaluation:
            wl = _workload(trace.workload)
            # A workload that was copied and edited may have kept its id.
            known = inputs.setdefault((trace.definition, wl["name"], wl["uuid"]), {})
            number = known.setdefault(short_digest(trace.workload.inputs, 32), len(known) + 1)
            if number > 1:
                wl["name"] += f" #{number}"
            yield _imported(entry, trace, wl, trace.evaluation)


def _imported(
    entry: FileEntry, trace: _Trace, wl: Object, evaluation: _Evaluation
) -> ImportedRecord:
    if not trace.solution:
        raise entry.error("it has an evaluation, but names no `solution`")
    hardware, libs = evaluation.environment.hardware, evaluation.environment.libs
    # One field names the card or the processor, whichever did the work.
    cpu = hardware if _PROCESSOR.search(hardware) else ""
    card = "" if cpu else hardware
    env = given(gpu=card, cpu=cpu, backend="cpu" if cpu else records.backend_of(card))
    env |= given(torch=libs.get("torch"), cuda=libs.get("cuda"))
    fields = {
        "run": short_digest(trace, 32),
        "op": trace.definition,
        "impl": trace.solution,
        "wl": wl,
        "env": env | given(libraries=libs),
        **records.cohort("FlashInfer-Bench", trace.definition),
        **_outcome(evaluation, entry),
    }
    return records.imported(entry, fields, _ORIGIN, trace, entry.moment(evaluation.timestamp))


def _workload(workload: _Workload) -> Object:
    """Workloads with the same axes can differ in their data, so the name ends with the id."""
    sizes = [f"{axis}={size}" for axis, size in sorted(workload.axes.items())]
    uuid = workload.uuid or short_digest([sizes, workload.inputs], 32)
    name = " ".join([*sizes, f"({uuid[:8]})"])
    return workload.axes | {"name": name, "uuid": uuid}


def _outcome(evaluation: _Evaluation, entry: FileEntry) -> Object:
    errors = evaluation.correctness or _Correctness()
    sizes = {"absmax": errors.max_absolute_error, "relmax": errors.max_relative_error}
    corr = {key: size for key, size in sizes.items() if isinstance(size, float)}
    log = (evaluation.log or "").strip()[-_LOG_CHARACTERS:]
    if evaluation.status.startswith("INCORRECT"):
        return records.failure(evaluation.status, log, "wrong") | {"corr": {"ok": False, **corr}}
    if evaluation.status != "PASSED":
        return records.failure(evaluation.status, log)
    times = evaluation.performance
    if not times:
        raise entry.error("it passed, but has no `performance`")
    # The reference's time can differ twentyfold between traces of one workload, so the ratio to
    # it is kept as the source's own figure, and is not shown as a speedup.
    reported = given(reference_ms=times.reference_latency_ms, speedup=times.speedup_factor)
    timed = {"lat_ms": {"mean": times.latency_ms}, **given(reported=reported)}
    return {"ok": True, "corr": {"ok": True, **corr}, **timed}
