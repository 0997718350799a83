"""What a record keeps of its source through exports and imports."""

import msgspec

from site_builder.model.machine import Machine
from site_builder.model.run import Origin, RunId

EXPORTED_FROM = "exported_from"
"""The key of a record that holds its `ExportSource`."""
MANIFESTS = "artifacts/kernelindex.json"
"""The file of an imported run that holds the KernelIndex manifests of each of its records."""


class ExportSource(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The run that first exported a record. It stays with the record through later imports."""

    run: RunId
    page: str
    cell: str
    title: str = ""
    started: str = ""
    machine: Machine = Machine()
    origin: Origin | None = None
