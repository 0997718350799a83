"""From a JSON object to a `Record`, whether a cell wrote it or an importer made it.

A fault in a required field refuses the record. A fault in any other costs only that field, so
that a stray type in a hand-written line can never hide a wrong result.
"""

import functools
from typing import Any, TypeVar

import msgspec

from site_builder.model.record import (
    PASSES,
    RECORD_SCHEMA,
    Baseline,
    BenchmarkWarning,
    Check,
    Environment,
    Record,
    RecordedError,
    Speedup,
    Statistic,
    Status,
    Timing,
    Workload,
)
from site_builder.support.nesting import too_deep

T = TypeVar("T", bound=msgspec.Struct)
Object = dict[str, Any]

TIMED_FIELDS = ("lat_ms", "wall_ms", "baseline", "speedup", "compile_ms")
"""Only a record that passed has them."""

# From a thousandth of a nanosecond to a century, so that no ratio of two times can overflow.
_LEAST, _MOST = 1e-9, 3e12
_STATISTICS: dict[str, Statistic] = {"p50": "p50", "mean": "mean", "min": "min", "value": "time"}
_TIMES = ("p10", "p50", "p90", "mean", "min", "max")
_MOST_DEPTH = 32
_TIMERS = ("lat_ms", "wall_ms")
_WORKLOAD_KEYS = ("name", "dtype", "device", "seed")


class BadRecordError(Exception):
    """A record is unusable. Without a `remedy`, the caller gives its usual one."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy


def is_record(data: object) -> bool:
    """Whether a value is meant as a record, sound or not."""
    return isinstance(data, dict) and "impl" in data and ("wl" in data or "lat_ms" in data)


def parse_record(data: object, json: bytes, line: int, op: str) -> tuple[Record, list[str]]:
    """The record, and the optional fields that were left out as unusable."""
    if not isinstance(data, dict):
        raise BadRecordError("it is not an object")
    schema = data.get("schema")
    is_ours = isinstance(schema, str) and schema.startswith("kernels-benchmark/")
    if is_ours and schema != RECORD_SCHEMA:
        cause = f"its schema is `{schema}`, and this version reads `{RECORD_SCHEMA}`"
        raise BadRecordError(cause, "Upgrade site-builder.")
    if too_deep(data, _MOST_DEPTH):
        raise BadRecordError(f"it is nested more than {_MOST_DEPTH} deep", "Flatten it.")
    parser = _RecordParser()
    return parser.record(data, json, line, op), parser.unusable


class _RecordParser:
    def __init__(self) -> None:
        self.unusable: list[str] = []

    def record(self, data: Object, json: bytes, line: int, op: str) -> Record:
        if not isinstance(data.get("ok"), bool):
            raise BadRecordError("`ok` must be true or false")
        if data.get("pass") not in (None, *PASSES):
            # Left out, it would show a backward time as a forward one.
            raise BadRecordError("`pass` is unknown", "Use `forward`, `backward` or `full`.")
        corr = self.struct(data.get("corr"), Check, "corr") or Check()
        err = self.failure(data.get("err"))
        status = _status(data, err)
        timed = self.timed(data) if status == "passed" else {}
        if status == "passed" and not timed["lat_ms"]:
            status, timed = "error", {}
            err = RecordedError("NoTiming", "`lat_ms.p50` is missing, or is not a time above zero.")
        fields = dict.fromkeys(TIMED_FIELDS)
        fields |= timed | {
            "op": data["op"] if _is_name(data.get("op")) else op,
            "impl": _name(data.get("impl"), "impl"),
            "wl": self.workload(data.get("wl")),
            "status": status,
            "line": line,
            "json": json,
            "env": self.struct(data.get("env"), Environment, "env"),
            "err": err,
            "corr": corr,
            "absmax": corr.absmax if data.get("absmax") is None else data["absmax"],
            "warnings": _warnings(data.get("warnings")),
        }
        return self.build(data | fields, Record, "")

    def workload(self, data: object) -> Workload:
        if not isinstance(data, dict):
            raise BadRecordError("`wl` must be an object with a `name`")
        axes = {key: value for key, value in data.items() if key not in _WORKLOAD_KEYS}
        name = _name(data.get("name"), "wl.name")
        return self.build(data | {"name": name, "axes": axes}, Workload, "wl.")

    def failure(self, data: object) -> RecordedError | None:
        if not data:
            return None
        if isinstance(data, dict) and ("type" in data or "msg" in data):
            return self.build(data, RecordedError, "err.")
        return RecordedError(msg=str(data))

    def timed(self, data: Object) -> Object:
        baseline = data.get("baseline")
        if isinstance(baseline, dict):
            times = {k: self.timing(baseline.get(k), f"baseline.{k}") for k in _TIMERS}
            baseline = self.build(baseline | times, Baseline, "baseline.")
        return {
            "lat_ms": self.timing(data.get("lat_ms"), "lat_ms"),
            "wall_ms": self.timing(data.get("wall_ms"), "wall_ms"),
            "baseline": baseline,
            "speedup": self.speedup(data.get("speedup")),
            "compile_ms": data["compile_ms"] if _is_time(data.get("compile_ms")) else None,
        }

    def timing(self, data: object, place: str) -> Timing | None:
        if not isinstance(data, dict):
            return None
        key = next((key for key in _STATISTICS if data.get(key) is not None), "p50")
        value = data.get(key)
        if not _is_time(value):
            return None
        sound = {name: data[name] if _is_time(data.get(name)) else None for name in _TIMES}
        if isinstance(samples := data.get("raw_times"), list):
            sound["raw_times"] = [sample for sample in samples if _is_time(sample)]
        sound |= {"value": value, "statistic": _STATISTICS[key], "ci95": _interval(data, key)}
        return self.build(data | sound, Timing, f"{place}.")

    def speedup(self, data: object) -> Speedup | None:
        if not isinstance(data, dict) or not _is_time(data.get("value")):
            return None
        return self.build(data | {"ci95": _interval(data, "value")}, Speedup, "speedup.")

    def struct(self, data: object, kind: type[T], place: str) -> T | None:
        if isinstance(data, dict):
            return self.build(data, kind, f"{place}.")
        if data is not None:
            self.unusable.append(place)
        return None

    def build(self, data: Object, kind: type[T], prefix: str) -> T:
        fields = _fields(kind)
        given = {key: value for key, value in data.items() if value is not None and key in fields}
        try:
            return msgspec.convert(given, kind)
        except msgspec.ValidationError:
            values = {}
        for key, value in given.items():
            try:
                field = fields[key]
                values[field.name] = msgspec.convert(_respelled(value, field.type), field.type)
            except msgspec.ValidationError:
                self.unusable.append(prefix + key)
        return kind(**values)


@functools.cache
def _fields(kind: type[msgspec.Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(kind)}


def _respelled(value: object, wanted: object) -> object:
    """A version written as a number, or a count written as `5.0`."""
    if wanted is str and isinstance(value, int | float):
        return str(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _status(data: Object, err: RecordedError | None) -> Status:
    """Any sign of failure outweighs a claim to have passed."""
    declared = data.get("status")
    if declared == "wrong":
        return "wrong"
    if declared == "skipped":
        return "skipped"
    if declared == "error" or err:
        return "error"
    corr = data.get("corr")
    check_failed = isinstance(corr, dict) and corr.get("ok") in (False, "false", "False")
    return "passed" if data["ok"] and not check_failed else "wrong"


def _is_time(value: Any) -> bool:
    return type(value) in (float, int) and bool(_LEAST <= value <= _MOST)


def _is_name(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _name(value: object, place: str) -> str:
    if _is_name(value) or type(value) is int:
        return str(value)
    raise BadRecordError(f"`{place}` must be a name")


def _interval(data: Object, key: str) -> tuple[float, float] | None:
    """`ci95`, if it is an interval around the figure that it is said to cover."""
    ends = data.get("ci95")
    if not isinstance(ends, list) or len(ends) != 2 or not all(map(_is_time, ends)):
        return None
    low, high = ends
    return (low, high) if low <= data[key] <= high else None


def _warnings(data: object) -> object:
    if not isinstance(data, list):
        return data
    return [BenchmarkWarning(message=item) if isinstance(item, str) else item for item in data]
