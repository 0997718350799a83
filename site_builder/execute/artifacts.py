"""Collecting the files that a cell made or changed."""

import codecs
import os
import posixpath
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from site_builder import limits
from site_builder.model.job import File, Job
from site_builder.model.run import ARTIFACTS
from site_builder.store import describe_file
from site_builder.store.records import read_records
from site_builder.support.digests import digest_bytes, digest_file
from site_builder.support.masking import MaskedStream, Masker

WITHHELD = File(digest_bytes(b""), 0, private=True)
_LOG_ENDINGS = (".jsonl", ".log", ".build.json")


class _ArtifactRefused(Exception):
    pass


class Artifacts:
    """Made before the cell runs, so that it can tell what changed."""

    def __init__(self, job: Job, root: Path) -> None:
        self._job, self._root = job, root
        self.files: dict[str, File] = {}
        self.errors: list[str] = []
        self.warnings: list[str] = []
        self._outputs = [posixpath.normpath(name) for name in job.settings.outputs]
        self._private = {f.digest for f in job.files().values() if f.private and f.size}
        self._witness = root.with_name("witness")
        """Gone if the scratch copy was deleted, even if the cell has made its folders again."""
        self._witness.touch()
        self._before = {path: _version_of(status) for path, status in self._walk(root, 0)}

    def collect(self, draft: Path, masker: Masker) -> None:
        try:
            changed = self._changed()
        except _ArtifactRefused as refusal:
            return self.errors.append(str(refusal))
        for name, path in changed.items():
            try:
                self._keep(name, path, draft, masker)
            except _ArtifactRefused as refusal:
                self.errors.append(f"The artifact `{_printable(name)}` was refused: {refusal}")
        if not (self._witness.exists() and self._root.exists()):
            self.errors.append(
                "The cell's working folder was deleted while it ran, so results may be lost. "
                "Leave the cache folder alone during a build, and build again."
            )
        written = {entry for name in changed for entry in self._job.outputs_naming(name)}
        for wanted in self._outputs:
            if wanted not in written:
                self.errors.append(
                    f"The cell did not write `{wanted}`, which its `outputs` lists. "
                    "Write it in the working directory, or take it off the list."
                )

    def _walk(self, folder: Path, depth: int) -> Iterator[tuple[Path, os.stat_result]]:
        if depth > 2 * limits.FOLDER_DEPTH:
            raise _ArtifactRefused("The cell nested its folders too deeply. Flatten them.")
        try:
            with os.scandir(folder) as scan:
                entries = [(entry, entry.stat(follow_symlinks=False)) for entry in scan]
        except OSError:
            return
        for entry, status in sorted(entries, key=lambda pair: pair[0].name):
            hidden = entry.name.startswith(".") or entry.name == "__pycache__"
            if hidden and not any(entry.name in name.split("/") for name in self._outputs):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from self._walk(Path(entry.path), depth + 1)
            elif entry.is_symlink() or entry.is_file():
                yield Path(entry.path), status

    def _changed(self) -> dict[str, Path]:
        changed = {}
        size = 0
        for path, status in self._walk(self._root, 0):
            if self._before.get(path) == _version_of(status):
                continue
            changed[self._job.artifact_name(path.relative_to(self._root).as_posix())] = path
            size += status.st_size
            if len(changed) > limits.ARTIFACT_FILES or size > limits.ARTIFACT_BYTES:
                raise _ArtifactRefused(
                    f"The cell's artifacts are over the limit of {limits.ARTIFACT_FILES:,} files "
                    f"or {limits.megabytes(limits.ARTIFACT_BYTES)}. Put working files in a "
                    "temporary folder, or in one whose name starts with a dot."
                )
        return changed

    def _keep(self, name: str, path: Path, draft: Path, masker: Masker) -> None:
        if _printable(name) != name:
            cause = "its name holds a control character, or is not UTF-8."
            raise _ArtifactRefused(f"{cause} Rename it.")
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self._root):
            raise _ArtifactRefused("it is a link out of the cell's folder. Copy the file instead.")
        if not real.is_file():
            return
        if not os.access(real, os.R_OK):
            raise _ArtifactRefused("it cannot be read. Change its mode.")
        name, as_text = masker.mask(name), is_text(real)
        given = self._job.inputs.get(real.relative_to(self._root).as_posix())
        is_copy_of_private = bool(self._private) and digest_file(real) in self._private
        is_private = is_copy_of_private or (given and given.private)
        if is_private or (not as_text and masker.file_holds_secret(real)):
            cause = "is a private input" if is_private else "holds a secret"
            self.files[ARTIFACTS + name] = WITHHELD
            self.warnings.append(f"The artifact `{name}` was withheld, because it {cause}.")
            return
        target = draft / ARTIFACTS / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if as_text:
            # Another cell may need the paths in a data file, so only logs and records lose theirs.
            is_log = name.endswith(_LOG_ENDINGS) or name.startswith("traces/")
            start = self._old_records_size(real, given)
            copy_masked(real, target, masker if is_log else masker.renaming({}), start)
        else:
            shutil.copyfile(real, target)
        self.files[ARTIFACTS + name] = describe_file(target)

    def _old_records_size(self, path: Path, given: File | None) -> int:
        """The size of the records that an input held before the cell appended its own."""
        if not given or path.suffix != ".jsonl" or path.stat().st_size <= given.size:
            return 0
        if not read_records(path, path.name)[0]:
            return 0
        with path.open("rb") as file:
            return given.size if digest_bytes(file.read(given.size)) == given.digest else 0


def _version_of(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ino, stat.S_IFMT(status.st_mode)


def _printable(name: str) -> str:
    """The name without control characters, or the surrogates that stand for bad bytes."""
    return "".join("?" if c < " " or "\ud800" <= c <= "\udfff" else c for c in name)


def is_text(path: Path) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    with path.open("rb") as file:
        try:
            while chunk := file.read(limits.MB):
                if "\0" in decoder.decode(chunk):
                    return False
        except UnicodeDecodeError:
            return False
    return True


def copy_masked(source: Path, target: Path, masker: Masker, start: int = 0) -> None:
    stream = MaskedStream(masker)
    with source.open("rb") as reader, target.open("wb") as writer:
        reader.seek(start)
        while chunk := reader.read(limits.MB):
            writer.write(stream.feed(chunk))
        writer.write(stream.close())
