"""Another tool's report, which a cell has written, as that cell's records."""

import dataclasses
from pathlib import Path

from site_builder import limits
from site_builder.formats.importers import google_benchmark, liger, nvbench, pytest_benchmark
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
    if is_json and b'"benchmarks"' not in data:
        return []
    # A report that was cut short can be known only by its words.
    readers = [each for each in ((liger,) if is_table else _JSON_READERS) if each.MARK in data]
    if not readers:
        return []
    file = parse_foreign_file(data, Path(name))
    for reader in readers:
        if file.entries and reader.recognises(file.entries[0]):
            own = dataclasses.replace(file, cell=cell)
            return [each.record.original() for each in reader.read(own)]
    return []
