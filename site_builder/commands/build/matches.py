"""Playing the matches that are due, and keeping each in the store."""

import contextlib
import itertools
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from kernels_benchmark_tools.selection import LISTING, is_named
from site_builder.analysis import budget
from site_builder.analysis.entries import Entries
from site_builder.analysis.matches import Matches
from site_builder.commands.build.project_state import ProjectState
from site_builder.errors import Diagnostic, UsageError
from site_builder.execute.interface import Executor, NotRun, Observer
from site_builder.execute.logs import last_lines
from site_builder.model.job import Bundle
from site_builder.model.match import ContenderJob, Dropout, DueMatch, Match
from site_builder.model.run import MACHINE_REPORT, PACKAGES, SCRIPT, STDERR, STDOUT, UV_LOG, Run
from site_builder.model.site import Site
from site_builder.plan.contenders import ContenderJobs
from site_builder.plan.matches import MatchPlanner
from site_builder.settings import Project
from site_builder.store import Store, describe_file, new_run_id, timestamp
from site_builder.store.records import read_run_records
from site_builder.support.digests import short_digest
from site_builder.support.files import read_cached, write_cached
from site_builder.support.text import count

_RESUMED_SECONDS = 12 * 3600


def find_due(
    state: ProjectState,
    site: Site | None = None,
    base: Sequence[Run] | None = None,
    base_store: Store | None = None,
    bundles: Mapping[str, Bundle] = {},
) -> list[DueMatch]:
    """With `base`, previous versions are among those runs. `bundles` has theirs, by run id."""
    site = site or state.site()
    own = {run.id for run in site.runs}

    def store_of(run: Run) -> Store:
        return base_store if base_store and run.id not in own else state.store

    planner = MatchPlanner(
        site,
        Entries(lambda run: read_run_records(store_of(run), run)),
        Matches(state.matches()[0], state.project.threshold),
        ContenderJobs(state.plan, store_of, state.project, bundles, here=state.executor.is_here),
        base,
        strict=state.options.strict,
    )
    return list(planner.due(state.plan.machines, state.wanted))


def play_due(
    state: ProjectState,
    due: Sequence[DueMatch],
    observer: Observer,
    cancel: threading.Event | None = None,
    after_each: Callable[[], object] = lambda: None,
) -> list[Match]:
    def keep(played: Match, due: DueMatch) -> Match:
        """A failure is kept first, so that no kill can leave its cell passed and unchallenged."""
        for dropout in played.dropouts:
            job = due.jobs[dropout.contender]
            if dropout.fault != "not started" and job.contender.role == "current":
                _retract_run(state, job, dropout)
        return state.store.add_match(played)

    return play_all(due, keep, state.project, state.executor, observer, cancel, after_each)


def play_all(
    due: Sequence[DueMatch],
    keep: Callable[[Match, DueMatch], Match],
    project: Project,
    executor: Executor,
    observer: Observer,
    cancel: threading.Event | None = None,
    after_each: Callable[[], object] = lambda: None,
) -> list[Match]:
    """`keep` stores a match."""
    observer.planned(len(due))
    # A first launch takes about a second for each contender.
    left = {id(match): budget.budget_seconds(match) + len(match.jobs) for match in due}
    launches = itertools.count(1)
    unfinished = _swept(project.cache / "unfinished")
    checkpoints = {id(match): _Checkpoint(unfinished, match) for match in due}
    stored, cancel = [], cancel or threading.Event()

    def wants_launch(match: DueMatch, later: Match) -> bool:
        so_far, allowed = checkpoints[id(match)].save(later), budget.budget_seconds(match)
        wanted = budget.wants_launch(
            so_far, allowed, project.threshold, for_edits=match.for_edits, strict=match.strict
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
            stored.append(keep(checkpoints[id(match)].finish(played), match))
            observer.match_finished(match, stored[-1])
            after_each()
    return stored


def _swept(folder: Path) -> Path:
    """Without the checkpoints that are too old to resume."""
    for path in folder.glob("*"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _RESUMED_SECONDS:
                path.unlink()
    return folder


class _Checkpoint:
    """A match's launches so far, in the cache. Matches play in rotation and end late, so a kill
    would otherwise cost nearly all of them."""

    def __init__(self, folder: Path, due: DueMatch) -> None:
        name = short_digest([due.title, due.contenders, due.workloads, due.machine], 32)
        self._path = folder / name
        self._earlier: dict[str, Match | None] = {}
        """What each attempt found here when it began, by its start."""

    def save(self, later: Match) -> Match:
        """Gives the whole match so far. Launches alternate their order, so pairs are kept."""
        match = self._joined(later)
        if len(match.launches) % 2 == 0 and not (match.dropouts or match.disturbed):
            write_cached(self._path, match)
        return match

    def finish(self, later: Match) -> Match:
        match = self._joined(later)
        self._path.unlink(missing_ok=True)
        return match

    def _joined(self, later: Match) -> Match:
        if later.started not in self._earlier:
            self._earlier[later.started] = read_cached(self._path, Match)
        earlier = self._earlier[later.started]
        if earlier is None or _manner(earlier) != _manner(later):
            return later
        gap = datetime.fromisoformat(later.started) - datetime.fromisoformat(earlier.started)
        moved = ((round(at + abs(gap).total_seconds(), 3), took) for at, took in later.schedule)
        return replace(
            later,
            started=earlier.started,
            launches=earlier.launches + later.launches,
            schedule=(*earlier.schedule, *moved),
            duration=round(earlier.duration + later.duration, 3),
        )


def _manner(match: Match) -> object:
    """Only launches that were played and timed alike make one match."""
    timers = {(heat.workload, heat.timer) for launch in match.launches for heat in launch}
    return match.builder, match.method, timers


def launches_text(launches: int, finished: int, matches: int, seconds: float) -> str:
    left = f"{seconds / 60:.0f} min" if seconds >= 120 else f"{math.ceil(seconds / 5) * 5} s"
    done = f"{count(launches, 'launch', 'launches')} played, {finished} of {matches} finished"
    return f"{done}, about {left} left" if seconds else done


def _retract_run(state: ProjectState, job: ContenderJob, dropout: Dropout) -> None:
    """Store a run that failed, which the page, the gate and the next build treat like any other."""
    store, plan = state.store, state.plan
    passed = next(r for r in plan.history.of(job.contender.key) if r.id == job.contender.run)
    now, is_wrong = datetime.now(UTC), dropout.fault == "wrong"
    fault = "gave a wrong result" if is_wrong else "failed"
    with store.draft() as draft:
        for name in {SCRIPT, PACKAGES, UV_LOG, MACHINE_REPORT} & passed.files.keys():
            (draft / name).write_bytes(store.path(passed, name).read_bytes())
        (draft / STDOUT).touch()
        (draft / STDERR).write_text(dropout.log, "utf-8")
        run = replace(
            passed,
            id=new_run_id(now),
            started=timestamp(now),
            duration=0.0,
            outcome="wrong" if is_wrong else "failed",
            reason=f"In a match, {job.contender.impl} {fault}. {dropout.reason}",
            exit_status=None,
            files={path.name: describe_file(path) for path in sorted(draft.iterdir())},
            results=(),
            follows=tuple(each.id for each in plan.history.rounds(passed)),
        )
        store.publish(run, draft)
    plan.history.add(run)
    plan.record(job.bundle, plan.machines.index(run.machine), run)


def require_workloads(names: Sequence[str], runs: Sequence[Run], store: Store) -> None:
    """Refuse a `--workload` that no benchmark has. A cell that ended early may have had any."""
    if not names or not runs or any(run.outcome in ("failed", "skipped") for run in runs):
        return
    ran = {record.wl.name for run in runs for record in read_run_records(store, run)}
    for name in names:
        if not any(is_named(each, name) for each in ran):
            lines = (line for run in runs for line in last_lines(store.folder(run.id)))
            others = dict.fromkeys(line for line in lines if line.startswith(LISTING))
            raise UsageError(f"--workload {name}: No benchmark has it. {' '.join(others)}")
