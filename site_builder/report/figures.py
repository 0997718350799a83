"""The tables of one implementation's results: what each column holds."""

from collections.abc import Callable
from typing import NamedTuple

from site_builder.analysis.results import Column, Entry, Estimate, Rank, Result, Table
from site_builder.model.record import Caution, Record
from site_builder.render.filters import plain
from site_builder.report import grids, numbers
from site_builder.report.grids import Grid, Heading, Value, grid, words

_TONES = {"faster": "good", "slower": "bad"}
_WORST_ELEMENTS = 10


class Row(NamedTuple):
    column: Column
    result: Result

    @property
    def record(self) -> Record:
        return self.result.record


def rows_of(table: Table, entry: Entry) -> list[Row]:
    both = zip(table.columns, entry.results, strict=True)
    return [Row(column, result) for column, result in both if result]


def summary_grid(table: Table, rows: list[Row]) -> Grid:
    statistic = table.setting.statistic
    between = "Allows for the spread between runs"
    return grid(
        rows,
        [
            _WORKLOAD,
            (Heading(statistic), _time),
            (Heading("95% interval", hint=between), lambda r: time_range(r.result.time)),
            (Heading("Speedup"), lambda r: speedup(r.result.speedup)),
            (Heading("95% interval", hint=between), lambda r: speedup_range(r.result.speedup)),
            (Heading("Baseline", hint=f"The baseline's {statistic} in the latest run"), _baseline),
            (Heading(f"Wall {statistic}", hint="Synchronised host time"), _wall_time),
            (words("Verdict", "Against the baseline"), lambda r: _verdict(r.result.verdict)),
            (words("Rank"), lambda r: rank(r.result.rank)),
            (words("Check", "Against the reference"), lambda r: _check(r, table.setting.source)),
        ],
    )


def statistics_grid(rows: list[Row]) -> Grid:
    def timed(name: str) -> Callable[[Row], Value]:
        return lambda row: grids.time(getattr(row.record.lat_ms, name, None))

    def counted(name: str) -> Callable[[Row], Value]:
        return lambda row: grids.whole(getattr(row.record.lat_ms, name, None))

    spread = ("Mean", "Std", "Min", "p10", "p50", "p90", "Max", "IQR")
    return grid(
        rows,
        [
            _WORKLOAD,
            (Heading("N", hint="Samples"), counted("reps")),
            (Heading("Speedup"), lambda r: grids.ratio(getattr(r.record.speedup, "value", None))),
            *((Heading(name), timed(name.lower())) for name in spread),
            (Heading("95% CI", hint="Within this run alone"), _own_interval),
            (Heading("Outliers"), counted("outliers")),
            (Heading("Dropped", hint="Impossible timer readings"), _dropped),
            (Heading("Ref", hint="The baseline's time"), _reference_time),
            (words("Match"), _match),
        ],
    )


def cost_grid(rows: list[Row]) -> Grid:
    return grid(
        rows,
        [
            _WORKLOAD,
            (words("Axes"), lambda r: grids.text(pairs(r.column.workload.axes), "muted")),
            (Heading("First call"), lambda r: grids.time(r.record.compile_ms)),
            (Heading("Bandwidth"), lambda r: _rate(r.record.bytes, r.record, "B")),
            (Heading("Compute"), lambda r: _rate(r.record.flops, r.record, "FLOP")),
            (Heading("Peak memory"), lambda r: _size(r.record.peak_bytes)),
        ],
    )


def error_grid(rows: list[Row]) -> Grid:
    def checked(name: str) -> Callable[[Row], Value]:
        return lambda row: grids.number(getattr(row.record.corr, name))

    return grid(
        rows,
        [
            _WORKLOAD,
            (Heading("Largest error"), lambda r: grids.number(_largest_error(r.record))),
            (Heading("Allowed"), checked("allowed")),
            (Heading("Baseline's error"), checked("baseline_absmax")),
            (Heading("Mean error"), checked("mae")),
            (Heading("rtol"), checked("rtol")),
            (Heading("atol"), checked("atol")),
            (words("Author's tolerance"), lambda r: grids.text(_tolerance(r.record), "warn")),
            (words("Reference"), lambda r: grids.text(r.record.corr.ref)),
        ],
    )


def worst_grid(rows: list[Row]) -> Grid:
    def field(name: str) -> Callable[[dict[str, object]], Value]:
        return lambda element: Value(_element(element[name])) if name in element else Value()

    def about(column: Column) -> dict[str, object]:
        """An index means little without the workload's sizes."""
        axes = pairs(column.workload.axes)
        return {"workload": column.label} | ({"axes": axes} if axes else {})

    elements = [
        element | about(row.column)
        for row in rows
        if row.record.failed
        for element in row.record.corr.worst[:_WORST_ELEMENTS]
    ]
    names = ("workload", "axes", "output", "index", "got", "expected")
    return grid(elements, [(words(name.capitalize()), field(name)) for name in names])


def _element(value: object) -> str:
    """Nine digits tell any two float32 values apart."""
    return f"{value:.9g}" if isinstance(value, float) else plain(value)


def cautions(rows: list[Row]) -> list[tuple[str, list[tuple[str, list[str]]]]]:
    """Each remedy once, with its messages, and the workloads that each message is about."""
    found: dict[str, dict[str, list[str]]] = {}
    for row in rows:
        for caution in row.record.warnings or _unexplained(row.record):
            message = caution.message or caution.code
            found.setdefault(caution.remedy, {}).setdefault(message, []).append(row.column.label)
    return [(remedy, list(messages.items())) for remedy, messages in found.items()]


def time_range(estimate: Estimate | None) -> Value:
    if not estimate:
        return Value()
    return Value(numbers.duration_range(estimate.low, estimate.high), estimate.low, "muted")


def speedup(estimate: Estimate | None) -> Value:
    return grids.ratio(estimate.value, "strong") if estimate else Value()


def speedup_range(estimate: Estimate | None) -> Value:
    if not estimate:
        return Value()
    return Value(numbers.ratio_range(estimate.low, estimate.high), estimate.low, "muted")


def rank(found: Rank | None) -> Value:
    return Value(str(found), found.place, "muted" if found.of == 1 else "") if found else Value()


def _unexplained(record: Record) -> tuple[Caution, ...]:
    if not (record.lat_ms and record.lat_ms.has_warnings):
        return ()
    message = "Its harness marked the timing as unsteady."
    return (Caution("unsteady", message, "Run it again on an idle machine."),)


def _time(row: Row) -> Value:
    time = row.result.time
    if not time:
        return _check(row, "")
    return grids.time(time.value, "strong", "wall" if row.column.wall else "")


def _wall_time(row: Row) -> Value:
    wall = row.record.wall_ms if row.record.timer != "wall" and not row.column.wall else None
    return grids.time(wall.value if wall else None)


def _baseline(row: Row) -> Value:
    baseline = row.record.baseline
    if baseline and baseline.wall_ms and row.column.wall:
        return grids.time(baseline.wall_ms.value)
    return _reference_time(row)


def _reference_time(row: Row) -> Value:
    timing = row.record.baseline.lat_ms if row.record.baseline else None
    return grids.time(timing.value if timing else None)


def _verdict(verdict: str | None) -> Value:
    return Value(verdict, tone=_TONES.get(verdict, "muted")) if verdict else Value()


def _check(row: Row, imported_from: str) -> Value:
    status, record = row.result.status, row.record
    if status != "passed":
        return Value(status, tone="muted" if status == "skipped" else "bad strong")
    tolerance = _tolerance(record)
    warned = record.warnings or _unexplained(record)
    notes = [f"tolerance {tolerance}" if tolerance else "", "warning" if warned else ""]
    note = ", ".join(filter(None, notes))
    if record.corr.ok is None:
        return Value("not checked" if imported_from else "ok", tone="muted", note=note)
    return Value("passed", tone="good", note=note)


def _match(row: Row) -> Value:
    if row.record.ok and row.record.corr.ok:
        return Value("✓", tone="good")
    return Value("✗", tone="bad") if row.record.status == "wrong" else Value()


def _own_interval(row: Row) -> Value:
    interval = row.record.lat_ms.ci95 if row.record.lat_ms else None
    return Value(numbers.duration_range(*interval), interval[0], "muted") if interval else Value()


def _dropped(row: Row) -> Value:
    return grids.whole(row.record.lat_ms.dropped or None if row.record.lat_ms else None)


def _rate(amount: float | None, record: Record, unit: str) -> Value:
    ms = record.lat_ms.value if record.lat_ms else None
    return Value(numbers.rate(amount, ms, unit), amount / ms if amount and ms else None)


def _size(count: float | None) -> Value:
    return Value(numbers.size(count), count)


def _largest_error(record: Record) -> float | None:
    return record.corr.absmax if record.absmax is None else record.absmax


def _tolerance(record: Record) -> str:
    tolerance = record.corr.tolerance
    if isinstance(tolerance, dict):
        return pairs(tolerance)
    return "" if tolerance is None else plain(tolerance)


def pairs(values: dict[str, object]) -> str:
    return ", ".join(f"{name}={plain(value)}" for name, value in values.items())


_WORKLOAD = (words("Workload"), lambda row: Value(row.column.label, tone="name"))
