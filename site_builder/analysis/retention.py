"""Which runs and matches `prune` keeps."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from site_builder.analysis.thinning import series_of_points, step_ends
from site_builder.model.match import MatchSummary
from site_builder.model.run import RunSummary, moment_of
from site_builder.support.grouping import grouped

_WEEK = 7 * 86400
_FIRST_MONDAY = 4 * 86400
"""In seconds since 1970."""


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
    for points in series_of_points(runs):
        weekly = {(moment_of(point[-1]) - _FIRST_MONDAY) // _WEEK: point for point in points}
        passed = [point for point in points if point[0].outcome == "passed"]
        for point in (points[0], *weekly.values(), *step_ends(points), *step_ends(passed)):
            yield from (run.id for run in point)


def kept_matches(played: Sequence[MatchSummary], runs: set[str], rule: Retention) -> set[str]:
    """The ids of those that give a figure to a step, a chosen run, or a run that age has spared."""
    figured = runs if rule.since else rule.chosen
    newest: dict[object, str] = {}
    for summary in played:
        match, contenders = summary.match, summary.match.contenders
        for old, new in match.steps:
            if {contenders[old].run, contenders[new].run} <= runs and not summary.disturbed:
                newest[match.title, contenders[old], contenders[new]] = match.id
        for contender in contenders:
            if contender.role == "current" and contender.run in figured:
                newest[match.title, contender] = match.id
    recent = (each.match.id for each in played if rule.since and each.match.started >= rule.since)
    return {*newest.values(), *recent}
