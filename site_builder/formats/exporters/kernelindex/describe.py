"""The manifests that say what a result of ours measured, how, and on what."""

import re
from typing import Any

import msgspec

from site_builder.formats.exporters.selection import ExportedRecord
from site_builder.formats.fields import given
from site_builder.formats.kernelindex_identity import API_VERSION, digest
from site_builder.model.page import CellSettings
from site_builder.model.record import Record, Timing
from site_builder.model.run import SCRIPT, Commit
from site_builder.store.record_fields import Object
from site_builder.support.digests import hex_of, short_digest

_UNSPECIFIED = "unspecified"
_DTYPES = {"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
_TIMERS = {"wall": "wall_clock", "events": "device_events", "device": "device_timestamps"}
_VENDORS = {"cuda": "nvidia", "rocm": "amd", "xpu": "intel", "mps": "apple"}


class _SignatureArgument(msgspec.Struct):
    name: str
    dtype: str = ""
    shape: list[int] | None = None


class _RecordSignature(msgspec.Struct):
    inputs: list[_SignatureArgument] = []
    outputs: list[_SignatureArgument] = []


def manifest(kind: str, title: str, spec: Object, **metadata: object) -> Object:
    """Names must differ where specs do, so each ends with the start of its digest."""
    body = {"apiVersion": API_VERSION, "kind": kind}
    name = f"{kebab(title)}-{hex_of(digest(body | {'spec': spec}))[:8]}"
    return body | {"metadata": given(name=name, title=title[:200], **metadata), "spec": spec}


def kebab(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:90].strip("-") or "unnamed"


def _token(text: str) -> str:
    word = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_") or _UNSPECIFIED
    return word if word[0].isalpha() else f"x{word}"


def _dtype(name: str) -> str:
    return _token(_DTYPES.get(name.removeprefix("torch."), name))


def _https(url: str) -> str:
    return url if url.startswith("https://") and len(url) <= 2000 else ""


def is_integer(value: Any, least: int = 1 - 2**53) -> bool:
    return type(value) is int and least <= value < 2**53


def statistic(timing: Timing) -> str:
    return {"p50": "median", "mean": "mean", "min": "minimum"}.get(timing.statistic, _UNSPECIFIED)


def comparator(result: ExportedRecord) -> str:
    origin = result.source.origin
    return _token(f"{origin.format if origin else 'site-builder'} check")


def project(result: ExportedRecord) -> Object:
    origin, commit = result.source.origin, result.run.commit or Commit()
    url = _https(origin.url if origin else commit.url)
    unlinked_name = origin.format if origin else "site-builder site"
    name = url.removeprefix("https://") or unlinked_name
    return manifest("SoftwareProject", name, given(name=name[:200], repository=url))


def _signature(record: Record) -> _RecordSignature:
    try:
        return msgspec.convert(record.original().get("signature", {}), _RecordSignature)
    except msgspec.ValidationError:
        return _RecordSignature()


def _axes(record: Record) -> dict[str, int]:
    """A case has no name or dtype in its spec, so `case_id` keeps two of the same sizes apart."""
    sizes = {_token(axis): size for axis, size in record.wl.axes.items() if is_integer(size)}
    signature = _signature(record)
    for argument in (*signature.inputs, *signature.outputs):
        sizes |= zip(_dimensions(argument), argument.shape or (), strict=True)
    case = short_digest([record.wl.name, record.wl.dtype, record.wl.axes], 12)
    sizes["case_id"] = int(case, 16)
    return {axis: size for axis, size in sizes.items() if is_integer(size)}


def _dimensions(argument: _SignatureArgument) -> list[str]:
    return [f"{_token(argument.name)}_dim{index}" for index in range(len(argument.shape or ()))]


def _arguments(arguments: list[_SignatureArgument]) -> list[Object]:
    """There must be one at least, so a record that names none gets one that says so."""
    return [_argument(one) for one in arguments or [_SignatureArgument(_UNSPECIFIED)]]


def _argument(argument: _SignatureArgument) -> Object:
    name, dtype = _token(argument.name), _dtype(argument.dtype)
    if argument.shape:
        return {"name": name, "tensor": {"shape": _dimensions(argument), "dtype": dtype}}
    return {"name": name, "scalar": {"dtype": dtype}}


def operation_name(record: Record) -> str:
    """KernelIndex has no passes, so each is an operation of its own."""
    return record.op if record.pass_ == "forward" else f"{record.op}_{record.pass_}"


def operation(record: Record) -> Object:
    name = operation_name(record)
    signature = _signature(record)
    definition = f", as defined by {record.op_digest}" if record.op_digest else ""
    spec = {
        "family": kebab(name),
        "axes": {axis: {"role": "variable", "type": "integer"} for axis in _axes(record)},
        "inputs": _arguments(signature.inputs),
        "outputs": _arguments(signature.outputs),
        "semantics": {
            "expression": f"{name}{definition}"[:2000],
            "mutation": "in_place" if record.protocol.get("mutates_inputs") else "none",
            "determinism": _UNSPECIFIED,
        },
    }
    return manifest("OperationSpec", name, spec, labels={"operation": name[:200]})


def workload(result: ExportedRecord, operation_digest: str) -> Object:
    record = result.record
    spec = {
        "operationSpecDigest": operation_digest,
        "axes": _axes(record),
        "tensors": {
            _token(one.name): {"shape": one.shape, "dtype": _dtype(one.dtype)}
            for one in _signature(record).inputs
            if one.shape and all(is_integer(size, least=0) for size in one.shape)
        },
        "correctness": {"comparator": comparator(result)},
    }
    return manifest("WorkloadCase", record.wl.name, spec, labels=given(dtype=record.wl.dtype[:200]))


def implementation(result: ExportedRecord, operation_digest: str) -> Object:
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
    return manifest("ImplementationRevision", record.impl, spec, authors=authors, sourceRefs=links)


def protocol(result: ExportedRecord) -> Object:
    record, origin = result.like, result.source.origin
    harness = origin.format if origin else "site-builder"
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
            "primaryStatistic": statistic(record.lat_ms) if record.lat_ms else _UNSPECIFIED,
        },
        "comparability": given(family=_token(harness), notes=" ".join(filter(None, notes))[:1000]),
    }
    return manifest("BenchmarkProtocol", label or harness, spec)


def _card_architecture(sm: str) -> str:
    """`9.0` is `sm_90`; `gfx942` stays as it is."""
    name = sm.removeprefix("sm_").replace(".", "")
    return f"sm_{name}" if name.isdigit() else name


def environment(result: ExportedRecord) -> Object:
    env, machine = result.record.env, result.source.machine
    backend = env.backend
    if not backend and not env.gpu:
        backend = result.record.wl.device.partition(":")[0]
    card = env.gpu or next((gpu.name for gpu in machine.gpus if gpu.backend == backend), "")
    product = card or env.cpu or machine.cpu or "Unknown"
    maker = re.search(r"nvidia|amd|intel|apple", product.lower())
    architecture = _card_architecture(env.sm) if card else machine.arch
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
    return manifest("ExecutionEnvironment", product, spec, labels=given(backend=backend[:200]))
