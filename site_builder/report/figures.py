"""The tables of one implementation's results: what each column holds."""

from collections.abc import Callable

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.wall_times import wall_time
from site_builder.model.record import BenchmarkWarning, Timing
from site_builder.report import grids, numbers
from site_builder.report.cautions import check_cautions, in_words
from site_builder.report.ceilings import bound_value, ceiling_warnings, operations_unit, share_value
from site_builder.report.checks import WORKLOAD, tolerance_text
from site_builder.report.configs import config_text
from site_builder.report.grids import Grid, Heading, Value, grid, words
from site_builder.report.wording import (
    OUT_OF_MEMORY,
    VERDICT_TONES,
    joined,
    pairs,
    rank_text,
    status_text,
)

_PEAK = "The most that a call holds at once, beyond what was allocated before it"


def summary_grid(cohort: CohortKey, rows: list[Measurement]) -> Grid:
    statistic = cohort.statistic
    played = any(row.match for row in rows)
    between = "Over the launches of the match" if played else "Of the samples alone"
    source = "the match" if played else "the latest run"
    return grid(
        rows,
        [
            WORKLOAD,
            (Heading(statistic), _time),
            (Heading("95% interval", hint=between), lambda m: time_range(m.time)),
            (Heading("Speedup"), lambda m: speedup(m.speedup)),
            (Heading("95% interval", hint=between), lambda m: speedup_range(m.speedup)),
            (
                Heading("Baseline", hint=f"The baseline's {statistic} in {source}"),
                _baseline,
            ),
            (Heading(f"Wall {statistic}", hint="What a caller waits, launch included"), _wall_time),
            (Heading("Memory", hint=_PEAK), lambda m: _size(m.peak_bytes)),
            (
                Heading("Baseline’s memory", hint="At its peak", stacked=True),
                lambda m: _size(m.baseline_peak_bytes),
            ),
            (
                Heading("Of peak speed", stacked=True),
                share_value,
            ),
            (words("Configuration"), lambda m: grids.text(config_text(m.record.config), "wraps")),
            (Heading("Prepare", hint="Untimed work on the weights"), _prepare),
            (words("Verdict", "Against the baseline"), _verdict),
            (words("Rank"), _rank),
            (words("Check", "Against the reference"), _check),
        ],
    )


def statistics_grid(rows: list[Measurement]) -> Grid:
    timings = {row.key: row.timing for row in rows}

    def timed(name: str) -> Callable[[Measurement], Value]:
        return lambda row: grids.time(getattr(timings[row.key], name, None))

    def counted(name: str) -> Callable[[Measurement], Value]:
        return lambda row: grids.whole(getattr(timings[row.key], name, None))

    spread = ("Mean", "Std", "Min", "p10", "p50", "p90", "Max", "IQR")
    return grid(
        rows,
        [
            WORKLOAD,
            (Heading("N", hint="Turns in the match, or else samples of the run"), counted("reps")),
            (Heading("Speedup"), lambda m: grids.ratio(getattr(m.speedup, "value", None))),
            *((Heading(name), timed(name.lower())) for name in spread),
            (Heading("95% CI"), lambda m: _interval(timings[m.key])),
            (words("Cache", "Whether each call found its data in the device's cache"), _cache),
            (Heading("Outliers"), counted("outliers")),
            (
                Heading("Dropped", hint="Impossible timer readings"),
                lambda m: _dropped(timings[m.key]),
            ),
            (Heading("Ref", hint="The baseline's time"), lambda m: grids.time(m.baseline_ms)),
            (words("Correct", "Whether its output passed the check"), _correct),
        ],
    )


def cost_grid(rows: list[Measurement]) -> Grid:
    return grid(
        rows,
        [
            WORKLOAD,
            (words("Axes"), lambda m: grids.text(pairs(m.record.wl.axes), "muted")),
            (
                Heading("First call", hint="It includes any compiling"),
                lambda m: grids.time(m.record.compile_ms),
            ),
            (
                Heading("Threads", hint="Seen to share the work"),
                lambda m: grids.whole(m.threads_used),
            ),
            (Heading("Bandwidth"), lambda m: _rate(m.record.bytes, m, "B")),
            (
                Heading("Compute"),
                lambda m: _rate(m.record.flops, m, operations_unit(m.cohort.dtype)),
            ),
            (words("Bound by", "The ceiling that its share of peak is of"), bound_value),
            (Heading("Outside tensors", hint="Peak memory that is in no tensor"), _outside),
        ],
    )


def counters_grid(rows: list[Measurement]) -> Grid:
    def counter(name: str) -> Callable[[Measurement], Value]:
        def read(row: Measurement) -> Value:
            value = row.record.counters.get(name, "")
            if isinstance(value, str):
                return grids.text(value)
            is_count = value.is_integer() and abs(value) < 1e12
            return grids.whole(int(value)) if is_count else grids.number(value)

        return read

    names = dict.fromkeys(name for row in rows for name in row.record.counters)
    return grid(rows, [WORKLOAD, *((Heading(name), counter(name)) for name in names)])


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


def _wall_time(row: Measurement) -> Value:
    wall = wall_time([row])
    return grids.time(wall.value) if wall else Value()


def _baseline(row: Measurement) -> Value:
    if row.record.baseline_out_of_memory:
        return Value(OUT_OF_MEMORY, tone="muted")
    return grids.time(row.baseline_ms)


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


def _correct(row: Measurement) -> Value:
    if row.record.ok and row.record.corr.ok:
        return Value("✓", tone="good")
    return Value("✗", tone="bad") if row.record.status == "wrong" else Value()


def _interval(timing: Timing | None) -> Value:
    interval = timing.ci95 if timing else None
    return Value(numbers.duration_range(*interval), interval[0], "muted") if interval else Value()


def _cache(row: Measurement) -> Value:
    """On a CPU it is always warm."""
    cold = row.record.protocol.get("cold_cache")
    if cold is None or row.cohort.backend == "cpu":
        return Value()
    return Value("cold" if cold else "warm")


def _dropped(timing: Timing | None) -> Value:
    return grids.whole(timing.dropped) if timing and timing.dropped else Value()


def _rate(amount: float | None, row: Measurement, unit: str) -> Value:
    ms = row.time.value if row.time else None
    return Value(numbers.rate(amount, ms, unit), amount / ms if amount and ms else None)


def _size(count: float | None) -> Value:
    return Value(numbers.size(count), count)


def _outside(row: Measurement) -> Value:
    return _size(row.record.peak_outside_bytes or None)


def _prepare(row: Measurement) -> Value:
    return grids.time(row.record.prepare_ms if row.ok else None)
