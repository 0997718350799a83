"""The output folder: files arrive by one rename, and only files of ours are ever deleted.

A manifest in the folder lists those, one a line, and has no part in deciding what to draw. An entry
is appended before its file is written, so a build that is killed leaves no file unlisted. It holds
the file's digest, so a damaged entry matches no file and can delete none.
"""

import errno
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath

import msgspec

from site_builder.errors import Diagnostic
from site_builder.model.site import MANIFEST
from site_builder.render.output.cache import RenderCache, short
from site_builder.report.numbers import size
from site_builder.support.digests import digest_bytes
from site_builder.support.files import is_safe_name

FILE_BYTES = 100 * 2**20
SITE_BYTES = 10**9
_IN_THE_WAY = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY)
_BAD_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)
PARTIAL = ".site-builder.partial"


class OutputFolder:
    """One build's writing. What is neither written nor kept leaves the site at `finish`."""

    def __init__(self, folder: Path, cache: RenderCache) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.cache = cache
        self.problems: list[Diagnostic] = []
        self._folder = folder
        self._partial = folder / PARTIAL
        self._partial.unlink(missing_ok=True)
        self._listed = read_manifest(folder)
        self._published: dict[str, str] = {}
        """The digest of each file that this build has written or kept."""

    def __contains__(self, name: object) -> bool:
        return name in self._published

    def holds(self, name: str, digest: str) -> bool:
        return self.cache.file_digest(name) == short(digest)

    def write(self, name: str, data: bytes) -> str:
        """Publish `data`, and give its short digest."""
        digest = short(digest_bytes(data))
        self._publish(name, digest, lambda: self._partial.write_bytes(data))
        return digest

    def read(self, name: str) -> bytes:
        """Empty if it could not be written."""
        path = self._folder / name
        return path.read_bytes() if path.is_file() else b""

    def copy(self, name: str, source: Path, digest: str) -> None:
        """Publish a file whose digest is known. It is not read if the site already holds it."""
        self._publish(name, short(digest), lambda: shutil.copyfile(source, self._partial))

    def keep(self, files: Mapping[str, str]) -> None:
        """Keep in the site those of an output's files that are in place."""
        for name, digest in files.items():
            if self.cache.file_digest(name) == digest and is_publishable(name):
                self._published.setdefault(name, digest)

    def finish(self) -> tuple[str, ...]:
        """Delete what is left over from earlier builds, and give the names of the site's files."""
        left_over = self._left_over()
        self._delete(left_over)
        self.cache.forget(left_over)
        manifest = msgspec.json.Encoder().encode_lines(sorted(self._published.items()))
        if not self.holds(MANIFEST, digest_bytes(manifest)):
            self._partial.write_bytes(manifest)
            self._partial.replace(self._folder / MANIFEST)
            self.cache.note_written(MANIFEST, short(digest_bytes(manifest)))
        return (MANIFEST, *sorted(self._published))

    def _left_over(self) -> list[str]:
        return [name for name in self._listed if name not in self._published]

    def _publish(self, name: str, digest: str, fill_partial: Callable[[], object]) -> None:
        if name in self._published:
            if self._published[name] != digest:
                self._refuse(name, "Two files of the site have this name.", error=False)
            return
        if not is_publishable(name):
            self._refuse(name, "This name cannot be published.", error=False)
            return
        if digest not in self._listed.get(name, ()):
            # The line break comes first, because the line before may have been cut short.
            with (self._folder / MANIFEST).open("ab") as manifest:
                manifest.write(b"\n" + msgspec.json.encode([name, digest]))
            self.cache.forget([MANIFEST])
        if not self.holds(name, digest):
            try:
                fill_partial()
                self._move_into_place(name)
            except OSError as error:
                self._partial.unlink(missing_ok=True)
                if error.errno not in _IN_THE_WAY + _BAD_NAME:
                    raise
                self._refuse(name, f"It cannot be written: {error.strerror}.", error=True)
                return
            self.cache.note_written(name, digest)
        self._published[name] = digest

    def _move_into_place(self, name: str) -> None:
        target = self._folder / name
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            self._partial.replace(target)
        except OSError as error:
            if error.errno not in _IN_THE_WAY:
                raise
            # A name that was a file in the last build may be a folder now, or the reverse.
            self._delete([old for old in self._left_over() if _are_nested(old, name)])
            target.parent.mkdir(parents=True, exist_ok=True)
            self._partial.replace(target)

    def _refuse(self, name: str, message: str, *, error: bool) -> None:
        remedy = "Rename its source, or move what is in its way."
        self.problems.append(
            Diagnostic(f"{self._folder.name}/{name}", message, remedy, error=error)
        )

    def _delete(self, names: list[str]) -> None:
        """Delete those that are as we wrote them, and are not reached through a link."""
        if not names:
            return
        top = self._folder.resolve()
        # Where the file system ignores case, an old name may be a new file's too.
        published = {name.casefold(): name for name in self._published}
        for name in names:
            path = top / name
            if Path(os.path.realpath(path.parent)) != path.parent:
                continue
            if self.cache.file_digest(name) in self._listed[name]:
                twin = published.get(name.casefold())
                if twin is None or not path.samefile(top / twin):
                    path.unlink()
                    self.cache.forget([name])
            _remove_empty_folders(top, name)


def _are_nested(one: str, other: str) -> bool:
    return one.startswith(f"{other}/") or other.startswith(f"{one}/")


def _remove_empty_folders(top: Path, name: str) -> None:
    for folder in PurePosixPath(name).parents[:-1]:
        try:
            (top / folder).rmdir()
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENAMETOOLONG):
                return


def size_warnings(folder: Path, sizes: dict[str, int]) -> Iterator[Diagnostic]:
    """About a site that GitHub Pages would refuse."""
    for name in (name for name in sizes if sizes[name] > FILE_BYTES):
        message = f"It is {size(sizes[name])}, and GitHub refuses a file over 100 MiB."
        remedy = "Have its cell write less, or publish on a host that takes it."
        yield Diagnostic(f"{folder.name}/{name}", message, remedy, error=False)
    if (total := sum(sizes.values())) > SITE_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        message = (
            f"The site is {size(total)}, and GitHub Pages takes at most 1 GB. "
            f"Its largest file is {largest}, at {size(sizes[largest])}."
        )
        remedy = "Lower `published-runs`, or run `site-builder prune --older-than 30`."
        yield Diagnostic(folder.name, message, remedy, error=False)


class _ManifestEntry(msgspec.Struct, array_like=True, gc=False):
    """Further items on a line are ignored."""

    name: str
    digest: str


def is_publishable(name: str) -> bool:
    """Whether a name stays inside the output folder, and out of git's files and our own."""
    folded = name.casefold()
    reserved = folded in (MANIFEST, PARTIAL) or ".git" in folded.split("/")
    return is_safe_name(name) and not reserved


def read_manifest(folder: Path) -> dict[str, set[str]]:
    """The digests listed for each name. A killed build leaves a name with several."""
    path = folder / MANIFEST
    if not path.is_file():
        return {}
    listed: dict[str, set[str]] = {}
    for line in path.read_text("utf-8-sig", "replace").split("\n"):
        try:
            entry = msgspec.json.decode(line, type=_ManifestEntry)
        except (msgspec.DecodeError, RecursionError):
            continue
        if is_publishable(entry.name):
            listed.setdefault(entry.name, set()).add(entry.digest)
    return listed
