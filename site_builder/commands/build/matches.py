"""Playing the matches that are due, and keeping each in the store."""

import contextlib
import itertools
import math
import threading
from collections.abc import Callable, Sequence

from site_builder.analysis import budget
from site_builder.analysis.entries import Entries
from site_builder.analysis.matches import Matches
from site_builder.commands.build.project_state import ProjectState
from site_builder.commands.build.retractions import retract_run
from site_builder.errors import Diagnostic
from site_builder.execute.interface import Executor, NotRun
from site_builder.execute.observer import Observer
from site_builder.model.match import DueMatch, Match
from site_builder.model.run import Run
from site_builder.plan.contenders import ContenderJobs
from site_builder.plan.matches import MatchPlanner
from site_builder.store import Store
from site_builder.store.records import read_run_records
from site_builder.support.text import count

Base = tuple[Store, Sequence[Run]]
"""Another store, from which the cells' previous versions come."""


def find_due(
    state: ProjectState, base: Base | None = None, *, strict: bool = False
) -> list[DueMatch]:
    site = state.site()
    own = {run.id for run in site.runs}

    def store_of(run: Run) -> Store:
        return base[0] if base and run.id not in own else state.store

    planner = MatchPlanner(
        site,
        Entries(lambda run: read_run_records(store_of(run), run)),
        Matches(state.matches()[0], state.project.threshold),
        ContenderJobs(state.plan, store_of, state.project, here=state.executor.is_here),
        base[1] if base else None,
        strict=strict,
    )
    return list(planner.due(state.plan.machines, state.wanted))


def play_all(
    due: Sequence[DueMatch],
    keep: Callable[[Match, DueMatch], Match],
    threshold: float,
    executor: Executor,
    observer: Observer,
    cancel: threading.Event,
    after_each: Callable[[], object] = lambda: None,
) -> list[Match]:
    """`keep` stores a match."""
    observer.planned(len(due))
    # A first launch takes about a second for each contender.
    left = {id(match): budget.budget_seconds(match) + len(match.jobs) for match in due}
    launches = itertools.count(1)
    stored = []

    def wants_launch(match: DueMatch, so_far: Match) -> bool:
        allowed = budget.budget_seconds(match)
        wanted = budget.wants_launch(
            so_far, allowed, threshold, for_edits=match.for_edits, strict=match.strict
        )
        left[id(match)] = budget.seconds_left(so_far, allowed) if wanted else 0.0
        seconds = list(left.values())
        observer.launched(launches_text(next(launches), seconds.count(0), len(due), sum(seconds)))
        return wanted

    with contextlib.closing(executor.play(due, wants_launch, observer, cancel)) as finished:
        for match, played in finished:
            left[id(match)] = 0.0
            if isinstance(played, NotRun):
                message = f"Its match could not be played: {played}."
                observer.problem(Diagnostic(match.title, message, "Build again.", error=False))
                observer.match_finished(match, None)
                continue
            stored.append(keep(played, match))
            observer.match_finished(match, stored[-1])
            after_each()
    return stored


def launches_text(launches: int, finished: int, matches: int, seconds: float) -> str:
    left = f"{seconds / 60:.0f} min" if seconds >= 120 else f"{math.ceil(seconds / 5) * 5} s"
    done = f"{count(launches, 'launch', 'launches')} played, {finished} of {matches} finished"
    return f"{done}, about {left} left" if seconds else done


def keep_match(state: ProjectState, played: Match, due: DueMatch) -> Match:
    """A failure is kept first, so that no kill can leave its cell passed and unchallenged."""
    for dropout in played.dropouts:
        job = due.jobs[dropout.contender]
        if dropout.fault != "not started" and job.contender.role == "current":
            retract_run(state, job, dropout)
    return state.store.add_match(played)
