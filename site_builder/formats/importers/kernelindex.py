"""From KernelIndex's BenchmarkRun, and the manifests that it refers to, to a record."""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from site_builder.formats.fields import given
from site_builder.formats.importers import manifests, records
from site_builder.formats.importers.foreign_file import Count, FileEntry, ForeignFile, Name
from site_builder.formats.importers.manifests import Catalogue, Manifest
from site_builder.formats.importers.records import ImportedRecord
from site_builder.formats.kernelindex_identity import RUN_LABEL, nanoseconds
from site_builder.model.page import DEVICES
from site_builder.model.run import Origin
from site_builder.store.record_fields import Object
from site_builder.support.digests import hex_of

NAME = "KernelIndex manifests"
recognises = manifests.recognises

_STATUSES = (
    *("passed", "incorrect_shape", "incorrect_dtype", "incorrect_numerical", "compile_error"),
    *("runtime_error", "timeout", "resource_exceeded", "invalid_reference", "policy_violation"),
    *("suspected_reward_hack", "incomplete_evidence", "revoked"),
)
_KEYS = {"median": "p50", "minimum": "min", "maximum": "max"}
_LEADING = ["p50", "mean", "min", "value"]
"""A record leads with the first of these that it has."""
_MEASURED = ("std", "iqr", "p10", "p90")
_Duration = Annotated[int, msgspec.Meta(ge=0, le=2**53 - 1)] | str


class _Latency(msgspec.Struct, forbid_unknown_fields=True):
    median: _Duration | None = None
    mean: _Duration | None = None
    p05: _Duration | None = None
    p95: _Duration | None = None
    minimum: _Duration | None = None
    maximum: _Duration | None = None
    mad: _Duration | None = None
    confidence95: tuple[_Duration, _Duration] | None = None


def read(file: ForeignFile, catalogue: Catalogue) -> Iterator[ImportedRecord]:
    yield from map(_imported, catalogue.runs(file))


def _imported(linked: dict[str, Manifest]) -> ImportedRecord:
    run, protocol, environment = linked["run"], linked["protocol"], linked["environment"]
    op = run.spec.text("sourceNative.source") or "kernelindex"
    if operation := linked.get("operation"):
        op = operation.labels.get("operation") or operation.name
    impl, impl_digest = (
        linked.get("implementation", run).title,
        run.spec.text("implementationDigest"),
    )
    label, timer = (
        f"{protocol.title}, {environment.title}",
        protocol.spec.get("measurement.timer", str),
    )
    fields = {
        "run": hex_of(run.digest)[:32],
        "op": op,
        "impl": impl,
        "impl_digest": impl_digest,
        "wl": _workload(linked.get("workload"), run.spec),
        "env": _environment(environment),
        **records.cohort(label, protocol.digest, environment.digest, op, timer=timer),
        **_outcome(run.spec),
    }
    when = run.entry.moment(run.spec.get("observedAt", str))
    dated, driver = when if when.timestamp() else None, environment.spec.text("software.driver")
    return replace(
        records.imported(run.entry, fields, _origin(linked), run.digest, dated, driver=driver),
        page=("kernelindex", op, f"{impl} {hex_of(impl_digest)[:8]}"),
        title=f"{op}: {impl}" if "implementation" in linked else impl,
        exported_from=run.labels.get(RUN_LABEL, ""),
        manifests={role: manifest.entry.value for role, manifest in linked.items()},
        has_rounds=True,
    )


def _workload(manifest: Manifest | None, run: FileEntry) -> Object:
    """The digest is among the axes, so that two workloads that share a name stay apart."""
    short = hex_of(run.text("workloadDigest"))[:12]
    if not manifest:
        name = run.text("sourceNative.externalId").rpartition("/")[2].removesuffix(".py")
        return {"name": name.strip() or f"workload {short}", "digest": short}
    spec = manifest.spec
    tensors = (spec.child("tensors").child(name) for name in spec.get("tensors", Object, {}))
    dtype = manifest.labels.get("dtype", next((each.get("dtype", str) for each in tensors), ""))
    axes: Object = spec.get("axes", dict[str, int], {})
    axes.pop("case_id", None)
    return axes | {"name": manifest.title, "digest": short} | given(dtype=dtype)


def _environment(manifest: Manifest) -> Object:
    spec = manifest.spec
    name, form = spec.get("hardware.product", Name), spec.text("hardware.formFactor")
    vendor, architecture = spec.get("hardware.vendor", str), spec.get("hardware.architecture", str)
    if form.lower() not in name.lower():
        name = f"{name} {form}"
    backend = manifest.labels.get("backend", "")
    if backend not in DEVICES:
        backend = records.backend_of(f"{vendor} {name}")
    is_torch = spec.text("software.framework.name") in ("pytorch", "torch")
    return given(
        gpu="" if backend == "cpu" else name,
        cpu=name if backend == "cpu" else "",
        backend=backend,
        sm=architecture if architecture.startswith("sm_") else "",
        cuda=spec.text("software.cudaToolkit"),
        torch=spec.text("software.framework.version") if is_torch else "",
        plat=spec.text("software.operatingSystem"),
    )


def _origin(linked: dict[str, Manifest]) -> Origin:
    run, protocol, implementation = linked["run"], linked["protocol"], linked.get("implementation")
    described = [each.entry.child("metadata") for each in (run, implementation) if each]
    authors = (author for each in described for author in each.each("authors"))
    names = dict.fromkeys(author.text("name") or author.text("github") for author in authors)
    urls = [link.text("url") for each in described for link in each.each("sourceRefs")]
    licence = ""
    if implementation:
        spec = implementation.spec
        licence = spec.text("licensing.concluded") or spec.text("licensing.declared")
        urls.append(spec.text("projectRevision.repository"))
    urls.append(protocol.spec.text("harness.repository"))
    source = run.spec.text("sourceNative.source") or protocol.spec.text("harness.name")
    return Origin(
        format="kernelindex",
        source="",
        credit=", ".join(filter(None, names)) or source,
        license=licence,
        url=next((url for url in urls if url.startswith("https://")), ""),
        notes=protocol.spec.text("comparability.notes"),
    )


def _outcome(run: FileEntry) -> Object:
    status = run.get("status", Literal[_STATUSES])
    corr = given(
        absmax=run.get("correctness.maximumAbsoluteError", float, None),
        relmax=run.get("correctness.maximumRelativeError", float, None),
    )
    if status.startswith("incorrect"):
        return records.failure(status, "", "wrong") | {"corr": corr | {"ok": False}}
    if status != "passed":
        return records.failure(status, "")
    if run.get("timing", Object, None) is None:
        return records.not_timed("The run records other measures only.")
    if run.get("correctness", Object, None) is not None:
        corr["ok"] = True
    try:
        return {"ok": True, "corr": corr, "lat_ms": _timing(run)}
    except ValueError as error:
        raise run.error(str(error)) from None


def _timing(run: FileEntry) -> Object:
    times: Object = {}
    for each in run.each("measurements"):
        metric, unit, statistic = (each.get(key, str) for key in ("metric", "unit", "statistic"))
        if (metric, unit) == ("latency", "ns") and statistic in _MEASURED:
            times[statistic] = each.get("value", float) / 1e6
    latency = msgspec.structs.asdict(run.get("timing.latencyNs", _Latency))
    ends = [nanoseconds(end) / 1e6 for end in latency.pop("confidence95") or ()]
    for name, duration in latency.items():
        if duration is not None:
            times[_KEYS.get(name, name)] = nanoseconds(duration) / 1e6
    times = _led_by(run.get("timing.primaryStatistic", Name), times)
    return times | given(ci95=ends, reps=run.get("timing.samples", Count, None))


def _led_by(statistic: str, times: Object) -> Object:
    """Those that would lead in its place are renamed."""
    key = _KEYS.get(statistic, statistic)
    if key not in _LEADING[:-1]:
        known = [times[name] for name in (statistic, "mean", "p50") if name in times]
        key, times = "value", times | given(value=next(iter(known), None))
    if key not in times:
        raise ValueError(f"`latencyNs` lacks its primary statistic, `{statistic}`")
    before = _LEADING[: _LEADING.index(key)]
    return {f"other_{name}" if name in before else name: time for name, time in times.items()}
