"""Which reader a file is for, whether it is imported or a cell has written it."""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from site_builder import limits
from site_builder.formats.importers import (
    flashinfer,
    google_benchmark,
    jsonl,
    kernelbench,
    kernelindex,
    kernels_cli,
    liger,
    nvbench,
    pytest_benchmark,
    triton,
)
from site_builder.formats.importers.foreign_file import TABLE_SUFFIXES, FileEntry, parse_file
from site_builder.store.record_fields import Object

_JSON_REPORTS = (google_benchmark, pytest_benchmark, nvbench)
READERS = (jsonl, kernelbench, kernels_cli, flashinfer, kernelindex, *_JSON_REPORTS, liger, triton)
"""Each has a `NAME`, `recognises(entry)`, and `read(file)`, which yields `ImportedRecord`s.
KernelIndex's also takes the manifests of the other files."""


def reader_of(entries: Sequence[FileEntry], readers: Sequence[ModuleType]) -> ModuleType | None:
    """The first entry that any of them recognises decides."""
    return next((each for entry in entries for each in readers if each.recognises(entry)), None)


def records_in(path: Path, name: str, cell: str) -> list[Object]:
    """Of a cell's report; empty for any other file. Raises `SourceError` for a malformed one."""
    suffix = path.suffix.lower()
    if suffix not in (".json", *TABLE_SUFFIXES) or path.stat().st_size > limits.RECORD_FILE_BYTES:
        return []
    data = path.read_bytes()
    # A report that was cut short can be known only by its words.
    if suffix == ".json":
        readers = [each for each in _JSON_REPORTS if each.MARK in data and b'"benchmarks"' in data]
    elif liger.MARK in data:
        readers = [liger]
    else:
        readers = [triton] if triton.saved_in(path.parent) else []
    if not readers:
        return []
    file = parse_file(data, Path(name), cell)
    reader = reader_of(file.entries[:1], readers)
    return [each.record.original() for each in reader.read(file)] if reader else []
