"""Which runs and matches of a long history are shown in full. The others are archived.

A cell has a bounded number on each machine, so a build costs no more as its history grows. The
choice depends on the store and the project alone, and little of it changes when a run is added.
"""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

from site_builder.model.match import MatchSummary
from site_builder.model.page import CellKey
from site_builder.model.run import RunSummary, is_next_round

_RECENT = 10
_VERSIONS = 5
_SPREAD = 20
Rounds = list[RunSummary]
"""One point in time, oldest first."""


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
    for points in series_of_points(own):
        thinned = _thinned(points, sources.get(points[0][0].key), least)
        chosen.update(run.id for point in thinned for run in point)
    return chosen


def series_of_points(runs: Iterable[RunSummary]) -> list[list[Rounds]]:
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


def step_ends(points: Sequence[Rounds]) -> list[Rounds]:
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
        *step_ends(points)[-2 * versions :],
        *step_ends(passed)[-2 * versions :],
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
        shown = [contender.run not in archived for contender in match.contenders]
        if all(shown):
            chosen.add(match.id)
        if not any(shown):
            continue
        for contender in itertools.compress(match.contenders, shown):
            if contender.role == "current":
                newest[match.title, contender] = match.id
        for old, new in match.steps:
            if shown[old] and shown[new]:
                newest[match.title, match.contenders[old], match.contenders[new]] = match.id
    chosen.update(newest.values())
    return [summary for summary in matches if summary.match.id in chosen]
