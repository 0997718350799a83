"""The store: runs and matches, immutable and in plain files, each published by one rename."""

import contextlib
import glob
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

import msgspec

from site_builder.errors import Diagnostic, SourceError
from site_builder.model.job import Content, File
from site_builder.model.match import Match, MatchSummary, summarise_match
from site_builder.model.run import RUN_FILE, Run, RunSummary, summarise_run
from site_builder.store.index import IndexedMatch, IndexedRun, StoreIndex, stamp
from site_builder.store.match_file import encode_match, read_match
from site_builder.store.run_file import PASSED_OVER, decode_run, encode_run
from site_builder.support.digests import digest_file, hex_of
from site_builder.support.files import below, rename_durably, signature, write_atomically
from site_builder.support.grouping import grouped

# A run's bytes are hashed, so git must neither convert its line ends nor leave a file out.
_GIT_FILES = {".gitattributes": b"* -text\n", ".gitignore": b"!*\n/.partial/\n"}
_BY_DATE = attrgetter("started", "id")
T = TypeVar("T")


class Store:
    """Writers hold `locks.hold(store.root)`; readers need no lock."""

    def __init__(self, root: Path, index: StoreIndex | None = None) -> None:
        self.root = root
        self.index = index or StoreIndex()
        self._runs = root / "runs"
        self._partial = root / ".partial"
        self._imported = root / "guests"

    @cached_property
    def withheld(self) -> "Store":
        """A second store beside this one, for what is private. It is never committed."""
        return _WithheldStore(self.root.with_name(f".{self.root.name}-withheld"))

    def folder(self, run_id: str) -> Path:
        return self._runs / run_id

    def path(self, run: Run, name: str) -> Path:
        """One of `run.files`."""
        return below(self.folder(run.id), name)

    def input_path(self, digest: str) -> Path:
        """One of `job.files()`. It is absent if private, or if the run was imported without it."""
        return self.root / "inputs" / hex_of(digest)

    def input_digests(self) -> set[str]:
        names = glob.glob("[0-9a-f]*", root_dir=self.root / "inputs")
        return {f"sha256:{name}" for name in names}

    def has_input(self, digest: str) -> bool:
        """Whether it is there, and is what its digest says."""
        path = self.input_path(digest)
        if not path.is_file():
            return False
        try:
            now = signature([str(path)])
            if self.index.inputs.get(digest) != now and digest_file(path) != digest:
                return False
        except OSError:
            return False
        self.index.inputs[digest] = now
        return True

    def load(self) -> tuple[list[Run], list[Diagnostic]]:
        """Every sound run, oldest first, and a warning for each that is not."""
        summaries, problems = self.summaries()
        runs, damage = self.read_all(summary.id for summary in summaries)
        return runs, problems + damage

    def read_all(self, ids: Iterable[str]) -> tuple[list[Run], list[Diagnostic]]:
        return _sound(self.read, ids)

    def summaries(self) -> tuple[list[RunSummary], list[Diagnostic]]:
        """Of every run whose `run.json` and records are sound, oldest first."""
        indexed, problems = _sound(self._indexed_run, self._folders())
        self.index.runs = {each.summary.id: each for each in indexed}
        return sorted((each.summary for each in indexed), key=_BY_DATE), problems

    def read(self, run_id: str) -> Run:
        """With every file checked. Those that the index knows to be unchanged are not read."""
        indexed = self.index.runs.get(run_id) or self._indexed_run(run_id)
        run = self.describe(run_id)
        with self._passed_over_if_unreadable(run_id):
            now = self._signature(run_id, _kept(run, run.files))
            if indexed.whole != now:
                self._verify(run, run.files)
                indexed.whole = now
        return run

    def describe(self, run_id: str) -> Run:
        """From its `run.json` alone."""
        path = f"{self._runs}/{run_id}/{RUN_FILE}"
        with self._passed_over_if_unreadable(run_id), open(path, "rb", buffering=0) as file:
            run = decode_run(file.read(), self._shown(run_id))
        if run.id != run_id:
            raise SourceError(self._shown(run_id), f"The folder holds run {run.id}.", PASSED_OVER)
        return run

    def _folders(self) -> list[str]:
        if not self._runs.is_dir():
            return []
        with os.scandir(self._runs) as entries:
            return sorted(e.name for e in entries if e.is_dir() and not e.name.startswith("."))

    def _indexed_run(self, run_id: str) -> IndexedRun:
        known = self.index.runs.get(run_id)
        with contextlib.suppress(OSError):  # Reading it gives the cause.
            if known and known.signature == self._signature(run_id, known.summary.results):
                return known
        run = self.describe(run_id)
        with self._passed_over_if_unreadable(run_id):
            now = self._signature(run_id, _kept(run, run.results))
            self._verify(run, run.results)
        self.index.runs[run_id] = IndexedRun(now, summarise_run(run))
        return self.index.runs[run_id]

    def _signature(self, run_id: str, names: Iterable[str]) -> int:
        folder = f"{self._runs}/{run_id}/"
        return signature([folder + name for name in (RUN_FILE, *names)])

    def _verify(self, run: Run, names: Iterable[str]) -> None:
        for name in _kept(run, names):
            if digest_file(self.path(run, name)) != run.files[name].digest:
                raise SourceError(self._shown(run.id), f"{name} was changed.", PASSED_OVER)

    def _shown(self, run_id: str) -> str:
        return f"{self.root.name}/runs/{run_id}"

    @contextlib.contextmanager
    def _passed_over_if_unreadable(self, run_id: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"{Path(error.filename or '').name} cannot be read: {error.strerror}."
            raise SourceError(self._shown(run_id), message, PASSED_OVER) from None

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

    def rewrite(self, run: Run) -> None:
        """For a corrected credit or a withheld artifact, the only changes that a run ever has."""
        with self.draft() as draft:
            (draft / RUN_FILE).write_bytes(encode_run(run))
            rename_durably(draft / RUN_FILE, self.folder(run.id) / RUN_FILE)
        # A preview learns of changes to the store from this folder's time.
        self._runs.touch()

    def _guard_from_git(self) -> None:
        for name, content in _GIT_FILES.items():
            if not (self.root / name).exists():
                write_atomically(self.root / name, content)

    def add_input(self, digest: str, content: Content) -> None:
        """Keep an input once, whatever number of runs read it."""
        if self.has_input(digest):
            return
        target = self.input_path(digest)
        with self.draft() as draft:
            write_content(draft / "input", content, digest)
            target.parent.mkdir(exist_ok=True)
            rename_durably(draft / "input", target)

    def repair_inputs(self, contents: Mapping[str, Content]) -> None:
        """Replace those that are damaged, given their true contents by digest."""
        for digest, content in contents.items():
            if self.input_path(digest).exists():
                # If it cannot be done, drawing the site says what is damaged.
                with contextlib.suppress(OSError, SourceError):
                    self.add_input(digest, content)

    def match_path(self, match_id: str) -> Path:
        return self.root / "matches" / f"{match_id}.json"

    def match_ids(self) -> list[str]:
        """Oldest first."""
        names = glob.glob("[0-9]*.json", root_dir=self.root / "matches")
        return sorted(name.removesuffix(".json") for name in names)

    def match_stamp(self) -> str:
        """A digest that changes whenever a match is added, changed or removed."""
        return stamp(f"{self.root}/matches/{match_id}.json" for match_id in self.match_ids())

    def folders_stamp(self) -> str:
        """A digest that changes with each rename that adds or removes a run or a match."""
        return stamp([self._runs, self.root / "matches", self._imported])

    def load_matches(self) -> tuple[list[Match], list[Diagnostic]]:
        """Every sound match, oldest first, and a warning for each that is not."""
        matches, problems = _sound(self.read_match, self.match_ids())
        return sorted(matches, key=_BY_DATE), problems

    def match_summaries(self) -> tuple[list[MatchSummary], list[Diagnostic]]:
        """The same, without their turns."""
        indexed, problems = _sound(self._indexed_match, self.match_ids())
        self.index.matches = {each.summary.match.id: each for each in indexed}
        summaries = (each.summary for each in indexed)
        return sorted(summaries, key=lambda each: _BY_DATE(each.match)), problems

    def read_match(self, match_id: str) -> Match:
        return read_match(self.match_path(match_id), f"{self.root.name}/matches/{match_id}.json")

    def matches_by_run(self, among: Iterable[MatchSummary]) -> Callable[[str], list[Match]]:
        """Given a run's id, those in which it played. Each is read when it is first asked for."""
        ids = grouped((run_id, each.match.id) for each in among for run_id in each.match.runs)
        read = cache(self.read_match)
        return lambda run_id: [read(match_id) for match_id in ids.get(run_id, ())]

    def _indexed_match(self, match_id: str) -> IndexedMatch:
        known, now = self.index.matches.get(match_id), 0
        with contextlib.suppress(OSError):  # Reading it gives the cause.
            now = signature([f"{self.root}/matches/{match_id}.json"])
        if known and known.signature == now:
            return known
        return IndexedMatch(now, summarise_match(self.read_match(match_id)))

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
        return set(os.listdir(self._imported) if self._imported.is_dir() else ())

    def mark_imported(self, run_id: str) -> None:
        write_atomically(self._imported / run_id, b"")

    def remove(self, run_id: str) -> None:
        with self.draft() as draft:
            self.folder(run_id).rename(draft / "run")
        (self._imported / run_id).unlink(missing_ok=True)

    def move_run(self, run_id: str, target: "Store") -> None:
        """Each move copies before it removes, so that a kill loses nothing."""
        if (self._imported / run_id).exists():
            target.mark_imported(run_id)
        if not target.folder(run_id).exists():
            with target.draft() as draft:
                shutil.copytree(self.folder(run_id), draft, dirs_exist_ok=True)
                target.folder(run_id).parent.mkdir(exist_ok=True)
                rename_durably(draft, target.folder(run_id))
        self.remove(run_id)

    def move_match(self, match_id: str, target: "Store") -> None:
        with target.draft() as draft:
            shutil.copyfile(self.match_path(match_id), draft / "match")
            target.publish_match(match_id, draft / "match")
        self.match_path(match_id).unlink()

    def move_input(self, digest: str, target: "Store") -> None:
        if self.has_input(digest):
            target.add_input(digest, self.input_path(digest))
            self.input_path(digest).unlink()

    def sweep(self) -> None:
        """Remove the drafts of a build that was killed, and restore what a copy left out."""
        shutil.rmtree(self._partial, ignore_errors=True)
        if self._runs.is_dir() and os.access(self.root, os.W_OK):
            self._guard_from_git()


class _WithheldStore(Store):
    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        self._guard_from_git()
        with super().draft() as folder:
            yield folder

    def _guard_from_git(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (self.root / ".gitignore").exists():
            write_atomically(self.root / ".gitignore", b"*\n")


def describe_file(path: Path) -> File:
    return File(digest_file(path), path.stat().st_size)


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


def _sound(read: Callable[[str], T], ids: Iterable[str]) -> tuple[list[T], list[Diagnostic]]:
    """Those that can be read, and a warning for each of the others."""
    found, problems = [], []
    for name in ids:
        try:
            found.append(read(name))
        except SourceError as error:
            problems.append(msgspec.structs.replace(error.problem, error=False))
    return found, problems


def _kept(run: Run, names: Iterable[str]) -> list[str]:
    return [name for name in names if not run.files[name].private]
