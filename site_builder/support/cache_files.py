"""Files in the cache. One that is damaged, or that another version wrote, counts as absent."""

import contextlib
import zlib
from pathlib import Path
from typing import TypeVar

import msgspec

from site_builder.support.files import write_atomically

T = TypeVar("T")


def read_cached(path: Path, kind: type[T]) -> T | None:
    try:
        data = memoryview(path.read_bytes())
        checksum, content = data[:4], data[4:]
        return msgspec.msgpack.decode(content, type=kind) if checksum == _crc(content) else None
    except (OSError, ValueError):
        return None


def write_cached(path: Path, value: object) -> None:
    """The file may hold sources as they were written, so nobody else may read it."""
    content = msgspec.msgpack.encode(value)
    data = _crc(content) + content
    with contextlib.suppress(OSError):
        if not path.is_file() or path.read_bytes() != data:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(path, data)


def _crc(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4, "big")
