"""Every stated limit. Each is far above real use, and past it comes a clear refusal."""

MB = 1 << 20

SOURCE_BYTES = 2 * MB
LOCK_BYTES = 32 * MB
JUPYTER_BYTES = 256 * MB
FOLDER_DEPTH = 32
STREAM_BYTES = 256 * MB
STREAM_END_BYTES = MB
"""What is kept from each end of a stream that was over its limit."""
INPUT_FILES = 20_000
INPUT_BYTES = 4096 * MB
ARTIFACT_FILES = 10_000
ARTIFACT_BYTES = 4096 * MB
RECORD_FILE_BYTES = 256 * MB
RUN_FILES = 2 * ARTIFACT_FILES + 100
RUN_BYTES = ARTIFACT_BYTES + RECORD_FILE_BYTES + 3 * STREAM_BYTES
"""Beside its artifacts, a run has the records made from them, two streams and a few texts."""
IMPORTED_ENTRIES = 500_000
MATCH_BYTES = 256 * MB
MATCH_LAUNCHES = 100
MATCH_CONTENDERS = 500
MATCH_WORKLOADS = 2_000


def megabytes(size: int) -> str:
    return f"{size / MB:,.0f} MB"
