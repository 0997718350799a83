"""The render cache. An output is drawn again when the digest of its inputs changes, or when one
of its files is no longer as it was written.

That one rule serves at every size, and outputs nest: the site is an output, and drawing it asks
for each group of pages, and then for each page. So an idle build stops at the site, before any
drawing library is imported, and an edit redraws only the outputs that it reaches.

The cache is two files in the user's cache folder. Deleting either costs only time.
"""

import os
import stat
from collections.abc import Callable, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Protocol, Self, TypeVar

import msgspec

from site_builder.support.digests import digest_file, digest_value, hex_of
from site_builder.support.files import read_cached, write_cached

_MARKS = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")


class Rendered(Protocol):
    """What drawing an output left behind."""

    @property
    def files(self) -> Mapping[str, str]:
        """The `short` digest of each file, by its name in the site."""


R = TypeVar("R", bound=Rendered)


class _CachedDigest(msgspec.Struct, array_like=True, gc=False):
    signature: int
    """A hash of the file's status, which changes whenever its content does."""
    digest: str
    size: int


_Outputs = dict[str, tuple[str, str, msgspec.Raw]]
"""The digests of each one's known and discovered inputs, and its `Rendered`."""


def short(digest: str) -> str:
    return hex_of(digest)[:32]


class RenderCache:
    """The cache of one output folder. It is saved when its `with` block ends."""

    def __init__(self, folder: Path, cache_folder: Path) -> None:
        self._folder = f"{folder}/"
        stem = cache_folder / "render" / short(digest_value(ascii(folder)))
        self._paths = stem.with_suffix(".digests"), stem.with_suffix(".outputs")
        self._changed = False
        self._seen: dict[str, str] = {}
        """The digest of each file that this build has looked at or written."""
        self._digests = read_cached(self._paths[0], dict[str, _CachedDigest]) or {}
        self._outputs = read_cached(self._paths[1], _Outputs) or {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._changed:
            write_cached(self._paths[0], self._digests)
            # This is a build's peak of memory, so the first makes room for the second.
            self._digests, self._seen = {}, {}
            write_cached(self._paths[1], self._outputs)

    def reuse(
        self, name: str, kind: type[R], inputs: object, discovered: Callable[[R], object]
    ) -> R | None:
        """What drawing it gave last time, if that still holds.

        `inputs` is all that drawing is known to read. Some inputs show only while it draws, such
        as the links in a page's prose. It lists those in its result, as a compiler lists the
        headers that it read, and `discovered` gives their present state.
        """
        known, found, encoded = self._outputs.get(name, ("", "", b""))
        if not known or known != short(digest_value(inputs)):
            return None
        try:
            last = msgspec.msgpack.decode(encoded, type=kind)
        except ValueError:  # Another version of the builder gave it another shape.
            return None
        if found != short(digest_value(discovered(last))):
            return None
        is_intact = list(map(self.file_digest, last.files)) == list(last.files.values())
        return last if is_intact else None

    def record(
        self, name: str, drawn: R, inputs: object, discovered: Callable[[R], object]
    ) -> None:
        known, found = short(digest_value(inputs)), short(digest_value(discovered(drawn)))
        self._outputs[name] = known, found, msgspec.Raw(msgspec.msgpack.encode(drawn))
        self._changed = True

    def file_digest(self, name: str) -> str | None:
        """Of a plain file in the output folder. It is read only if its status has changed."""
        if name in self._seen:
            return self._seen[name]
        try:
            status = os.lstat(self._folder + name)
            cached = self._digests.get(name)
            if cached and cached.signature == hash(_MARKS(status)):
                self._seen[name] = cached.digest
            elif stat.S_ISREG(status.st_mode):
                self._note(name, status, short(digest_file(Path(self._folder, name))))
        except OSError:
            return None
        return self._seen.get(name)

    def file_size(self, name: str) -> int:
        return self._digests[name].size if self.file_digest(name) else 0

    def note_written(self, name: str, digest: str) -> None:
        """Spare `file_digest` the reading of a file that was just written."""
        self._note(name, os.lstat(self._folder + name), digest)

    def forget(self, name: str) -> None:
        """Drop a file that has left the site, and the output that is named after it."""
        self._outputs.pop(name, None)
        self._digests.pop(name, None)
        self._seen.pop(name, None)
        self._changed = True

    def _note(self, name: str, status: os.stat_result, digest: str) -> None:
        self._digests[name] = _CachedDigest(hash(_MARKS(status)), digest, status.st_size)
        self._seen[name], self._changed = digest, True
