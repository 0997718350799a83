"""Turns a benchmark into a record, as described by `record.schema.json`."""

import math
import platform
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any
from weakref import WeakKeyDictionary

import torch

from .. import stats
from ..check.failure import Failure
from ..devices.host import cpu_name
from ..errors import Crash
from ..frameworks.base import Flags
from ..frameworks.torch_flags import for_baseline, variables
from ..inspection import FIELDS, Inspection
from ..native.compilers import used_compilers
from ..operation import Config, Operation
from ..protocol import Benchmark
from ..request import Request
from ..sampler import SUSTAINED
from ..timing.calls import Calls
from ..timing.contender import Role
from ..timing.input_buffers import NewValues
from ..tuning import ConfigTrial
from ..version import CHECK_VERSION, PROTOCOL_VERSION
from ..warnings import BenchmarkWarning
from .digest import digest

SCHEMA = "kernels-benchmark/1"
HIGH_SPREAD = 0.2
"""Of the IQR, relative to the p50."""
HIGH_DRIFT = 0.1
MANY_DROPPED = 0.1
_OF_SAMPLES = ("few_samples", "high_spread", "drift", "sustained")

Record = dict[str, Any]


class Recorder:
    """Made before anything runs, so that no digest sees state that a call leaves behind."""

    def __init__(self, request: Request, *, hashed: bool = True) -> None:
        """Records that will not be stored need no hashes, which take time and hold the code."""
        self.request = request
        self.run = uuid.uuid4().hex
        self._identity: Record = {"run": self.run, "impl": request.impl_name, "tags": request.tags}
        self._baseline: Record = {}
        if hashed:
            self._identity |= _identities_of(request.operation)[0]
            variants = filter(None, (request.configs, request.prepare))
            self._identity["impl_digest"] = digest(request.impl, *variants)
            self._baseline = _identities_of(request.operation)[1]
        self.machine = {
            "torch": str(torch.__version__),
            "framework": request.framework.name,
            "framework_version": request.framework.version,
            **request.device.describe(),
            "py": platform.python_version(),
            "plat": platform.platform(),
            "cpu": cpu_name(),
            "threads": request.flags["threads"],
        }

    def record(self, benchmark: Benchmark, trials: Sequence[ConfigTrial] = ()) -> Record:
        failure = benchmark.failure
        flags = benchmark.flags.values
        theirs = for_baseline(self.request.flags)
        changed = {name: value for name, value in flags.items() if value != theirs[name]}
        warnings = benchmark.warnings + _flag_warnings(changed)
        if benchmark.heat:
            warnings += _timing_warnings(benchmark) + _config_warnings(trials)
        withheld: Record = {"worst": []} if self.request.operation._is_private else {}
        record: Record = strict(
            {
                "schema": SCHEMA,
                "ts": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
                **self._identity,
                "wl": benchmark.wl,
                "pass": benchmark.pass_,
                "config": benchmark.config,
                "configs": [_trial(trial) for trial in trials],
                "signature": benchmark.signature,
                "env": self.machine
                | {"flags": {**flags, **variables()}, "compilers": used_compilers()},
                "protocol": self._protocol(benchmark) | {"changed_flags": changed},
                "status": benchmark.status,
                "ok": failure is None,
                "err": failure.as_json() if failure else None,
                "out_of_memory": bool(failure and failure.out_of_memory),
                "baseline_out_of_memory": benchmark.baseline_out_of_memory,
                "absmax": benchmark.corr.get("absmax"),
                "corr": benchmark.corr | {"ok": failure is None} | withheld,
                "warnings": [warning.as_json() for warning in warnings],
                **self._times(benchmark),
                "compile_ms": benchmark.compile_ms,
                "prepare_ms": benchmark.prepare_ms,
                **dict.fromkeys(FIELDS),
                "calls": benchmark.occurrences,
                "model": None,
                "flops": benchmark.flops,
                "bytes": benchmark.bytes,
                "ceilings": None,
                "profile": [],
                "trace": None,
            }
        )
        return record

    def add_device_times(self, record: Record, second: Benchmark) -> None:
        """To the record of the same row on the wall clock, whose `wall_ms` stays."""
        timed = self.record(second)
        if second.heat and timed["protocol"]["timer"] != "wall":
            if timed["baseline"] and record["baseline"]:
                timed["baseline"]["wall_ms"] = record["baseline"]["wall_ms"]
            record |= {name: timed[name] for name in ("lat_ms", "baseline", "speedup", "protocol")}
            record["warnings"] = [w for w in record["warnings"] if w["code"] not in _OF_SAMPLES]
        record["warnings"] += [w for w in timed["warnings"] if w not in record["warnings"]]

    def _protocol(self, benchmark: Benchmark) -> Record:
        timing, heat = benchmark.timing, benchmark.heat
        always: Record = {
            "version": PROTOCOL_VERSION,
            "check": CHECK_VERSION,
            "floor": stats.THRESHOLD,
            "mutates_inputs": self.request.mutates_inputs,
        }
        if self.request.device.has_own_timer:
            always["requested_timer"] = self.request.timer
        if timing is None or heat is None:
            return always
        return always | {
            "timer": timing.name,
            "empty_timer_ms": timing.timer.empty_ms,
            "cold_cache": timing.is_cold,
            "launch_hidden": timing.timer.launch_hidden,
            "batch": timing.calls[Role.IMPLEMENTATION].batch,
            "new_values": isinstance(timing.buffers, NewValues),
            "stopped": heat.stopped,
            "disturbed": heat.disturbed,
        }

    def _times(self, benchmark: Benchmark) -> Record:
        times: Record = dict.fromkeys(("lat_ms", "wall_ms", "baseline", "speedup"))
        if benchmark.heat is None:
            return times
        times |= _both_clocks(benchmark, Role.IMPLEMENTATION)
        if Role.BASELINE in benchmark.heat.contenders:
            times["baseline"] = self._baseline | _both_clocks(benchmark, Role.BASELINE)
            # From the rounded times, so that a reader of the record can work it out again.
            ours = times["lat_ms"]["raw_times"]
            theirs = times["baseline"]["lat_ms"]["raw_times"]
            times["speedup"] = asdict(stats.speedup(ours, theirs))
            if benchmark.heat.disturbed:
                times["speedup"]["verdict"] = "inconclusive"
        return times


def add_inspection(record: Record, inspection: Inspection) -> None:
    for warning in inspection.warnings:
        add_warning(record, warning)
    record |= strict(inspection.found)


def add_warning(record: Record, warning: BenchmarkWarning) -> None:
    record["warnings"].append(warning.as_json())


def _trial(trial: ConfigTrial) -> Record:
    failure = trial.failure
    return {
        "config": trial.config,
        "status": failure.status if failure else "passed",
        "err": failure.as_json() if failure else None,
        "trial_ms": None if failure else float(f"{trial.ms:.5g}"),
    }


def _config_warnings(trials: Sequence[ConfigTrial]) -> list[BenchmarkWarning]:
    return [
        BenchmarkWarning(
            "config_failed",
            f"The configuration {spelled(trial.config)} {_how_it_failed(trial.failure)}.",
        )
        for trial in trials
        if trial.failure and trial.failure.status != "skipped"
    ]


def _how_it_failed(failure: Failure) -> str:
    if failure.status == "wrong":
        return "gave a wrong result"
    return "crashed" if failure.type == Crash.__name__ else "raised an error"


def spelled(config: Config) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in strict(config).items()) or "{}"


# They are taken once, since caches that the operation fills would change them later.
_identities: WeakKeyDictionary[Operation, tuple[Record, Record]] = WeakKeyDictionary()


def _identities_of(operation: Operation) -> tuple[Record, Record]:
    if operation not in _identities:
        _identities[operation] = _operation_identity(operation), _baseline_identity(operation)
    return _identities[operation]


def _operation_identity(operation: Operation) -> Record:
    definition: list[object] = [operation.make_inputs, operation.reference, operation.tolerance]
    if operation.check:
        definition.append(operation.check)
    hashed = digest(*definition)
    return {"op": operation.name, "op_digest": hashed, "op_fingerprint": hashed}


def _baseline_identity(operation: Operation) -> Record:
    baseline = operation.effective_baseline
    name, hashed = getattr(baseline, "__name__", ""), digest(baseline)
    return {
        "name": name if name.isidentifier() else "baseline",
        "digest": hashed,
        "fingerprint": hashed,
    }


def strict(value: Any) -> Any:
    """What strict JSON can hold: no NaN or infinity, and text for other kinds of object."""
    if isinstance(value, Mapping):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [strict(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    return strict(value.tolist()) if hasattr(value, "tolist") else str(value)


def _both_clocks(benchmark: Benchmark, role: Role) -> Record:
    """They are one until `add_device_times`."""
    assert benchmark.heat
    summary = _summary(benchmark.heat.times(role), benchmark.calls(role))
    return {"lat_ms": summary, "wall_ms": summary}


def _summary(times: list[float], calls: Calls) -> Record:
    raw = [float(f"{time:.7g}") for time in times]
    return stats.summarize(raw) | {
        "warmup": calls.warmup,
        "dropped": calls.dropped,
        "has_warnings": bool(_sample_warnings(raw)),
        "raw_times": raw,
    }


def _sample_warnings(times: list[float]) -> list[BenchmarkWarning]:
    if len(times) < stats.MIN_FOR_INTERVAL:
        message = (
            f"A 95% interval needs {stats.MIN_FOR_INTERVAL} samples, and this has {len(times)}."
        )
        return [BenchmarkWarning("few_samples", message)]
    warnings = []
    summary = stats.summarize(times)
    spread = summary["iqr"] / summary["p50"]
    if spread > HIGH_SPREAD:
        warnings.append(BenchmarkWarning("high_spread", f"The IQR is {spread:.0%} of the p50."))
    drift = stats.drift(times)
    if abs(drift) > HIGH_DRIFT:
        warnings.append(
            BenchmarkWarning("drift", f"The time moved by {drift:+.0%} during sampling.")
        )
    return warnings


def _timing_warnings(benchmark: Benchmark) -> list[BenchmarkWarning]:
    assert benchmark.timing and benchmark.heat
    warnings = _sample_warnings(benchmark.heat.times(Role.IMPLEMENTATION))
    if benchmark.heat.disturbed:
        warnings.append(BenchmarkWarning("busy_device", "Other work kept it from the cores."))
    if benchmark.heat.sustained:
        warnings.append(BenchmarkWarning("sustained", SUSTAINED))
    calls = benchmark.timing.calls.values()
    dropped = sum(each.dropped for each in calls)
    if dropped > MANY_DROPPED * sum(each.sampled for each in calls):
        message = f"Samples that the timer got wrong were dropped: {dropped}."
        warnings.append(BenchmarkWarning("dropped_samples", message))
    return warnings


def _flag_warnings(changed: Flags) -> list[BenchmarkWarning]:
    listed = ", ".join(f"{name}={value}" for name, value in changed.items() if value is not None)
    message = f"The implementation ran with {listed}; the baseline did not."
    return [BenchmarkWarning("flags_changed", message)] if listed else []
