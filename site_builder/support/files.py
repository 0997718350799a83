"""Small file operations that every layer needs done the same way."""

import contextlib
import os
import time
import zlib
from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

import msgspec

from site_builder.errors import SourceError

_MARKS = attrgetter("st_size", "st_ctime_ns", "st_ino")
_SETTLED_NS = 2_000_000_000

T = TypeVar("T")


def signature(paths: Iterable[str]) -> int:
    """A number that changes whenever one of the files is written."""
    return hash(tuple(map(_MARKS, map(os.stat, paths))))


def is_recent(status: os.stat_result) -> bool:
    """A file can change twice within one tick of its clock, so a recent time proves nothing."""
    return time.time_ns() - status.st_ctime_ns < _SETTLED_NS


def changed_at(path: str | Path) -> int:
    """Zero if there is no such file."""
    try:
        return os.stat(path).st_ctime_ns  # noqa: PTH116
    except OSError:
        return 0


def is_safe_name(name: str) -> bool:
    """Whether a relative POSIX name stays inside whatever folder it is joined to."""
    parts = name.split("/")
    return "\0" not in name and {"", ".", ".."}.isdisjoint(parts)


def below(folder: Path, name: str) -> Path:
    """Join a name that may have come from elsewhere, refusing one that leads out."""
    if not is_safe_name(name):
        raise SourceError(name, "This name leads outside its folder.", "It was refused.")
    return folder / name


def write_atomically(path: Path, data: bytes | bytearray) -> None:
    """A reader, or the build after a crash, sees the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def rename_durably(source: Path, target: Path) -> None:
    """Of a file or a folder. After a power cut, `target` is whole or absent."""
    for path in (*source.rglob("*"), source):
        _flush(path)
    source.replace(target)
    # The target's folder may be new too.
    for folder in target.parents[:2]:
        _flush(folder)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def bundled(name: str) -> Path:
    """Our `templates` or `harness` folder: inside the package when installed, else beside it."""
    package = Path(__file__).parents[1]
    installed = package / f"_{name}"
    if installed.is_dir():
        return installed
    return package.parent / ("tools" if name == "harness" else name)


def harness_package() -> Path:
    """The harness that came with this builder."""
    beside = Path(__file__).parents[2] / "kernels_benchmark_tools"
    in_checkout = bundled("harness") / beside.name
    return in_checkout if in_checkout.is_dir() else beside


def read_cached(path: Path, kind: type[T]) -> T | None:
    """A file of the cache that is damaged, or that another version wrote, counts as absent."""
    try:
        data = memoryview(path.read_bytes())
        checksum, content = data[:4], data[4:]
        return msgspec.msgpack.decode(content, type=kind) if checksum == _crc(content) else None
    except (OSError, ValueError):
        return None


def write_cached(path: Path, value: object) -> None:
    """The file may hold sources as they were written, so nobody else may read it."""
    # A long history's is tens of megabytes, so no copy of it is made.
    data = bytearray(4)
    msgspec.msgpack.Encoder().encode_into(value, data, 4)
    data[:4] = _crc(memoryview(data)[4:])
    with contextlib.suppress(OSError):
        if not path.is_file() or path.stat().st_size != len(data) or path.read_bytes() != data:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(path, data)


def _crc(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4, "big")
