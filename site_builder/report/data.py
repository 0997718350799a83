"""The JSON beside pages and under `_api/`. Its shape is a promise: add keys, never change one."""

from typing import Any

from site_builder.analysis.results import Column, Entry, Estimate, Rank, Result, Series, Table
from site_builder.model.run import Run
from site_builder.render import paths

Data = dict[str, Any]


def run_data(run: Run, *, raw: bool) -> Data:
    return {
        "id": run.id,
        "raw": raw,
        "page": run.page,
        "cell": run.cell,
        "started": run.started,
        "outcome": run.outcome,
        "machine": run.machine.label,
        "reproduces": run.reproduces,
        "records": [paths.run_file(run.id, name) for name in run.results],
    }


def setting_data(table: Table) -> Data:
    setting = table.setting
    return {
        "table": table.id,
        "operation": setting.op,
        "machine": table.machine,
        "dtype": setting.dtype,
        "threads": setting.threads or None,
        "statistic": setting.statistic,
        "imported_from": setting.source or None,
    }


def entry_data(table: Table, entry: Entry) -> Data:
    pairs = zip(table.columns, entry.results, strict=True)
    return {
        "impl": entry.impl,
        "page": entry.cell.page,
        "cell": entry.cell.cell,
        "runs": [run.id for run in entry.runs],
        "unranked": entry.unranked or None,
        **_figures(entry.time, entry.speedup),
        "rank": _rank(entry.rank),
        "workloads": [_result(column, result) for column, result in pairs if result],
    }


def table_summary_data(table: Table) -> Data:
    leaders = [{"impl": entry.impl, "page": entry.cell.page} for entry in table.leaders]
    return setting_data(table) | {"summary": table.summary, "leaders": leaders}


def table_data(table: Table) -> Data:
    entries = [entry_data(table, entry) for entry in table.entries]
    return table_summary_data(table) | {"differs": table.differs, "entries": entries}


def series_data(series: Series) -> Data:
    points = [
        {
            "run": point.run.id,
            "status": point.status,
            **_figures(point.time, point.speedup),
            "changes": [str(change) for change in point.changes],
            "breaks": point.breaks,
        }
        for point in series.points
    ]
    setting = series.setting
    return {"operation": setting.op, "impl": series.impl, "label": series.label, "points": points}


def _result(column: Column, result: Result) -> Data:
    return {
        "name": column.workload.name,
        "axes": column.workload.axes,
        "status": result.status,
        "timer": "wall" if column.wall else result.record.timer,
        **_figures(result.time, result.speedup),
        "verdict": result.verdict,
        "rank": _rank(result.rank),
    }


def _figures(time: Estimate | None, speedup: Estimate | None) -> Data:
    return {"time_ms": _estimate(time), "speedup": _estimate(speedup)}


def _estimate(estimate: Estimate | None) -> Data | None:
    return {"value": estimate.value, "ci95": [estimate.low, estimate.high]} if estimate else None


def _rank(rank: Rank | None) -> Data | None:
    return {"place": rank.place, "of": rank.of, "tied": rank.tied} if rank else None
