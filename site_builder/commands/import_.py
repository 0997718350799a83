"""Finding out what each path holds, and adding it to the store."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

from site_builder import limits
from site_builder.errors import Diagnostic, SourceError
from site_builder.formats.importers import kernelindex, stores
from site_builder.formats.importers.artifacts import READERS, reader_of
from site_builder.formats.importers.foreign_file import TABLE_SUFFIXES, ForeignFile, parse_file
from site_builder.formats.importers.intake import Holdings, ImportTally
from site_builder.formats.importers.location import Folder, read
from site_builder.formats.importers.manifests import Catalogue
from site_builder.settings import Project
from site_builder.support import locks
from site_builder.support.text import count

T = TypeVar("T")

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
        holdings = Holdings(project, credit)
        # A manifest may refer to one in another file, so they wait until all have been seen.
        manifests: list[ForeignFile] = []
        for address in addresses:
            is_named = stores.holds_runs(address) or not Path(address).is_dir()
            sources = [address] if is_named else list(_sources(address, project))
            passed_over = []
            for source in sources:
                outcome = _attempt(source, partial(_take, source, holdings, is_named=is_named))
                if isinstance(outcome, ForeignFile):
                    manifests.append(outcome)
                elif outcome:
                    yield outcome
                else:
                    passed_over.append(source)
            if passed_over == sources:
                yield Diagnostic(address, "The folder holds no results.", _KNOWN)
            elif passed_over:
                message = f"Passed over {count(len(passed_over), 'file')} without results,"
                yield Diagnostic(address, message, f"such as {passed_over[0]}.", error=False)
        if manifests:
            yield from _take_manifests(manifests, holdings)


def _attempt(shown: str, work: Callable[[], T]) -> T | Diagnostic:
    try:
        return work()
    except SourceError as error:
        return error.problem
    except OSError as error:
        remedy = "Check the path, and that the results folder has room and may be written."
        return Diagnostic(shown, f"It cannot be imported: {error.strerror}.", remedy)


def _sources(top: str, project: Project) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        for name in sorted(files):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield str(Path(folder, name))
        below = [Path(folder, name) for name in sorted(folders) if not name.startswith(".")]
        below = [path for path in below if path.resolve() not in (project.results, project.output)]
        whole = [path for path in below if stores.holds_runs(str(path))]
        folders[:] = [path.name for path in below if path not in whole]
        yield from map(str, whole)


def _take(address: str, holdings: Holdings, *, is_named: bool) -> ImportTally | ForeignFile | None:
    """In a folder, a file of another kind is passed over; one that is named is refused."""
    if stores.holds_runs(address):
        return stores.merge(address, holdings)
    real = Path(address).resolve()
    file = parse_file(read(Folder(real.parent), real.name, limits.RECORD_FILE_BYTES), Path(address))
    reader = reader_of(file.entries, READERS)
    if reader is kernelindex:
        return file
    if is_named and len(file.entries) == 1 and file.entries[0].has("root", "runs"):
        return stores.merge(address, holdings)
    tally = holdings.add_file(file, reader.NAME, reader.read(file)) if reader else None
    if is_named and not tally:
        message = "It holds no results." if reader else "It holds no results in a known format."
        is_table = any(entry.is_row for entry in file.entries[:1])
        raise SourceError(address, message, f"{_KNOWN} {_NEEDS_UNIT}" if is_table else _KNOWN)
    return tally


def _take_manifests(files: list[ForeignFile], holdings: Holdings) -> list[ImportTally | Diagnostic]:
    catalogue, outcomes = Catalogue(files), []
    for file in files:
        add = partial(holdings.add_file, file, kernelindex.NAME, kernelindex.read(file, catalogue))
        if outcome := _attempt(str(file.path), add):
            outcomes.append(outcome)
    remedy = "Give the file that holds the run in the same command."
    return outcomes or [Diagnostic(str(files[0].path), "It holds no BenchmarkRun.", remedy)]
