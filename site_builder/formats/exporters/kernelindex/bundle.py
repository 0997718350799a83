"""Results as a bundle in the form that KernelIndex takes for a submission."""

from collections.abc import Sequence

import msgspec

from site_builder.analysis.measurements import Measurement
from site_builder.analysis.wall_times import wall_time
from site_builder.formats.exporters.kernelindex import describe
from site_builder.formats.exporters.selection import ExportedRecord
from site_builder.formats.fields import given
from site_builder.formats.kernelindex_identity import NO_DATE, RUN_LABEL, digest
from site_builder.model.record import Timing
from site_builder.report.figures import warnings_of
from site_builder.store.record_fields import Object

_STATUSES = {"passed": "passed", "wrong": "incorrect_numerical"}
_RECORD = ("run", "protocol", "environment")


def write(results: Sequence[ExportedRecord]) -> bytes:
    """A skipped workload has no status there, so it is left out."""
    linked = [
        result.manifests or _manifests(result)
        for result in results
        if result.manifests or (result.leads_rounds and result.record.status != "skipped")
    ]
    linked.sort(key=lambda one: (one["run"]["metadata"]["name"], digest(one["run"])))
    bundle = {
        "projects": _distinct(linked, "project"),
        "operations": _distinct(linked, "operation"),
        "workloads": _distinct(linked, "workload"),
        "implementations": _implementations(linked),
        "runs": [{key: one[key] for key in _RECORD} for one in linked],
    }
    return msgspec.json.format(msgspec.json.encode(bundle), indent=2) + b"\n"


def _distinct(linked: Sequence[Object], key: str) -> list[Object]:
    return list({digest(one[key]): one[key] for one in linked if key in one}.values())


def _implementations(linked: Sequence[Object]) -> list[Object]:
    by_digest = {}
    for one in linked:
        if "implementation" in one:
            slug = one["project"]["metadata"]["name"] if "project" in one else None
            manifest = one["implementation"]
            by_digest[digest(manifest)] = given(projectSlug=slug, manifest=manifest)
    return list(by_digest.values())


def _manifests(result: ExportedRecord) -> Object:
    operation = describe.operation(result.like)
    parts = {
        "project": describe.project(result),
        "operation": operation,
        "workload": describe.workload(result, digest(operation)),
        "implementation": describe.implementation(result, digest(operation)),
        "protocol": describe.protocol(result),
        "environment": describe.environment(result),
    }
    return parts | {"run": _run(result, parts)}


def _run(result: ExportedRecord, parts: Object) -> Object:
    record, source, shown = result.record, result.source, result.shown
    timing = shown.timing
    links = ("implementation", "workload", "protocol", "environment")
    spec = {f"{key}Digest": digest(parts[key]) for key in links} | given(
        status=_STATUSES.get(record.status, "runtime_error"),
        correctness=_correctness(result),
        timing=_timing(timing) if timing else None,
        measurements=_measurements(shown, timing),
        sourceNative={
            "source": describe.kebab(source.origin.format if source.origin else "site-builder"),
            "benchmark": (source.origin.source if source.origin else source.page)[:200],
            "externalId": f"{source.run}/{record.impl}/{record.label}"[:500],
        },
        observedAt=f"{source.started[:23]}Z" if source.started else NO_DATE,
    )
    labels = {RUN_LABEL: source.run} | given(match=shown.match)
    if not source.started:
        labels["observed_at"] = "unknown"
    title = f"{describe.operation_name(record)} · {record.wl.name} · {record.impl}"
    return describe.manifest(
        "BenchmarkRun", title, spec, description=_caveats(shown), labels=labels
    )


def _caveats(shown: Measurement) -> str:
    """A spec has no place for what makes a number doubtful."""
    looser = shown.record.corr.tolerance
    notes = [f"Checked with a looser tolerance, {looser}."] if looser else []
    notes += ["Other work disturbed its match."] if shown.disturbed else []
    return " ".join(notes + [warning.message for warning in warnings_of(shown)])[:2000]


def _correctness(result: ExportedRecord) -> Object | None:
    if not result.checked:
        return None
    absmax = result.record.absmax
    sound = absmax if absmax is not None and absmax >= 0 else None
    return given(comparator=describe.comparator(result), maximumAbsoluteError=sound)


def _timing(timing: Timing) -> Object:
    latency = given(
        median=_ns(timing.p50),
        mean=_ns(timing.mean),
        minimum=_ns(timing.min),
        maximum=_ns(timing.max),
        confidence95=[_ns(end) for end in timing.ci95 or ()],
    )
    # There must be a median or a mean. `primaryStatistic` says what the figure really is.
    if timing.statistic in ("min", "time"):
        latency["mean"] = _ns(timing.value)
    return given(
        primaryStatistic=describe.statistic(timing),
        samples=timing.reps if describe.is_integer(timing.reps, least=1) else None,
        latencyNs=latency,
    )


def _measurements(shown: Measurement, timing: Timing | None) -> list[Object]:
    record, found = shown.record, []
    if timing:
        for name in ("std", "iqr", "p10", "p90"):
            found.append(_measure("latency", "ns", name, _ns(getattr(timing, name))))
    if wall := record.wall_ms:
        value = (wall_time([shown]) or wall).value
        found.append(_measure("wall_latency", "ns", describe.statistic(wall), _ns(value)))
    if shown.speedup:
        found.append(_measure("speedup", "ratio", "estimate", shown.speedup.value))
    found.append(_measure("first_call", "ns", "single", _ns(record.compile_ms)))
    found.append(_measure("peak_memory", "bytes", "maximum", record.peak_bytes))
    return [one for one in found if one["value"] is not None]


def _measure(metric: str, unit: str, statistic: str, value: float | None) -> Object:
    return {"metric": metric, "unit": unit, "statistic": statistic, "value": value}


def _ns(milliseconds: float | None) -> int | None:
    """Never 0 for a time above it, which would read as no time at all."""
    if milliseconds is None or not 0 <= milliseconds < 9e9:
        return None
    return max(round(milliseconds * 1e6), 1) if milliseconds else 0
