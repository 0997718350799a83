"""The formats in which results leave."""

from collections.abc import Callable, Sequence

from site_builder.formats import jsonl, kernelindex
from site_builder.formats.exporters import spreadsheet
from site_builder.formats.results import Result

WRITERS: dict[str, Callable[[Sequence[Result]], bytes]] = {
    "kernelindex": kernelindex.write,
    "jsonl": jsonl.write,
    "csv": spreadsheet.write,
}
