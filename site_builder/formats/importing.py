"""Finding out what each path holds, and adding it to the store."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import msgspec

from site_builder.errors import Diagnostic, SourceError
from site_builder.formats import jsonl, kernelindex
from site_builder.formats.importers import flashinfer, kernelbench, kernels_cli, stores
from site_builder.formats.importers.documents import Document, Entry, read_document
from site_builder.formats.importers.intake import Holdings, Tally, intake
from site_builder.formats.importers.rows import Row
from site_builder.formats.importers.runs import make_runs
from site_builder.settings import Project
from site_builder.support import locks
from site_builder.support.text import count


class Reader(Protocol):
    """What a format's module provides."""

    NAME: str

    def recognises(self, entry: Entry, /) -> bool: ...

    def read(self, document: Document, /) -> Iterable[Row]: ...


READERS: tuple[Reader, ...] = (jsonl, kernelbench, kernels_cli, flashinfer, kernelindex)

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_KNOWN = (
    "Give a site-builder store or site, kernels-benchmarks records, `kernels benchmark` JSON, "
    "KernelBench timings, FlashInfer-Bench traces or KernelIndex manifests."
)


class Credit(msgspec.Struct, frozen=True):
    """What the user says of foreign files, which seldom name an author or a licence."""

    credit: str = ""
    license: str = ""


def import_all(
    project: Project,
    addresses: Sequence[str],
    credit: Credit,
    waiting: Callable[[], object] = lambda: None,
) -> Iterator[Tally | Diagnostic]:
    """What each source brought, or why it was refused. One refusal does not stop the others."""
    with locks.hold(project.results, waiting):
        importer = _Importer(project, credit)
        for address in addresses:
            yield from importer.take_address(address)
        yield from importer.take_manifests()


class _Importer:
    def __init__(self, project: Project, credit: Credit) -> None:
        self._ours = (project.results, project.output)
        self._holdings = Holdings(project)
        self._credit = {key: text for key, text in msgspec.structs.asdict(credit).items() if text}
        # A manifest may refer to one in another file, so they wait until all have been seen.
        self._manifests: list[Document] = []

    def take_address(self, address: str) -> Iterator[Tally | Diagnostic]:
        path = Path(address)
        if "://" in address or not path.is_dir() or stores.holds_runs(path):
            yield from self._attempt(address, lambda: self._take(address, named=True))
            return
        sources, passed_over = list(self._sources(path)), []
        for source in sources:
            before = len(self._manifests)
            outcomes = list(self._attempt(source, functools.partial(self._take, source)))
            if not outcomes and len(self._manifests) == before:
                passed_over.append(source)
            yield from outcomes
        if passed_over == sources:
            yield Diagnostic(address, "The folder holds no results.", _KNOWN)
        elif passed_over:
            message = f"Passed over {count(len(passed_over), 'file')} without results,"
            yield Diagnostic(address, message, f"such as {passed_over[0]}.", error=False)

    def take_manifests(self) -> Iterator[Tally | Diagnostic]:
        catalogue = kernelindex.Catalogue(self._manifests)
        found = False
        for document in self._manifests:
            rows = kernelindex.read(document, catalogue)
            work = functools.partial(self._add, document, kernelindex, rows)
            for outcome in self._attempt(str(document.path), work):
                found = True
                yield outcome
        if self._manifests and not found:
            remedy = "Give the file that holds the run in the same command."
            yield Diagnostic(str(self._manifests[0].path), "It holds no BenchmarkRun.", remedy)

    def _attempt(
        self, shown: str, work: Callable[[], Tally | None]
    ) -> Iterator[Tally | Diagnostic]:
        try:
            tally = work()
        except SourceError as error:
            yield error.problem
        except OSError as error:
            remedy = "Check the path, and that the results folder has room and may be written."
            yield Diagnostic(shown, f"It cannot be imported: {error.strerror}.", remedy)
        else:
            yield from [tally] if tally else []

    def _sources(self, top: Path) -> Iterator[str]:
        for folder, folders, files in os.walk(top):
            yield from (
                str(Path(folder, name))
                for name in sorted(files)
                if name.lower().endswith(_SUFFIXES) and not name.startswith(".")
            )
            below = [Path(folder, name) for name in sorted(folders) if not name.startswith(".")]
            below = [path for path in below if path.resolve() not in self._ours]
            whole = [path for path in below if stores.holds_runs(path)]
            folders[:] = [path.name for path in below if path not in whole]
            yield from map(str, whole)

    def _take(self, address: str, named: bool = False) -> Tally | None:
        """In a folder, a file of another kind is passed over; one that is named is refused."""
        if "://" in address or stores.holds_runs(Path(address)):
            return self._merge(address)
        document = read_document(Path(address))
        readers = (r for entry in document.entries for r in READERS if r.recognises(entry))
        reader = next(readers, None)
        if reader is kernelindex:
            self._manifests.append(document)
            return None
        if named and len(document.entries) == 1 and document.entries[0].has("root", "runs"):
            return self._merge(address)
        tally = self._add(document, reader, reader.read(document)) if reader else None
        if named and not tally:
            message = "It holds no results" + (" in a known format." if not reader else ".")
            raise SourceError(address, message, _KNOWN)
        return tally

    def _merge(self, address: str) -> Tally:
        with intake(self._holdings) as waiting:
            return stores.merge(address, waiting)

    def _add(self, document: Document, reader: Reader, rows: Iterable[Row]) -> Tally | None:
        replace = msgspec.structs.replace
        credited = (replace(row, origin=replace(row.origin, **self._credit)) for row in rows)
        tally = Tally(str(document.path), reader.NAME)
        candidates = make_runs(credited)
        with intake(self._holdings) as waiting:
            for candidate in candidates:
                waiting.add_candidate(candidate, tally)
        return tally if candidates else None
