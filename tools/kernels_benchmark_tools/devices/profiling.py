"""Profiles a few calls, apart from the timing."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from ..frameworks.base import Arguments
from ..operation import Kernel
from ..traces import one_call
from .base import Device
from .kineto import profiler

TABLE_ROWS = 20
_NO_OPERATORS = "It calls none of torch's operators."


class NoProfile(Exception):
    """The profiler saw nothing, which does not mean that nothing ran."""


def profile(
    device: Device, name: str, call: Kernel, calls: Sequence[Arguments], trace: Path, folder: Path
) -> tuple[str, dict[str, Any]]:
    """A table to print, and a record's fields. `trace` is relative to `folder`."""
    session = _watch(device, name, call, calls)
    averages = session.key_averages()
    on_device = device.profiler_device is not None
    # A label gets a second row that spans its kernels, and would count their time again.
    events = [e for e in averages if not (e.is_user_annotation and _is_kernel(e))]
    # Without a tracing library, torch gives operators the time between two events, idle or not.
    saw_kernels = any(event.device_time_total for event in events if _is_kernel(event))
    if not events or (on_device and not saw_kernels):
        raise NoProfile("it recorded no work on the device")
    order = "self_device_time_total" if on_device else "cpu_time_total"
    events.sort(key=lambda event: -getattr(event, order))
    (folder / trace).parent.mkdir(exist_ok=True)
    one = _exported(session, name, folder / trace)
    # The label's own time is mostly the profiler's.
    averages[:] = [e for e in averages if not (e.is_user_annotation and e.key == name)]
    return averages.table(sort_by=order, row_limit=TABLE_ROWS) or _NO_OPERATORS, {
        "profile": [_event(event, on_device) for event in events],
        "trace": trace.as_posix() if (folder / trace).exists() else None,
        "call": one,
    }


def profile_briefly(device: Device, call: Kernel, calls: Sequence[Arguments]) -> object:
    """A record's `call` alone. A table takes longer than the calls."""
    with tempfile.TemporaryDirectory() as folder:
        return _exported(_watch(device, "baseline", call, calls), "baseline", Path(folder, "trace"))


def _watch(device: Device, name: str, call: Kernel, calls: Sequence[Arguments]) -> Any:
    device.synchronize()
    with profiler(device.profiler_device) as session:
        for args in calls:
            with torch.profiler.record_function(name):
                call(*args)
            device.synchronize()
    return session


def _exported(session: Any, name: str, path: Path) -> dict[str, Any] | None:
    session.export_chrome_trace(str(path))
    # Kineto does not escape every name that it writes, and only logs a failure to write.
    with suppress(OSError, ValueError):
        return one_call(json.loads(path.read_bytes(), strict=False), name)
    return None


def _is_kernel(event: Any) -> bool:
    return bool(event.device_type.name != "CPU")


def _event(event: Any, on_device: bool) -> dict[str, Any]:
    return {
        "name": event.key,
        "kernel": _is_kernel(event),
        "calls": event.count,
        "self_cpu_us": round(event.self_cpu_time_total, 3),
        "cpu_us": round(event.cpu_time_total, 3),
        "self_device_us": round(event.self_device_time_total, 3) if on_device else None,
        "device_us": round(event.device_time_total, 3) if on_device else None,
    }
