"""From a site's runs to all that its pages say about them, in time linear in the runs."""

import functools
from collections.abc import Callable, Iterable, Sequence

from site_builder.analysis import cohorts
from site_builder.analysis.cohorts import Sheet
from site_builder.analysis.evidence import evidence_of
from site_builder.analysis.history import series_of
from site_builder.analysis.results import Analysis, Entry, Operation, Records, Setting, Table
from site_builder.analysis.tables import Candidate, make_table
from site_builder.model.page import CellKey
from site_builder.model.record import Record
from site_builder.model.run import Run
from site_builder.model.site import LatestRuns, Site
from site_builder.report.colours import Colours

_Field = dict[Setting, list[Candidate]]


def analyse(
    site: Site, records: Records, has_input: Callable[[str], bool] = lambda digest: True
) -> Analysis:
    """`has_input` says whether the store holds the input with a digest."""
    colours = Colours()
    sheets: dict[CellKey, list[tuple[Run, Sheet]]] = {}
    repeats: dict[str, list[Run]] = {}
    for run in site.runs:
        if run.reproduces:
            repeats.setdefault(run.reproduces, []).append(run)
        elif sheet := cohorts.sheet_of([run], records):
            sheets.setdefault(run.key, []).append((run, sheet))
            for setting, impl in sheet:
                colours.of(setting.op, run.key, impl)
    latest_runs = [latest for state in site.states.values() for latest in state.latest_runs]
    operations = _operations(_field(latest_runs, records, colours))
    stored = functools.cache(has_input)
    return Analysis(
        operations=operations,
        placings=_placings(operations),
        history={cell: series_of(found, colours) for cell, found in sheets.items()},
        evidence={
            run.id: evidence_of(run, repeats.get(run.id, ()), records, stored)
            for run in site.runs
            if records.get(run.id)
        },
    )


def run_results(run: Run, records: Sequence[Record]) -> tuple[Table, ...]:
    """One run's own figures. Its ranks are among the implementations in that run alone."""
    field = _field([LatestRuns((run,))], {run.id: records}, Colours())
    return tuple(table for operation in _operations(field) for table in operation.tables)


def _field(latest_runs: Iterable[LatestRuns], records: Records, colours: Colours) -> _Field:
    field: _Field = {}
    entered: set[tuple[Setting, CellKey, str]] = set()
    for latest in sorted(
        latest_runs, key=lambda s: (s.runs[0].started, s.runs[0].id), reverse=True
    ):
        newest = latest.newest
        for (setting, impl), rows in cohorts.sheet_of(latest.runs, records).items():
            unranked = latest.outdated or ("The cell failed." * (newest.outcome == "failed"))
            # `--device cpu` and no `--device` are two latest_runs, but may be one cohort.
            if not unranked and (setting, newest.key, impl) in entered:
                unranked = "A newer run of this cell is ranked in its place."
            elif not unranked:
                entered.add((setting, newest.key, impl))
            colour = colours.of(setting.op, newest.key, impl)
            candidate = Candidate(impl, latest.runs, rows, colour, unranked)
            field.setdefault(setting, []).append(candidate)
    return _seat_untimed(field)


def _seat_untimed(field: _Field) -> _Field:
    """A run in which nothing passed names no statistic, so it joins those that do."""
    timed = {
        setting
        for setting, candidates in field.items()
        if any(row.ok for candidate in candidates for row in candidate.rows.values())
    }
    hosts = {cohorts.untimed(setting): setting for setting in sorted(timed)}
    seated: _Field = {}
    for setting, candidates in field.items():
        seat = setting if setting in timed else hosts.get(cohorts.untimed(setting), setting)
        seated.setdefault(seat, []).extend(candidates)
    return seated


def _operations(field: _Field) -> tuple[Operation, ...]:
    by_name: dict[str, list[Setting]] = {}
    for setting, candidates in field.items():
        by_name.setdefault(setting.op, []).append(setting)
        candidates.sort(key=lambda candidate: (candidate.runs[0].key, candidate.impl))
    operations = []
    for name in sorted(by_name, key=cohorts.alphabetical):
        settings = sorted(by_name[name])
        labels = cohorts.distinct_labels([(s, field[s][0].runs[0].machine) for s in settings])
        tables = [make_table(s, field[s], *said) for s, said in zip(settings, labels, strict=True)]
        tables.sort(key=_prominence)
        operations.append(Operation(name, tuple(tables)))
    return tuple(operations)


def _prominence(table: Table) -> tuple[bool, bool, int, str]:
    ranked = sum(entry.rank is not None for entry in table.entries)
    return not ranked, bool(table.setting.source), -ranked, table.label


def _placings(operations: Iterable[Operation]) -> dict[str, tuple[tuple[Table, Entry], ...]]:
    found: dict[str, list[tuple[Table, Entry]]] = {}
    for table in (table for operation in operations for table in operation.tables):
        for entry in table.entries:
            found.setdefault(entry.runs[0].id, []).append((table, entry))
    return {run_id: tuple(sorted(pairs, key=_first_line)) for run_id, pairs in found.items()}


def _first_line(placing: tuple[Table, Entry]) -> tuple[str, int]:
    """The order in which the cell measured them."""
    table, entry = placing
    return table.setting.op, min(result.record.line for result in entry.results if result)
