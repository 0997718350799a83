"""The output folder: files arrive by one rename, and only files of ours are ever deleted.

A manifest in the folder lists those, one a line, and has no part in deciding what to draw. An entry
is appended before its file is written, so a build that is killed leaves no file unlisted. It holds
the file's digest, so a damaged entry matches no file and can delete none.
"""

import errno
import os
import shutil
from collections.abc import Iterator, Mapping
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
Content = bytes | tuple[Path, str]
"""Or a file and its digest. Such a file is not read if the site already holds it."""


class _ManifestEntry(msgspec.Struct, array_like=True, gc=False):
    """Further items on a line are ignored."""

    name: str
    digest: str


_decode_entry = msgspec.json.Decoder(_ManifestEntry).decode


class OutputFolder:
    """One build's writing. What is neither written nor kept leaves the site at `finish`."""

    def __init__(self, folder: Path, cache: RenderCache) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.cache = cache
        self.problems: list[Diagnostic] = []
        self.files: dict[str, str] = {}
        """The digest of each file that this build has written or kept."""
        self._unwritten: dict[str, str] = {}
        self._folder, self._manifest, self._partial = folder, folder / MANIFEST, folder / PARTIAL
        self._partial.unlink(missing_ok=True)

    def write(self, name: str, content: Content) -> str:
        """Publish a file, and give its short digest."""
        digest = short(digest_bytes(content) if isinstance(content, bytes) else content[1])
        if name in self.files:
            if self.files[name] != digest:
                self._refuse(name, "Two files of the site have this name.", error=False)
        elif is_publishable(name):
            self._publish(name, digest, content)
        else:
            self._refuse(name, "This name cannot be published.", error=False)
        return digest

    def keep(self, files: Mapping[str, str]) -> None:
        """Keep in the site the files of an output that is reused, which are all in place."""
        self.files |= {name: files[name] for name in files if name not in self.files}

    def finish(self) -> dict[str, str]:
        """Delete what is left over from earlier builds, and give the files that the site needs."""
        self._delete(self._left_over())
        manifest = msgspec.json.Encoder().encode_lines(sorted(self.files.items()))
        digest = short(digest_bytes(manifest))
        if self.cache.file_digest(MANIFEST) != digest:
            self._partial.write_bytes(manifest)
            self._partial.replace(self._manifest)
            self.cache.note_written(MANIFEST, digest)
        return {**self._unwritten, **self.files, MANIFEST: digest}

    def _left_over(self) -> Iterator[_ManifestEntry]:
        """A killed build leaves a name with several entries."""
        if not self._manifest.is_file():
            return
        with self._manifest.open(encoding="utf-8-sig", errors="replace") as lines:
            for line in lines:
                try:
                    entry = _decode_entry(line)
                except (ValueError, RecursionError):
                    continue
                if entry.name not in self.files and is_publishable(entry.name):
                    yield entry

    def _publish(self, name: str, digest: str, content: Content) -> None:
        if self.cache.file_digest(name) != digest:
            # The line break comes first, because the line before may have been cut short.
            with self._manifest.open("ab", buffering=0) as manifest:
                manifest.write(b"\n" + msgspec.json.encode([name, digest]))
            self.cache.forget(MANIFEST)
            try:
                if isinstance(content, bytes):
                    self._partial.write_bytes(content)
                else:
                    shutil.copyfile(content[0], self._partial)
                self._move_into_place(name)
            except OSError as error:
                self._partial.unlink(missing_ok=True)
                if error.errno not in _IN_THE_WAY + _BAD_NAME:
                    raise
                self._refuse(name, f"It cannot be written: {error.strerror}.", error=True)
                self._unwritten[name] = digest
                return
            self.cache.note_written(name, digest)
        self.files[name] = digest

    def _move_into_place(self, name: str) -> None:
        target = f"{self._folder}/{name}"
        try:
            os.replace(self._partial, target)
        except OSError as error:
            if error.errno in _IN_THE_WAY:
                # A name that was a file in the last build may be a folder now, or the reverse.
                self._delete(old for old in self._left_over() if _are_nested(old.name, name))
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.replace(self._partial, target)

    def _refuse(self, name: str, message: str, *, error: bool) -> None:
        remedy = "Rename its source, or move what is in its way."
        shown = f"{self._folder.name}/{name}"
        self.problems.append(Diagnostic(shown, message, remedy, error=error))

    def _delete(self, entries: Iterator[_ManifestEntry]) -> None:
        """Delete those that are as we wrote them, and are not reached through a link."""
        top = self._folder.resolve()
        # Where the file system ignores case, an old name may be a new file's too.
        published = {name.casefold(): name for name in self.files}
        for entry in entries:
            path = top / entry.name
            if os.path.realpath(path.parent) != str(path.parent):
                continue
            if self.cache.file_digest(entry.name) == entry.digest:
                twin = published.get(entry.name.casefold())
                if twin is None or not path.samefile(top / twin):
                    path.unlink()
            self.cache.forget(entry.name)
            _remove_empty_folders(top, entry.name)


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


def is_publishable(name: str) -> bool:
    """Whether a name stays inside the output folder, and out of git's files and our own."""
    folded = name.casefold()
    reserved = folded in (MANIFEST, PARTIAL) or ".git" in folded.split("/")
    return is_safe_name(name) and not reserved
