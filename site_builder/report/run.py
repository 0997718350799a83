"""What `run` prints."""

from collections.abc import Iterator, Sequence

from site_builder.analysis.entries import Entry
from site_builder.analysis.savings import savings_of
from site_builder.model.run import Run
from site_builder.report.data import entry_data, table_data
from site_builder.report.figures import summary_grid, warnings_by_remedy
from site_builder.report.grids import Grid, Value
from site_builder.report.plain_text import json_text, terminal_line, terminal_table
from site_builder.report.savings import savings_grid
from site_builder.report.tables import Table
from site_builder.report.wording import joined, listed, pairs


def run_text(tables: Sequence[Table]) -> str:
    return "\n".join(line for table in tables for line in _table(table))


def _table(table: Table) -> Iterator[str]:
    for entry in table.ranking.entries:
        rows = list(entry.measurements.values())
        yield ""
        yield terminal_line(joined(" · ", entry.label, table.subject, pairs(_tags(entry))))
        yield from terminal_table(_narrow(summary_grid(table.ranking.cohort, rows)))
        if savings := savings_of(entry):
            yield from terminal_table(_narrow(savings_grid(savings)))
        for row in rows:
            if not row.ok:
                yield f"  {terminal_line(f'{row.workload}: {row.record.reason}')}"
        for remedy, messages in warnings_by_remedy(rows):
            for message, workloads in messages:
                yield f"  {terminal_line(f'{listed(workloads)}: {message} {remedy}')}"
    yield terminal_line(table.summary)


def _narrow(grid: Grid) -> Grid:
    """A terminal has no second line in a cell, so a value's note follows it."""
    kept = [n for n, heading in enumerate(grid.headings) if not heading.minor]
    rows = [[Value(joined(", ", row[n].text, row[n].note)) for n in kept] for row in grid.rows]
    return Grid([grid.headings[n] for n in kept], rows)


def _tags(entry: Entry) -> dict[str, object]:
    return next(iter(entry.measurements.values())).record.tags


def run_json(runs: Sequence[Run], tables: Sequence[Table]) -> str:
    """The tables are those of the site's JSON, and each entry has its `tags` too."""

    def entries(table: Table) -> list[object]:
        return [entry_data(entry) | {"tags": _tags(entry)} for entry in table.ranking.entries]

    found = {
        "format": 1,
        "runs": [{"outcome": r.outcome, "reason": r.reason, "commit": r.commit} for r in runs],
        "tables": [table_data(table) | {"entries": entries(table)} for table in tables],
    }
    return json_text(found)
