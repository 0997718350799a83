"""Another tool's report, which a cell has written, as that cell's records."""

import dataclasses
from pathlib import Path
from types import ModuleType

from site_builder import limits
from site_builder.formats.importers import (
    google_benchmark,
    liger,
    nvbench,
    pytest_benchmark,
    triton,
)
from site_builder.formats.importers.foreign_file import TABLE_SUFFIXES, parse_foreign_file
from site_builder.store.record_fields import Object

_JSON_READERS = (google_benchmark, pytest_benchmark, nvbench)


def records_in(path: Path, name: str, cell: str) -> list[Object]:
    """Empty for any other file. Raises `SourceError` for a report that is malformed."""
    is_table = path.suffix.lower() in TABLE_SUFFIXES
    is_json = path.suffix.lower() == ".json"
    if not (is_table or is_json) or path.stat().st_size > limits.RECORD_FILE_BYTES:
        return []
    data = path.read_bytes()
    readers: list[ModuleType] = []
    # A report that was cut short can be known only by its words.
    if is_json and b'"benchmarks"' in data:
        readers = [each for each in _JSON_READERS if each.MARK in data]
    elif is_table and liger.MARK in data:
        readers = [liger]
    elif is_table and triton.saved_in(path.parent):
        readers = [triton]
    if not readers:
        return []
    file = dataclasses.replace(parse_foreign_file(data, Path(name)), cell=cell)
    for reader in readers:
        if file.entries and reader.recognises(file.entries[0]):
            return [each.record.original() for each in reader.read(file)]
    return []
