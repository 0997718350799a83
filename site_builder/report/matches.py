"""A match in words, tables and JSON."""

from collections import Counter

import msgspec

from site_builder.analysis.contenders import compare_in, launch_ratios
from site_builder.analysis.launches import LaunchTimes, time_of
from site_builder.analysis.workloads import WorkloadKey, unique_names
from site_builder.model.match import Match
from site_builder.model.record import Workload
from site_builder.report import grids, numbers
from site_builder.report.grids import Grid, Heading, Value, words
from site_builder.report.wording import VERDICT_TONES
from site_builder.support.text import count


def method_note(match: Match, launches: int) -> str:
    played = count(launches, "launch", "launches")
    if match.method == "turns":
        return f"Figures are from a match of {played}, in which the contenders took turns."
    if match.method == "pairs":
        how = "each contender took turns with one anchor"
    else:
        how = "whole processes ran one after another, which is less precise than turns"
    return f"Figures are from a match of {played}. In it {how}, because {match.why}."


def contender_labels(match: Match) -> list[str]:
    """Distinct, by position."""
    current = Counter(each.impl for each in match.contenders if each.role == "current")
    labels: list[str] = []
    for each in match.contenders:
        label = each.impl if current[each.impl] < 2 else f"{each.impl} ({each.key})"
        if each.role == "previous":
            label += ", previous version"
        elif each.role == "baseline":
            label = "baseline"
        labels.append(f"{label} #{len(labels) + 1}" if label in labels else label)
    return labels


def workload_labels(match: Match) -> dict[WorkloadKey, str]:
    return unique_names({key: _workload(key) for key in match.heats})


def _workload(key: WorkloadKey) -> Workload:
    try:
        name, axes = msgspec.json.decode(key, type=tuple[str, dict[str, object]])
    except (msgspec.DecodeError, RecursionError):
        return Workload(key)
    return Workload(name, axes=axes)


def ratio_grid(
    match: Match, before: LaunchTimes, after: LaunchTimes, threshold: float, *, brief: bool
) -> Grid:
    """A row for each workload, and one for all: the ratio of the times in each launch."""
    labels = {
        key: name for key, name in workload_labels(match).items() if key in before and key in after
    }
    launches = range(0 if brief else len(match.launches))
    subsets = [(name, [key]) for key, name in labels.items()]
    if len(labels) > 1:
        subsets.append((f"All ({'total' if match.calls else 'geometric mean'})", list(labels)))
    rows = []
    for name, keys in subsets:
        found = compare_in(match, before, after, keys, threshold)
        ratio, verdict, note = found.ratio, found.verdict, "disturbed" if found.disturbed else ""
        by_launch = launch_ratios(before, after, keys) if launches else {}
        rows.append(
            [
                Value(name, tone="name"),
                grids.time(time_of(before, keys).value),
                grids.time(time_of(after, keys).value),
                Value(_ratio(ratio.value), ratio.value, "strong"),
                Value(f"{_ratio(ratio.low)}–{_ratio(ratio.high)}", ratio.low, "muted"),
                Value(verdict, tone=VERDICT_TONES.get(verdict, "muted"), note=note),
                *(_launch_value(by_launch.get(launch)) for launch in launches),
            ]
        )
    headings = [words("Workload"), Heading("Theirs"), Heading("Its own"), Heading("Ratio")]
    headings += [Heading("95% interval"), words("Verdict")]
    return Grid([*headings, *(Heading(f"Launch {launch + 1}") for launch in launches)], rows)


def _ratio(value: float) -> str:
    return f"{value:.3f}" if value >= 0.1 else numbers.number(value)


def _launch_value(ratio: float | None) -> Value:
    return Value() if ratio is None else Value(_ratio(ratio), ratio, "muted")


def rounds_grid(match: Match) -> Grid:
    """How many rounds counted on each workload, and how many were retaken."""
    rows, hint = [], "Launches in which disturbed rounds had to count"
    for key, name in workload_labels(match).items():
        heats = match.heats[key]
        spoilt = sum(heat.disturbed for heat in heats)
        row = [
            grids.workload(name),
            (Heading("Rounds"), grids.whole(sum(len(heat.rounds) for heat in heats))),
            (Heading("Retaken"), grids.whole(sum(len(heat.retaken) for heat in heats))),
            (
                Heading("Disturbed", hint=hint),
                Value(f"{spoilt:,}", spoilt, "warn" if spoilt else ""),
            ),
        ]
        rows.append(row)
    return grids.grid(rows)
