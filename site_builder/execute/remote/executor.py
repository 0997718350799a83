"""The executor: each job or match goes to a node of its kind, and to another if that is lost."""

import contextlib
import queue
import shutil
import threading
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from site_builder.errors import Diagnostic, UsageError
from site_builder.execute.interface import NotRun, ReportProgress, WantsLaunch
from site_builder.execute.observer import Observer
from site_builder.execute.remote.exchange import bundles_of, receive_matches, receive_run, send_work
from site_builder.execute.remote.node import Node, Share
from site_builder.execute.remote.pool import Claim, Pool
from site_builder.execute.remote.wire import POLL_SECONDS, Work
from site_builder.model.job import Bundle, Job
from site_builder.model.machine import ONE_GPU, Machine
from site_builder.model.match import DueMatch, Match
from site_builder.model.run import MACHINE_REPORT, Run
from site_builder.store import describe_file
from site_builder.support.grouping import grouped
from site_builder.support.locks import Cancelled

_MOST_AT_ONCE = 512
_Played = tuple[DueMatch, Match | NotRun]


@contextlib.contextmanager
def connect(nodes: Sequence[Node], jobs: int, *, goes_on: bool) -> Iterator["RemoteExecutor"]:
    """`jobs` is how many cells marked `parallel` may share a node."""
    cancel = threading.Event()
    with contextlib.ExitStack() as connections:
        for node in nodes:
            connections.callback(node.close)
        with ThreadPoolExecutor(_MOST_AT_ONCE) as threads:
            try:
                for done in as_completed(threads.submit(node.prepare, cancel) for node in nodes):
                    done.result()
            finally:
                cancel.set()
        if all(node.dropped_because for node in nodes):
            raise UsageError(
                "--ray: The cluster has no working node with a CPU. "
                "Add one with `ray start --address=HOST:PORT`."
            )
        in_order = sorted(nodes, key=lambda node: (node.kind.label, repr(node.kind), node.name))
        yield RemoteExecutor(Pool(in_order, jobs), goes_on)


class RemoteExecutor:
    is_here = False

    def __init__(self, pool: Pool, goes_on: bool) -> None:
        """Unless it `goes_on`, work that cannot be done ends the command."""
        self._pool, self._goes_on = pool, goes_on
        kinds = {repr(node.kind): node.kind for node in pool.nodes if not node.dropped_because}
        self._kinds = list(kinds.values())

    def machines(self) -> Sequence[Machine]:
        return self._kinds

    def observe(
        self, machine: Machine, recorded: Mapping[str, str], declared: Collection[str] = ()
    ) -> dict[str, str]:
        """Nodes of a kind may differ here. A run is current while any could repeat it."""
        found = None
        for node in self._pool.of_kind(machine):
            found = node.observe(recorded, declared) or found
            if found == recorded:
                break
        if found is not None or machine not in self._kinds:
            return found or dict.fromkeys(recorded, "")
        if not self._goes_on or self._pool.of_kind(machine):
            raise UsageError(f"{machine.label}: Our process there ended. Try again to resume.")
        # The build fails for this loss. Until the next, its runs stand as any other machine's do.
        return dict(recorded)

    def losses(self) -> list[Diagnostic]:
        found = []
        for node in self._pool.nodes:
            node.drop_if_gone()
            if node.dropped_because:
                message = f"The build went on without it, because {node.dropped_because}."
                is_last = node.kind in self._kinds and not self._pool.of_kind(node.kind)
                remedy = "Finished runs and matches are kept. Build again to resume."
                found.append(Diagnostic(node.name, message, remedy, error=is_last))
        return found

    def admits(self, job: Job, machine: Machine, running: Sequence[tuple[Job, Machine]]) -> bool:
        others = [_share(other, machine) for other, kind in running if kind == machine]
        return not others or self._pool.has_room(machine, [*others, _share(job, machine)])

    def run(
        self,
        bundle: Bundle,
        machine: Machine,
        draft: Path,
        report: ReportProgress,
        cancel: threading.Event,
    ) -> Run | None:
        def work(claim: Claim) -> Run | None:
            shutil.rmtree(draft)
            draft.mkdir()
            _send(claim, bundle)
            run = receive_run(claim.wire, bundle, draft, report)
            return run and replace(_noting_card(run, claim, draft), machine=machine)

        share, say = _share(bundle.job, machine), partial(report, "stage")
        try:
            return self._pool.attempt(work, machine, share, (), say, cancel)
        except NotRun as error:
            raise self._unless_fatal(str(bundle.job.key), error) from None

    def _unless_fatal(self, subject: str, error: NotRun) -> NotRun:
        if not self._goes_on:
            raise UsageError(f"{subject}: It was not run, because {error}.")
        return error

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
            def work(claim: Claim) -> None:
                _send(claim, hand)
                for match, result in receive_matches(claim.wire, hand, wants_launch, observer):
                    hand.remove(match)
                    played.put((match, result))

            say = partial(observer.match_stage, hand[0])
            try:
                self._pool.attempt(work, hand[0].machine, share, avoid, say, stop)
            except NotRun as error:
                for match in hand:
                    played.put((match, error))
            except Exception as error:  # noqa: BLE001 (The caller's thread raises it.)
                played.put(error)

        with ThreadPoolExecutor(_MOST_AT_ONCE) as threads:
            try:
                for hand in self._deal(due):
                    threads.submit(play, *hand)
                for _ in due:
                    match, result = _next(played, cancel)
                    if isinstance(result, NotRun):
                        self._unless_fatal(f"The match of {match.title}", result)
                    yield match, result
            finally:
                stop.set()

    def _deal(self, due: Sequence[DueMatch]) -> Iterator[tuple[list[DueMatch], Share, list[Node]]]:
        def needs(match: DueMatch) -> tuple[int, Share, tuple[Node, ...]]:
            bundles = [job.bundle for job in match.jobs]
            # A match is timed, so it has no company even if its cells are marked `parallel`.
            on_one_gpu = all(_takes_one_gpu(bundle.job, match.machine) for bundle in bundles)
            able = (
                node
                for node in self._pool.of_kind(match.machine)
                if all(
                    node.observe(b.conditions, b.job.settings.env) == b.conditions for b in bundles
                )
            )
            return self._kinds.index(match.machine), "gpu" if on_one_gpu else "node", tuple(able)

        for (_, share, able), matches in grouped((needs(m), m) for m in due).items():
            places = sum(node.gpus if share == "gpu" else 1 for node in able) or 1
            avoid = [node for node in self._pool.of_kind(matches[0].machine) if node not in able]
            for first in range(min(places, len(matches))):
                yield matches[first::places], share, avoid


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


def _send(claim: Claim, task: Bundle | Sequence[DueMatch]) -> None:
    node, gpu = claim.node, claim.gpu
    variables = node.variables(name for b in bundles_of(task) for name in b.job.settings.env)
    expected = node.machine_with_gpu(gpu) if node.is_rechecked else None
    send_work(
        claim.wire, Work({}, variables, {node.gpu_variable: gpu} if gpu else {}, expected), task
    )


def _noting_card(run: Run, claim: Claim, draft: Path) -> Run:
    """Which of the like cards it had goes in the report: in the machine, it would defeat reuse."""
    if not claim.gpu:
        return run
    with (draft / MACHINE_REPORT).open("a") as file:
        card = f"{claim.node.gpu_variable}={claim.gpu}"
        file.write(f"GPU     {card}, of {claim.node.gpus} that Ray shares out\n")
    return replace(run, files=run.files | {MACHINE_REPORT: describe_file(draft / MACHINE_REPORT)})
