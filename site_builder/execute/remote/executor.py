"""The executor: each job or match goes to a free node of its kind, and to another if it is lost."""

import contextlib
import math
import queue
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from site_builder.errors import Diagnostic, UsageError
from site_builder.execute.interface import (
    MOST_AT_ONCE,
    Executor,
    NotRun,
    Observer,
    ReportProgress,
    WantsLaunch,
)
from site_builder.execute.remote.exchange import receive_matches, receive_run
from site_builder.execute.remote.node import Node, Share
from site_builder.execute.remote.wire import POLL_SECONDS, NodeFailure, Work
from site_builder.model.job import Bundle, Job
from site_builder.model.machine import ONE_GPU, Machine
from site_builder.model.match import DueMatch, Match
from site_builder.model.run import MACHINE_REPORT, Run
from site_builder.store import describe_file
from site_builder.support.grouping import grouped
from site_builder.support.locks import Cancelled

T = TypeVar("T")
_Played = tuple[DueMatch, Match | NotRun]
_ATTEMPTS = 3
_BUSY_SECONDS = 3


class _Busy(Exception):
    """Other work keeps the node, and another is free."""


class RemoteExecutor(Executor):
    def __init__(self, nodes: Sequence[Node], jobs: int, *, goes_on: bool) -> None:
        """Connects to the nodes, which the caller closes. `jobs` cells marked `parallel` may share
        one. Unless it `goes_on`, work that cannot be done ends the command."""
        cancel = threading.Event()
        with ThreadPoolExecutor(MOST_AT_ONCE) as threads:
            try:
                for done in as_completed(threads.submit(node.prepare, cancel) for node in nodes):
                    done.result()
            finally:
                cancel.set()
        self._nodes = sorted(nodes, key=lambda node: (node.kind.label, repr(node.kind), node.name))
        self._jobs, self._goes_on, self._changed = jobs, goes_on, threading.Condition()
        kinds = {repr(node.kind): node.kind for node in self._nodes if not node.dropped_because}
        self.machines = list(kinds.values())
        if not kinds:
            raise UsageError(
                "--ray: The cluster has no working node with a CPU. "
                "Add one with `ray start --address=HOST:PORT`."
            )

    def _of_kind(self, kind: Machine) -> list[Node]:
        return [node for node in self._nodes if node.kind == kind and not node.dropped_because]

    def observe(
        self, machine: Machine, recorded: Mapping[str, str], declared: Collection[str] = ()
    ) -> dict[str, str]:
        """Nodes of a kind may differ here. A run is current while any could repeat it."""
        found, cause = None, "our process on it ended"
        # A node remembers its answer, so only one that failed is asked again.
        for node in self._of_kind(machine) * _ATTEMPTS:
            try:
                if (found := node.observe(recorded, declared)) == recorded:
                    return found
            except NodeFailure as failure:
                cause = node.dropped_because or str(failure)
        if found or machine not in self.machines:
            return found or dict.fromkeys(recorded, "")
        if not self._goes_on or self._of_kind(machine):
            raise UsageError(f"{machine.label} gave no answer, because {cause}. Try again.")
        # The build fails for this loss. Until the next, its runs stand as any other machine's do.
        return dict(recorded)

    def losses(self) -> Iterator[Diagnostic]:
        for node in self._nodes:
            node.drop_if_gone()
            if node.dropped_because:
                message = f"The build went on without it, because {node.dropped_because}."
                is_last = node.kind in self.machines and not self._of_kind(node.kind)
                remedy = "Finished runs and matches are kept. Build again to resume."
                yield Diagnostic(node.name, message, remedy, error=is_last)

    def admits(self, job: Job, machine: Machine, running: Sequence[Job]) -> bool:
        nodes, wanted = self._of_kind(machine), Counter(_share(j, machine) for j in (job, *running))
        spare = len(nodes) - wanted["node"] - math.ceil(wanted["parallel"] / self._jobs)
        # The other jobs may take the nodes that have the most GPUs.
        return spare >= 0 and wanted["gpu"] <= sum(sorted(node.gpus for node in nodes)[:spare])

    def run(
        self,
        bundle: Bundle,
        machine: Machine,
        draft: Path,
        report: ReportProgress,
        cancel: threading.Event,
    ) -> Run | None:
        share = _share(bundle.job, machine)

        def work(node: Node, busy: Callable[[], None]) -> Run | None:
            shutil.rmtree(draft)
            draft.mkdir()
            with node.start(Work(bundle), share, busy, cancel) as (wire, gpu):
                run = receive_run(wire, bundle, draft, report)
            if run and gpu:
                # Which of the like cards it had would defeat reuse, if it were in the machine.
                with (draft / MACHINE_REPORT).open("a") as file:
                    card = f"{node.gpu_variable}={gpu}"
                    file.write(f"GPU     {card}, of {node.gpus} that Ray shares out\n")
                run.files[MACHINE_REPORT] = describe_file(draft / MACHINE_REPORT)
            return run and replace(run, machine=machine)

        return self._attempt(work, machine, share, (), partial(report, "stage"), cancel)

    def play(
        self,
        due: Sequence[DueMatch],
        wants_launch: WantsLaunch,
        observer: Observer,
        cancel: threading.Event,
    ) -> Generator[_Played, None, None]:
        """They are dealt out to the nodes, or to their cards. Each plays its own in rotation."""
        played: queue.SimpleQueue[_Played | Exception] = queue.SimpleQueue()
        stop = threading.Event()

        def play(hand: list[DueMatch], share: Share, avoid: Collection[Node]) -> None:
            def work(node: Node, busy: Callable[[], None]) -> None:
                with node.start(Work(matches=tuple(hand)), share, busy, stop) as (wire, _):
                    for match, result in receive_matches(wire, hand, wants_launch, observer):
                        hand.remove(match)
                        played.put((match, result))

            say = partial(observer.match_stage, hand[0])
            try:
                self._attempt(work, hand[0].machine, share, avoid, say, stop)
            except NotRun as error:
                for match in hand:
                    played.put((match, error))
            except Exception as error:  # noqa: BLE001 (The caller's thread raises it.)
                played.put(error)

        with ThreadPoolExecutor(MOST_AT_ONCE) as threads:
            try:
                hands = [threads.submit(play, *hand) for hand in self._deal(due)]
                for _ in due:
                    yield _next(played, cancel)
                # A worker that is left to clean up can take the next job.
                while wait(hands, POLL_SECONDS).not_done and not cancel.is_set():
                    pass
            finally:
                stop.set()

    def _deal(self, due: Sequence[DueMatch]) -> Iterator[tuple[list[DueMatch], Share, list[Node]]]:
        def needs(match: DueMatch) -> tuple[int, Share, tuple[Node, ...]]:
            bundles = [job.bundle for job in match.jobs]
            # A match is timed, so it has no company even if its cells are marked `parallel`.
            on_one_gpu = all(_takes_one_gpu(bundle.job, match.machine) for bundle in bundles)
            able = (node for node in self._of_kind(match.machine) if all(map(node.suits, bundles)))
            return self.machines.index(match.machine), "gpu" if on_one_gpu else "node", tuple(able)

        for (_, share, able), matches in grouped((needs(m), m) for m in due).items():
            places = sum(node.gpus if share == "gpu" else 1 for node in able) or 1
            avoid = [node for node in self._of_kind(matches[0].machine) if node not in able]
            for first in range(min(places, len(matches))):
                yield matches[first::places], share, avoid

    def _not_run(self, why: str) -> Exception:
        return NotRun(why) if self._goes_on else UsageError(f"A job was not run, because {why}.")

    def _attempt(
        self,
        work: Callable[[Node, Callable[[], None]], T],
        kind: Machine,
        share: Share,
        avoid: Collection[Node],
        say: Callable[[str], None],
        cancel: threading.Event,
    ) -> T:
        """Wait for a node, and do the work there. If it is lost, do it again, elsewhere at best."""
        tried: list[Node] = []
        say = cache(say)

        def free() -> list[Node]:
            nodes = self._of_kind(kind)
            preferred = [node for node in nodes if node not in (avoid or tried)]
            return [node for node in preferred or nodes if node.has_room(share, self._jobs)]

        def busy(node: Node, since: float) -> None:
            if cancel.wait(POLL_SECONDS):
                raise Cancelled
            if time.monotonic() - since > _BUSY_SECONDS:
                node.drop_if_gone()
                if node.dropped_because or set(free()) - {node}:
                    raise _Busy
                say("waiting for a node that other work holds")

        while True:
            with self._choose(kind, share, free, cancel) as node:
                try:
                    return work(node, partial(busy, node, time.monotonic()))
                except _Busy:
                    pass
                except NodeFailure as failure:
                    node.drop_if_gone()
                    tried.append(node)
                    say(f"lost on {node.name}: {node.dropped_because or failure}")
                    if len(tried) == _ATTEMPTS:
                        raise self._not_run(
                            f"it was lost {_ATTEMPTS} times, last because {failure}. "
                            "Check the machine's memory and disk space"
                        ) from None
                node.last_trouble = time.monotonic()

    @contextlib.contextmanager
    def _choose(
        self, kind: Machine, share: Share, free: Callable[[], list[Node]], cancel: threading.Event
    ) -> Iterator[Node]:
        with self._changed:
            while not (nodes := free()):
                if cancel.is_set():
                    raise Cancelled
                if not self._of_kind(kind):
                    last = next(node for node in self._nodes if node.kind == kind)
                    cause = f"no node of its kind is left ({kind.label})"
                    remedy = "Try again when one is back"
                    raise self._not_run(f"{cause}: {last.dropped_because}. {remedy}")
                self._changed.wait(POLL_SECONDS)
            # Benchmarks spread out; cells that can share gather, and so leave whole nodes free.
            order = -1 if share == "parallel" else 1
            node = min(nodes, key=lambda each: (each.last_trouble, order * len(each.running)))
            node.running.append(share)
        try:
            yield node
        finally:
            with self._changed:
                node.running.pop()
                self._changed.notify_all()


def _next(played: "queue.SimpleQueue[_Played | Exception]", cancel: threading.Event) -> _Played:
    while not cancel.is_set():
        with contextlib.suppress(queue.Empty):
            if isinstance(found := played.get(timeout=POLL_SECONDS), Exception):
                raise found
            return found
    raise Cancelled


def _share(job: Job, kind: Machine) -> Share:
    if job.settings.parallel:
        return "parallel"
    return "gpu" if _takes_one_gpu(job, kind) else "node"


def _takes_one_gpu(job: Job, kind: Machine) -> bool:
    # A benchmark of the CPU would be timed beside its neighbours' host code.
    return ONE_GPU in kind.variables.values() and job.device_on(kind) != "cpu"
