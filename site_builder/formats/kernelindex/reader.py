"""From a BenchmarkRun, and the manifests that it refers to, to a row."""

from collections.abc import Iterator

import msgspec

from site_builder.formats.importers.documents import Document, Entry, Object
from site_builder.formats.importers.rows import (
    Row,
    backend_of,
    cohort,
    failure,
    given,
    gpus,
    moment,
)
from site_builder.formats.kernelindex import catalogue as kinds
from site_builder.formats.kernelindex import specs
from site_builder.formats.kernelindex.catalogue import Catalogue, Manifest
from site_builder.formats.kernelindex.identity import RUN_LABEL, nanoseconds
from site_builder.model.machine import Machine
from site_builder.model.page import DEVICES
from site_builder.model.run import Origin
from site_builder.support.digests import hex_of

_STATISTICS = {"median": "p50", "p50": "p50", "mean": "mean", "minimum": "min", "min": "min"}
_KEYS = {"median": "p50", "minimum": "min", "maximum": "max"}
_MEASURED = ("std", "iqr", "p10", "p90")


class _Linked(msgspec.Struct, frozen=True):
    """A run with all that it refers to. A published record may lack the last three."""

    run: Manifest
    protocol: Manifest
    environment: Manifest
    workload: Manifest | None
    implementation: Manifest | None
    operation: Manifest | None


def read(document: Document, catalogue: Catalogue | None = None) -> Iterator[Row]:
    catalogue = catalogue or Catalogue([document])
    for run in catalogue.runs(document):
        spec = run.spec.parse(specs.Run)
        linked = _link(run, spec, catalogue)
        yield _row(linked, spec, document, _kept(linked, catalogue))


def _link(run: Manifest, spec: specs.Run, catalogue: Catalogue) -> _Linked:
    protocol = catalogue.require(run, "protocol", kinds.PROTOCOL)
    environment = catalogue.require(run, "environment", kinds.ENVIRONMENT)
    workload = catalogue.follow(run, spec.workload_digest, kinds.WORKLOAD, "WorkloadSuite")
    implementation = catalogue.follow(run, spec.implementation_digest, kinds.IMPLEMENTATION)
    operation = None
    if workload:
        wanted = workload.spec.parse(specs.Workload).operation_spec_digest
        operation = catalogue.follow(workload, wanted, kinds.OPERATION)
    elif implementation:
        wanted = implementation.spec.parse(specs.Implementation).operation.spec_digest
        operation = catalogue.follow(implementation, wanted, kinds.OPERATION)
    return _Linked(run, protocol, environment, workload, implementation, operation)


def _kept(linked: _Linked, catalogue: Catalogue) -> Object:
    parts = msgspec.structs.asdict(linked).items()
    kept = {key: manifest.entry.value for key, manifest in parts if manifest}
    holder = linked.implementation.holder if linked.implementation else None
    project = catalogue.projects.get(str(holder.value.get("projectSlug"))) if holder else None
    return kept | ({"project": project.entry.value} if project else {})


def _row(linked: _Linked, spec: specs.Run, document: Document, kept: Object) -> Row:
    protocol = linked.protocol.spec.parse(specs.Protocol)
    machine, env = _machine(linked.environment)
    op, impl = _operation(linked, spec), _title(linked.implementation or linked.run)
    label = f"{_title(linked.protocol)}, {_title(linked.environment)}"
    facts = (spec.protocol_digest, spec.environment_digest, op)
    record = {
        "run": hex_of(linked.run.digest)[:32],
        "op": op,
        "impl": impl,
        "impl_digest": spec.implementation_digest,
        "wl": _workload(linked.workload, spec),
        "env": env,
        **cohort(label, *facts, timer=protocol.measurement.timer),
        **_outcome(spec, linked.run.spec),
    }
    when = moment(spec.observed_at, linked.run.entry)
    return Row(
        entry=linked.run.entry,
        record=record,
        content=linked.run.digest,
        page=("kernelindex", op, f"{impl} {hex_of(spec.implementation_digest)[:8]}"),
        title=f"{op}: {impl}" if linked.implementation else impl,
        machine=machine,
        origin=_origin(linked, spec, protocol, document),
        when=when if when.timestamp() else None,
        exported_from=linked.run.metadata.labels.get(RUN_LABEL, ""),
        manifests=kept,
    )


def _title(manifest: Manifest) -> str:
    return manifest.metadata.title.strip() or manifest.metadata.name


def _operation(linked: _Linked, spec: specs.Run) -> str:
    if not linked.operation:
        return spec.source_native.source or "kernelindex"
    return linked.operation.metadata.labels.get("operation") or linked.operation.metadata.name


def _workload(manifest: Manifest | None, spec: specs.Run) -> Object:
    """The digest is among the axes, so that two workloads that share a name stay apart."""
    short = hex_of(spec.workload_digest)[:12]
    if not manifest:
        name = spec.source_native.external_id.rpartition("/")[2].removesuffix(".py")
        return {"name": name.strip() or f"workload {short}", "digest": short}
    workload = manifest.spec.parse(specs.Workload)
    dtype = next((tensor.dtype for tensor in workload.tensors.values()), "")
    dtype = manifest.metadata.labels.get("dtype", dtype)
    axes = {axis: size for axis, size in workload.axes.items() if axis != "case_id"}
    return axes | {"name": _title(manifest), "digest": short} | given(dtype=dtype)


def _machine(manifest: Manifest) -> tuple[Machine, Object]:
    environment = manifest.spec.parse(specs.Environment)
    hardware, software = environment.hardware, environment.software
    name = hardware.product
    if hardware.form_factor.lower() not in name.lower():
        name = f"{name} {hardware.form_factor}"
    backend = manifest.metadata.labels.get("backend", "")
    backend = backend if backend in DEVICES else backend_of(f"{hardware.vendor} {name}")
    cpu, card = (name, "") if backend == "cpu" else ("", name)
    is_torch = software.framework.name in ("pytorch", "torch")
    env = given(
        gpu=card,
        cpu=cpu,
        backend=backend,
        sm=hardware.architecture if hardware.architecture.startswith("sm_") else "",
        cuda=software.cuda_toolkit,
        torch=software.framework.version if is_torch else "",
        plat=software.operating_system,
    )
    return Machine(cpu=cpu, gpus=gpus(card, backend), driver=software.driver), env


def _origin(
    linked: _Linked, spec: specs.Run, protocol: specs.Protocol, document: Document
) -> Origin:
    described = [m.metadata for m in (linked.run, linked.implementation) if m]
    names = [author.name or author.github for one in described for author in one.authors]
    names = [*filter(None, names)] or [spec.source_native.source or protocol.harness.name]
    urls = [ref.get("url", "") for one in described for ref in one.source_refs]
    licence = ""
    if linked.implementation:
        implementation = linked.implementation.spec.parse(specs.Implementation)
        licence = implementation.licensing.concluded or implementation.licensing.declared
        urls.append(implementation.project_revision.repository)
    urls.append(protocol.harness.repository)
    return Origin(
        format="kernelindex",
        source=document.path.name,
        credit=", ".join(dict.fromkeys(names)),
        license=licence,
        url=next((url for url in urls if url.startswith("https://")), ""),
        notes=protocol.comparability.notes,
    )


def _outcome(spec: specs.Run, entry: Entry) -> Object:
    errors = spec.correctness or specs.Correctness()
    corr = given(absmax=errors.maximum_absolute_error, relmax=errors.maximum_relative_error)
    if spec.status.startswith("incorrect"):
        return failure(spec.status, "", "wrong") | {"corr": corr | {"ok": False}}
    if spec.status != "passed":
        return failure(spec.status, "")
    if not spec.timing:
        return failure("NoLatency", "The run records other measures only.", "skipped")
    try:
        times = _timing(spec.timing, spec.measurements)
    except ValueError as error:
        raise entry.error(str(error)) from None
    return {"ok": True, "corr": corr | {"ok": True} if spec.correctness else {}, "lat_ms": times}


def _timing(timing: specs.Timing, measurements: list[specs.Measurement]) -> Object:
    latency = msgspec.structs.asdict(timing.latency_ns)
    interval = latency.pop("confidence95")
    times: Object = {
        m.statistic: m.value / 1e6
        for m in measurements
        if (m.metric, m.unit) == ("latency", "ns") and m.statistic in _MEASURED
    }
    times |= {_KEYS.get(k, k): nanoseconds(v) / 1e6 for k, v in latency.items() if v is not None}
    ends = [nanoseconds(end) / 1e6 for end in interval or ()]
    return _leading(times, timing.primary_statistic) | given(ci95=ends, reps=timing.samples)


def _leading(times: Object, statistic: str) -> Object:
    """A record leads with the first of p50, mean and min that it has, so others are renamed."""
    key = _STATISTICS.get(statistic, "value")
    if key == "value":
        times = times | given(value=times.get(statistic, times.get("mean", times.get("p50"))))
    if key not in times:
        raise ValueError(f"`latencyNs` lacks its primary statistic, `{statistic}`")
    order = ["p50", "mean", "min", "value"]
    before = order[: order.index(key)]
    return {f"other_{name}" if name in before else name: time for name, time in times.items()}
