"""Matches from start to end. They play one launch each in rotation, so that each one's launches
are spread over the whole time, and meet the machine in more of its states."""

import contextlib
import math
import re
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from kernels_benchmark_tools.errors import says_out_of_memory
from kernels_benchmark_tools.sampler import Retakes
from site_builder.errors import SourceError
from site_builder.execute.draft import BUILDER_VERSION
from site_builder.execute.fork_servers import FORK_SERVERS
from site_builder.execute.interface import WantsLaunch
from site_builder.execute.referee.contenders import ContenderProcess, NoTurns
from site_builder.execute.referee.launches import Crowded, OpenLaunch
from site_builder.execute.referee.processes import play_processes
from site_builder.execute.steps import PreparedJob
from site_builder.execute.uv import InstallError
from site_builder.model.job import Bundle
from site_builder.model.match import (
    MATCH_FORMAT,
    ContenderJob,
    Dropout,
    DueMatch,
    Heat,
    Launch,
    Match,
    Method,
)
from site_builder.store import timestamp
from site_builder.support.grouping import grouped

Prepare = Callable[[DueMatch, Bundle], contextlib.AbstractContextManager[PreparedJob]]

MOST_WARM = 80
"""Contenders in the rotation. Each holds about ten file descriptors, of a usual limit of 1,024."""
WARM_MEMORY = 0.5
"""The share of the free memory that warm parents may take."""
WAIT_SECONDS = 30.0
"""How long a match waits out other work, before it lets disturbed rounds count."""
# What CUDA tells a second process on a card that is in exclusive mode.
_EXCLUSIVE = re.compile(r"busy or unavailable", re.IGNORECASE)


def play(
    due: Sequence[DueMatch],
    prepare: Prepare,
    wants_launch: WantsLaunch,
    started: Callable[[DueMatch], None],
) -> Generator[tuple[DueMatch, Match], None, None]:
    """Gives each match as it ends. Nothing is timed until the next is asked for."""
    waiting, playing = deque(due), deque[_OpenMatch]()
    most_free = 0
    with FORK_SERVERS, contextlib.ExitStack() as held:
        while waiting or playing:
            contenders = sum(len(each.due.jobs) for each in playing)
            if waiting and (not playing or contenders + len(waiting[0].jobs) <= MOST_WARM):
                started(waiting[0])
                playing.appendleft(_OpenMatch(waiting.popleft(), prepare))
                held.callback(playing[0].close)
            current = playing.popleft()
            current.launch(others=playing)
            if not (current.has_contest and wants_launch(current.due, current.match)):
                current.close()
                yield current.due, current.match
                continue
            playing.append(current)
            most_free = max(most_free, *current.free_bytes, 0)
            if min(current.free_bytes, default=most_free) < (1 - WARM_MEMORY) * most_free:
                current.end_processes()


class _OpenMatch:
    """All take turns if they can. If not, the match begins again by the next best method."""

    def __init__(self, due: DueMatch, prepare: Prepare) -> None:
        self.due, self._retakes = due, Retakes(WAIT_SECONDS)
        self._jobs: dict[int, PreparedJob] = {}
        self._has_company = False
        """Other matches hold warm parents, which give way if memory runs out."""
        self._began = time.monotonic()
        self.match = Match(
            format=MATCH_FORMAT,
            op=due.op,
            pass_=due.pass_,
            started=timestamp(datetime.now(UTC)),
            duration=0.0,
            machine=due.machine,
            method="turns",
            contenders=due.contenders,
            launches=(),
            calls=due.calls,
            scenarios=due.scenarios,
            builder=BUILDER_VERSION,
        )
        with contextlib.ExitStack() as held:
            for number, job in enumerate(due.jobs):
                try:
                    self._jobs[number] = held.enter_context(_as_it_ran(due, job, prepare))
                except (InstallError, SourceError) as error:
                    self._add(Dropout(contender=number, fault="not started", reason=str(error)))
            self._held = held.pop_all()
        self._processes = {n: ContenderProcess(n, due, p) for n, p in self._jobs.items()}
        if own := [job.contender.impl for job in due.jobs if not job.takes_turns]:
            self._begin_again("processes", f"{own[0]} writes its own records")

    @property
    def has_contest(self) -> bool:
        return len(self._playing) + any(each.job.has_baseline for each in self._playing) > 1

    @property
    def free_bytes(self) -> list[int]:
        return [each.free_bytes for each in self._playing if each.free_bytes]

    @property
    def _playing(self) -> list[ContenderProcess]:
        return [each for n, each in self._processes.items() if not self.match.dropout(n)]

    def end_processes(self) -> None:
        for process in self._processes.values():
            process.close()

    def close(self) -> None:
        with self._held:
            self.end_processes()

    def launch(self, others: Sequence["_OpenMatch"]) -> None:
        self._has_company = any(other.free_bytes for other in others)
        while self.has_contest:
            began, waited = time.monotonic(), self._retakes.spent
            try:
                launch = self._play()
            except NoTurns as obstacle:
                self._begin_again("processes", str(obstacle))
            except Crowded:
                for each in (self, *others):
                    each.end_processes()
                if not self._has_company:
                    in_pairs = self.match.method == "turns" and len(self._jobs) > 2
                    why = "there is too little memory for them all"
                    self._begin_again("pairs" if in_pairs else "processes", why)
                self._has_company = False
            else:
                # Waiting for other work to end takes nothing from the budget.
                seconds = time.monotonic() - began - (self._retakes.spent - waited)
                return self._record(launch, began, seconds)

    def _record(self, launch: Launch, began: float, seconds: float) -> None:
        match = self.match
        timing = round(began - self._began, 3), round(seconds, 3)
        starts = {number: process.start for number, process in self._processes.items()}
        self.match = replace(
            match,
            launches=_on_one_timer([*match.launches, launch]),
            schedule=(*match.schedule, timing),
            duration=round(match.duration + seconds, 3),
            starts=tuple(starts.get(number, "fresh") for number in range(len(self.due.jobs))),
        )

    def _begin_again(self, method: Method, why: str) -> None:
        self.end_processes()
        for process in self._processes.values():
            process.may_fork, process.start = False, "fresh"
        unstarted = tuple(out for out in self.match.dropouts if out.contender not in self._jobs)
        match = replace(self.match, method=method, why=why, dropouts=unstarted)
        self.match = replace(match, launches=(), schedule=(), duration=0.0)

    def _play(self) -> Launch:
        playing, number = self._playing, len(self.match.launches)
        if self.match.method == "processes":
            jobs = {each.number: self._jobs[each.number] for each in playing}
            return play_processes(self.due, jobs, self._add)
        groups = [playing]
        if self.match.method == "pairs" and len(playing) > 1:
            anchor = max(playing, key=lambda each: (len(each.job.tasks), each.job.has_baseline))
            groups = [[anchor, each] for each in playing if each is not anchor]
        heats: list[Heat] = []
        hosts = _baseline_hosts(groups[0])
        for group in groups:
            host = hosts[number // 2 % len(hosts)] if hosts and group is groups[0] else None
            still_in = [each for each in group if each in self._playing]
            launch = OpenLaunch(self.due, still_in, host, self._retakes, self._drop)
            steppers = group if group is groups[0] else group[1:]
            heats += launch.play(number % 2, {each.number for each in steppers})
        return tuple(heats)

    def _drop(self, dropout: Dropout) -> None:
        if (self._has_company or len(self._playing) > 1) and dropout.fault in ("error", "crashed"):
            if _EXCLUSIVE.search(dropout.reason):
                raise NoTurns("the card serves one process at a time")
            if says_out_of_memory(dropout.reason) or "SIGKILL" in dropout.reason:
                raise Crowded
        self._processes[dropout.contender].close()
        self._add(dropout)

    def _add(self, dropout: Dropout) -> None:
        self.match = replace(self.match, dropouts=(*self.match.dropouts, dropout))


def _on_one_timer(launches: Sequence[Launch]) -> tuple[Launch, ...]:
    """A workload whose timer was not the same in every heat goes by the wall clock in all."""
    timers = grouped((heat.workload, heat.timer) for launch in launches for heat in launch)
    mixed = {workload for workload, names in timers.items() if len(set(names)) > 1}
    return tuple(
        tuple(heat.on_wall() if heat.workload in mixed else heat for heat in launch)
        for launch in launches
    )


@contextlib.contextmanager
def _as_it_ran(due: DueMatch, job: ContenderJob, prepare: Prepare) -> Iterator[PreparedJob]:
    """The job's usual environment, or one with its run's versions if that has moved on."""
    usual = [] if job.is_pinned else [replace(job.bundle, pins={})]
    for bundle in (*usual, job.bundle):
        # The referee keeps the time, step by step.
        with prepare(due, replace(bundle, timeout=math.inf)) as prepared:
            # A newer harness may bring a package that the run lacked.
            if prepared.environment.packages.items() >= job.packages.items():
                yield prepared
                return
    cause = "The packages that it ran with are no longer to be had."
    raise SourceError(job.bundle.job.script, cause, "Build it with --rerun.")


def _baseline_hosts(processes: list[ContenderProcess]) -> list[ContenderProcess]:
    """Those that can play it on the most workloads. It moves among them from launch to launch."""
    able = [each for each in processes if each.job.has_baseline]
    most = max((len(each.job.tasks) for each in able), default=0)
    able = [each for each in able if len(each.job.tasks) == most]
    # Beside another framework, each turn would first wait for the other's threads to stop.
    return [each for each in able if each.job.framework == "torch"] or able
