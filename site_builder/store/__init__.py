"""Keeping runs on disk, and reading them back."""

from site_builder.store.run_file import decode_run, encode_run, new_run_id, timestamp
from site_builder.store.runs import Store, describe_file, write_content

__all__ = [
    "Store",
    "decode_run",
    "describe_file",
    "encode_run",
    "new_run_id",
    "timestamp",
    "write_content",
]
