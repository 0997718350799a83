"""The results that an export holds: those that stand on the site."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from site_builder.analysis.matches import MatchSource
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.site import analyse
from site_builder.formats.fields import EXPORTED_FROM, MANIFESTS, ExportSource
from site_builder.model.record import Record
from site_builder.model.run import Run
from site_builder.model.site import Site
from site_builder.store import Store
from site_builder.store.record_fields import Object
from site_builder.store.records import read_run_records, read_subjects
from site_builder.support.lazy import Lazy


class ExportedRecord(msgspec.Struct, frozen=True, kw_only=True):
    """A record, with the run that holds it."""

    run: Run
    source: ExportSource
    record: Record
    shown: Measurement
    """What the site shows of it, and of its other rounds."""
    like: Record
    """For the timer and the signature, which a failed record lacks: a neighbour that passed."""
    manifests: Object | None
    """Those that it was imported from, if it came from KernelIndex."""

    @property
    def leads_rounds(self) -> bool:
        """A format that holds the site's figures gives them once, with this round's record."""
        return self.record is self.shown.record

    @property
    def harness(self) -> str:
        return self.source.origin.format if self.source.origin else "site-builder"

    @property
    def checked(self) -> bool:
        """A cell's `ok` is its verdict; another source may have made no check at all."""
        if not self.record.ok:
            return self.record.status == "wrong"
        return self.source.origin is None or self.record.corr.ok is not None


def current_results(
    site: Site, store: Store, matches: MatchSource, threshold: float
) -> tuple[list[ExportedRecord], list[str]]:
    """The records of each cell's latest runs, and a line for each cell that was left out."""
    runs = {run.id: run for run in site.runs if run.results}
    records = Lazy(runs, lambda run_id: read_run_records(store, runs[run_id]))
    subjects = dict.fromkeys(each for run in runs.values() for each in read_subjects(store, run))
    analysis = analyse(site, records, matches, threshold=threshold, subjects=list(subjects))
    entries = (entry for ranking in analysis.rankings for entry in ranking.entries)
    measurements = (each for entry in entries for each in entry.measurements.values())
    shown = {id(record): each for each in measurements for record in each.records}
    results: list[ExportedRecord] = []
    left_out = []
    for key, state in sorted(site.states.items()):
        for latest in state.latest_runs:
            newest = latest.newest
            if not latest.outdated and newest.outcome != "failed" and not newest.retracts:
                for run in reversed(latest.runs):
                    results += _results(run, records.get(run.id, ()), shown, store)
            elif newest.results or newest.retracts:
                change = latest.outdated.rstrip(".")
                why = f"it is outdated ({change})" if latest.outdated else "its cell failed"
                left_out.append(f"Left out {key} on {newest.place}: {why}.")
    return results, left_out


def _results(
    run: Run, records: Sequence[Record], shown: Mapping[int, Measurement], store: Store
) -> Iterator[ExportedRecord]:
    kept = _kept_manifests(run, store)
    passed = {(r.op, r.pass_, r.impl, r.wl.dtype): r for r in records if r.ok}
    for index, record in enumerate(records):
        neighbour = passed.get((record.op, record.pass_, record.impl, record.wl.dtype), record)
        yield ExportedRecord(
            run=run,
            source=_source(run, record),
            record=record,
            shown=shown[id(record)],
            like=record if record.ok else neighbour,
            manifests=kept[index] if len(kept) == len(records) else None,
        )


def _kept_manifests(run: Run, store: Store) -> list[Object]:
    if not run.origin or MANIFESTS not in run.files:
        return []
    try:
        kept = msgspec.json.decode(store.path(run, MANIFESTS).read_bytes(), type=list[Object])
    except (ValueError, OSError):
        return []
    needed = (each.get(key) for each in kept for key in ("run", "protocol", "environment"))
    return kept if all(isinstance(manifest, dict) for manifest in needed) else []


def _source(run: Run, record: Record) -> ExportSource:
    earlier = record.original().get(EXPORTED_FROM) if run.origin else None
    if earlier:
        with contextlib.suppress(msgspec.ValidationError):
            return msgspec.convert(earlier, ExportSource)
    return ExportSource(
        run=run.id,
        page=run.page,
        cell=run.cell,
        title=run.title,
        started=run.started if run.dated else "",
        machine=run.machine,
        origin=run.origin,
    )
