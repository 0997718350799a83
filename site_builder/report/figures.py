"""The tables of one implementation's results: what each column holds."""

import math
from collections.abc import Callable

from msgspec.structs import replace

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.roofline import share_of_peak
from site_builder.analysis.wall_times import wall_time
from site_builder.model.record import BenchmarkWarning, ConfigTrial, Timing
from site_builder.report import grids, numbers
from site_builder.report.cautions import check_cautions, in_words
from site_builder.report.ceilings import ceiling_warnings, operations_unit, share_value
from site_builder.report.checks import tolerance_text
from site_builder.report.grids import Grid, Heading, Row, Value, grid, words
from site_builder.report.wording import (
    OUT_OF_MEMORY,
    VERDICT_TONES,
    joined,
    pairs,
    rank_text,
    status_text,
)

_PEAK = "The most that a call holds at once, beyond what was allocated before it"
_WAIT = "What a caller waits, launch included"
_PREPARE = "Untimed work on the weights"
_SAMPLES = "Turns in the match, or else samples of the run"


def summary_grid(cohort: CohortKey, rows: list[Measurement]) -> Grid:
    played = any(row.match for row in rows)
    return grid(_summary(row, cohort.statistic, played=played) for row in rows)


def _summary(row: Measurement, statistic: str, *, played: bool) -> Row:
    record, wall = row.record, wall_time([row])
    between = "Over the launches of the match" if played else "Of the samples alone"
    theirs = f"The baseline's {statistic} in {'the match' if played else 'the latest run'}"
    their_peak = Heading("Baseline’s memory", hint="At its peak", stacked=True, minor=True)
    unfit = Value(OUT_OF_MEMORY, tone="muted") if record.baseline_out_of_memory else None
    return [
        grids.workload(row.workload),
        (Heading(statistic), _time(row)),
        (Heading("95% interval", hint=between), _range(row.time, numbers.duration_range)),
        (Heading("Speedup"), grids.ratio(row.speedup.value, "strong") if row.speedup else Value()),
        (Heading("95% interval", hint=between), _range(row.speedup, numbers.ratio_range)),
        (Heading("Baseline", hint=theirs), unfit or grids.time(row.baseline_ms)),
        (Heading(f"Wall {statistic}", hint=_WAIT), grids.time(wall.value if wall else None)),
        (Heading("Memory", hint=_PEAK), grids.size(row.peak_bytes)),
        (their_peak, grids.size(row.baseline_peak_bytes)),
        (Heading("Of peak speed", stacked=True, minor=True), share_value(row)),
        (words("Configuration"), grids.text(config_text(record.config), "wraps")),
        (Heading("Prepare", hint=_PREPARE), grids.time(record.prepare_ms if row.ok else None)),
        (words("Verdict", "Against the baseline"), _verdict(row)),
        (Heading("Rank", numeric=False, minor=True), _rank(row)),
        (words("Check", "Against the reference"), _check(row)),
    ]


def statistics_grid(rows: list[Measurement]) -> Grid:
    return grid(map(_statistics, rows))


def _statistics(row: Measurement) -> Row:
    timing, record = row.timing or Timing(math.nan, "time"), row.record
    spread = ("Mean", "Std", "Min", "p10", "p50", "p90", "Max", "IQR")
    # On a CPU it is always warm.
    is_cold = None if row.cohort.backend == "cpu" else record.protocol.get("cold_cache")
    cache = Value() if is_cold is None else Value("cold" if is_cold else "warm")
    correct = Value("✗", tone="bad") if record.status == "wrong" else Value()
    if record.ok and record.corr.ok:
        correct = Value("✓", tone="good")
    interval = _range(row.time, numbers.duration_range) if timing.ci95 else Value()
    return [
        grids.workload(row.workload),
        (Heading("N", hint=_SAMPLES), grids.whole(timing.reps)),
        (Heading("Speedup"), grids.ratio(row.speedup.value if row.speedup else None)),
        *((Heading(name), grids.time(getattr(timing, name.lower()))) for name in spread),
        (Heading("95% CI"), interval),
        (words("Cache", "Whether each call found its data in the device's cache"), cache),
        (Heading("Outliers"), grids.whole(timing.outliers)),
        (Heading("Dropped", hint="Impossible timer readings"), grids.whole(timing.dropped or None)),
        (Heading("Ref", hint="The baseline's time"), grids.time(row.baseline_ms)),
        (words("Correct", "Whether its output passed the check"), correct),
    ]


def cost_grid(rows: list[Measurement]) -> Grid:
    return grid(map(_costs, rows))


def _costs(row: Measurement) -> Row:
    record, share, ms = row.record, share_of_peak(row), row.time.value if row.time else None
    bound = Value(share.bound) if share else Value()
    outside = grids.size(record.peak_outside_bytes or None)

    def rate(amount: float | None, unit: str) -> Value:
        return Value(numbers.rate(amount, ms, unit), amount / ms if amount and ms else None)

    return [
        grids.workload(row.workload),
        (words("Axes"), grids.text(pairs(record.wl.axes), "muted")),
        (Heading("First call", hint="It includes any compiling"), grids.time(record.compile_ms)),
        (Heading("Threads", hint="Seen to share the work"), grids.whole(row.threads_used)),
        (Heading("Bandwidth"), rate(record.bytes, "B")),
        (Heading("Compute"), rate(record.flops, operations_unit(row.cohort.dtype))),
        (words("Bound by", "The ceiling that its share of peak is of"), bound),
        (Heading("Outside tensors", hint="Peak memory that is in no tensor"), outside),
    ]


def counters_grid(rows: list[Measurement]) -> Grid:
    names = dict.fromkeys(name for row in rows for name in row.record.counters)
    return grid(
        [grids.workload(row.workload), *((Heading(name), _counter(row, name)) for name in names)]
        for row in rows
    )


def _counter(row: Measurement, name: str) -> Value:
    value = row.record.counters.get(name, "")
    if isinstance(value, str):
        return grids.text(value)
    is_count = value.is_integer() and abs(value) < 1e12
    return grids.whole(int(value)) if is_count else grids.number(value)


def warnings_of(row: Measurement) -> list[BenchmarkWarning]:
    return [*row.warnings, *ceiling_warnings(row)]


def warnings_by_remedy(rows: list[Measurement]) -> list[tuple[str, list[tuple[str, list[str]]]]]:
    """Each remedy once, with its messages, and the workloads that each message is about."""
    found: dict[str, dict[str, list[str]]] = {}
    for row in rows:
        for warning in warnings_of(row):
            message = warning.message or warning.code
            found.setdefault(warning.remedy, {}).setdefault(message, []).append(row.workload)
    return [(remedy, list(messages.items())) for remedy, messages in found.items()]


def _range(estimate: Estimate | None, show: Callable[[float, float], str]) -> Value:
    return Value(show(estimate.low, estimate.high), estimate.low, "muted") if estimate else Value()


def _rank(row: Measurement) -> Value:
    if not row.rank:
        return Value()
    tone = "muted" if row.rank.of == 1 else ""
    return Value(rank_text(row.rank), row.rank.place, tone, match=row.match)


def _time(row: Measurement) -> Value:
    time = row.time
    if not time:
        return _check(row)
    timer = row.timer if row.wall or row.timer in ("manual", "process_time") else ""
    labels = ("sustained" if row.sustained else "", "disturbed" if row.disturbed else "")
    return grids.time(time.value, "strong", joined(", ", timer, *labels))


def _verdict(row: Measurement) -> Value:
    if not row.verdict:
        return Value()
    tone, note = VERDICT_TONES.get(row.verdict, "muted"), "" if row.match else "outside a match"
    return Value(row.verdict, tone=tone, note=note, match=row.match)


def _check(row: Measurement) -> Value:
    status, record = row.status, row.record
    if status != "passed":
        return Value(status_text(record), tone="muted" if status == "skipped" else "bad strong")
    doubts = in_words(check_cautions([row]))
    warned = " ".join(each.message or each.code for each in warnings_of(row))
    tolerance = tolerance_text(record)
    note = joined(", ", tolerance and f"tolerance {tolerance}", warned and "warning")
    tone = "warn wraps" if doubts else "good"
    return Value(doubts or "passed", tone=tone, note=note, explanation=warned)


def config_text(config: dict[str, object] | None) -> str:
    return "" if config is None else pairs(config) or "the defaults"


def config_grid(rows: list[Measurement]) -> Grid:
    """A row for each configuration, and a column for each workload."""
    tuned = [row for row in rows if row.record.configs]
    cells: dict[str, list[Value]] = {}
    for place, row in enumerate(tuned):
        for trial in row.record.configs:
            own = cells.setdefault(config_text(trial.config), [Value()] * len(tuned))
            own[place] = _trial(trial, chosen=row.ok and trial.config == row.record.config)
    headings = [words("Configuration"), *(Heading(row.workload) for row in tuned)]
    return Grid(headings, [[Value(name, tone="name"), *own] for name, own in cells.items()])


def config_failures(rows: list[Measurement]) -> list[tuple[str, str, list[str], str]]:
    """Each configuration and status once, with its workloads and the first of their reasons."""
    found: dict[tuple[str, str], tuple[list[str], str]] = {}
    for row in rows:
        for trial in (each for each in row.record.configs if each.status != "passed"):
            key = config_text(trial.config), trial.status
            found.setdefault(key, ([], _reason(trial)))[0].append(row.workload)
    return [(*key, *value) for key, value in found.items()]


def _reason(trial: ConfigTrial) -> str:
    if not trial.err:
        return ""
    return joined(": ", "" if trial.status == "wrong" else trial.err.type, trial.err.msg)


def _trial(trial: ConfigTrial, *, chosen: bool) -> Value:
    if trial.status != "passed":
        return Value(trial.status, tone="muted" if trial.status == "skipped" else "bad")
    time = grids.time(trial.trial_ms)
    return replace(time, text=f"✓ {time.text}", tone="good strong") if chosen else time
