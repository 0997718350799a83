"""Adding one source's runs and matches to the store: all of them, or none."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from site_builder.errors import SourceError
from site_builder.formats.importers.runs import PendingRun, coverage
from site_builder.model.page import SOURCE_SUFFIXES
from site_builder.model.run import RUN_FILE, Run
from site_builder.settings import Project
from site_builder.store import Store, write_content
from site_builder.store.index import Index
from site_builder.store.records import read_run_records
from site_builder.support.text import count


class ImportTally(msgspec.Struct):
    """What one source brought."""

    source: str
    kind: str
    added: int = 0
    known: int = 0
    recredited: int = 0
    results: int = 0
    matches_added: int = 0
    matches_known: int = 0
    notes: list[str] = []

    def __str__(self) -> str:
        results = f"{count(self.results, 'result')}, " if self.results else ""
        brought = count(self.added, "new run") + _already(self.known)
        if self.recredited:
            brought += f"; corrected the credit of {self.recredited:,}"
        if self.matches_added or self.matches_known:
            brought += f"; {count(self.matches_added, 'new match', 'new matches')}"
            brought += _already(self.matches_known)
        return f"{self.source}: {self.kind}, {results}{brought}."


def _already(known: int) -> str:
    return f", {known:,} already in the store" if known else ""


class Holdings:
    """The store and what it holds. Its user holds the store's lock."""

    def __init__(self, project: Project) -> None:
        self.store = Store(project.results, Index(project).store)
        self.store.sweep()
        self.runs: dict[str, Run] = {}
        self._cells = project.cells
        self.pages: dict[str, list[Run]] = defaultdict(list)
        runs, _ = self.store.load()
        for run in runs:
            self._note(run)

    def _note(self, run: Run) -> None:
        self.runs[run.id] = run
        self.pages[run.page].append(run)

    def publish(self, run: Run, draft: Path) -> None:
        """A run of the same id, which has the numbers alone, gives way."""
        if run.id in self.runs:
            self.store.remove(run.id)
        if not any((self._cells / f"{run.page}{suffix}").exists() for suffix in SOURCE_SUFFIXES):
            self.store.mark_imported(run.id)
        self.store.publish(run, draft)
        self._note(run)


class Intake:
    """Runs, inputs and matches wait in a draft until the whole source has been read."""

    def __init__(self, holdings: Holdings, draft: Path) -> None:
        self.holdings = holdings
        self._draft = draft
        self._runs: dict[str, Run] = {}
        self._recredited: list[Run] = []
        self._inputs: dict[str, Path] = {}
        self._matches: dict[str, Path] = {}

    def add_run(self, run: Run) -> Path:
        """The folder in which to put the run's files."""
        store = self.holdings.store
        if run.id not in self.holdings.runs and store.folder(run.id).exists():
            shown = f"{store.root.name}/runs/{run.id}/{RUN_FILE}"
            message = "A run with this id is in the store, but cannot be read."
            raise SourceError(shown, message, "Delete its folder, and import again.")
        self._runs[run.id] = run
        (self._draft / run.id).mkdir(exist_ok=True)
        return self._draft / run.id

    def wants_input(self, digest: str) -> Path | None:
        """Where to put an input, unless it is here already."""
        path = self._inputs.setdefault(digest, self._draft / f"input-{len(self._inputs)}")
        if path.exists() or self.holdings.store.has_input(digest):
            return None
        return path

    def add_match(self, match_id: str, data: bytes, tally: ImportTally) -> None:
        """`data` has been verified, so it replaces a damaged copy."""
        held = self.holdings.store.match_path(match_id)
        if held.is_file() and held.stat().st_size == len(data) and held.read_bytes() == data:
            tally.matches_known += 1
            return
        self._matches[match_id] = self._draft / f"match-{match_id}"
        self._matches[match_id].write_bytes(data)
        tally.matches_added += 1

    def add_pending(self, pending: PendingRun, tally: ImportTally) -> None:
        run, known = pending.run, self.holdings.runs.keys()
        tally.results += len(pending.records)
        if run.id in known or run.id in self._runs or pending.exported_from <= known:
            tally.known += 1
            return
        folder = self.add_run(replace(run, cell=self._cell(pending)))
        for name, data in pending.contents.items():
            write_content(folder / name, data, run.files[name].digest)
        tally.added += 1

    def correct_credit(self, run_id: str, credit: dict[str, str], tally: ImportTally) -> None:
        """Give a run that is already in the store these fields of `Origin`."""
        held = self.holdings.runs.get(run_id)
        if held and held.origin and (origin := replace(held.origin, **credit)) != held.origin:
            self._recredited.append(replace(held, origin=origin))
            tally.recredited += 1

    def _cell(self, pending: PendingRun) -> str:
        """A later run that measures all that an earlier one did continues that one's history."""
        run, measured = pending.run, coverage(pending.records)
        if not run.dated:
            return run.cell
        others = [
            other
            for other in self.holdings.pages[run.page]
            if other.dated and other.machine.hardware == run.machine.hardware
        ]
        newest = {other.cell: other for other in sorted(others, key=lambda other: other.started)}
        for cell, other in newest.items():
            before = coverage(read_run_records(self.holdings.store, other))
            if before == measured or (before < measured and other.started < run.started):
                return cell
        return run.cell

    def commit(self) -> None:
        """Runs come last: nothing shows a match or an input without them."""
        for match_id, path in self._matches.items():
            self.holdings.store.publish_match(match_id, path)
        for digest, path in self._inputs.items():
            if path.exists():
                self.holdings.store.add_input(digest, path)
        for run in self._recredited:
            self.holdings.store.rewrite(run)
            self.holdings.runs[run.id] = run
        for run in self._runs.values():
            self.holdings.publish(run, self._draft / run.id)


@contextlib.contextmanager
def intake(holdings: Holdings) -> Iterator[Intake]:
    with holdings.store.draft() as draft:
        waiting = Intake(holdings, draft)
        yield waiting
        waiting.commit()
