"""FlashInfer-Bench traces, which SOL-ExecBench writes too."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from site_builder.formats.importers.documents import Document, Entry, Milliseconds, Name, Object
from site_builder.formats.importers.rows import (
    Row,
    backend_of,
    cohort,
    failure,
    given,
    gpus,
    moment,
    short_digest,
)
from site_builder.model.machine import Machine
from site_builder.model.run import Origin

NAME = "FlashInfer-Bench traces"
_LOG_CHARACTERS = 2000
_PROCESSOR = re.compile(r"(?i)epyc|ryzen|xeon|core\(tm\)|processor|\bcpu\b|x86_64|aarch64|^arm")
_NOTES = (
    "Each figure is the mean over the harness's trials, and the trace gives no spread. A time "
    "without a zone is read as UTC."
)


class _Workload(msgspec.Struct):
    axes: dict[str, int]
    uuid: Name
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


def recognises(entry: Entry) -> bool:
    return entry.has("definition", "workload")


def read(document: Document) -> Iterator[Row]:
    for entry in document.entries:
        trace = entry.parse(_Trace)
        # A trace with no evaluation only describes a workload.
        if trace.evaluation:
            yield _row(entry, trace, trace.evaluation, document)


def _row(entry: Entry, trace: _Trace, evaluation: _Evaluation, document: Document) -> Row:
    if not trace.solution:
        raise entry.error("it has an evaluation, but names no `solution`")
    hardware, libs = evaluation.environment.hardware, evaluation.environment.libs
    # One field names the card or the processor, whichever did the work.
    card, cpu = ("", hardware) if _PROCESSOR.search(hardware) else (hardware, "")
    env = given(gpu=card, cpu=cpu, backend="cpu" if cpu else backend_of(card))
    env |= given(torch=libs.get("torch"), cuda=libs.get("cuda"))
    record = {
        "run": short_digest(trace, 32),
        "op": trace.definition,
        "impl": trace.solution,
        "wl": _workload(trace.workload),
        "env": env | given(libraries=libs),
        **cohort("FlashInfer-Bench", trace.definition),
        **_outcome(evaluation, entry),
    }
    return Row(
        entry=entry,
        record=record,
        content=trace,
        page=("flashinfer-bench", trace.definition, trace.solution),
        title=f"{trace.definition}: {trace.solution}",
        machine=Machine(cpu=cpu, gpus=gpus(card)),
        when=moment(evaluation.timestamp, entry),
        origin=Origin(
            format="flashinfer-bench",
            source=document.path.name,
            credit="A trace in the format of FlashInfer-Bench (flashinfer-ai/flashinfer-bench)",
            url="https://github.com/flashinfer-ai/flashinfer-bench",
            notes=_NOTES,
        ),
    )


def _workload(workload: _Workload) -> Object:
    """Workloads with the same axes can differ in their data, so the name ends with the id."""
    sizes = [f"{axis}={size}" for axis, size in sorted(workload.axes.items())]
    name = " ".join([*sizes, f"({workload.uuid[:8]})"])
    return workload.axes | {"name": name, "uuid": workload.uuid}


def _outcome(evaluation: _Evaluation, entry: Entry) -> Object:
    errors = evaluation.correctness or _Correctness()
    sizes = {"absmax": errors.max_absolute_error, "relmax": errors.max_relative_error}
    corr = {key: size for key, size in sizes.items() if isinstance(size, float)}
    log = (evaluation.log or "").strip()[-_LOG_CHARACTERS:]
    if evaluation.status.startswith("INCORRECT"):
        return failure(evaluation.status, log, "wrong") | {"corr": {"ok": False, **corr}}
    if evaluation.status != "PASSED":
        return failure(evaluation.status, log)
    if not (times := evaluation.performance):
        raise entry.error("it passed, but has no `performance`")
    # The reference's time can differ twentyfold between traces of one workload, so the ratio to
    # it is kept as the source's own figure, and is not shown as a speedup.
    reported = given(reference_ms=times.reference_latency_ms, speedup=times.speedup_factor)
    timed = {"lat_ms": {"mean": times.latency_ms}, **given(reported=reported)}
    return {"ok": True, "corr": {"ok": True, **corr}, **timed}
