"""From a BenchmarkRun, and the manifests that it refers to, to a record."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from site_builder.formats.fields import given
from site_builder.formats.importers.foreign_file import FileEntry, ForeignFile
from site_builder.formats.importers.imported_record import (
    ImportedRecord,
    backend_of,
    cohort,
    failure,
    imported,
    moment,
    not_timed,
)
from site_builder.formats.importers.kernelindex import catalogue as kinds
from site_builder.formats.importers.kernelindex import specs
from site_builder.formats.importers.kernelindex.catalogue import (
    KernelIndexManifest,
    ManifestCatalogue,
)
from site_builder.formats.kernelindex_identity import RUN_LABEL, nanoseconds
from site_builder.model.page import DEVICES
from site_builder.model.run import Origin
from site_builder.store.record_fields import Object
from site_builder.support.digests import hex_of

_STATISTICS = {"median": "p50", "p50": "p50", "mean": "mean", "minimum": "min", "min": "min"}
_KEYS = {"median": "p50", "minimum": "min", "maximum": "max"}
_MEASURED = ("std", "iqr", "p10", "p90")


class _LinkedManifests(msgspec.Struct, frozen=True):
    """A run with all that it refers to. A published record may lack the last three."""

    run: KernelIndexManifest
    protocol: KernelIndexManifest
    environment: KernelIndexManifest
    workload: KernelIndexManifest | None
    implementation: KernelIndexManifest | None
    operation: KernelIndexManifest | None


def read(file: ForeignFile, catalogue: ManifestCatalogue | None = None) -> Iterator[ImportedRecord]:
    catalogue = catalogue or ManifestCatalogue([file])
    for run in catalogue.runs(file):
        spec = run.spec.parse(specs.KernelIndexRun)
        linked = _link(run, spec, catalogue)
        yield _imported(linked, spec, _kept(linked, catalogue))


def _link(
    run: KernelIndexManifest, spec: specs.KernelIndexRun, catalogue: ManifestCatalogue
) -> _LinkedManifests:
    protocol = catalogue.require(run, "protocol", kinds.PROTOCOL)
    environment = catalogue.require(run, "environment", kinds.ENVIRONMENT)
    workload = catalogue.follow(run, spec.workload_digest, kinds.WORKLOAD, "WorkloadSuite")
    implementation = catalogue.follow(run, spec.implementation_digest, kinds.IMPLEMENTATION)
    operation = None
    if workload:
        wanted = workload.spec.parse(specs.KernelIndexWorkload).operation_spec_digest
        operation = catalogue.follow(workload, wanted, kinds.OPERATION)
    elif implementation:
        wanted = implementation.spec.parse(specs.KernelIndexImplementation).operation.spec_digest
        operation = catalogue.follow(implementation, wanted, kinds.OPERATION)
    return _LinkedManifests(run, protocol, environment, workload, implementation, operation)


def _kept(linked: _LinkedManifests, catalogue: ManifestCatalogue) -> Object:
    parts = msgspec.structs.asdict(linked).items()
    kept = {key: manifest.entry.value for key, manifest in parts if manifest}
    if linked.implementation and linked.implementation.holder:
        slug = str(linked.implementation.holder.value.get("projectSlug"))
        if slug in catalogue.projects:
            kept["project"] = catalogue.projects[slug].entry.value
    return kept


def _imported(linked: _LinkedManifests, spec: specs.KernelIndexRun, kept: Object) -> ImportedRecord:
    protocol = linked.protocol.spec.parse(specs.KernelIndexProtocol)
    driver, env = _environment(linked.environment)
    op, impl = _operation(linked, spec), _title(linked.implementation or linked.run)
    label = f"{_title(linked.protocol)}, {_title(linked.environment)}"
    facts = (spec.protocol_digest, spec.environment_digest, op)
    fields = {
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
    origin, dated = _origin(linked, spec, protocol), when if when.timestamp() else None
    return replace(
        imported(linked.run.entry, fields, origin, linked.run.digest, dated, driver=driver),
        page=("kernelindex", op, f"{impl} {hex_of(spec.implementation_digest)[:8]}"),
        title=f"{op}: {impl}" if linked.implementation else impl,
        exported_from=linked.run.metadata.labels.get(RUN_LABEL, ""),
        manifests=kept,
        has_rounds=True,
    )


def _title(manifest: KernelIndexManifest) -> str:
    return manifest.metadata.title.strip() or manifest.metadata.name


def _operation(linked: _LinkedManifests, spec: specs.KernelIndexRun) -> str:
    if not linked.operation:
        return spec.source_native.source or "kernelindex"
    return linked.operation.metadata.labels.get("operation") or linked.operation.metadata.name


def _workload(manifest: KernelIndexManifest | None, spec: specs.KernelIndexRun) -> Object:
    """The digest is among the axes, so that two workloads that share a name stay apart."""
    short = hex_of(spec.workload_digest)[:12]
    if not manifest:
        name = spec.source_native.external_id.rpartition("/")[2].removesuffix(".py")
        return {"name": name.strip() or f"workload {short}", "digest": short}
    workload = manifest.spec.parse(specs.KernelIndexWorkload)
    dtype = next((tensor.dtype for tensor in workload.tensors.values()), "")
    dtype = manifest.metadata.labels.get("dtype", dtype)
    axes = {axis: size for axis, size in workload.axes.items() if axis != "case_id"}
    return axes | {"name": _title(manifest), "digest": short} | given(dtype=dtype)


def _environment(manifest: KernelIndexManifest) -> tuple[str, Object]:
    """Its driver, and the record's `env`."""
    environment = manifest.spec.parse(specs.KernelIndexEnvironment)
    hardware, software = environment.hardware, environment.software
    name = hardware.product
    if hardware.form_factor.lower() not in name.lower():
        name = f"{name} {hardware.form_factor}"
    backend = manifest.metadata.labels.get("backend", "")
    if backend not in DEVICES:
        backend = backend_of(f"{hardware.vendor} {name}")
    is_torch = software.framework.name in ("pytorch", "torch")
    env = given(
        gpu="" if backend == "cpu" else name,
        cpu=name if backend == "cpu" else "",
        backend=backend,
        sm=hardware.architecture if hardware.architecture.startswith("sm_") else "",
        cuda=software.cuda_toolkit,
        torch=software.framework.version if is_torch else "",
        plat=software.operating_system,
    )
    return software.driver, env


def _origin(
    linked: _LinkedManifests, spec: specs.KernelIndexRun, protocol: specs.KernelIndexProtocol
) -> Origin:
    described = [m.metadata for m in (linked.run, linked.implementation) if m]
    names = [author.name or author.github for one in described for author in one.authors]
    credit = ", ".join(name for name in dict.fromkeys(names) if name)
    urls = [ref.get("url", "") for one in described for ref in one.source_refs]
    licence = ""
    if linked.implementation:
        implementation = linked.implementation.spec.parse(specs.KernelIndexImplementation)
        licence = implementation.licensing.concluded or implementation.licensing.declared
        urls.append(implementation.project_revision.repository)
    urls.append(protocol.harness.repository)
    return Origin(
        format="kernelindex",
        source="",
        credit=credit or spec.source_native.source or protocol.harness.name,
        license=licence,
        url=next((url for url in urls if url.startswith("https://")), ""),
        notes=protocol.comparability.notes,
    )


def _outcome(spec: specs.KernelIndexRun, entry: FileEntry) -> Object:
    errors = spec.correctness or specs.KernelIndexCorrectness()
    corr = given(absmax=errors.maximum_absolute_error, relmax=errors.maximum_relative_error)
    if spec.status.startswith("incorrect"):
        return failure(spec.status, "", "wrong") | {"corr": corr | {"ok": False}}
    if spec.status != "passed":
        return failure(spec.status, "")
    if not spec.timing:
        return not_timed("The run records other measures only.")
    try:
        times = _timing(spec.timing, spec.measurements)
    except ValueError as error:
        raise entry.error(str(error)) from None
    if spec.correctness:
        corr["ok"] = True
    return {"ok": True, "corr": corr, "lat_ms": times}


def _timing(
    timing: specs.KernelIndexTiming, measurements: list[specs.KernelIndexMeasurement]
) -> Object:
    latency = msgspec.structs.asdict(timing.latency_ns)
    interval = latency.pop("confidence95")
    times: Object = {
        m.statistic: m.value / 1e6
        for m in measurements
        if (m.metric, m.unit) == ("latency", "ns") and m.statistic in _MEASURED
    }
    for name, duration in latency.items():
        if duration is not None:
            times[_KEYS.get(name, name)] = nanoseconds(duration) / 1e6
    ends = [nanoseconds(end) / 1e6 for end in interval or ()]
    return _leading(times, timing.primary_statistic) | given(ci95=ends, reps=timing.samples)


def _leading(times: Object, statistic: str) -> Object:
    """A record leads with the first of p50, mean and min that it has, so others are renamed."""
    key = _STATISTICS.get(statistic, "value")
    if key == "value":
        known = [times[name] for name in (statistic, "mean", "p50") if name in times]
        if known:
            times = times | {"value": known[0]}
    if key not in times:
        raise ValueError(f"`latencyNs` lacks its primary statistic, `{statistic}`")
    order = ["p50", "mean", "min", "value"]
    before = order[: order.index(key)]
    return {f"other_{name}" if name in before else name: time for name, time in times.items()}
