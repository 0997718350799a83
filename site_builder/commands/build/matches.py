"""Playing the matches that are due, and keeping each in the store."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from site_builder.analysis.budget import budget_seconds, wants_launch
from site_builder.analysis.entries import Entries
from site_builder.analysis.matches import Matches
from site_builder.commands.build.project_state import ProjectState
from site_builder.commands.build.wrong_runs import record_wrong_run
from site_builder.errors import Diagnostic
from site_builder.execute.interface import Executor, NotRun
from site_builder.execute.observer import Observer
from site_builder.model.match import Match
from site_builder.model.run import Run
from site_builder.plan.matches import DueMatch, MatchPlanner
from site_builder.plan.seats import Seating
from site_builder.store import Store
from site_builder.store.records import read_run_records
from site_builder.support.locks import Cancelled

Base = tuple[Store, Sequence[Run]]
"""Another store, from which the cells' previous versions come."""


def find_due(state: ProjectState, base: Base | None = None) -> list[DueMatch]:
    site = state.site()
    own = {run.id for run in site.runs}

    def store_of(run: Run) -> Store:
        return base[0] if base and run.id not in own else state.store

    planner = MatchPlanner(
        site,
        Entries(lambda run: read_run_records(store_of(run), run)),
        Matches(state.matches()[0]),
        Seating(state.plan, store_of, state.project),
        base[1] if base else None,
    )
    return list(planner.due(state.plan.machines, state.wanted))


def play_all(
    due: Sequence[DueMatch],
    keep: Callable[[Match, DueMatch], Match],
    threshold: float,
    executor: Executor,
    observer: Observer,
    cancel: threading.Event,
    budget: Callable[[Match], float] | None = None,
    after_each: Callable[[], object] = lambda: None,
) -> list[Match]:
    """One after another, or side by side where the executor has machines to spare.

    `keep` stores a match. `budget` gives a match its seconds, in place of its runs' share.
    """
    observer.planned(len(due))
    stop = threading.Event()
    publishing = threading.Lock()

    def play(match: DueMatch) -> Match | None:
        lineup, machine = match.lineup, match.machine
        with publishing:
            observer.match_started(lineup, machine, match.reason)

        def wants(played: Match) -> bool:
            seconds = budget(played) if budget else budget_seconds(lineup)
            return wants_launch(played, seconds, threshold)

        report = partial(observer.match_progress, lineup, machine)
        try:
            played = executor.play(lineup, machine, wants, report, stop)
        except NotRun as error:
            played = None
            message = f"Its match could not be played: {error}."
            observer.problem(Diagnostic(lineup.title, message, "Build again.", error=False))
        with publishing:
            stored = keep(played, match) if played else None
            observer.match_finished(lineup, machine, stored)
            after_each()
        return stored

    with ThreadPoolExecutor(executor.matches_at_once()) as pool:
        futures = [pool.submit(play, match) for match in due]
        try:
            return [match for future in futures if (match := _wait_for(future, cancel))]
        except BaseException:
            stop.set()
            pool.shutdown(cancel_futures=True)
            raise


def keep_match(state: ProjectState, played: Match, due: DueMatch) -> Match:
    """A wrong answer is kept first, so that no kill can leave its cell passed and unchallenged."""
    for dropout in played.dropouts:
        seat = due.lineup.seats[dropout.contender]
        if dropout.fault == "wrong" and seat.contender.role == "current":
            record_wrong_run(state, seat, dropout)
    return state.store.add_match(played)


def _wait_for(future: Future[Match | None], cancel: threading.Event) -> Match | None:
    while not wait([future], timeout=0.2).done:
        if cancel.is_set():
            raise Cancelled
    return future.result()
