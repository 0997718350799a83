"""The store: runs and matches, immutable and in plain files, each published by one rename."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from site_builder.errors import Diagnostic, SourceError
from site_builder.model.job import Content
from site_builder.model.match import Match
from site_builder.model.run import RUN_FILE, Run
from site_builder.store.contents import write_content
from site_builder.store.match_file import encode_match, read_match
from site_builder.store.run_file import PASSED_OVER, decode_run, encode_run
from site_builder.support.digests import digest_file, hex_of
from site_builder.support.files import below, rename_durably, write_atomically

# A run's bytes are hashed, so git must neither convert its line ends nor leave a file out.
_GIT_FILES = {".gitattributes": b"* -text\n", ".gitignore": b"!*\n/.partial/\n"}


class Store:
    """Writers hold `locks.hold(store.root)`; readers need no lock."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._runs = root / "runs"
        self._partial = root / ".partial"
        self._imported = root / "guests"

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
                raise SourceError(shown, f"The folder holds run {run.id}.", PASSED_OVER)
            kept = {path: file for path, file in run.files.items() if not file.private}
            stats = [os.stat(f"{folder}/{path}") for path in (RUN_FILE, *kept)]  # noqa: PTH116
            signature = hash(tuple((s.st_size, s.st_ctime_ns, s.st_ino) for s in stats))
            if verified.get(name) != signature:
                for path, file in kept.items():
                    if digest_file(folder / path) != file.digest:
                        raise SourceError(shown, f"{path} was changed.", PASSED_OVER)
                verified[name] = signature
        except OSError as error:
            message = f"{Path(error.filename or '').name} cannot be read: {error.strerror}."
            raise SourceError(shown, message, PASSED_OVER) from None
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
        self._guard_from_git()
        self._runs.mkdir(exist_ok=True)
        rename_durably(draft, self.folder(run.id))

    def _guard_from_git(self) -> None:
        for name, content in _GIT_FILES.items():
            if not (self.root / name).exists():
                write_atomically(self.root / name, content)

    def add_input(self, digest: str, content: Content) -> None:
        """Keep an input once, whatever number of runs read it."""
        target = self.input_path(digest)
        if target.is_file() and digest_file(target) == digest:
            return
        with self.draft() as draft:
            write_content(draft / "input", content, digest)
            target.parent.mkdir(exist_ok=True)
            rename_durably(draft / "input", target)

    def match_path(self, match_id: str) -> Path:
        return self.root / "matches" / f"{match_id}.json"

    def match_files(self) -> list[Path]:
        """Oldest first."""
        return sorted((self.root / "matches").glob("[0-9]*.json"))

    def load_matches(self) -> tuple[list[Match], list[Diagnostic]]:
        """Every sound match, oldest first, and a warning for each that is not."""
        matches, problems = [], []
        for path in self.match_files():
            shown = f"{self.root.name}/matches/{path.name}"
            try:
                matches.append(read_match(path, shown))
            except SourceError as error:
                problems.append(msgspec.structs.replace(error.problem, error=False))
        return sorted(matches, key=lambda match: (match.started, match.id)), problems

    def add_match(self, match: Match) -> Match:
        """The match with its id."""
        match_id, data = encode_match(match)
        with self.draft() as draft:
            (draft / "match").write_bytes(data)
            self.publish_match(match_id, draft / "match")
        return msgspec.structs.replace(match, id=match_id)

    def publish_match(self, match_id: str, file: Path) -> None:
        """Make a file in a draft a match."""
        self.match_path(match_id).parent.mkdir(exist_ok=True)
        rename_durably(file, self.match_path(match_id))

    def imported_ids(self) -> set[str]:
        """Ids of runs that get a page although the project has no source for them."""
        if not self._imported.is_dir():
            return set()
        return {path.name for path in self._imported.iterdir()}

    def mark_imported(self, run_id: str) -> None:
        write_atomically(self._imported / run_id, b"")

    def remove(self, run_id: str) -> None:
        with self.draft() as draft:
            self.folder(run_id).rename(draft / "run")
        (self._imported / run_id).unlink(missing_ok=True)

    def sweep(self) -> None:
        """Remove the drafts of a build that was killed, and restore what a copy left out."""
        shutil.rmtree(self._partial, ignore_errors=True)
        if self._runs.is_dir() and os.access(self.root, os.W_OK):
            self._guard_from_git()
