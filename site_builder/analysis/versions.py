"""Which earlier runs the latest are compared with. Runs are given oldest first."""

import itertools
from collections.abc import Iterable, Sequence

from site_builder.model.page import CellKey
from site_builder.model.run import Run, hardware_and_device, newest_rounds, version_of
from site_builder.support.grouping import grouped

Version = tuple[Run, ...]
"""The newest rounds of a job whose runs followed each other and ended alike, newest first."""


def by_cell(runs: Iterable[Run]) -> dict[CellKey, list[Run]]:
    """Without reproductions, and without what other tools measured."""
    return grouped((run.key, run) for run in runs if not run.reproduces and not run.is_foreign)


def against_history(latest: Version, runs: Sequence[Run]) -> tuple[Version, list[Version]]:
    """The latest runs, and what came before them, nearest first.

    Rounds and reruns of the latest job are passed over, or a second run would hide a regression.
    Only where the cell has never changed is its newest run set against its own earlier ones.
    """
    own = {run.id for run in latest}
    here, elsewhere = _split([run for run in runs if run.id not in own], latest[0])
    alike = reruns(latest, runs)
    older = _versions([run for run in elsewhere if run.started < latest[0].started])
    if changed := here[len(alike) :]:
        return latest, [*_versions(changed), *older]
    if len(latest) > 1:
        return latest[:1], [latest[1:], *older]
    return latest, [*_versions(alike), *older]


def reruns(latest: Version, runs: Sequence[Run]) -> tuple[Run, ...]:
    """The earlier runs of the same version. One of them may have met the version before."""
    own, version = {run.id for run in latest}, version_of(latest[0])
    here, _ = _split([run for run in runs if run.id not in own], latest[0])
    return tuple(itertools.takewhile(lambda run: version_of(run) == version, here))


def against_base(latest: Version, runs: Sequence[Run]) -> tuple[Version, list[Version]]:
    """The same, from another store. No latest runs are left if that store has them all."""
    known = {run.id for run in runs}
    here, elsewhere = _split(runs, latest[0])
    fresh = tuple(run for run in latest if run.id not in known)
    earlier = [*_versions(here), *_versions(elsewhere)]
    # A build that went back to an older job reuses a run that the base has since replaced.
    if not fresh and earlier and earlier[0][0].id not in {run.id for run in latest}:
        return latest, earlier
    return fresh, earlier


def _split(runs: Sequence[Run], like: Run) -> tuple[list[Run], list[Run]]:
    """Those from the same place and those from others, newest first, without skips."""
    ran = (run for run in reversed(runs) if run.outcome != "skipped")
    is_here = grouped((hardware_and_device(run) == hardware_and_device(like), run) for run in ran)
    return is_here[True], is_here[False]


def _versions(runs: Sequence[Run]) -> list[Version]:
    return [newest_rounds(list(group)) for _, group in itertools.groupby(runs, version_of)]
