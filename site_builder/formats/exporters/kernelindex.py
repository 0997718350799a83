"""Results as a bundle in the form that KernelIndex takes for a submission."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from site_builder.analysis.measurements import Measurement
from site_builder.analysis.wall_times import wall_time
from site_builder.formats.exporters.selection import ExportedRecord
from site_builder.formats.fields import given
from site_builder.formats.kernelindex_identity import API_VERSION, NO_DATE, RUN_LABEL, digest
from site_builder.model.page import CellSettings
from site_builder.model.record import Record, Timing
from site_builder.model.run import SCRIPT, Commit
from site_builder.report.figures import warnings_of
from site_builder.store.record_fields import Object
from site_builder.support.digests import hex_of, short_digest

_STATUSES = {"passed": "passed", "wrong": "incorrect_numerical"}
_RECORD = ("run", "protocol", "environment")
_UNSPECIFIED = "unspecified"
_DTYPES = {"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
_TIMERS = {"wall": "wall_clock", "events": "device_events", "device": "device_timestamps"}
_VENDORS = {"cuda": "nvidia", "rocm": "amd", "xpu": "intel", "mps": "apple"}


def write(results: Sequence[ExportedRecord]) -> bytes:
    """A skipped workload has no status there, so it is left out."""
    linked = [
        result.manifests or _linked(result)
        for result in results
        if result.manifests or (result.leads_rounds and result.record.status != "skipped")
    ]
    linked.sort(key=lambda one: (one["run"]["metadata"]["name"], digest(one["run"])))
    implementations = {
        digest(manifest): given(projectSlug=_project_name(one), manifest=manifest)
        for one in linked
        if (manifest := one.get("implementation"))
    }
    bundle = {
        "projects": _distinct(linked, "project"),
        "operations": _distinct(linked, "operation"),
        "workloads": _distinct(linked, "workload"),
        "implementations": list(implementations.values()),
        "runs": [{key: one[key] for key in _RECORD} for one in linked],
    }
    return msgspec.json.format(msgspec.json.encode(bundle), indent=2) + b"\n"


def _distinct(linked: Sequence[Object], key: str) -> list[Object]:
    return list({digest(one[key]): one[key] for one in linked if key in one}.values())


def _project_name(linked: Object) -> object:
    return linked["project"]["metadata"]["name"] if "project" in linked else None


def _linked(result: ExportedRecord) -> Object:
    operation = _operation(result.like)
    parts = {
        "project": _project(result),
        "operation": operation,
        "workload": _workload(result, digest(operation)),
        "implementation": _implementation(result, digest(operation)),
        "protocol": _protocol(result),
        "environment": _environment(result),
    }
    return parts | {"run": _run(result, parts)}


def _run(result: ExportedRecord, parts: Object) -> Object:
    record, source, shown = result.record, result.source, result.shown
    timing, error = shown.timing, record.absmax if (record.absmax or 0) >= 0 else None
    correctness = given(comparator=_token(f"{result.harness} check"), maximumAbsoluteError=error)
    links = ("implementation", "workload", "protocol", "environment")
    spec = {f"{key}Digest": digest(parts[key]) for key in links} | given(
        status=_STATUSES.get(record.status, "runtime_error"),
        correctness=correctness if result.checked else None,
        timing=_timing(timing) if timing else None,
        measurements=_measurements(shown),
        sourceNative={
            "source": _kebab(result.harness),
            "benchmark": (source.origin.source if source.origin else source.page)[:200],
            "externalId": f"{source.run}/{record.impl}/{record.label}"[:500],
        },
        observedAt=f"{source.started[:23]}Z" if source.started else NO_DATE,
    )
    labels = {RUN_LABEL: source.run} | given(match=shown.match)
    if not source.started:
        labels["observed_at"] = "unknown"
    title = f"{_operation_name(record)} · {record.wl.name} · {record.impl}"
    return _manifest("BenchmarkRun", title, spec, description=_caveats(shown), labels=labels)


def _caveats(shown: Measurement) -> str:
    """A spec has no place for what makes a number doubtful."""
    looser = shown.record.corr.tolerance
    notes = [f"Checked with a looser tolerance, {looser}."] if looser else []
    notes += ["Other work disturbed its match."] if shown.disturbed else []
    return " ".join(notes + [warning.message for warning in warnings_of(shown)])[:2000]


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
        primaryStatistic=_statistic(timing),
        samples=timing.reps if _is_integer(timing.reps, least=1) else None,
        latencyNs=latency,
    )


def _measurements(shown: Measurement) -> list[Object]:
    record, timing = shown.record, shown.timing
    found: list[tuple[str, str, str, float | None]] = [
        ("latency", "ns", name, _ns(getattr(timing, name, None)))
        for name in ("std", "iqr", "p10", "p90")
    ]
    if wall := record.wall_ms:
        found += [("wall_latency", "ns", _statistic(wall), _ns((wall_time([shown]) or wall).value))]
    found += [
        ("speedup", "ratio", "estimate", shown.speedup.value if shown.speedup else None),
        ("first_call", "ns", "single", _ns(record.compile_ms)),
        ("peak_memory", "bytes", "maximum", record.peak_bytes),
    ]
    keys = ("metric", "unit", "statistic", "value")
    return [dict(zip(keys, each, strict=True)) for each in found if each[-1] is not None]


def _ns(milliseconds: float | None) -> int | None:
    """Never 0 for a time above it, which would read as no time at all."""
    if milliseconds is None or not 0 <= milliseconds < 9e9:
        return None
    return max(round(milliseconds * 1e6), 1) if milliseconds else 0


class _Argument(msgspec.Struct):
    name: str
    dtype: str = ""
    shape: list[int] | None = None

    @property
    def sizes(self) -> dict[str, int]:
        return {f"{_token(self.name)}_dim{n}": size for n, size in enumerate(self.shape or ())}


def _manifest(kind: str, title: str, spec: Object, **metadata: object) -> Object:
    """Names must differ where specs do, so each ends with the start of its digest."""
    body = {"apiVersion": API_VERSION, "kind": kind}
    name = f"{_kebab(title)}-{hex_of(digest(body | {'spec': spec}))[:8]}"
    return body | {"metadata": given(name=name, title=title[:200], **metadata), "spec": spec}


def _kebab(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:90].strip("-") or "unnamed"


def _token(text: str) -> str:
    word = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_") or _UNSPECIFIED
    return word if word[0].isalpha() else f"x{word}"


def _dtype(name: str) -> str:
    return _token(_DTYPES.get(name.removeprefix("torch."), name))


def _https(url: str) -> str:
    return url if url.startswith("https://") and len(url) <= 2000 else ""


def _is_integer(value: Any, least: int = 1 - 2**53) -> bool:
    return type(value) is int and least <= value < 2**53


def _statistic(timing: Timing) -> str:
    return {"p50": "median", "mean": "mean", "min": "minimum"}.get(timing.statistic, _UNSPECIFIED)


def _project(result: ExportedRecord) -> Object:
    origin, commit = result.source.origin, result.run.commit or Commit()
    url = _https(origin.url if origin else commit.url)
    name = url.removeprefix("https://") or (origin.format if origin else "site-builder site")
    return _manifest("SoftwareProject", name, given(name=name[:200], repository=url))


def _signature(record: Record, side: str) -> list[_Argument]:
    """Its `inputs` or its `outputs`."""
    try:
        signature = msgspec.convert(record.original().get("signature", {}), Object)
        return msgspec.convert(signature.get(side, []), list[_Argument])
    except msgspec.ValidationError:
        return []


def _axes(record: Record) -> dict[str, int]:
    """A case has no name or dtype in its spec, so `case_id` keeps two of the same sizes apart."""
    sizes = {_token(axis): size for axis, size in record.wl.axes.items() if _is_integer(size)}
    for argument in _signature(record, "inputs") + _signature(record, "outputs"):
        sizes |= argument.sizes
    case = short_digest([record.wl.name, record.wl.dtype, record.wl.axes], 12)
    sizes["case_id"] = int(case, 16)
    return {axis: size for axis, size in sizes.items() if _is_integer(size)}


def _arguments(record: Record, side: str) -> Iterator[Object]:
    """There must be one at least, so a record that names none gets one that says so."""
    for argument in _signature(record, side) or [_Argument(_UNSPECIFIED)]:
        form = given(shape=list(argument.sizes), dtype=_dtype(argument.dtype))
        yield {"name": _token(argument.name), "tensor" if argument.shape else "scalar": form}


def _operation_name(record: Record) -> str:
    """KernelIndex has no passes, so each is an operation of its own."""
    return record.op if record.pass_ == "forward" else f"{record.op}_{record.pass_}"


def _operation(record: Record) -> Object:
    name = _operation_name(record)
    definition = f", as defined by {record.op_digest}" if record.op_digest else ""
    spec = {
        "family": _kebab(name),
        "axes": {axis: {"role": "variable", "type": "integer"} for axis in _axes(record)},
        "inputs": list(_arguments(record, "inputs")),
        "outputs": list(_arguments(record, "outputs")),
        "semantics": {
            "expression": f"{name}{definition}"[:2000],
            "mutation": "in_place" if record.protocol.get("mutates_inputs") else "none",
            "determinism": _UNSPECIFIED,
        },
    }
    return _manifest("OperationSpec", name, spec, labels={"operation": name[:200]})


def _workload(result: ExportedRecord, operation_digest: str) -> Object:
    record = result.record
    spec = {
        "operationSpecDigest": operation_digest,
        "axes": _axes(record),
        "tensors": {
            _token(one.name): {"shape": one.shape, "dtype": _dtype(one.dtype)}
            for one in _signature(record, "inputs")
            if one.shape and all(_is_integer(size, least=0) for size in one.shape)
        },
        "correctness": {"comparator": _token(f"{result.harness} check")},
    }
    return _manifest(
        "WorkloadCase", record.wl.name, spec, labels=given(dtype=record.wl.dtype[:200])
    )


def _implementation(result: ExportedRecord, operation_digest: str) -> Object:
    run, record, source = result.run, result.record, result.source
    job, commit, script = run.job, run.commit or Commit(), run.files.get(SCRIPT)
    settings = job.settings if job else CellSettings()
    is_exact = not commit.dirty and re.fullmatch(r"[0-9a-f]{40}", commit.sha)
    credited = [run.origin.credit] if run.origin and run.origin.credit else settings.authors
    licence = run.origin.license if run.origin else settings.license
    link = _https(run.origin.url if run.origin else settings.source)
    spec = {
        "projectRevision": given(
            repository=_https(commit.url),
            commit=commit.sha if is_exact else "",
            treeDigest=job.source_digest if job else "",
        ),
        "operation": {"specDigest": operation_digest},
        "callable": {
            "language": "python" if job else _UNSPECIFIED,
            "path": (commit.prefix + job.script if job else source.page)[:500],
            "symbol": record.impl[:200],
        },
        "support": {
            "hardwareArchitectures": sorted({_token(name) for name in settings.architectures}),
            "dtypes": [_dtype(record.wl.dtype)] if record.wl.dtype else [],
        },
        "licensing": given(declared=licence[:200]),
    }
    if script:
        spec["source"] = given(contentDigest=script.digest, sizeBytes=script.size or None)
    authors = [{"name": name[:200]} for name in credited]
    links = [{"url": link}] if link else []
    return _manifest("ImplementationRevision", record.impl, spec, authors=authors, sourceRefs=links)


def _protocol(result: ExportedRecord) -> Object:
    record, origin, harness = result.like, result.source.origin, result.harness
    label = str(record.protocol.get("cohort", ""))
    timer = "wall" if result.shown.wall else result.shown.match_timer or record.timer
    notes = [
        f"Comparable only within: {label}." if label else "",
        f"Threads: {record.env.threads}." if record.env.threads else "",
        "The cache is cleared before each call." if record.protocol.get("cold_cache") else "",
        origin.notes if origin else "",
    ]
    spec = {
        "harness": given(
            name=harness[:200],
            version=str(record.protocol.get("version", ""))[:100],
            repository=_https(origin.url) if origin else "",
        ),
        "measurement": {
            "timer": _TIMERS.get(timer, _token(timer)),
            "primaryStatistic": _statistic(record.lat_ms) if record.lat_ms else _UNSPECIFIED,
        },
        "comparability": given(family=_token(harness), notes=" ".join(filter(None, notes))[:1000]),
    }
    return _manifest("BenchmarkProtocol", label or harness, spec)


def _environment(result: ExportedRecord) -> Object:
    env, machine = result.record.env, result.source.machine
    backend = env.backend
    if not backend and not env.gpu:
        backend = result.record.wl.device.partition(":")[0]
    card = env.gpu or next((gpu.name for gpu in machine.gpus if gpu.backend == backend), "")
    product = card or env.cpu or machine.cpu or "Unknown"
    maker = re.search(r"nvidia|amd|intel|apple", product.lower())
    # `9.0` is `sm_90`, and `gfx942` stays as it is.
    sm = env.sm.removeprefix("sm_").replace(".", "")
    architecture = (f"sm_{sm}" if sm.isdigit() else sm) if card else machine.arch
    spec = {
        "hardware": {
            "vendor": maker[0] if maker else _VENDORS.get(backend, _UNSPECIFIED),
            "product": product[:200],
            "architecture": _token(architecture),
        },
        "software": given(
            operatingSystem=(env.plat or machine.platform)[:200],
            driver=machine.driver[:100],
            cudaToolkit=env.cuda[:100],
            compiler="; ".join(env.compilers.values())[:200],
            framework={"name": "pytorch", "version": env.torch[:100]} if env.torch else None,
            libraries=given(python=env.py[:100]),
        ),
    }
    return _manifest("ExecutionEnvironment", product, spec, labels=given(backend=backend[:200]))
