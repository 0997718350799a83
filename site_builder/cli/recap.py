"""What a run or a match found, or where it went wrong, in a few lines."""

from collections.abc import Callable, Sequence

from site_builder.analysis.launches import launch_times
from site_builder.cli.say import typed
from site_builder.execute.logs import last_lines
from site_builder.model.match import Match
from site_builder.model.record import Record, with_pass
from site_builder.model.run import STDERR, STDOUT, UV_LOG, Run
from site_builder.report import matches, numbers
from site_builder.store import Store
from site_builder.store.records import read_run_records
from site_builder.support.causes import find_cause, own_file
from site_builder.support.text import count

_MOST_LINES = 10


def recap(store: Store, run: Run) -> list[str]:
    if run.outcome == "failed":
        return [*_place(store, run), *_log(store, run, STDERR, STDOUT if run.python else UV_LOG)]
    lines = _figures(read_run_records(store, run))
    return lines + _log(store, run, STDOUT) if run.outcome == "wrong" else lines


def match_recap(match: Match, threshold: float) -> list[str]:
    lines = matches.recap(match, launch_times(match), threshold)[:_MOST_LINES]
    return [*lines, matches.method_note(match, len(match.launches))] if match.why else lines


def match_warnings(match: Match) -> list[str]:
    labels = matches.contender_labels(match)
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


def _figures(records: Sequence[Record]) -> list[str]:
    groups: dict[tuple[str, str], list[Record]] = {}
    for record in records:
        if record.lat_ms:
            groups.setdefault((with_pass(record.op, record.pass_), record.impl), []).append(record)
    lines = [f"{impl} on {op}: {_measured(rows)}" for (op, impl), rows in groups.items()]
    more = [f"and {len(lines) - _MOST_LINES:,} more"] if len(lines) > _MOST_LINES else []
    return lines[:_MOST_LINES] + more


def _measured(rows: Sequence[Record]) -> str:
    times = [row.lat_ms for row in rows if row.lat_ms]
    statistic = " or ".join(sorted({time.statistic for time in times}))
    parts = [f"{statistic} {_span([time.value for time in times], numbers.duration)}"]
    if speedups := [row.speedup.value for row in rows if row.speedup]:
        parts.append(f"speedup {_span(speedups, numbers.ratio)}")
    warned = sum(bool(row.warnings) for row in rows)
    doubts = f", {warned:,} with warnings" if warned else ""
    return f"{', '.join(parts)} ({count(len(rows), 'workload')}{doubts})"


def _span(values: Sequence[float], show: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys([show(min(values)), show(max(values))]))


def _place(store: Store, run: Run) -> list[str]:
    """The innermost place of the cause that is in the user's own code."""
    if run.job is None or not store.path(run, STDERR).is_file():
        return []
    cause = find_cause(last_lines(store.folder(run.id)))
    for path, line in cause.places if cause else ():
        if name := own_file(path, [run.job.script, *run.job.inputs]):
            return [f"at {name}:{line}"]
    return []


def _log(store: Store, run: Run, *names: str) -> list[str]:
    written = [name for name in names if name in run.files and run.files[name].size]
    return [f"see {typed(store.path(run, name))}" for name in written[:1]]
