"""The output folder: files arrive by one rename, and only files of ours are ever deleted."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import msgspec

from site_builder.errors import Diagnostic
from site_builder.render.output.manifest import (
    MANIFEST,
    PARTIAL,
    ManifestEntry,
    encode_entries,
    is_publishable,
    read_entries,
)
from site_builder.support.digests import digest_bytes, digest_file, digest_value, hex_of
from site_builder.support.files import write_atomically

_IN_THE_WAY = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY)
_BAD_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)
_Seen = dict[str, tuple[int, str]]


def short(digest: str) -> str:
    return hex_of(digest)[:32]


class OutputFolder:
    """One build's writing. What is neither written nor kept leaves the site at `finish`."""

    def __init__(self, folder: Path, cache: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.problems: list[Diagnostic] = []
        self._folder = folder
        self._partial = folder / PARTIAL
        self._partial.unlink(missing_ok=True)
        self._old = read_entries(folder / MANIFEST)
        self._new: dict[str, ManifestEntry] = {}
        self._seen_path = cache / "render" / f"{short(digest_value(ascii(folder)))}.json"
        self._seen = _read_seen(self._seen_path)

    def __contains__(self, name: object) -> bool:
        return name in self._new

    def intact(self, name: str, key: str) -> ManifestEntry | None:
        """The entry of a file that was drawn from `key` and is, with its parts, as we left it."""
        entry = self._on_disk(name)
        if entry and entry.key == key and all(map(self._on_disk, entry.parts)):
            return entry
        return None

    def keep(self, entry: ManifestEntry) -> None:
        """Keep a file that is `intact`, and its parts."""
        self._new[entry.name] = entry
        for name in entry.parts:
            if name not in self._new and (part := self._on_disk(name)):
                self._new[name] = part

    def make(self, name: str, key: str, draw: Callable[[], bytes]) -> None:
        """Write what `draw` gives, unless the file was already drawn from `key`."""
        if name in self._new:
            return
        if entry := self.intact(name, key):
            self.keep(entry)
        else:
            self.write(name, draw(), key)

    def write(
        self, name: str, data: bytes, key: str = "", parts: tuple[str, ...] = (), note: str = ""
    ) -> None:
        entry = ManifestEntry(name, short(digest_bytes(data)), key, parts, note)
        self._put(entry, lambda: self._partial.write_bytes(data))

    def copy(self, name: str, source: Path, digest: str) -> None:
        """Publish a file whose digest is known. It is not read if the site already holds it."""
        self._put(
            ManifestEntry(name, short(digest)), lambda: shutil.copyfile(source, self._partial)
        )

    def holds(self, name: str, digest: str) -> bool:
        return self._digest(name) == short(digest)

    def finish(self) -> tuple[str, ...]:
        """Delete what is left over from earlier builds, and give the names of the site's files."""
        self._delete([name for name in self._old if name not in self._new])
        names = sorted(self._new)
        manifest = self._folder / MANIFEST
        data = encode_entries(self._new[name] for name in names).lstrip() + b"\n"
        if not manifest.is_file() or manifest.read_bytes() != data:
            self._partial.write_bytes(data)
            self._partial.replace(manifest)
        seen = {name: self._seen[name] for name in names if name in self._seen}
        with contextlib.suppress(OSError):  # Without this cache the next build is only slower.
            write_atomically(self._seen_path, msgspec.json.encode(seen))
        return (MANIFEST, *names)

    def _put(self, entry: ManifestEntry, fill: Callable[[], object]) -> None:
        name = entry.name
        if name in self._new:
            if self._new[name].digest != entry.digest:
                self._refuse(name, "Two files of the site have this name.", error=False)
            return
        if not is_publishable(name):
            self._refuse(name, "This name cannot be published.", error=False)
            return
        if entry not in self._old.get(name, ()):
            with (self._folder / MANIFEST).open("ab") as manifest:
                manifest.write(encode_entries([entry]))
        if self._digest(name) == entry.digest or self._place(entry, fill):
            self._new[name] = entry

    def _place(self, entry: ManifestEntry, fill: Callable[[], object]) -> bool:
        try:
            fill()
            self._rename(entry.name)
        except OSError as error:
            self._partial.unlink(missing_ok=True)
            if error.errno not in _IN_THE_WAY + _BAD_NAME:
                raise
            self._refuse(entry.name, f"It cannot be written: {error.strerror}.", error=True)
            return False
        self._seen[entry.name] = (self._signature(entry.name) or 0, entry.digest)
        return True

    def _rename(self, name: str) -> None:
        target = self._folder / name
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            self._partial.replace(target)
        except OSError as error:
            if error.errno not in _IN_THE_WAY:
                raise
            # A name that was a file in the last build may be a folder now, or the reverse.
            left = (old for old in self._old if old not in self._new)
            self._delete([o for o in left if name.startswith(f"{o}/") or o.startswith(f"{name}/")])
            target.parent.mkdir(parents=True, exist_ok=True)
            self._partial.replace(target)

    def _refuse(self, name: str, message: str, *, error: bool) -> None:
        remedy = "Rename its source, or move what is in its way."
        self.problems.append(
            Diagnostic(f"{self._folder.name}/{name}", message, remedy, error=error)
        )

    def _delete(self, names: list[str]) -> None:
        if not names:
            return
        top = self._folder.resolve()
        # Where the file system ignores case, an old name may be a new file's too.
        kept = {name.casefold(): name for name in self._new}
        for name in names:
            path = top / name
            if Path(os.path.realpath(path.parent)) != path.parent:
                continue
            twin = kept.get(name.casefold())
            if self._on_disk(name) and not (twin and path.samefile(top / twin)):
                path.unlink()
            _remove_empty_folders(top, name)

    def _on_disk(self, name: str) -> ManifestEntry | None:
        if name in self._new:
            return self._new[name]
        if name not in self._old:
            return None
        digest = self._digest(name)
        return next((entry for entry in reversed(self._old[name]) if entry.digest == digest), None)

    def _digest(self, name: str) -> str | None:
        signature = self._signature(name)
        if signature is None:
            return None
        known = self._seen.get(name)
        if not known or known[0] != signature:
            try:
                known = self._seen[name] = (signature, short(digest_file(self._folder / name)))
            except PermissionError:
                return None
        return known[1]

    def _signature(self, name: str) -> int | None:
        """Changes whenever a plain file's content does. None for anything else."""
        try:
            status = os.lstat(f"{self._folder}/{name}")
        except OSError:
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def _read_seen(path: Path) -> _Seen:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Seen)
    except (OSError, ValueError, msgspec.DecodeError):
        return {}


def _remove_empty_folders(top: Path, name: str) -> None:
    for folder in PurePosixPath(name).parents[:-1]:
        try:
            (top / folder).rmdir()
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENAMETOOLONG):
                return
