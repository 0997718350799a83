"""The configurations that an implementation tried: their times, the winners, and the failures."""

from site_builder.analysis.measurements import Measurement
from site_builder.model.record import ConfigTrial
from site_builder.report import grids
from site_builder.report.grids import Grid, Heading, Value, words
from site_builder.report.wording import joined, pairs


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
    return time._replace(text=f"✓ {time.text}", tone="good strong") if chosen else time
