"""One reader for the harness's records, kernels-benchmarks' and hand-written ones."""

import codecs
import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from site_builder import limits
from site_builder.errors import Diagnostic
from site_builder.model.record import RECORD_SCHEMA, Record
from site_builder.model.run import Run
from site_builder.store import Store
from site_builder.store.record_fields import BadRecordError, parse_record

_OURS = re.compile(rb'"schema"\s*:\s*"kernels-benchmark/')
_MOST_PROBLEMS = 20
_MOST_DEPTH = 32
_REMEDY = "Write one JSON object a line, with `impl`, `wl.name`, `ok` and `lat_ms.p50`."


def read_records(path: Path, shown: str) -> tuple[list[Record], list[Diagnostic]]:
    """The good lines, and a problem for each bad one. Neither, if the file is of another kind.

    A problem is an error where a record was lost, and a warning where only a field was.
    """
    try:
        if path.stat().st_size > limits.RECORD_FILE_BYTES:
            return [], _too_large(path, shown)
        data = _utf8(path.read_bytes())
    except OSError as error:
        remedy = "Check that it exists and that you may read it."
        return [], [Diagnostic(shown, f"It cannot be read: {error.strerror}.", remedy)]
    if not _resembles_record(data):
        return [], []
    return _read_lines(data.splitlines(), path.stem, shown)


def read_run_records(store: Store, run: Run) -> list[Record]:
    """The records of a stored run. Its bad lines were reported when it was stored."""
    return [r for name in run.results for r in read_records(store.path(run, name), name)[0]]


def _too_large(path: Path, shown: str) -> list[Diagnostic]:
    with path.open("rb") as file:
        if not _resembles_record(_utf8(file.read(limits.MB))):
            return []
    message = f"It is over the limit of {limits.megabytes(limits.RECORD_FILE_BYTES)} for records."
    return [Diagnostic(shown, message, "Split it, or keep fewer samples.")]


def _utf8(data: bytes) -> bytes:
    encoding = json.detect_encoding(data)
    return data if encoding.startswith("utf-8") else data.decode(encoding, "replace").encode()


def _resembles_record(data: bytes) -> bool:
    return (b'"impl"' in data and (b'"wl"' in data or b'"lat_ms"' in data)) or bool(
        _OURS.search(data)
    )


def _read_lines(
    lines: Iterable[bytes], op: str, shown: str
) -> tuple[list[Record], list[Diagnostic]]:
    records: list[Record] = []
    problems: list[Diagnostic] = []
    meant, unlisted = False, 0
    for number, line in _numbered(lines):
        data: object = None
        try:
            data, strict = _decode(line)
            record, unusable = parse_record(_checked(data), strict, number, op)
        except BadRecordError as error:
            meant = meant or _meant_as_record(data, line)
            remedy = error.args[1] if len(error.args) > 1 else _REMEDY
            found = [Diagnostic(shown, f"This line was not read: {error.args[0]}.", remedy, number)]
        else:
            records.append(record)
            found = [_left_out(unusable, shown, number)] if unusable else []
        if len(problems) < _MOST_PROBLEMS:
            problems += found
        else:
            unlisted += sum(problem.error for problem in found)
    if unlisted:
        problems.append(Diagnostic(shown, f"{unlisted:,} more lines were not read."))
    return records, problems if records or meant else []


def _numbered(lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(lines, 1):
        # Files that were joined keep a byte-order mark at the start of each.
        if bare := line.removeprefix(codecs.BOM_UTF8).strip(b" \t\f\v\x1a"):
            yield number, bare


def _decode(line: bytes) -> tuple[object, bytes]:
    """The value and its strict JSON, in which Python's bare `NaN` and `Infinity` are null."""
    try:
        try:
            return msgspec.json.decode(line), line
        except msgspec.DecodeError:
            loose = json.loads(line.decode(), parse_constant=_finite, parse_float=_finite)
            strict = msgspec.json.encode(loose)
            return msgspec.json.decode(strict), strict
    except UnicodeError:
        raise BadRecordError("it is not valid UTF-8", "Save the file as UTF-8.") from None
    except (ValueError, RecursionError):
        raise BadRecordError("it is cut short, or is not JSON") from None


def _finite(text: str) -> float | None:
    return float(text) if math.isfinite(float(text)) else None


def _checked(data: object) -> dict[str, object]:
    if not isinstance(data, dict):
        raise BadRecordError("it is not an object")
    schema = data.get("schema")
    if (
        isinstance(schema, str)
        and schema.startswith("kernels-benchmark/")
        and schema != RECORD_SCHEMA
    ):
        message = f"its schema is `{schema}`, and this version reads `{RECORD_SCHEMA}`"
        raise BadRecordError(message, "Upgrade site-builder.")
    if _too_deep(data, _MOST_DEPTH):
        raise BadRecordError(f"it is nested more than {_MOST_DEPTH} deep", "Flatten it.")
    return data


def _too_deep(value: dict[str, object] | list[object], allowed: int) -> bool:
    children = value.values() if isinstance(value, dict) else value
    return allowed == 0 or any(
        _too_deep(child, allowed - 1) for child in children if isinstance(child, (dict, list))
    )


def _meant_as_record(data: object, line: bytes) -> bool:
    """Whether a bad line shows that its file is one of records, though none of them is good."""
    if isinstance(data, dict):
        return ("impl" in data and ("wl" in data or "lat_ms" in data)) or bool(_OURS.search(line))
    return _resembles_record(line) or line.startswith(b'"impl"')


def _left_out(fields: list[str], shown: str, number: int) -> Diagnostic:
    names = ", ".join(f"`{field}`" for field in fields)
    message = f"Left out, as of the wrong type: {names}."
    return Diagnostic(shown, message, "Correct or remove it.", number, error=False)
