"""A file of records, one a line. A bad line does not keep the others from being read."""

import codecs
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from site_builder import limits
from site_builder.errors import Diagnostic
from site_builder.model.record import Record, Subject, subjects_of
from site_builder.model.run import Run
from site_builder.store import Store
from site_builder.store.record_fields import BadRecordError, is_record, parse_record
from site_builder.support.text import as_text

_OURS = re.compile(rb'"schema"\s*:\s*"kernels-benchmark/')
_MOST_PROBLEMS = 20
_REMEDY = "Write one JSON object a line, with `impl`, `wl.name`, `ok` and `lat_ms.p50`."


def read_records(path: Path, shown: str) -> tuple[list[Record], list[Diagnostic]]:
    """The good lines, and a problem for each bad one. Neither, if the file is of another kind.

    A problem is an error where a record was lost, and a warning where only a field was.
    """
    try:
        if path.stat().st_size > limits.RECORD_FILE_BYTES:
            return [], _too_large(path, shown)
        data = _as_utf8(path.read_bytes())
    except OSError as error:
        remedy = "Check that it exists and that you may read it."
        return [], [Diagnostic(shown, f"It cannot be read: {error.strerror}.", remedy)]
    if not _resembles_record(data):
        return [], []
    return _read_lines(data.splitlines(), path.stem, shown)


def read_run_records(store: Store, run: Run) -> list[Record]:
    """The records of a stored run. Its bad lines were reported when it was stored."""
    records = []
    for name in run.results:
        found, _ = read_records(store.path(run, name), name)
        records += found
    return records


def read_subjects(
    store: Store, run: Run, records: Mapping[str, list[Record]] = {}
) -> list[Subject]:
    """The index keeps them. `records`, by run id, spares a second reading of those that it has."""
    indexed = store.index.runs.get(run.id)
    if indexed and indexed.subjects is not None:
        return indexed.subjects
    subjects = subjects_of(records.get(run.id) or read_run_records(store, run))
    if indexed:
        indexed.subjects = subjects
    return subjects


def _as_utf8(data: bytes) -> bytes:
    """What cannot be decoded stays invalid, so that only its own line is lost."""
    return as_text(data, "invalid").encode(errors="surrogateescape")


def _as_invalid_byte(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "\udcff", error.end


codecs.register_error("invalid", _as_invalid_byte)


def _too_large(path: Path, shown: str) -> list[Diagnostic]:
    with path.open("rb") as file:
        if not _resembles_record(_as_utf8(file.read(limits.MB))):
            return []
    message = f"It is over the limit of {limits.megabytes(limits.RECORD_FILE_BYTES)} for records."
    return [Diagnostic(shown, message, "Split it, or keep fewer samples.")]


def _resembles_record(data: bytes) -> bool:
    has_keys = b'"impl"' in data and any(key in data for key in (b'"wl"', b'"lat_ms"', b'"ok"'))
    return has_keys or bool(_OURS.search(data))


def _read_lines(
    lines: Iterable[bytes], op: str, shown: str
) -> tuple[list[Record], list[Diagnostic]]:
    records: list[Record] = []
    problems: list[Diagnostic] = []
    meant, lost, unlisted = False, False, 0
    for number, padded in enumerate(lines, 1):
        # Files that were joined keep a byte-order mark at the start of each.
        if not (line := padded.removeprefix(codecs.BOM_UTF8).strip(b" \t\f\v\x1a")):
            continue
        data: object = None
        try:
            data, strict = _decode(line)
            record, unusable = parse_record(data, strict, number, op)
        except BadRecordError as error:
            meant = meant or _meant_as_record(data, line)
            message = f"This line was not read: {error.cause}."
            found = [Diagnostic(shown, message, error.remedy or _REMEDY, number)]
        else:
            records.append(record)
            found = [_left_out(unusable, shown, number)] if unusable else []
        is_first_loss = not lost and any(problem.error for problem in found)
        lost = lost or is_first_loss
        if len(problems) < _MOST_PROBLEMS or is_first_loss:
            problems += found
        else:
            unlisted += sum(problem.error for problem in found)
    if unlisted:
        problems.append(Diagnostic(shown, f"{unlisted:,} more lines were not read."))
    if not records and not meant:
        return [], []
    return records, problems


def _decode(line: bytes) -> tuple[object, bytes]:
    """The value and its strict JSON, in which Python's bare `NaN` and `Infinity` are null."""
    try:
        try:
            return msgspec.json.decode(line), line
        except msgspec.DecodeError:
            strict = msgspec.json.encode(json.loads(line.decode()))
            return msgspec.json.decode(strict), strict
    except UnicodeError:
        raise BadRecordError("it is not valid UTF-8", "Save the file as UTF-8.") from None
    except (ValueError, RecursionError):
        raise BadRecordError("it is cut short, or is not JSON") from None


def _meant_as_record(data: object, line: bytes) -> bool:
    """Whether a bad line shows that its file is one of records, though none of them is good."""
    if isinstance(data, dict):
        reports_failure = "impl" in data and not data.get("ok", True)
        return is_record(data) or reports_failure or bool(_OURS.search(line))
    return _resembles_record(line) or line.startswith(b'"impl"')


def _left_out(fields: list[str], shown: str, number: int) -> Diagnostic:
    names = ", ".join(f"`{field}`" for field in fields)
    message = f"Left out, as of the wrong type: {names}."
    return Diagnostic(shown, message, "Correct or remove it.", number, error=False)
