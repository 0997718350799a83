"""Merging site-builder's own runs and matches: from a store, a run's folder or a published site."""

import os
from pathlib import Path

from msgspec.structs import replace

from site_builder import limits
from site_builder.errors import SourceError
from site_builder.formats.importers.intake import Holdings, ImportTally, Intake
from site_builder.formats.importers.location import Folder, Missing, read
from site_builder.formats.importers.published import (
    RUN_FILE_BYTES,
    SITE_INDEX,
    PublishedSite,
    RunSource,
    open_site,
)
from site_builder.model.job import contents
from site_builder.model.run import RUN_FILE, Origin, Run
from site_builder.store import Store, decode_run
from site_builder.support.files import below
from site_builder.support.text import first_few

_NUMBERS_ONLY = "site-builder"
_NOTES = "Only the numbers of this run were published, so it cannot be inspected or reproduced."


def holds_runs(address: str) -> bool:
    """Whether it is a store, a run's folder, a site or a page of one."""
    path = Path(address)
    if "://" in address:
        return True
    if path.is_dir():
        return any((path / name).is_file() for name in (RUN_FILE, SITE_INDEX)) or bool(_ids(path))
    if path.name == RUN_FILE:
        return path.parent.resolve().parent.name in ("runs", "_runs")
    return path.suffix == ".html"


def _ids(store: Path) -> list[str]:
    folders = [path for path in store.glob("runs/*Z-*") if path.is_dir()]
    return sorted(path.name for path in folders if not path.name.startswith("."))


def merge(address: str, holdings: Holdings) -> ImportTally:
    source, ids, kind = _open(address)
    with holdings.intake(address, kind) as waiting:
        for run_id in ids:
            if run_id in holdings.replaced:
                waiting.tally.known += 1
            else:
                _merge_run(source, run_id, waiting)
        for match_id in source.matches_of(ids):
            waiting.add_match(match_id, source.match(match_id))
    return waiting.tally


def _open(address: str) -> tuple[RunSource, list[str], str]:
    path = Path(address)
    if "://" not in address:
        path = path.parent if path.name == RUN_FILE else path
        if (path / RUN_FILE).is_file():
            return *_open_run(path.resolve()), "a run"
        if ids := _ids(path):
            return RunSource(Folder(path), matches=Store(path).match_ids()), ids, "a store"
    site, shown = open_site(address)
    return site, list(dict.fromkeys(shown)), "a published site"


def _open_run(folder: Path) -> tuple[RunSource, list[str]]:
    """Its inputs are found if the folder still lies in its store or its site."""
    top = Folder(Path(os.path.relpath(folder.parent.parent)))
    if folder.parent.name == "_runs" and (folder.parent.parent / SITE_INDEX).is_file():
        return PublishedSite(top), [folder.name]
    if folder.parent.name == "runs":
        return RunSource(top), [folder.name]
    # It was copied out of its store, perhaps under another name.
    alone = RunSource(Folder(Path(os.path.relpath(folder))), runs="")
    data = read(alone.location, RUN_FILE, RUN_FILE_BYTES)
    return alone, [decode_run(data, alone.location.shown(RUN_FILE)).id]


def _merge_run(source: RunSource, run_id: str, waiting: Intake) -> None:
    run, shown = source.run(run_id), source.shown(run_id)
    # Its page is written into the site under the name that it gives.
    parts = run.page.split("/")
    unfit = any(part.startswith(("_", ".")) or len(part.encode()) > 240 for part in parts)
    if unfit or len(parts) > limits.FOLDER_DEPTH + 1:
        raise SourceError(shown, f"No page can be named `{run.page}`.", "It was refused.")
    if not source.raw.get(run_id, True):
        run = _numbers_only(run, source.location.name)
    held = waiting.holdings.runs.get(run_id)
    if held and not _same(held, run):
        message = f"Run {run_id} is in the store already, with other content."
        raise SourceError(shown, message, "Runs never change: delete the copy that was edited.")
    if held and (_is_numbers_only(run) or not _is_numbers_only(held)):
        waiting.tally.known += 1
    else:
        folder = waiting.add_run(run)
        for name, file in run.files.items():
            if not file.private:
                source.fetch_file(run, name, below(folder, name))
    _merge_inputs(source, run, waiting)


def _merge_inputs(source: RunSource, run: Run, waiting: Intake) -> None:
    absent = []
    for name, file in (run.job.files() if run.job else {}).items():
        if not file.private and (target := waiting.wants_input(file.digest)):
            try:
                source.fetch_input(file, target)
            except Missing:
                absent.append(name)
    if absent:
        lacking = first_few(absent)
        note = f"Run {run.id} came without its input {lacking}, so it cannot be reproduced."
        waiting.tally.notes.append(note)


def _numbers_only(run: Run, site: str) -> Run:
    """Without a job, it can never be taken for a current run."""
    origin = run.origin or Origin(format=_NUMBERS_ONLY, source=site, notes=_NOTES)
    files = {name: run.files[name] for name in run.results}
    return replace(run, job=None, files=files, origin=origin)


def _is_numbers_only(run: Run) -> bool:
    return run.origin is not None and run.origin.format == _NUMBERS_ONLY


def _same(held: Run, run: Run) -> bool:
    if _is_numbers_only(held) or _is_numbers_only(run):
        bare = [replace(_numbers_only(r, ""), origin=None) for r in (held, run)]
        return bare[0] == bare[1]
    if held.origin and run.origin:
        # The id is a digest of the foreign content; the rest depends on what its file was called.
        return (held.origin.format, held.machine) == (run.origin.format, run.machine)
    # Each machine withholds the artifacts that git ignores there, and a site names no process.
    unmarked = [replace(each, files={}) for each in (held, run)]
    changed = {name for name, _ in contents(held.files).items() ^ contents(run.files).items()}
    return unmarked[0] == unmarked[1] and changed <= run.process_lists
