"""The fields of records: making them, and those that keep a source through export and import."""

import msgspec

from site_builder.model.machine import Machine
from site_builder.model.run import Origin, RunId
from site_builder.store.record_fields import Object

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


def given(**fields: object) -> Object:
    """Only the fields that have a value."""
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}
