"""A manifest's digest, and the forms that KernelIndex makes canonical before it takes one."""

import copy
import re
from decimal import Decimal
from typing import Any

from site_builder.store.record_fields import Object
from site_builder.support.digests import digest_bytes

API_VERSION = "kernelindex.dev/v1alpha1"
# A run must have a date, so this one stands for none.
NO_DATE = "1970-01-01T00:00:00.000Z"
RUN_LABEL = "site_builder_run"

_DURATION = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?)\s?(ns|us|µs|ms|s)")
_POWERS = {"ns": 0, "us": 3, "µs": 3, "ms": 6, "s": 9}
_SETS = ("hardwareArchitectures", "productsTested", "axes", "dtypes", "layouts")


def digest(manifest: Object) -> str:
    """Raises ValueError if the manifest has no canonical form."""
    import rfc8785  # A remote worker imports this module, and lacks the package.

    body = {key: manifest[key] for key in ("apiVersion", "kind")}
    return digest_bytes(rfc8785.dumps(body | {"spec": _canonical(manifest["spec"])}))


def nanoseconds(duration: int | str) -> int:
    """A count of nanoseconds, or text such as `8.12 us`."""
    if isinstance(duration, int):
        return duration
    parts = _DURATION.fullmatch(duration)
    count = Decimal(parts[1]).scaleb(_POWERS[parts[2]]) if parts else None
    if count is None or count != count.to_integral_value():
        raise ValueError(f"{duration!r} is not a whole number of nanoseconds")
    return int(count)


def _canonical(spec: Object) -> Object:
    spec = copy.deepcopy(spec)
    measurement, timing, support = map(spec.get, ("measurement", "timing", "support"))
    if isinstance(measurement, dict) and "warmupDuration" in measurement:
        measurement["warmupDuration"] = _durations(measurement["warmupDuration"])
    latency = timing.get("latencyNs") if isinstance(timing, dict) else None
    if isinstance(latency, dict):
        latency |= {key: _durations(value) for key, value in latency.items()}
    if isinstance(support, dict):
        support |= {key: _sorted_set(support[key]) for key in _SETS if key in support}
    return spec


def _durations(value: Any) -> Any:
    if isinstance(value, list):
        return [_durations(item) for item in value]
    return nanoseconds(value) if isinstance(value, str) else value


def _sorted_set(items: Any) -> Any:
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return items
    # JavaScript orders text by UTF-16 code units.
    return sorted(set(items), key=lambda item: item.encode("utf-16-be"))
