"""The report that the harness writes when it compiles native code."""

from pathlib import Path
from typing import Literal

import msgspec

from site_builder import limits
from site_builder.model.record import CallStep

BUILD_SUFFIX = ".build.json"


class NativeBuild(msgspec.Struct, frozen=True, kw_only=True):
    schema: Literal["kernels-benchmark-build/1"]
    name: str
    ok: bool
    cached: bool = False
    seconds: float | None = None
    compilers: dict[str, str] = {}
    """The version line of each command."""
    flags: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    """From the cell's working directory."""
    log: str = ""
    kernels: tuple[CallStep, ...] = ()


def read_native_build(path: Path) -> NativeBuild | None:
    """The report, or None for any other file, which is then an ordinary artifact."""
    try:
        if not path.name.endswith(BUILD_SUFFIX) or path.stat().st_size > limits.RECORD_FILE_BYTES:
            return None
        return msgspec.json.decode(path.read_bytes(), type=NativeBuild)
    except (OSError, ValueError, RecursionError):
        return None
