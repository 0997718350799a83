"""Adding one source's runs and matches to the store: all of them, or none."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from site_builder.errors import SourceError
from site_builder.formats.importers.foreign_file import ForeignFile
from site_builder.formats.importers.records import ImportedRecord
from site_builder.formats.importers.runs import PendingRun, cell_of, copy_of, make_runs, reads_alike
from site_builder.model.page import SOURCE_SUFFIXES
from site_builder.model.record import Record
from site_builder.model.run import RUN_FILE, Run
from site_builder.settings import Project
from site_builder.store import Store, write_content
from site_builder.store.index import Index
from site_builder.store.records import read_run_records
from site_builder.support.grouping import grouped
from site_builder.support.text import count


class ImportTally(msgspec.Struct):
    """What one source brought."""

    source: str
    kind: str
    added: int = 0
    known: int = 0
    recredited: int = 0
    replaced: int = 0
    results: int = 0
    matches_added: int = 0
    matches_known: int = 0
    notes: list[str] = []

    def __str__(self) -> str:
        results = f"{count(self.results, 'result')}, " if self.results else ""
        brought = count(self.added, "new run") + _already(self.known)
        if self.replaced:
            brought += f"; replaced {self.replaced:,} from an earlier import"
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

    def __init__(self, project: Project, credit: dict[str, str]) -> None:
        """`credit` has the fields of `Origin` that the user gives, as files seldom state them."""
        self.store = Store(project.results, Index(project).store)
        self.store.sweep()
        self.credit = {key: text for key, text in credit.items() if text}
        self.runs = {run.id: run for run in self.store.load()[0]}
        self.pages = grouped((run.page, run) for run in self.runs.values())
        self.replaced = {run_id for run in self.runs.values() for run_id in run.replaces}
        """The ids of runs that have given way, and must not come back."""
        self._cells = project.cells

    @contextlib.contextmanager
    def intake(self, source: str, kind: str) -> Iterator["Intake"]:
        with self.store.draft() as draft:
            waiting = Intake(self, draft, ImportTally(source, kind))
            yield waiting
            waiting.commit()

    def add_file(
        self, file: ForeignFile, kind: str, results: Iterable[ImportedRecord]
    ) -> ImportTally | None:
        """None if it has no results."""
        made = make_runs(results)
        with self.intake(str(file.path), kind) as waiting:
            waiting.add_results(made)
        return waiting.tally if made else None

    def remove(self, run_id: str) -> None:
        if run := self.runs.pop(run_id, None):
            self.store.remove(run_id)
            self.pages[run.page] = [each for each in self.pages[run.page] if each.id != run_id]

    def publish(self, run: Run, draft: Path) -> None:
        """A run of the same id, which has the numbers alone or another reading, gives way."""
        self.remove(run.id)
        if not any((self._cells / f"{run.page}{suffix}").exists() for suffix in SOURCE_SUFFIXES):
            self.store.mark_imported(run.id)
        self.store.publish(run, draft)
        self.runs[run.id] = run
        self.pages[run.page].append(run)
        self.replaced.update(run.replaces)


class Intake:
    """Runs, inputs and matches wait in a draft until the whole source has been read."""

    def __init__(self, holdings: Holdings, draft: Path, tally: ImportTally) -> None:
        self.holdings, self.tally = holdings, tally
        self._store, self._held, self._draft = holdings.store, holdings.runs, draft
        self._runs: dict[str, Run] = {}
        self._records: dict[str, Sequence[Record]] = {}
        self._replaced: set[str] = set()
        self._recredited: list[Run] = []
        self._inputs: dict[str, Path] = {}
        self._matches: dict[str, Path] = {}

    def add_run(self, run: Run) -> Path:
        """The folder in which to put the run's files."""
        if run.id not in self._held and self._store.folder(run.id).exists():
            shown = f"{self._store.root.name}/runs/{run.id}/{RUN_FILE}"
            message = "A run with this id is in the store, but cannot be read."
            raise SourceError(shown, message, "Delete its folder, and import again.")
        self._runs[run.id] = run
        self.tally.added += 1
        replaced = filter(None, map(self._held.get, run.replaces))
        self._replaced.update(each.id for each in replaced if each.is_foreign)
        (self._draft / run.id).mkdir(exist_ok=True)
        return self._draft / run.id

    def wants_input(self, digest: str) -> Path | None:
        """Where to put an input, unless it is here already."""
        path = self._inputs.setdefault(digest, self._draft / f"input-{len(self._inputs)}")
        return None if path.exists() or self._store.has_input(digest) else path

    def add_match(self, match_id: str, data: bytes) -> None:
        """`data` has been verified, so it replaces a damaged copy."""
        held = self._store.match_path(match_id)
        if held.is_file() and held.stat().st_size == len(data) and held.read_bytes() == data:
            self.tally.matches_known += 1
            return
        self._matches[match_id] = self._draft / f"match-{match_id}"
        self._matches[match_id].write_bytes(data)
        self.tally.matches_added += 1

    def add_results(self, made: Sequence[PendingRun]) -> None:
        """The runs of one foreign file."""
        self._records = {pending.run.id: pending.records for pending in made}
        self._replaced |= {each for p in made for each in p.former_ids if each in self._held}
        known = self._held.keys() | self.holdings.replaced
        for pending in made:
            run, copy = pending.run, self._held.get(pending.run.id)
            self.tally.results += len(pending.records)
            if not copy and not pending.has_rounds:
                others = (other for other in self._beside(run) if other.id not in self._records)
                copy = copy_of(run, others, self._read)
            if not copy and (run.id in known or pending.exported_from <= known):
                self.tally.known += 1
            elif copy and (pending.has_rounds or reads_alike(pending.records, self._stored(copy))):
                self.tally.known += 1
                self._correct_credit(copy)
            else:
                self._add_pending(pending, copy)
        self.tally.replaced = len(self._replaced)

    def _add_pending(self, pending: PendingRun, copy: Run | None) -> None:
        """It inherits the credit of the runs that it replaces."""
        run, credit = pending.run, self.holdings.credit
        stale = [self._held[each] for each in sorted(pending.former_ids & self._replaced)]
        if copy:
            stale.append(copy)
            self._replaced.add(copy.id)
        for origin in filter(None, (each.origin for each in stale)):
            credit = {"credit": origin.credit, "license": origin.license} | credit
        replaces = {run_id for each in stale for run_id in (each.id, *each.replaces)} - {run.id}
        run = replace(
            run,
            cell=cell_of(run, self._beside(run), self._read),
            origin=run.origin and replace(run.origin, **credit),
            replaces=tuple(sorted(replaces)),
        )
        folder = self.add_run(run)
        for name, data in pending.contents.items():
            write_content(folder / name, data, run.files[name].digest)

    def _correct_credit(self, held: Run) -> None:
        if held.origin and (origin := replace(held.origin, **self.holdings.credit)) != held.origin:
            self._recredited.append(replace(held, origin=origin))
            self.tally.recredited += 1

    def _beside(self, run: Run) -> list[Run]:
        """The dated runs of its page and hardware. Without a date, none is the later."""
        stored = (each for each in self.holdings.pages[run.page] if each.id not in self._replaced)
        waiting = (each for each in self._runs.values() if each.page == run.page)
        dated = (each for each in (*stored, *waiting) if each.dated and run.dated)
        return [each for each in dated if each.machine.hardware == run.machine.hardware]

    def _read(self, run: Run) -> Sequence[Record]:
        return self._records.get(run.id) or self._stored(run)

    def _stored(self, run: Run) -> Sequence[Record]:
        return read_run_records(self._store, run)

    def commit(self) -> None:
        """Runs come last: nothing shows a match or an input without them."""
        for match_id, path in self._matches.items():
            self._store.publish_match(match_id, path)
        for digest, path in self._inputs.items():
            if path.exists():
                self._store.add_input(digest, path)
        for run in self._recredited:
            self._store.rewrite(run)
            self._held[run.id] = run
        for run in self._runs.values():
            self.holdings.publish(run, self._draft / run.id)
        for run_id in self._replaced - self._runs.keys():
            self.holdings.remove(run_id)
