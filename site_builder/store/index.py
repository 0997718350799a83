"""What earlier builds worked out. It is a cache: deleting it costs only time."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from site_builder.settings import Project
from site_builder.support.digests import digest_bytes, digest_value, hex_of
from site_builder.support.files import write_atomically

T = TypeVar("T")


class IndexFile(msgspec.Struct):
    builder: str = ""
    """A stamp of the builder's own files."""
    root: str = ""
    memo: dict[str, msgspec.Raw] = {}
    """The answers for `Index.recall`, by the digest of the question."""
    verified: dict[str, int] = {}
    """Marks of the runs whose files `Store.load` has checked."""
    environments: list[str] = []
    """Those that the project uses, which `prune` keeps."""


def stamp(paths: Iterable[str | Path]) -> str:
    """A digest that changes whenever one of the files is written, made or removed."""
    marks: list[object] = []
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path for each of many files is slow)
            marks.append((str(path), status.st_size, status.st_ctime_ns, status.st_ino))
        except OSError:
            marks.append(str(path))
    return digest_bytes(ascii(marks).encode())


def files_in(folder: Path) -> list[str]:
    files: list[str] = []
    for parent, _, names in os.walk(folder, followlinks=True):
        if not parent.endswith("__pycache__"):
            files += [f"{parent}/{name}" for name in names]
    return sorted(files)


def _read(path: Path) -> IndexFile:
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=IndexFile)
    except (OSError, msgspec.DecodeError):
        return IndexFile()


def every_index(cache: Path) -> Iterator[tuple[Path, IndexFile]]:
    for path in sorted(cache.glob("projects/*.msgpack")):
        yield path, _read(path)


class Index:
    """One project's index. What it remembers holds only for the builder that wrote it."""

    def __init__(self, project: Project) -> None:
        folders = ascii([str(project.root), str(project.cells), str(project.results)])
        self.path = project.cache / "projects" / f"{hex_of(digest_value(folders))[:32]}.msgpack"
        self._before = _read(self.path)
        self.builder = stamp(files_in(Path(__file__).parents[1]))
        self._old = self._before.memo if self._before.builder == self.builder else {}
        self._new: dict[str, msgspec.Raw] = {}
        self._root = str(project.root)
        self.verified = dict(self._before.verified)
        self.environments = self._before.environments

    def recall(self, question: object, kind: type[T], compute: Callable[[], T]) -> T:
        """The answer that `compute` gave to the same question before, else a new one."""
        key = digest_value(question)
        encoded = self._new.get(key) or self._old.get(key)
        if encoded is not None:
            self._new[key] = encoded
            return msgspec.msgpack.decode(encoded, type=kind)
        answer = compute()
        self._new[key] = msgspec.Raw(msgspec.msgpack.encode(answer))
        return answer

    def save(self) -> None:
        """Keep what this build asked for, and forget the rest."""
        saved = IndexFile(self.builder, self._root, self._new, self.verified, self.environments)
        if saved != self._before:
            with contextlib.suppress(OSError):
                # It holds sources as they were written, so nobody else may read it.
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_atomically(self.path, msgspec.msgpack.encode(saved))
