"""The results that an export holds: those that stand on the site."""

import contextlib
from collections.abc import Iterator

import msgspec

from site_builder.formats.importers.documents import Object
from site_builder.model.machine import Machine
from site_builder.model.record import Record
from site_builder.model.run import Origin, Run, RunId
from site_builder.model.site import Site
from site_builder.store import Store
from site_builder.store.records import read_run_records

EXPORTED_FROM = "exported_from"
MANIFESTS = "artifacts/kernelindex.json"


class Source(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The run that first exported a record. It stays with the record through later imports."""

    run: RunId
    page: str
    cell: str
    title: str = ""
    started: str = ""
    machine: Machine = Machine()
    origin: Origin | None = None


class _Kept(msgspec.Struct):
    run: Object
    protocol: Object
    environment: Object


class Result(msgspec.Struct, frozen=True, kw_only=True):
    run: Run
    source: Source
    record: Record
    like: Record
    """For the timer and the signature, which a failed record lacks: a neighbour that passed."""
    manifests: Object | None
    """Those that it was imported from, if it came from KernelIndex."""

    @property
    def checked(self) -> bool:
        """A cell's `ok` is its verdict; another source may have made no check at all."""
        if not self.record.ok:
            return self.record.status == "wrong"
        return self.source.origin is None or self.record.corr.ok is not None


def current_results(site: Site, store: Store) -> tuple[list[Result], list[str]]:
    """The records of each cell's latest runs, and a line for each cell that was left out."""
    results: list[Result] = []
    left_out = []
    for key, state in sorted(site.states.items()):
        for latest in state.latest_runs:
            newest = latest.newest
            why = "its cell failed" if newest.outcome == "failed" else ""
            why = f"it is outdated ({latest.outdated.rstrip('.')})" if latest.outdated else why
            if not why:
                results += [r for run in reversed(latest.runs) for r in _results(run, store)]
            elif newest.results:
                left_out.append(f"Left out {key} on {newest.machine.label}: {why}.")
    return results, left_out


def _results(run: Run, store: Store) -> Iterator[Result]:
    records = read_run_records(store, run)
    kept = _kept_manifests(run, store)
    passed = {(r.op, r.impl, r.wl.dtype): r for r in records if r.ok}
    for index, record in enumerate(records):
        neighbour = passed.get((record.op, record.impl, record.wl.dtype), record)
        yield Result(
            run=run,
            source=_source(run, record),
            record=record,
            like=record if record.ok else neighbour,
            manifests=kept[index] if len(kept) == len(records) else None,
        )


def _kept_manifests(run: Run, store: Store) -> list[Object]:
    if not run.origin or MANIFESTS not in run.files:
        return []
    try:
        data = store.path(run, MANIFESTS).read_bytes()
        msgspec.json.decode(data, type=list[_Kept])
        return msgspec.json.decode(data, type=list[Object])
    except (ValueError, OSError):
        return []


def _source(run: Run, record: Record) -> Source:
    if run.origin and (earlier := record.original().get(EXPORTED_FROM)):
        with contextlib.suppress(msgspec.ValidationError):
            return msgspec.convert(earlier, Source)
    return Source(
        run=run.id,
        page=run.page,
        cell=run.cell,
        title=run.title,
        started=run.started if run.dated else "",
        machine=run.machine,
        origin=run.origin,
    )
