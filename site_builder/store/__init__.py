"""The run store: immutable folders of plain files, each published by one rename."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from site_builder.errors import Diagnostic, SourceError
from site_builder.model.job import Content, File
from site_builder.model.run import RUN_FILE, RUN_FORMAT, Run
from site_builder.support.digests import digest_file, hex_of
from site_builder.support.files import below, is_safe_name, write_atomically

# A run's bytes are hashed, so git must neither convert its line ends nor leave a file out.
_GIT_FILES = {".gitattributes": b"* -text\n", ".gitignore": b"!*\n/.partial/\n"}
_PASSED_OVER = "The run was passed over. Restore the folder, or delete it."


class _Versioned(msgspec.Struct):
    format: int


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def new_run_id(moment: datetime, digest: str = "") -> str:
    """A random id, or with `digest` the same id each time."""
    suffix = hex_of(digest)[:12] or os.urandom(6).hex()
    return f"{moment.astimezone(UTC):%Y%m%dT%H%M%SZ}-{suffix}"


def describe_file(path: Path) -> File:
    return File(digest_file(path), path.stat().st_size)


def encode_run(run: Run) -> bytes:
    return msgspec.json.format(msgspec.json.encode(run), indent=1) + b"\n"


def decode_run(data: bytes, shown: str) -> Run:
    """Read a `run.json` from anywhere, refusing a newer format and names that lead out."""
    try:
        version = msgspec.json.decode(data, type=_Versioned).format
        if version > RUN_FORMAT:
            message = f"The run has format {version}; this version reads up to {RUN_FORMAT}."
            raise SourceError(shown, message, "It was passed over. Upgrade site-builder.")
        run = msgspec.json.decode(data, type=Run)
        datetime.fromisoformat(run.started)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise SourceError(shown, f"{RUN_FILE} is damaged: {error}.", _PASSED_OVER) from None
    for name in (run.page, run.cell, *run.files):
        if not is_safe_name(name):
            raise SourceError(shown, f"The name `{name}` leads outside the run.", _PASSED_OVER)
    if RUN_FILE in run.files or not set(run.results) <= set(run.files):
        raise SourceError(shown, f"{RUN_FILE} lists the wrong files.", _PASSED_OVER)
    return run


class Store:
    """Writers hold `locks.hold(store.root)`; readers need no lock."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._runs = root / "runs"
        self._partial = root / ".partial"

    def folder(self, run_id: str) -> Path:
        return self._runs / run_id

    def path(self, run: Run, name: str) -> Path:
        """One of `run.files`."""
        return below(self.folder(run.id), name)

    def input_path(self, digest: str) -> Path:
        """One of `job.files()`. It is absent if private, or if the run was imported without it."""
        return self.root / "inputs" / hex_of(digest)

    def load(self, verified: dict[str, int] | None = None) -> tuple[list[Run], list[Diagnostic]]:
        """Every sound run, oldest first, and a warning for each that is not.

        `verified` remembers the runs whose digests were checked, so that unchanged files are not
        read again.
        """
        runs, problems = [], []
        known = {} if verified is None else verified
        for name in self._folders():
            try:
                runs.append(self._read(name, known))
            except SourceError as error:
                problems.append(msgspec.structs.replace(error.problem, error=False))
        return sorted(runs, key=lambda run: (run.started, run.id)), problems

    def _folders(self) -> list[str]:
        if not self._runs.is_dir():
            return []
        with os.scandir(self._runs) as entries:
            return sorted(e.name for e in entries if e.is_dir() and not e.name.startswith("."))

    def _read(self, name: str, verified: dict[str, int]) -> Run:
        folder, shown = self.folder(name), f"{self.root.name}/runs/{name}"
        try:
            run = decode_run((folder / RUN_FILE).read_bytes(), shown)
            if run.id != name:
                raise SourceError(shown, f"The folder holds run {run.id}.", _PASSED_OVER)
            kept = {path: file for path, file in run.files.items() if not file.private}
            stats = [os.stat(f"{folder}/{path}") for path in (RUN_FILE, *kept)]  # noqa: PTH116
            signature = hash(tuple((s.st_size, s.st_ctime_ns, s.st_ino) for s in stats))
            if verified.get(name) != signature:
                for path, file in kept.items():
                    if digest_file(folder / path) != file.digest:
                        raise SourceError(shown, f"{path} was changed.", _PASSED_OVER)
                verified[name] = signature
        except OSError as error:
            message = f"{Path(error.filename or '').name} cannot be read: {error.strerror}."
            raise SourceError(shown, message, _PASSED_OVER) from None
        return run

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """An empty folder to fill and then `publish`. What is not published is removed."""
        folder = self._partial / os.urandom(8).hex()
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, run: Run, draft: Path) -> None:
        """Make a draft that holds `run.files` a run. Add its inputs first."""
        (draft / RUN_FILE).write_bytes(encode_run(run))
        if not self._runs.is_dir():
            for name, content in _GIT_FILES.items():
                if not (self.root / name).exists():
                    write_atomically(self.root / name, content)
            self._runs.mkdir()
        draft.rename(self.folder(run.id))

    def add_input(self, digest: str, content: Content) -> None:
        """Keep an input once, whatever number of runs read it."""
        target = self.input_path(digest)
        if target.is_file() and digest_file(target) == digest:
            return
        with self.draft() as draft:
            write_content(draft / "input", content, digest)
            target.parent.mkdir(exist_ok=True)
            (draft / "input").replace(target)

    def imported_ids(self) -> set[str]:
        """Ids of runs that get a page although the project has no source for them."""
        folder = self.root / "guests"
        return {path.name for path in folder.iterdir()} if folder.is_dir() else set()

    def mark_imported(self, run_id: str) -> None:
        write_atomically(self.root / "guests" / run_id, b"")

    def remove(self, run_id: str) -> None:
        with self.draft() as draft:
            self.folder(run_id).rename(draft / "run")
        (self.root / "guests" / run_id).unlink(missing_ok=True)

    def sweep(self) -> None:
        """Remove the drafts of a build that was killed."""
        shutil.rmtree(self._partial, ignore_errors=True)


def write_content(target: Path, content: Content, digest: str) -> None:
    """Write a job's file, making sure that a large one is still what was hashed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        target.write_bytes(content)
        return
    with contextlib.suppress(FileNotFoundError):
        shutil.copyfile(content, target)
        if digest_file(target) == digest:
            return
    raise SourceError(content.name, "It changed during the build.", "Build again.")
