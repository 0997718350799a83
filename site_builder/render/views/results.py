"""An implementation's results on one machine, and a table's curves, as pages show them."""

from collections.abc import Iterable

import msgspec

from site_builder.analysis.curves import Curve, crossings, curves_of
from site_builder.analysis.entries import Entry
from site_builder.analysis.evidence import Evidence
from site_builder.analysis.measurements import Measurement
from site_builder.model.record import ErrorMap, Record, with_pass
from site_builder.model.run import Run
from site_builder.model.site import LatestRuns
from site_builder.render.charts.curves import curve_charts
from site_builder.render.charts.picture import Chart
from site_builder.render.charts.rows import latency_chart, samples_chart, speedup_chart
from site_builder.render.contents import Contents
from site_builder.render.views.why import Why, why_of
from site_builder.report import checks, data, figures
from site_builder.report.grids import Grid
from site_builder.report.leads import crossing_text, fixed_text
from site_builder.report.profiles import events_of
from site_builder.report.status import only_raised
from site_builder.report.tables import Table
from site_builder.report.wording import joined, pairs, status_text
from site_builder.support.grouping import grouped

_TIMERS = {
    "device": "device timestamps",
    "graph": "device timestamps of a replayed graph",
    "wall": "host clock",
    "events": "device events",
    "graph events": "device events around a replayed graph",
}
_MOST_AXES, _MOST_SLICES = 4, 4
_MOST_CROSSINGS = 8
_LEAST_POINTS = 3
"""Of any curve but an axis's first."""


class EntryView(msgspec.Struct, frozen=True):
    """One implementation on one operation."""

    table: Table
    """It holds this entry alone."""
    operation_page: str = ""
    pictures: tuple[Chart, ...] = ()
    why: Why | None = None

    @property
    def entry(self) -> Entry:
        return self.table.ranking.lines[0]

    @property
    def measurements(self) -> list[Measurement]:
        return list(self.entry.measurements.values())

    @property
    def record(self) -> Record:
        """One that speaks for all, on what the workloads have in common."""
        records = [row.record for row in self.measurements]
        return next((record for record in records if record.ok), records[0])

    @property
    def subject(self) -> str:
        return f"{self.entry.impl} · {self.table.subject}"

    @property
    def reason(self) -> str | None:
        return next(iter(self.why.sentences), None) if self.why else None

    @property
    def tags(self) -> str:
        return pairs(self.record.tags)

    def summary(self) -> Grid:
        return figures.summary_grid(self.table.ranking.cohort, self.measurements)

    def error_maps(self) -> list[tuple[str, ErrorMap]]:
        """Each with its workload."""
        failed = (row for row in self.measurements if row.record.failed)
        return [(row.workload, m) for row in failed if (m := row.record.corr.map) and m.spans]

    def details(self) -> list[tuple[str, str, Grid]]:
        """The anchor, title and figures of each further table that has any."""
        rows = self.measurements
        grids = [
            ("statistics", "Statistics", figures.statistics_grid(rows)),
            ("counters", "Counters", figures.counters_grid(rows)),
            ("cost", "Workloads and throughput", figures.cost_grid(rows)),
            ("error", "Error against the reference", checks.error_grid(rows)),
            ("power", "The least errors that the check would catch", checks.power_grid(rows)),
        ]
        return [found for found in grids if len(found[2].headings) > 1]

    def faults(self) -> dict[tuple[str, str, str], list[str]]:
        """The workloads that did not pass, by status, the words for it, and reason."""
        failed = ((row.record, row.workload) for row in self.measurements if not row.ok)
        return grouped(((each.status, status_text(each), each.reason), w) for each, w in failed)

    def conditions(self) -> list[tuple[str, str]]:
        record = self.record
        env, baseline = record.env, record.baseline
        passed = [row.record for row in self.measurements if row.ok] or [record]
        timers = [each.timer for each in passed if "timer" in each.protocol]
        facts = {
            "GPU": joined(" · ", env.gpu, env.sm),
            "CPU": env.cpu,
            "OS": env.plat,
            "PyTorch": joined(" · ", env.torch, f"CUDA {env.cuda}" if env.cuda else ""),
            "Arrays": ""
            if env.framework == "torch"
            else f"{env.framework} {env.framework_version}",
            "Threads": str(env.threads or ""),
            "Timer": ", ".join(dict.fromkeys(_TIMERS.get(timer, timer) for timer in timers)),
            "Baseline": baseline.name if baseline and baseline.name != "baseline" else "",
            "Flags that it changed": _changed_flags(record),
            "Compilers": "; ".join(env.compilers.values()),
        }
        return [(name, value) for name, value in facts.items() if value]

    def profiles(self) -> list[tuple[str, Record]]:
        """The records that have profiler events, each with its label."""
        has_others = bool(self.table.pass_name)
        return [
            (with_pass(row.workload, row.cohort.pass_, has_others=has_others), row.record)
            for row in self.measurements
            if events_of(row.record)
        ]


class MachineResults(msgspec.Struct, frozen=True):
    """A cell's results on one machine."""

    latest: LatestRuns
    evidence: Evidence | None
    entries: tuple[EntryView, ...]

    @property
    def run(self) -> Run:
        return self.latest.newest

    @property
    def label(self) -> str:
        """A card that did none of the work is not named."""
        on_cpu = {view.entry.cohort.backend for view in self.entries} == {"cpu"}
        return self.run.machine.without_cards.label if on_cpu else self.run.place

    @property
    def raised(self) -> bool:
        return only_raised(view.entry for view in self.entries)

    @property
    def is_tabled(self) -> bool:
        """Its log repeats what its tables show."""
        return bool(self.entries) and self.run.outcome == "passed"

    def as_data(self) -> data.Data:
        return {
            "machine": self.label,
            "runs": [run.id for run in self.latest.runs],
            "outcome": self.run.outcome,
            "reason": self.run.reason or None,
            "outdated": self.latest.outdated or None,
            "evidence": self.evidence.level if self.evidence else None,
            "results": [
                data.cohort_data(view.table) | data.entry_data(view.entry) | {"why": view.reason}
                for view in self.entries
            ],
        }


def machine_results(contents: Contents, latest: LatestRuns) -> MachineResults:
    views = []
    for table, entry in sorted(contents.entries[latest.newest.id], key=_first_line):
        own = table.only(entry)
        page, why = contents.operation_pages[entry.cohort.op], why_of(contents, table, entry)
        views.append(EntryView(own, page, _charts(own, entry), why))
    return MachineResults(latest, contents.analysis.evidence_of(latest.runs), tuple(views))


def _first_line(placed: tuple[Table, Entry]) -> tuple[str, int]:
    _, entry = placed
    return entry.cohort.op, min(each.record.line for each in entry.measurements.values())


def traces_of(entries: Iterable[Entry]) -> set[str]:
    """The artifacts that their profiler tables link to."""
    records = (row.record for entry in entries for row in entry.measurements.values())
    named = ((each.trace, each.call and each.call.generated) for each in records if events_of(each))
    return {name for pair in named for name in pair if name}


def labels_of(measured: list[MachineResults]) -> list[str]:
    """A name for each, from what tells it from the others."""
    firsts = [found.entries[0] for found in measured]
    names = [(first.entry.impl, first.entry.cohort.op, first.table.machine) for first in firsts]
    differing = [index for index in range(3) if len({name[index] for name in names}) > 1]
    return [" · ".join(name[index] for index in differing or [2]) for name in names]


def _changed_flags(record: Record) -> str:
    changed = record.protocol.get("changed_flags")
    if isinstance(changed, dict):
        return pairs(changed)
    return ", ".join(map(str, changed)) if isinstance(changed, list) else ""


def worth_charting(table: Table) -> bool:
    """One imported figure makes no picture, and an import can bring hundreds of such tables."""
    return len(table.ranking.columns) > 1 or not table.ranking.cohort.source


def _charts(table: Table, entry: Entry) -> tuple[Chart, ...]:
    drawn = [samples_chart(table, entry)]
    if worth_charting(table):
        own = [latency_chart(table, only=entry), speedup_chart(table, only=entry)]
        drawn = [*(_whole_curve_charts(table) or own), *drawn]
    return tuple(filter(None, drawn))


class CurveView(msgspec.Struct, frozen=True):
    axis: str
    fixed: str
    pictures: list[Chart]
    crossings: list[str]
    is_whole: bool
    """It has all of the table's workloads."""


def curve_views(table: Table) -> list[list[CurveView]]:
    """For each axis that varies, its most telling curve, and then a few others."""
    found = []
    for first, *others in list(curves_of(table.ranking).values())[:_MOST_AXES]:
        curves = [first, *(curve for curve in others if len(curve.columns) >= _LEAST_POINTS)]
        views = [_curve_view(table, curve) for curve in curves[:_MOST_SLICES]]
        found.append([view for view in views if view.pictures])
    return [views for views in found if views]


def _whole_curve_charts(table: Table) -> list[Chart]:
    """Those of the one curve that has every workload, if there is such a curve."""
    curves = (curve for found in curves_of(table.ranking).values() for curve in found)
    whole = next((curve for curve in curves if _is_whole(table, curve)), None)
    return curve_charts(table, whole) if whole else []


def _is_whole(table: Table, curve: Curve) -> bool:
    return len(curve.columns) == len(table.ranking.columns)


def _curve_view(table: Table, curve: Curve) -> CurveView:
    said = [crossing_text(each, curve.axis) for each in crossings(table.ranking, curve)]
    if len(said) > _MOST_CROSSINGS:
        said[_MOST_CROSSINGS:] = [f"The page’s JSON has {len(said) - _MOST_CROSSINGS:,} more."]
    pictures = curve_charts(table, curve)
    return CurveView(curve.axis, fixed_text(curve), pictures, said, _is_whole(table, curve))
