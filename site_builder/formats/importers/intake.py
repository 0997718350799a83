"""Adding one source's runs and matches to the store: all of them, or none."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from site_builder.errors import SourceError
from site_builder.formats.importers.runs import PendingRun
from site_builder.formats.importers.succession import cell_of, copy_of, reads_alike
from site_builder.model.page import SOURCE_SUFFIXES
from site_builder.model.record import Record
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

    def __init__(self, project: Project) -> None:
        self.store = Store(project.results, Index(project).store)
        self.store.sweep()
        self.runs: dict[str, Run] = {}
        self.replaced: set[str] = set()
        """The ids of runs that have given way, and must not come back."""
        self._cells = project.cells
        self.pages: dict[str, list[Run]] = defaultdict(list)
        runs, _ = self.store.load()
        for run in runs:
            self._note(run)

    def _note(self, run: Run) -> None:
        self.runs[run.id] = run
        self.pages[run.page].append(run)
        self.replaced.update(run.replaces)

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
        self._note(run)


class Intake:
    """Runs, inputs and matches wait in a draft until the whole source has been read."""

    def __init__(self, holdings: Holdings, draft: Path) -> None:
        self.holdings = holdings
        self._draft = draft
        self._runs: dict[str, Run] = {}
        self._records: dict[str, Sequence[Record]] = {}
        self._replaced: set[str] = set()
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
        held = (self.holdings.runs.get(run_id) for run_id in run.replaces)
        self._replaced.update(each.id for each in held if each and each.is_foreign)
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

    def add_results(
        self, made: Sequence[PendingRun], credit: dict[str, str], tally: ImportTally
    ) -> None:
        """The runs of one foreign file. `credit` has the fields of `Origin` that the user gives."""
        held = self.holdings.runs
        self._records = {pending.run.id: pending.records for pending in made}
        self._replaced |= {run_id for pending in made for run_id in pending.former_ids} & set(held)
        known = held.keys() | self.holdings.replaced
        for pending in made:
            tally.results += len(pending.records)
            copy = self._stored_copy(pending)
            if copy and (pending.has_rounds or self._reads_alike(pending, copy)):
                tally.known += 1
                self._correct_credit(copy, credit, tally)
            elif not copy and (pending.run.id in known or pending.exported_from <= known):
                tally.known += 1
            else:
                self._add_pending(pending, copy, credit)
                tally.added += 1
        tally.replaced = len(self._replaced)

    def _add_pending(self, pending: PendingRun, copy: Run | None, credit: dict[str, str]) -> None:
        """It inherits the credit of the runs that it replaces."""
        run = pending.run
        stale = [self.holdings.runs[each] for each in sorted(pending.former_ids & self._replaced)]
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

    def _correct_credit(self, held: Run, credit: dict[str, str], tally: ImportTally) -> None:
        if held.origin and (origin := replace(held.origin, **credit)) != held.origin:
            self._recredited.append(replace(held, origin=origin))
            tally.recredited += 1

    def _stored_copy(self, pending: PendingRun) -> Run | None:
        run = pending.run
        if run.id in self.holdings.runs or pending.has_rounds:
            return self.holdings.runs.get(run.id)
        others = (other for other in self._beside(run) if other.id not in self._records)
        return copy_of(run, others, self._read)

    def _reads_alike(self, pending: PendingRun, copy: Run) -> bool:
        return reads_alike(pending.records, read_run_records(self.holdings.store, copy))

    def _beside(self, run: Run) -> list[Run]:
        """The dated runs of its page and hardware. Without a date, none is the later."""
        stored = (each for each in self.holdings.pages[run.page] if each.id not in self._replaced)
        waiting = (each for each in self._runs.values() if each.page == run.page)
        dated = (each for each in (*stored, *waiting) if each.dated and run.dated)
        return [each for each in dated if each.machine.hardware == run.machine.hardware]

    def _read(self, run: Run) -> Sequence[Record]:
        return self._records.get(run.id) or read_run_records(self.holdings.store, run)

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
        for run_id in self._replaced - self._runs.keys():
            self.holdings.remove(run_id)


@contextlib.contextmanager
def intake(holdings: Holdings) -> Iterator[Intake]:
    with holdings.store.draft() as draft:
        waiting = Intake(holdings, draft)
        yield waiting
        waiting.commit()
