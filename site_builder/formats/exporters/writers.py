"""The writer of each format that `export` offers."""

from collections.abc import Callable, Sequence

from site_builder.formats.exporters import jsonl, spreadsheet
from site_builder.formats.exporters.kernelindex import bundle
from site_builder.formats.exporters.selection import ExportedRecord

WRITERS: dict[str, Callable[[Sequence[ExportedRecord]], bytes]] = {
    "kernelindex": bundle.write,
    "jsonl": jsonl.write,
    "csv": spreadsheet.write,
}
