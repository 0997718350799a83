"""Turns an outcome into a record, as described by `record.schema.json`."""

import math
import platform
import time
import uuid
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import torch

from . import stats
from .cautions import Caution
from .compilers import used_compilers
from .devices.flags import Flags, for_baseline
from .devices.host import cpu_name
from .digest import digest, name_of
from .feeds import NewValues
from .operation import Operation
from .protocol import Outcome
from .request import Request
from .timing import Series, Timing
from .version import PROTOCOL_VERSION

SCHEMA = "kernels-benchmark/1"
HIGH_SPREAD = 0.2
"""Of the IQR, relative to the p50."""
HIGH_DRIFT = 0.1

Record = dict[str, Any]


class Recorder:
    """Made before anything runs, so that no digest sees state that a call leaves behind."""

    def __init__(self, request: Request) -> None:
        operation = request.operation
        definition, baseline = _digests(operation)
        self._request = request
        self._identity = {
            "run": uuid.uuid4().hex,
            "op": operation.name,
            "op_digest": definition,
            "impl": request.impl_name,
            "impl_digest": digest(request.impl),
            "tags": request.tags,
        }
        self._baseline = {"name": name_of(request.baseline), "digest": baseline}
        self._machine = {
            "torch": str(torch.__version__),
            **request.device.describe(),
            "py": platform.python_version(),
            "plat": platform.platform(),
            "cpu": cpu_name(),
            "threads": request.flags["threads"],
        }

    @property
    def machine(self) -> Mapping[str, Any]:
        return self._machine

    def record(self, outcome: Outcome, flags: Flags) -> Record:
        """`flags` are those under which the implementation ran."""
        error, timing = outcome.error, outcome.timing
        theirs = for_baseline(self._request.flags)
        changed = {name: value for name, value in flags.items() if value != theirs[name]}
        cautions = outcome.cautions + _flag_cautions(changed)
        cautions += _timing_cautions(timing) if timing else []
        record: Record = strict(
            {
                "schema": SCHEMA,
                "ts": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
                **self._identity,
                "wl": outcome.wl,
                "signature": outcome.signature,
                "env": self._machine | {"flags": flags, "compilers": used_compilers()},
                "protocol": self._protocol(timing) | {"changed_flags": changed},
                "status": outcome.status,
                "ok": error is None,
                "err": {"type": type(error).__name__, "msg": str(error)} if error else None,
                "absmax": outcome.corr.get("absmax"),
                "corr": outcome.corr | {"ok": error is None},
                "warnings": [caution.as_json() for caution in cautions],
                **self._times(timing),
                "compile_ms": None if error else outcome.compile_ms,
                "peak_bytes": outcome.peak_bytes,
                "flops": outcome.flops,
                "bytes": outcome.bytes,
                "profile": outcome.profile.events,
                "trace": outcome.profile.trace,
            }
        )
        return record

    def _protocol(self, timing: Timing | None) -> Record:
        always = {
            "version": PROTOCOL_VERSION,
            "floor": stats.FLOOR,
            "mutates_inputs": self._request.mutates_inputs,
        }
        if timing is None:
            return always
        return always | {
            "timer": timing.timer.name,
            "empty_timer_ms": timing.timer.empty_ms,
            "cold_cache": timing.timer.cold_cache,
            "launch_hidden": timing.timer.launch_hidden,
            "batch": timing.series[0].batch,
            "new_values": isinstance(timing.feed, NewValues),
            "stopped": timing.stopped,
        }

    def _times(self, timing: Timing | None) -> Record:
        times: Record = dict.fromkeys(("lat_ms", "wall_ms", "baseline", "speedup"))
        if timing is None:
            return times
        ours, *others = timing.series
        times |= _both_clocks(ours)
        for theirs in others:
            times["baseline"] = self._baseline | _both_clocks(theirs)
            raw = times["lat_ms"]["raw_times"], times["baseline"]["lat_ms"]["raw_times"]
            times["speedup"] = stats.speedup(*raw)
        return times


@lru_cache
def _digests(operation: Operation) -> tuple[str, str]:
    """Taken once, since caches that the definition fills would change them for a second call."""
    baseline = operation.reference if operation.baseline is None else operation.baseline
    return digest(operation.make_inputs, operation.reference, operation.tolerance), digest(baseline)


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


def _both_clocks(series: Series) -> Record:
    return {"lat_ms": _summary(series.lat, series), "wall_ms": _summary(series.wall, series)}


def _summary(times: list[float], series: Series) -> Record:
    raw = [float(f"{time:.7g}") for time in times]
    return stats.summarize(raw) | {
        "warmup": series.warmup,
        "dropped": series.dropped,
        "has_warnings": bool(_sample_cautions(raw)),
        "raw_times": raw,
    }


def _sample_cautions(times: list[float]) -> list[Caution]:
    if len(times) < stats.MIN_FOR_INTERVAL:
        message = (
            f"A 95% interval needs {stats.MIN_FOR_INTERVAL} samples, and this has {len(times)}."
        )
        return [Caution("few_samples", message)]
    cautions, summary = [], stats.summarize(times)
    if (spread := summary["iqr"] / summary["p50"]) > HIGH_SPREAD:
        cautions.append(Caution("high_spread", f"The IQR is {spread:.0%} of the p50."))
    if abs(drift := stats.drift(times)) > HIGH_DRIFT:
        cautions.append(Caution("drift", f"The time moved by {drift:+.0%} during sampling."))
    return cautions


def _timing_cautions(timing: Timing) -> list[Caution]:
    cautions = _sample_cautions(timing.series[0].lat)
    if dropped := sum(series.dropped for series in timing.series):
        message = f"Samples that the timer got wrong were dropped with their pairs: {dropped}."
        cautions.append(Caution("dropped_samples", message))
    return cautions


def _flag_cautions(changed: Flags) -> list[Caution]:
    listed = ", ".join(f"{name}={value}" for name, value in changed.items() if value is not None)
    message = f"The implementation ran with {listed}; the baseline did not."
    return [Caution("flags_changed", message)] if listed else []
