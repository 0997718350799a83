"""What earlier builds worked out. It is a cache: deleting it costs only time."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from site_builder.model.match import MatchSummary
from site_builder.model.record import Subject
from site_builder.model.run import RunSummary
from site_builder.support.digests import digest_bytes, digest_value, short_digest
from site_builder.support.files import read_cached, write_cached

if TYPE_CHECKING:
    # A remote worker imports this module, and lacks the packages that the settings need.
    from site_builder.settings import Project

T = TypeVar("T")


class IndexedRun(msgspec.Struct, array_like=True, gc=False):
    signature: int
    """Of `run.json` and the records, when they were checked."""
    summary: RunSummary
    whole: int = 0
    """The signature of all its files, if they have been checked."""
    subjects: list[Subject] | None = None


class IndexedMatch(msgspec.Struct, array_like=True, gc=False):
    signature: int
    summary: MatchSummary


class StoreIndex(msgspec.Struct):
    """What is sound, by id. Each is read again when its signature changes."""

    runs: dict[str, IndexedRun] = {}
    matches: dict[str, IndexedMatch] = {}
    inputs: dict[str, int] = {}
    """The signature of each, by digest, when it was found sound."""


class IndexFile(msgspec.Struct):
    builder: str = ""
    """A stamp of the builder's own files."""
    root: str = ""
    memo: dict[str, msgspec.Raw] = {}
    """The answers for `Index.recall`, by the digest of the question."""
    store: StoreIndex = msgspec.field(default_factory=StoreIndex)
    environments: list[str] = []
    """Those that the project uses, which `prune` keeps."""


def stamp(paths: Iterable[str | Path]) -> str:
    """A digest that changes whenever one of the files is written, made or removed."""
    marks: list[object] = []
    for path in paths:
        try:
            status = os.stat(path)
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


class Index:
    """One project's index. What it remembers holds only for the builder that wrote it."""

    def __init__(self, project: "Project") -> None:
        folders = ascii([str(project.root), str(project.cells), str(project.results)])
        self.path = project.cache / "projects" / f"{short_digest(folders, 32)}.msgpack"
        saved = read_cached(self.path, IndexFile) or IndexFile()
        self.builder = stamp(files_in(Path(__file__).parents[1]))
        trusted = saved if saved.builder == self.builder else IndexFile()
        self._old = trusted.memo
        self._new: dict[str, msgspec.Raw] = {}
        self._root = str(project.root)
        self.store = trusted.store
        self.environments = saved.environments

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
        memo = dict(sorted(self._new.items()))
        write_cached(
            self.path, IndexFile(self.builder, self._root, memo, self.store, self.environments)
        )
