"""What a run or a match found, in a few lines."""

from collections.abc import Callable, Container, Sequence
from functools import partial

from kernels_benchmark_tools.stats import Verdict, saving
from site_builder.analysis.comparison import Comparison
from site_builder.analysis.contenders import compare_in, pairs_of
from site_builder.analysis.launches import launch_times, wall_launch_times
from site_builder.analysis.measurements import OF_ONE_TIMING
from site_builder.analysis.rankings import shared_workloads
from site_builder.model.match import Match
from site_builder.model.record import Record, titles
from site_builder.report import numbers
from site_builder.report.matches import contender_labels, workload_labels
from site_builder.report.savings import signed_share
from site_builder.report.wording import joined, listed
from site_builder.support.grouping import grouped
from site_builder.support.text import count

_MOST_LINES = 10


def match_recap(match: Match, threshold: float, unranked: Container[int] = ()) -> list[str]:
    """A line for each comparison. Rivals' lines cover the workloads of their table's means.

    `unranked` has the positions of those whose check bars a rank, and so any say in the means.
    """
    times, labels, lines = launch_times(match), contender_labels(match), []
    names = workload_labels(match)
    walls = wall_launch_times(match)
    rivals = (n for n in times if match.contenders[n].role == "current" and n not in unranked)
    shared = shared_workloads(set(times[number]) for number in rivals)
    for old, new in pairs_of(match, times):
        both = [key for key in times[old] if key in times[new]]
        is_ranked = match.contenders[old].role != "previous" and shared.issubset(both)
        if keys := [key for key in both if key in shared] if is_ranked else both:
            compared = partial(compare_in, match, times[old], times[new], threshold=threshold)
            mean, singles = compared(keys), [(names[key], compared([key])) for key in both]
            speedup = numbers.ratio_and_range(mean.ratio.inverse)
            found = f"{labels[new]}: {speedup} the speed of {labels[old]}: {mean.verdict}"
            if all(key in walls.get(each, ()) for each in (old, new) for key in keys):
                wall = compare_in(match, walls[old], walls[new], keys, threshold)
                if wall.changed and wall.verdict != mean.verdict:
                    speed = numbers.ratio(wall.ratio.inverse.value)
                    found += f"; {wall.verdict} by wall time, at {speed}"
            steps = {names.get(key) for key in match.scenarios if old == match.baseline}
            rows = _disagreeing(mean.verdict, [pair for pair in singles if pair[0] not in steps])
            lines.append([found, *rows, *(_saving(*pair) for pair in singles if pair[0] in steps)])
    return [line for group in lines[:_MOST_LINES] for line in group]


def _saving(step: str, found: Comparison) -> str:
    """For a model's step, against the unchanged model."""
    speedup = found.ratio.inverse
    share = saving(speedup.value, speedup.low, speedup.high)
    verdict = "inconclusive" if found.disturbed else share.verdict
    value, low, high = map(signed_share, (share.value, share.low, share.high))
    if verdict == "inconclusive":
        return f"  {step}: no verdict on its saving ({low} to {high})"
    return f"  {step}: saves {value} ({low} to {high}): {verdict}"


def _disagreeing(overall: Verdict, singles: Sequence[tuple[str, Comparison]]) -> list[str]:
    """A mean can hide a loss behind a gain, so each workload has a row if their verdicts differ."""
    if len({overall, *(each.verdict for _, each in singles)} - {"inconclusive"}) < 2:
        return []
    exceptions_first = sorted(
        singles, key=lambda pair: pair[1].verdict in (overall, "inconclusive")
    )
    shown = [pair for pair in singles if pair in exceptions_first[:_MOST_LINES]]
    width = max(len(name) for name, _ in shown)
    rows = [
        f"  {name:{width}}  {numbers.ratio_and_range(each.ratio.inverse)}: {each.verdict}"
        for name, each in shown
    ]
    rest = len(singles) - len(shown)
    return rows + ([f"  and {count(rest, 'more workload')}"] if rest else [])


def match_warnings(match: Match) -> list[str]:
    labels = contender_labels(match)
    warnings = [
        f"{match.contenders[out.contender].key}: {labels[out.contender]} is out of the match. "
        f"{out.reason}"
        for out in match.dropouts
    ]
    if match.disturbed:
        warnings.append(
            f"{match.title}: Other work disturbed the match, so the next build plays it again."
        )
    return warnings


def records_recap(records: Sequence[Record], *, match_follows: bool) -> list[str]:
    """A run's own figures are rough, so they are left out where a match will give others."""
    names = titles((record.op, record.pass_) for record in records)
    groups = grouped(((names[r.op, r.pass_], r.impl), r) for r in records if r.lat_ms)
    # Without a baseline it may have nobody to play.
    will_play = match_follows and any(each.baseline for each in records)
    lines = []
    for (op, impl), rows in groups.items():
        told = f"passed ({_workloads(rows, OF_ONE_TIMING)})" if will_play else _measured(rows)
        lines.append(f"{impl} on {op}: {told}")
    more = [f"and {len(lines) - _MOST_LINES:,} more"] if len(lines) > _MOST_LINES else []
    return lines[:_MOST_LINES] + more


def _measured(rows: Sequence[Record]) -> str:
    times = [row.lat_ms for row in rows if row.lat_ms]
    statistic = " or ".join(sorted({time.statistic for time in times}))
    parts = [f"{statistic} {_span([time.value for time in times], numbers.duration)}"]
    if speedups := [row.speedup.value for row in rows if row.speedup]:
        parts.append(f"speedup {_span(speedups, numbers.ratio)}")
    return f"{', '.join(parts)} ({_workloads(rows)})"


def _workloads(rows: Sequence[Record], unless: Sequence[str] = ()) -> str:
    """How many there are, and their warnings, `unless` those have one of these codes."""
    codes = [{each.code for each in row.warnings}.difference(unless) for row in rows]
    warned, named = sum(map(bool, codes)), sorted(set().union(*codes) - {""})
    doubts = joined(": ", f", {warned:,} with warnings", listed(named)) if warned else ""
    return f"{count(len(rows), 'workload')}{doubts}"


def _span(values: Sequence[float], show: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys([show(min(values)), show(max(values))]))
