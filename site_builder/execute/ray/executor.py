"""The executor: each job or match goes to a node of its kind, and to another if that is lost."""

import shutil
import threading
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from site_builder.execute.interface import NotRun, ReportProgress, WantsLaunch
from site_builder.execute.observer import Observer
from site_builder.execute.ray.claim import Claim, Share
from site_builder.execute.ray.exchange import receive_match, receive_run, send_job, send_match
from site_builder.execute.ray.node import ONE_GPU, Node
from site_builder.execute.ray.pool import Pool
from site_builder.execute.ray.wire import NodeFailure
from site_builder.model.job import Bundle, Job
from site_builder.model.machine import Machine
from site_builder.model.match import DueMatch, Match
from site_builder.model.run import MACHINE_REPORT, Run
from site_builder.store import describe_file
from site_builder.support.locks import Cancelled

T = TypeVar("T")

_ATTEMPTS = 3
_MOST_MATCHES = 512


class RayExecutor:
    def __init__(self, nodes: list[Node], jobs: int) -> None:
        self._pool = Pool(nodes, jobs)
        self._kinds = list({repr(node.kind): node.kind for node in nodes}.values())

    def machines(self) -> Sequence[Machine]:
        return self._kinds

    def observe(self, machine: Machine, recorded: Mapping[str, str]) -> dict[str, str]:
        """Nodes of a kind may differ here. A run is current while any could repeat it."""
        found = dict.fromkeys(recorded, "")
        for node in self._pool.of_kind(machine):
            found = node.observe(list(recorded)) or found
            if found == recorded:
                break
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
        def attempt(claim: Claim) -> Run | None:
            try:
                return _run_on(claim, bundle, draft, report, cancel)
            except NodeFailure:
                shutil.rmtree(draft)
                draft.mkdir()
                raise

        return self._on_a_node(attempt, machine, _share(bundle.job, machine), report, cancel)

    def play(
        self,
        due: Sequence[DueMatch],
        wants_launch: WantsLaunch,
        observer: Observer,
        cancel: threading.Event,
    ) -> Generator[tuple[DueMatch, Match | NotRun], None, None]:
        """Side by side, each on a node or a card of its own."""
        nodes = [node for kind in self._kinds for node in self._pool.of_kind(kind)]
        places = sum(node.gpus if node.gpu_variable else 1 for node in nodes)
        stop = threading.Event()
        # With no node left, each match must still be told so.
        with ThreadPoolExecutor(min(max(places, 1), _MOST_MATCHES)) as pool:
            playing = {pool.submit(self._play, m, wants_launch, observer, stop): m for m in due}
            try:
                while playing:
                    if cancel.is_set():
                        raise Cancelled
                    for done in wait(playing, 0.2, FIRST_COMPLETED).done:
                        yield playing.pop(done), done.result()
            finally:
                stop.set()
                pool.shutdown(cancel_futures=True)

    def _play(
        self, due: DueMatch, wants_launch: WantsLaunch, observer: Observer, cancel: threading.Event
    ) -> Match | NotRun:
        def report(_: str, text: str) -> None:
            observer.match_stage(due, text)

        def attempt(claim: Claim) -> Match:
            node = claim.node
            with node.worker(claim.relay, claim.gpu, cancel) as wire:
                there = msgspec.structs.replace(due, machine=node.machine_with_gpu(claim.gpu))
                send_match(wire, there)
                match = receive_match(wire, partial(wants_launch, due), report)
            return msgspec.structs.replace(match, machine=node.kind)

        observer.match_started(due)
        # A match is timed, so it has no company even if its cells are marked `parallel`.
        on_one_gpu = all(_takes_one_gpu(job.bundle.job, due.machine) for job in due.jobs)
        share: Share = "gpu" if on_one_gpu else "node"
        needed = {n: v for job in due.jobs for n, v in job.bundle.conditions.items()}
        nodes = self._pool.of_kind(due.machine)
        unlike = [node for node in nodes if node.observe(list(needed)) != needed]
        try:
            return self._on_a_node(attempt, due.machine, share, report, cancel, unlike)
        except NotRun as error:
            return error

    def _on_a_node(
        self,
        attempt: Callable[[Claim], T],
        kind: Machine,
        share: Share,
        report: ReportProgress,
        cancel: threading.Event,
        avoid: Sequence[Node] = (),
    ) -> T:
        tried: list[Node] = []
        while True:
            with self._pool.hold(kind, share, avoid or tried, report, cancel) as claim:
                try:
                    return attempt(claim)
                except NodeFailure as failure:
                    claim.node.last_trouble = time.monotonic()
                    tried.append(claim.node)
                    report("stage", f"lost on node {claim.node.name}: {failure}")
                    if len(tried) == _ATTEMPTS:
                        raise NotRun(
                            f"it was lost {_ATTEMPTS} times, last because {failure}. "
                            "Check the nodes' memory and disk space, and Ray's logs"
                        ) from None


def _share(job: Job, kind: Machine) -> Share:
    if job.settings.parallel:
        return "parallel"
    return "gpu" if _takes_one_gpu(job, kind) else "node"


def _takes_one_gpu(job: Job, kind: Machine) -> bool:
    # A benchmark of the CPU would be timed beside its neighbours' host code.
    return ONE_GPU in kind.variables.values() and job.device_on(kind) != "cpu"


def _run_on(
    claim: Claim, bundle: Bundle, draft: Path, report: ReportProgress, cancel: threading.Event
) -> Run | None:
    node = claim.node
    with node.worker(claim.relay, claim.gpu, cancel) as wire:
        send_job(wire, bundle, node.machine_with_gpu(claim.gpu))
        run = receive_run(wire, bundle, draft, report)
    if run is None or not claim.gpu:
        return run
    # Which of the like cards it had goes in the report: in the machine, it would defeat reuse.
    with (draft / MACHINE_REPORT).open("a") as file:
        file.write(f"GPU     {node.gpu_variable}={claim.gpu}, of {node.gpus} that Ray shares out\n")
    files = run.files | {MACHINE_REPORT: describe_file(draft / MACHINE_REPORT)}
    return msgspec.structs.replace(run, machine=node.kind, files=files)
