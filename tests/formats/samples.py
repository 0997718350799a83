"""Made-up results in each foreign format."""

import hashlib
import json

import rfc8785

EAGER = "X200_Lab/baseline_time_torch.json"
COMPILED = "X200_Lab/baseline_time_torch_compile_inductor_default.json"


def kernelbench(scale: float = 1.0) -> dict:
    def timing(mean):
        times = {"mean": mean, "std": mean / 40, "min": mean / 2, "max": mean * 2}
        return {key: time * scale for key, time in times.items()} | {
            "num_trials": 100,
            "hardware": "NVIDIA X200",
            "device": "cuda:0",
        }

    return {
        "level1": {"1_Copy.py": timing(4.0), "2_Scan.py": timing(0.5), "10_Sort.py": timing(8.0)},
        "level2": {"1_Copy_Add.py": timing(16.0)},
    }


def kernels_report(verified: bool | None = True) -> dict:
    timing = {
        "mean_ms": 0.25,
        "std_ms": 0.05,
        "min_ms": 0.2,
        "max_ms": 0.5,
        "q1_ms": 0.22,
        "q3_ms": 0.26,
        "iqr_ms": 0.04,
        "outliers": 2,
        "iterations": 100,
    }
    checked = {} if verified is None else {"verified": verified}
    return {
        "results": [
            {"workload": "Gate.large", "timingResults": timing | {"mean_ms": 0.4}, **checked},
            {"workload": "Gate.small", "timingResults": timing, **checked},
        ],
        "machineInfo": {
            "gpu": "Example Card",
            "backend": "ROCm 6.4",
            "pytorchVersion": "2.9.0",
            "os": "Linux 6.1",
            "cpu": "x86_64",
        },
        "kernelCommitSha": "0a1b2c3",
        "benchmarkScriptPath": "benchmarks",
        "benchmarkScriptSha": "5e" * 32,
    }


def trace(size=8, latency=0.02, solution="tiled", status="PASSED", day=2, reference=0.1) -> dict:
    evaluation = {
        "status": status,
        "environment": {"hardware": "NVIDIA X200", "libs": {"torch": "2.9.0", "cuda": "13.0"}},
        "timestamp": f"2026-02-{day:02}T08:30:00.250000",
        "log": "" if status == "PASSED" else "it went badly",
    }
    if status == "PASSED":
        evaluation["correctness"] = {"max_relative_error": 0.01, "max_absolute_error": 0.002}
        evaluation["performance"] = {
            "latency_ms": latency,
            "reference_latency_ms": reference,
            "speedup_factor": reference / latency,
        }
    elif status == "INCORRECT_NUMERICAL":
        evaluation["correctness"] = {"max_relative_error": "Infinity", "max_absolute_error": "NaN"}
    return {
        "definition": "norm_h64",
        "solution": solution,
        "workload": {"axes": {"rows": size}, "inputs": {}, "uuid": f"{size:08}-aaaa"},
        "evaluation": evaluation,
    }


def legacy(workload="cpu_T8", p50=0.5, impl="eager", ok=True, run="a1", day=3) -> dict:
    """A record as kernels-benchmarks' harness writes it."""
    return {
        "ts": f"2026-02-{day:02}T09:00:00Z",
        "run": run,
        "impl": impl,
        "tags": {"backend": "eager"},
        "wl": {"name": workload, "tokens": 8, "dtype": "float32", "device": "cpu", "seed": 0},
        "env": {"torch": "2.9.0", "gpu": "", "py": "3.12.1", "plat": "Linux-6.1-x86_64"},
        "lat_ms": {"p10": p50 / 2, "p50": p50, "p90": p50 * 2, "mean": p50 * 1.25, "reps": 5},
        "ok": ok,
        "absmax": 0.0 if ok else 3.0,
        "corr": {"ok": ok},
        "err": None,
    }


def digest(manifest: dict) -> str:
    body = {key: manifest[key] for key in ("apiVersion", "kind", "spec")}
    return "sha256:" + hashlib.sha256(rfc8785.dumps(body)).hexdigest()


def manifest(kind: str, name: str, spec: dict, **metadata) -> dict:
    return {
        "apiVersion": "kernelindex.dev/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": spec,
    }


def manifests(statistic="median", status="passed") -> dict[str, dict]:
    tensor = {"name": "x", "tensor": {"shape": ["rows"], "dtype": "bf16"}}
    operation = {
        "family": "norm",
        "axes": {"rows": {"role": "variable", "type": "integer"}},
        "inputs": [tensor],
        "outputs": [tensor],
        "semantics": {"mutation": "none", "determinism": "deterministic"},
    }
    found = {"operation": manifest("OperationSpec", "norm", operation)}
    workload = {
        "operationSpecDigest": digest(found["operation"]),
        "axes": {"rows": 8},
        "tensors": {"x": {"shape": [8], "dtype": "bf16"}},
        "correctness": {"comparator": "close", "maxAbsoluteError": 1e-6},
    }
    implementation = {
        "projectRevision": {"repository": "https://example.org/norms"},
        "operation": {"specDigest": digest(found["operation"])},
        "callable": {"language": "triton"},
        "support": {"hardwareArchitectures": ["sm_90"], "dtypes": ["bf16", "fp16"]},
        "licensing": {"declared": "MIT"},
    }
    protocol = {
        "harness": {"name": "stopwatch", "version": "no"},
        "measurement": {"timer": "events", "primaryStatistic": statistic, "warmupDuration": 2500},
    }
    hardware = {"vendor": "nvidia", "product": "NVIDIA X200", "architecture": "sm_90"}
    found |= {
        "workload": manifest("WorkloadCase", "rows-8", workload),
        "implementation": manifest(
            "ImplementationRevision", "tiled", implementation, authors=[{"name": "Example Lab"}]
        ),
        "protocol": manifest("BenchmarkProtocol", "stopwatch", protocol),
        "environment": manifest(
            "ExecutionEnvironment", "x200", {"hardware": hardware, "software": {}}
        ),
    }
    latency = {"median": 9000, "mean": 9500, "minimum": 8000, "p95": 12000}
    run = {f"{key}Digest": digest(value) for key, value in found.items() if key != "operation"} | {
        "status": status,
        "correctness": {"comparator": "close", "maximumAbsoluteError": 0.0},
        "timing": {"primaryStatistic": statistic, "samples": 50, "latencyNs": latency},
        "observedAt": "2026-02-04T10:00:00Z",
    }
    return json.loads(json.dumps(found | {"run": manifest("BenchmarkRun", "tiled-8", run)}))


def bundle(**options) -> dict:
    parts = manifests(**options)
    return {
        "operations": [parts["operation"]],
        "workloads": [parts["workload"]],
        "implementations": [{"manifest": parts["implementation"]}],
        "runs": [{key: parts[key] for key in ("run", "protocol", "environment")}],
    }


FILES = {
    EAGER: kernelbench(),
    "report.json": kernels_report(),
    "traces.jsonl": [trace(8), trace(16, 0.03), trace(32, status="INCORRECT_NUMERICAL")],
    "activation.jsonl": [legacy(), legacy("cpu_T16", 0.75), legacy("cpu_T32", ok=False)],
    "bundle.json": bundle(),
}
