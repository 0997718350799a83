"""Which earlier runs the latest are compared with. Runs are given oldest first."""

import itertools
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from site_builder.analysis.entries import Entry
from site_builder.model.conditions import differences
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
    if latest[0].outcome != "passed":
        return latest, older
    if len(latest) > 1:
        return latest[:1], [latest[1:], *older]
    return latest, [*_versions(alike), *older]


def reruns(latest: Version, runs: Sequence[Run]) -> tuple[Run, ...]:
    """The earlier runs of the same version. One of them may have met the version before."""
    own = {run.id for run in latest}
    here, _ = _split([run for run in runs if run.id not in own], latest[0])
    return tuple(itertools.takewhile(lambda run: _repeats(latest[0], run), here))


def _repeats(new: Run, old: Run) -> bool:
    """A rerun may open other files than the first run did, as when it has nothing to compile."""
    is_alike = version_of(replace(old, conditions=new.conditions)) == version_of(new)
    return is_alike and not differences(old.conditions, new.conditions)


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


def predecessor(
    new: Entry, beside: Sequence[Entry], earlier: Iterable[Sequence[Entry]]
) -> Entry | None:
    """What it is timed against: its last version that was right throughout, or else in part.

    `beside` has the entries of its own runs, and `earlier` those of each version, nearest first.
    """
    partly_right, may_be_renamed = None, True
    for entries in earlier:
        old = namesake(new, entries)
        if not old and may_be_renamed:
            old = _under_another_name(new, beside, entries)
        if old and old.cohort == new.cohort and old.passed:
            if old.contends and old.run.outcome != "failed":
                return old
            partly_right = partly_right or old
        may_be_renamed &= not any(entry.run.outcome == "passed" for entry in entries)
    return partly_right


def namesake(entry: Entry, others: Iterable[Entry]) -> Entry | None:
    wanted = entry.cohort.untimed, entry.impl
    return next((each for each in others if (each.cohort.untimed, each.impl) == wanted), None)


def _under_another_name(new: Entry, beside: Sequence[Entry], old: Sequence[Entry]) -> Entry | None:
    """It was renamed if it is the only name that came to its cohort, and only one has left."""
    came = [each for each in beside if each.cohort == new.cohort and not namesake(each, old)]
    left = [each for each in old if each.cohort == new.cohort and not namesake(each, beside)]
    return left[0] if len(came) == len(left) == 1 else None


def _split(runs: Sequence[Run], like: Run) -> tuple[list[Run], list[Run]]:
    """Those from the same place and those from others, newest first.

    Skips are left out, and so are passes that a match took back.
    """
    retracted = {run_id for run in runs for run_id in run.retracts}
    ran = (run for run in reversed(runs) if run.outcome != "skipped" and run.id not in retracted)
    is_here = grouped((hardware_and_device(run) == hardware_and_device(like), run) for run in ran)
    return is_here[True], is_here[False]


def _versions(runs: Sequence[Run]) -> list[Version]:
    return [newest_rounds(list(group)) for _, group in itertools.groupby(runs, version_of)]
