"""Finding out what each path holds, and adding it to the store."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Protocol

from site_builder import limits
from site_builder.errors import Diagnostic, SourceError
from site_builder.formats.importers import (
    flashinfer,
    google_benchmark,
    jsonl,
    kernelbench,
    kernelindex,
    kernels_cli,
    liger,
    nvbench,
    pytest_benchmark,
    stores,
    triton,
)
from site_builder.formats.importers.foreign_file import (
    TABLE_SUFFIXES,
    FileEntry,
    ForeignFile,
    parse_foreign_file,
)
from site_builder.formats.importers.imported_record import ImportedRecord
from site_builder.formats.importers.intake import Holdings, ImportTally, intake
from site_builder.formats.importers.location import Folder, read
from site_builder.formats.importers.runs import make_runs
from site_builder.settings import Project
from site_builder.support import locks
from site_builder.support.text import count


class FormatReader(Protocol):
    """What a format's module provides."""

    NAME: str

    def recognises(self, entry: FileEntry, /) -> bool: ...

    def read(self, file: ForeignFile, /) -> Iterable[ImportedRecord]: ...


READERS: tuple[FormatReader, ...] = (
    jsonl,
    kernelbench,
    kernels_cli,
    flashinfer,
    kernelindex,
    google_benchmark,
    pytest_benchmark,
    nvbench,
    liger,
    triton,
)

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", *TABLE_SUFFIXES)
_KNOWN = (
    "Give a site-builder store or site, kernels-benchmarks records, `kernels benchmark` JSON, "
    "KernelBench timings, FlashInfer-Bench traces, KernelIndex manifests, the CSV of Liger or "
    "Triton, or the JSON of Google Benchmark, pytest-benchmark or nvbench."
)
_NEEDS_UNIT = "If Triton saved it, end each provider's heading with its unit, as in `Torch (ms)`."


def import_all(
    project: Project,
    addresses: Iterable[str],
    credit: dict[str, str],
    waiting: Callable[[], object],
) -> Iterator[ImportTally | Diagnostic]:
    """What each source brought, or why it was refused. One refusal does not stop the others."""
    with locks.hold(project.results, waiting):
        importer = _Importer(project, credit)
        for address in addresses:
            yield from importer.take_address(address)
        yield from importer.take_manifests()


def _reader_of(file: ForeignFile) -> FormatReader | None:
    """The first entry that any reader recognises decides."""
    for entry in file.entries:
        for reader in READERS:
            if reader.recognises(entry):
                return reader
    return None


class _Importer:
    def __init__(self, project: Project, credit: dict[str, str]) -> None:
        """`credit` has the fields of `Origin` that the user gives, as files seldom state them."""
        self._own_folders = (project.results, project.output)
        self._holdings = Holdings(project)
        self._credit = {key: text for key, text in credit.items() if text}
        # A manifest may refer to one in another file, so they wait until all have been seen.
        self._manifests: list[ForeignFile] = []

    def take_address(self, address: str) -> Iterator[ImportTally | Diagnostic]:
        path = Path(address)
        if "://" in address or not path.is_dir() or stores.holds_runs(path):
            yield from self._attempt(address, lambda: self._take(address, named=True))
            return
        sources = list(self._sources(path))
        passed_over = []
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

    def take_manifests(self) -> Iterator[ImportTally | Diagnostic]:
        catalogue = kernelindex.ManifestCatalogue(self._manifests)
        found = False
        for file in self._manifests:
            imported = kernelindex.read(file, catalogue)
            work = functools.partial(self._add, file, kernelindex, imported)
            for outcome in self._attempt(str(file.path), work):
                found = True
                yield outcome
        if self._manifests and not found:
            remedy = "Give the file that holds the run in the same command."
            yield Diagnostic(str(self._manifests[0].path), "It holds no BenchmarkRun.", remedy)

    def _attempt(
        self, shown: str, work: Callable[[], ImportTally | None]
    ) -> Iterator[ImportTally | Diagnostic]:
        try:
            tally = work()
        except SourceError as error:
            yield error.problem
        except OSError as error:
            remedy = "Check the path, and that the results folder has room and may be written."
            yield Diagnostic(shown, f"It cannot be imported: {error.strerror}.", remedy)
        else:
            if tally:
                yield tally

    def _sources(self, top: Path) -> Iterator[str]:
        for folder, folders, files in os.walk(top):
            for name in sorted(files):
                if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                    yield str(Path(folder, name))
            below = [Path(folder, name) for name in sorted(folders) if not name.startswith(".")]
            below = [path for path in below if path.resolve() not in self._own_folders]
            whole = [path for path in below if stores.holds_runs(path)]
            folders[:] = [path.name for path in below if path not in whole]
            yield from map(str, whole)

    def _take(self, address: str, named: bool = False) -> ImportTally | None:
        """In a folder, a file of another kind is passed over; one that is named is refused."""
        if "://" in address or stores.holds_runs(Path(address)):
            return self._merge(address)
        real = Path(address).resolve()
        data = read(Folder(real.parent), real.name, limits.RECORD_FILE_BYTES)
        file = parse_foreign_file(data, Path(address))
        reader = _reader_of(file)
        if reader is kernelindex:
            self._manifests.append(file)
            return None
        if named and len(file.entries) == 1 and file.entries[0].has("root", "runs"):
            return self._merge(address)
        tally = self._add(file, reader, reader.read(file)) if reader else None
        if named and not tally:
            message = "It holds no results." if reader else "It holds no results in a known format."
            is_table = any(entry.is_row for entry in file.entries[:1])
            raise SourceError(address, message, f"{_KNOWN} {_NEEDS_UNIT}" if is_table else _KNOWN)
        return tally

    def _merge(self, address: str) -> ImportTally:
        with intake(self._holdings) as waiting:
            return stores.merge(address, waiting)

    def _add(
        self, file: ForeignFile, reader: FormatReader, imported: Iterable[ImportedRecord]
    ) -> ImportTally | None:
        tally = ImportTally(str(file.path), reader.NAME)
        pending_runs = make_runs(imported)
        with intake(self._holdings) as waiting:
            waiting.add_results(pending_runs, self._credit, tally)
        return tally if pending_runs else None
