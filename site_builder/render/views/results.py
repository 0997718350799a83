"""An implementation's results on one machine, as its page and its runs' pages show them."""

import msgspec

from site_builder.analysis.results import Entry, Evidence, Table
from site_builder.model.record import Record
from site_builder.model.run import ARTIFACTS, Run
from site_builder.model.site import LatestRuns
from site_builder.render import charts, paths
from site_builder.render.views.contents import Contents
from site_builder.report import data, figures
from site_builder.report.grids import Grid
from site_builder.report.profiles import profile_grid, profile_totals

_TIMERS = {"wall": "host clock", "events": "device events"}


class Profile(msgspec.Struct, frozen=True):
    label: str
    grid: Grid
    trace: str
    """The trace's name in the site, if it is published."""
    totals: str
    left_out: int


class Placing(msgspec.Struct, frozen=True):
    """One implementation on one operation."""

    table: Table
    """Without its entries, so that a rival's new time redraws this page only if ranks change."""
    entry: Entry
    operation_page: str = ""
    pictures: tuple[charts.Chart, ...] = ()

    @property
    def rows(self) -> list[figures.Row]:
        return figures.rows_of(self.table, self.entry)

    @property
    def record(self) -> Record:
        """One that speaks for all, on what the workloads have in common."""
        records = [row.record for row in self.rows]
        return next((record for record in records if record.ok), records[0])

    @property
    def tags(self) -> str:
        return figures.pairs(self.record.tags)

    def summary(self) -> Grid:
        return figures.summary_grid(self.table, self.rows)

    def worst(self) -> Grid:
        return figures.worst_grid(self.rows)

    def details(self) -> list[tuple[str, str, Grid]]:
        """The anchor, title and figures of each further table that has any."""
        rows = self.rows
        grids = [
            ("statistics", "Statistics", figures.statistics_grid(rows)),
            ("cost", "Workloads and throughput", figures.cost_grid(rows)),
            ("error", "Error against the reference", figures.error_grid(rows)),
        ]
        return [found for found in grids if len(found[2].headings) > 1]

    def faults(self) -> dict[tuple[str, str], list[str]]:
        """The workloads that did not pass, by status and reason."""
        found: dict[tuple[str, str], list[str]] = {}
        for row in self.rows:
            if row.result.status != "passed":
                found.setdefault((row.result.status, row.record.reason), []).append(
                    row.column.label
                )
        return found

    def cautions(self) -> list[tuple[str, list[tuple[str, list[str]]]]]:
        return figures.cautions(self.rows)

    def conditions(self) -> list[tuple[str, str]]:
        record = self.record
        env, baseline = record.env, record.baseline
        facts = {
            "GPU": " · ".join(filter(None, (env.gpu, env.sm))),
            "CPU": env.cpu,
            "OS": env.plat,
            "PyTorch": " · ".join(filter(None, (env.torch, env.cuda and f"CUDA {env.cuda}"))),
            "Threads": str(env.threads or ""),
            "Timer": _TIMERS.get(record.timer, record.timer) if "timer" in record.protocol else "",
            "Baseline": baseline.name if baseline and baseline.name != "baseline" else "",
            "Flags that it changed": _changed_flags(record),
            "Compilers": "; ".join(env.compilers.values()),
        }
        return [(name, value) for name, value in facts.items() if value]

    def profiles(self, *, raw: bool) -> list[Profile]:
        run = self.entry.runs[0]
        profiles = []
        for row in (row for row in self.rows if row.record.profile):
            grid = profile_grid(row.record)
            file = run.artifacts.get(row.record.trace) if raw else None
            held = file and not file.private
            trace = paths.run_file(run.id, ARTIFACTS + row.record.trace) if held else ""
            left_out = len(row.record.profile) - len(grid.rows)
            profiles.append(
                Profile(row.column.label, grid, trace, profile_totals(row.record), left_out)
            )
        return profiles


class Measurement(msgspec.Struct, frozen=True):
    """A cell's results on one machine."""

    latest: LatestRuns
    evidence: Evidence | None
    placings: tuple[Placing, ...]

    @property
    def run(self) -> Run:
        return self.latest.newest

    @property
    def traces(self) -> set[str]:
        """The artifacts that the profiler tables link to."""
        records = (row.record for placing in self.placings for row in placing.rows)
        return {record.trace for record in records if record.profile}

    def as_data(self) -> data.Data:
        return {
            "machine": self.run.machine.label,
            "runs": [run.id for run in self.latest.runs],
            "outcome": self.run.outcome,
            "reason": self.run.reason or None,
            "outdated": self.latest.outdated or None,
            "evidence": self.evidence.level if self.evidence else None,
            "results": [
                data.setting_data(p.table) | data.entry_data(p.table, p.entry)
                for p in self.placings
            ],
        }


def measurement(contents: Contents, latest: LatestRuns) -> Measurement:
    analysis = contents.analysis
    placings = tuple(
        Placing(
            msgspec.structs.replace(table, entries=(), leaders=(), summary=""),
            entry,
            contents.operation_pages[table.setting.op],
            _charts(table, entry),
        )
        for table, entry in analysis.placings.get(latest.newest.id, ())
    )
    return Measurement(latest, analysis.evidence_of(latest), placings)


def labels_of(measured: list[Measurement]) -> list[str]:
    """A name for each, from what tells it from the others."""
    firsts = [found.placings[0] for found in measured]
    names = [(first.entry.impl, first.table.setting.op, first.table.machine) for first in firsts]
    differing = [index for index in range(3) if len({name[index] for name in names}) > 1]
    return [" · ".join(name[index] for index in differing or [2]) for name in names]


def _changed_flags(record: Record) -> str:
    changed = record.protocol.get("changed_flags")
    if isinstance(changed, dict):
        return figures.pairs(changed)
    return ", ".join(map(str, changed)) if isinstance(changed, list) else ""


def worth_charting(table: Table) -> bool:
    """One imported figure makes no picture, and an import can bring hundreds of such tables."""
    return len(table.columns) > 1 or not table.setting.source


def _charts(table: Table, entry: Entry) -> tuple[charts.Chart, ...]:
    drawn = [charts.samples_chart(table, entry)]
    if worth_charting(table):
        own = [charts.latency_chart(table, only=entry), charts.speedup_chart(table, only=entry)]
        drawn = own + drawn
    return tuple(filter(None, drawn))
