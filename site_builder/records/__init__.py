"""Benchmark records and native build reports, as cells write them. Every build imports this."""

from site_builder.records.native import BUILD_SUFFIX, NativeBuild, read_native_build
from site_builder.records.reader import read_records, read_run_records
from site_builder.records.record import RECORD_SCHEMA, Record, Timing, Workload

__all__ = [
    "BUILD_SUFFIX",
    "RECORD_SCHEMA",
    "NativeBuild",
    "Record",
    "Timing",
    "Workload",
    "read_native_build",
    "read_records",
    "read_run_records",
]
