"""A run's `run.json`: its id, its start time, and its bytes."""

import functools
import os
from datetime import UTC, datetime

import msgspec

from site_builder.errors import SourceError
from site_builder.model.job import Job
from site_builder.model.run import RUN_FILE, RUN_FORMAT, Run
from site_builder.support.digests import hex_of
from site_builder.support.files import is_safe_name

PASSED_OVER = "The run was passed over. Restore the folder, or delete it."


class _Versioned(msgspec.Struct):
    format: int


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def new_run_id(moment: datetime, digest: str = "") -> str:
    """A random id, or with `digest` the same id each time."""
    suffix = hex_of(digest)[:12] or os.urandom(6).hex()
    return f"{moment.astimezone(UTC):%Y%m%dT%H%M%SZ}-{suffix}"


def check_format(data: bytes, newest: int, noun: str, shown: str, fate: str = "") -> None:
    """Before the rest is read, so that a newer file is not taken for a damaged one."""
    version = msgspec.json.decode(data, type=_Versioned).format
    if version > newest:
        message = f"The {noun} has format {version}; this version reads up to {newest}."
        raise SourceError(shown, message, f"{fate}Upgrade site-builder.")


def encode_run(run: Run) -> bytes:
    return msgspec.json.format(msgspec.json.encode(run), indent=1) + b"\n"


def decode_run(data: bytes, shown: str) -> Run:
    """Read a `run.json` from anywhere, refusing a newer format and names that lead out."""
    try:
        fields = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
        job = fields.pop("job", b"null")
        rest = msgspec.json.encode(fields)
        check_format(rest, RUN_FORMAT, "run", shown, "It was passed over. ")
        run = msgspec.structs.replace(msgspec.json.decode(rest, type=Run), job=_job(bytes(job)))
        datetime.fromisoformat(run.started)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise SourceError(shown, f"{RUN_FILE} is damaged: {error}.", PASSED_OVER) from None
    for name in (run.page, run.cell, *run.files):
        if not is_safe_name(name):
            raise SourceError(shown, f"The name `{name}` leads outside the run.", PASSED_OVER)
    if RUN_FILE in run.files or not set(run.results) <= set(run.files):
        raise SourceError(shown, f"{RUN_FILE} lists the wrong files.", PASSED_OVER)
    return run


@functools.lru_cache(maxsize=256)
def _job(data: bytes) -> Job | None:
    """It is most of the file, and every night's run of a cell has the same."""
    job: Job | None = msgspec.json.decode(data, type=Job | None)
    return job
