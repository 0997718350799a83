"""A match in words, tables and JSON."""

import math
from collections import Counter

import msgspec

from site_builder.analysis.launches import LaunchTimes, ratio_of, time_of
from site_builder.analysis.verdicts import verdict_of
from site_builder.analysis.workloads import WorkloadKey, unique_names
from site_builder.model.match import Match
from site_builder.model.record import Workload
from site_builder.report import grids, numbers
from site_builder.report.grids import Grid, Heading, Value, words
from site_builder.report.wording import VERDICT_TONES
from site_builder.support.text import count

Times = dict[int, LaunchTimes]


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
    keys = dict.fromkeys(heat.workload for launch in match.launches for heat in launch)
    return unique_names({key: _workload(key) for key in keys})


def _workload(key: WorkloadKey) -> Workload:
    try:
        name, axes = msgspec.json.decode(key, type=tuple[str, dict[str, object]])
    except (msgspec.DecodeError, RecursionError):
        return Workload(key)
    return Workload(name, axes=axes)


def pairs_of(match: Match, times: Times) -> list[tuple[int, int]]:
    """What the match's page compares: each edit, and everyone else with one reference."""
    reference = match.baseline if match.baseline in times else min(times, default=None)
    current = [n for n in times if match.contenders[n].role == "current" and n != reference]
    against = [(reference, number) for number in current if reference is not None]
    steps = [(old, new) for old, new in match.steps if old in times and new in times]
    return steps + against


def rival_pairs(match: Match, times: Times) -> list[tuple[int, int]]:
    """The fastest implementation with each of the others, which is what a lead rests on."""
    rivals = [number for number in times if match.contenders[number].role == "current"]
    widest = max((list(times[number]) for number in rivals), key=len, default=[])
    whole = [number for number in rivals if times[number].keys() >= set(widest)]
    if not whole:
        return []
    fastest = min(whole, key=lambda number: time_of(times[number], widest).value)
    return [(fastest, number) for number in rivals if number != fastest]


def ratio_grid(
    match: Match, before: LaunchTimes, after: LaunchTimes, threshold: float, *, brief: bool
) -> Grid:
    """A row for each workload, and one for all: the ratio of the times in each launch."""
    labels = {
        key: name for key, name in workload_labels(match).items() if key in before and key in after
    }
    disturbed = match.disturbed_workloads
    launches = range(0 if brief else len(match.launches))
    subsets = [(name, [key]) for key, name in labels.items()]
    if len(labels) > 1:
        subsets.append(("All (geometric mean)", list(labels)))
    rows = []
    for name, keys in subsets:
        ratio = ratio_of(before, after, keys)
        verdict = verdict_of(ratio, threshold) if disturbed.isdisjoint(keys) else "inconclusive"
        note = "" if disturbed.isdisjoint(keys) else "disturbed"
        rows.append(
            [
                Value(name, tone="name"),
                grids.time(time_of(before, keys).value),
                grids.time(time_of(after, keys).value),
                Value(f"{ratio.value:.3f}", ratio.value, "strong"),
                Value(f"{ratio.low:.3f}–{ratio.high:.3f}", ratio.low, "muted"),
                Value(verdict, tone=VERDICT_TONES.get(verdict, "muted"), note=note),
                *(_launch_ratio(before, after, keys, launch) for launch in launches),
            ]
        )
    headings = [words("Workload"), Heading("Theirs"), Heading("Its own"), Heading("Ratio")]
    headings += [Heading("95% interval"), words("Verdict")]
    return Grid([*headings, *(Heading(f"Launch {launch + 1}") for launch in launches)], rows)


def _launch_ratio(
    before: LaunchTimes, after: LaunchTimes, keys: list[WorkloadKey], launch: int
) -> Value:
    logs = []
    for key in keys:
        old, new = before[key][launch], after[key][launch]
        if old is None or new is None:
            return Value()
        logs.append(new - old)
    ratio = math.exp(sum(logs) / len(logs))
    return Value(f"{ratio:.3f}", ratio, "muted")


def rounds_grid(match: Match) -> Grid:
    """How many rounds counted on each workload, and how many were retaken."""
    rows = []
    for key, name in workload_labels(match).items():
        heats = [heat for launch in match.launches for heat in launch if heat.workload == key]
        disturbed = sum(heat.disturbed for heat in heats)
        rows.append(
            [
                Value(name, tone="name"),
                grids.whole(sum(len(heat.rounds) for heat in heats)),
                grids.whole(sum(len(heat.retaken) for heat in heats)),
                Value(f"{disturbed:,}", disturbed, "warn" if disturbed else ""),
            ]
        )
    hint = "Launches in which disturbed rounds had to count"
    headings = [
        words("Workload"),
        Heading("Rounds"),
        Heading("Retaken"),
        Heading("Disturbed", hint=hint),
    ]
    return Grid(headings, rows)


def recap(match: Match, times: Times, threshold: float) -> list[str]:
    """A line for each comparison, over all of its workloads."""
    labels, lines = contender_labels(match), []
    for old, new in pairs_of(match, times):
        if keys := [key for key in times[old] if key in times[new]]:
            ratio = ratio_of(times[old], times[new], keys)
            verdict = "inconclusive" if match.disturbed else verdict_of(ratio, threshold)
            speedup = ratio.inverse
            figure = (
                f"{numbers.ratio(speedup.value)} ({numbers.ratio_range(speedup.low, speedup.high)})"
            )
            lines.append(f"{labels[new]}: {figure} the speed of {labels[old]}: {verdict}")
    return lines
