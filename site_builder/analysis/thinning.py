"""Which runs and matches of a long history are shown in full, and which `prune` keeps.

A cell has a bounded number in full on each machine, so a build costs no more as its history grows.
The choice depends on the store and the project alone, and little of it changes with a new run.
"""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from site_builder.model.match import Match, MatchSummary
from site_builder.model.page import CellKey
from site_builder.model.run import RunSummary, is_next_round, moment_of
from site_builder.support.grouping import grouped

_RECENT = 10
_VERSIONS = 5
_SPREAD = 20
Rounds = list[RunSummary]
"""One point in time, oldest first."""
_WEEK = 7 * 86400
_FIRST_MONDAY = 4 * 86400
"""In seconds since 1970."""


def runs_in_full(
    runs: Iterable[RunSummary], sources: Mapping[CellKey, str], least: int
) -> set[str]:
    """Their ids. `sources` has each cell's present `source_digest`.

    There are at least `least` recent points, and the last points of as many versions.
    """
    chosen, own = set(), []
    for run in runs:
        if run.reproduces:
            chosen |= {run.id, run.reproduces}
        else:
            own.append(run)
    for points in _series_of_points(own):
        thinned = _thinned(points, sources.get(points[0][0].key), least)
        chosen.update(run.id for point in thinned for run in point)
    return chosen


def _series_of_points(runs: Iterable[RunSummary]) -> list[list[Rounds]]:
    """One for each cell on each machine. Runs and points come oldest first."""
    series: dict[tuple[str, str, str], list[Rounds]] = defaultdict(list)
    latest: dict[tuple[str, str, str], Rounds] = {}
    for run in runs:
        version = run.page, run.cell, run.version
        if version not in latest or not is_next_round(latest[version][-1], run):
            latest[version] = []
            series[run.page, run.cell, run.hardware].append(latest[version])
        latest[version].append(run)
    return [sorted(points, key=lambda point: point[-1].started) for points in series.values()]


def _step_ends(points: Sequence[Rounds]) -> list[Rounds]:
    """The points on both sides of each change of version."""
    pairs = itertools.pairwise(points)
    return [end for old, new in pairs if old[0].version != new[0].version for end in (old, new)]


def _thinned(points: list[Rounds], source: str | None, least: int) -> list[Rounds]:
    recent, versions = max(_RECENT, least), max(_VERSIONS, least)
    older = points[:-recent]
    # A power of two, so that a point that is left out stays out.
    stride = next(2**power for power in itertools.count() if len(older) <= _SPREAD * 2**power)
    passed = [point for point in points if point[0].outcome == "passed"]
    # An edit that is taken back finds its run again.
    present = {point[0].version: point for point in points if point[0].source == source}
    misdated = [point for point in points if point[-1].misdated]
    return [
        *points[-recent:],
        *older[::stride],
        *_step_ends(points)[-2 * versions :],
        *_step_ends(passed)[-2 * versions :],
        *passed[-1:],
        *sorted(present.values(), key=lambda point: point[-1].started)[-versions:],
        *misdated[-recent:],
    ]


def matches_in_full(
    matches: Sequence[MatchSummary], archived: Container[str]
) -> list[MatchSummary]:
    """Those without an archived run; and the newest of each other run, and of each step."""
    newest: dict[object, str] = {}
    chosen = set()
    for match in (summary.match for summary in matches):
        shown = {run_id for run_id in match.runs if run_id not in archived}
        if shown == match.runs:
            chosen.add(match.id)
        if shown:
            newest |= dict.fromkeys(_figures(match, shown, shown), match.id)
    chosen.update(newest.values())
    return [summary for summary in matches if summary.match.id in chosen]


def _figures(match: Match, runs: Container[str], stepped: Container[str]) -> Iterator[object]:
    """What it gives a figure to: its contenders among `runs`, and its steps within `stepped`."""
    contenders = match.contenders
    yield from ((match.title, c) for c in contenders if c.role == "current" and c.run in runs)
    for old, new in match.steps:
        if contenders[old].run in stepped and contenders[new].run in stepped:
            yield match.title, contenders[old], contenders[new]


class Retention(NamedTuple):
    latest: int
    """How many runs of each cell on each machine."""
    chosen: frozenset[str] = frozenset()
    since: str = ""
    """If set, runs that started later all stay, and older ones are thinned."""


def kept_runs(runs: Sequence[RunSummary], needed: Iterable[str], rule: Retention) -> set[str]:
    """Their ids. Runs come oldest first."""
    kept = {*needed, *rule.chosen}
    series = grouped(((run.key, run.hardware, bool(run.reproduces)), run) for run in runs)
    for members in series.values():
        passed = [run for run in members if run.outcome == "passed"]
        kept.update(run.id for run in members[-rule.latest :] + passed[-1:])
    if rule.since:
        kept.update(run.id for run in runs if run.started >= rule.since)
        kept.update(_landmarks([run for run in runs if not run.reproduces]))
    return kept | {run.id for run in runs if run.reproduces in kept}


def _landmarks(runs: Sequence[RunSummary]) -> Iterable[str]:
    """The last point of each week, and both ends of each step."""
    for points in _series_of_points(runs):
        weekly = {(moment_of(point[-1]) - _FIRST_MONDAY) // _WEEK: point for point in points}
        passed = [point for point in points if point[0].outcome == "passed"]
        for point in (points[0], *weekly.values(), *_step_ends(points), *_step_ends(passed)):
            yield from (run.id for run in point)


def kept_matches(played: Sequence[MatchSummary], runs: set[str], rule: Retention) -> set[str]:
    """The ids of those that give a figure to a step, a chosen run, or a run that age has spared."""
    figured = runs if rule.since else rule.chosen
    newest: dict[object, str] = {}
    for summary in played:
        figures = _figures(summary.match, figured, () if summary.disturbed else runs)
        newest |= dict.fromkeys(figures, summary.match.id)
    recent = (each.match.id for each in played if rule.since and each.match.started >= rule.since)
    return {*newest.values(), *recent}
