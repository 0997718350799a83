"""Finding a free node of the right kind for each job, and holding it."""

import contextlib
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple, TypeVar

from site_builder.execute.interface import NotRun
from site_builder.execute.remote.node import Node, Share
from site_builder.execute.remote.wire import POLL_SECONDS, Answer, Hold, NodeFailure, Wire
from site_builder.model.machine import Machine
from site_builder.support.locks import Cancelled

T = TypeVar("T")

_ATTEMPTS = 3
_BUSY_SECONDS = 3


class Claim(NamedTuple):
    node: Node
    gpu: str
    wire: Wire


class _Busy(Exception):
    """Other work keeps the node, and another is free."""


class Pool:
    def __init__(self, nodes: list[Node], jobs: int) -> None:
        self.nodes, self._jobs = nodes, jobs
        self._running: dict[Node, list[Share]] = {node: [] for node in nodes}
        self._changed = threading.Condition()

    def of_kind(self, kind: Machine) -> list[Node]:
        return [node for node in self.nodes if node.kind == kind and not node.dropped_because]

    def has_room(self, kind: Machine, shares: Iterable[Share]) -> bool:
        nodes = self.of_kind(kind)
        wanted = Counter(shares)
        spare = len(nodes) - wanted["node"] - math.ceil(wanted["parallel"] / self._jobs)
        if spare < 0:
            return False
        # The other jobs may take the nodes that have the most GPUs.
        gpus_by_node = sorted(node.gpus for node in nodes)
        return wanted["gpu"] <= sum(gpus_by_node[:spare])

    def attempt(
        self,
        work: Callable[[Claim], T],
        kind: Machine,
        share: Share,
        avoid: Collection[Node],
        say: Callable[[str], None],
        cancel: threading.Event,
    ) -> T:
        """Wait for a node, and do the work there. If it is lost, do it again, elsewhere at best."""
        tried: list[Node] = []
        say = cache(say)
        while True:
            with self._choose(kind, share, avoid or tried, cancel) as node:
                busy = partial(self._busy, node, share, avoid or tried, time.monotonic(), say)
                try:
                    return _work_on(node, share, work, busy, cancel)
                except _Busy:
                    node.last_trouble = time.monotonic()
                except NodeFailure as failure:
                    node.last_trouble = time.monotonic()
                    node.drop_if_gone()
                    tried.append(node)
                    say(f"lost on {node.name}: {node.dropped_because or failure}")
                    if len(tried) == _ATTEMPTS:
                        raise NotRun(
                            f"it was lost {_ATTEMPTS} times, last because {failure}. "
                            "Check the machine's memory and disk space"
                        ) from None

    def _busy(
        self,
        node: Node,
        share: Share,
        avoid: Collection[Node],
        since: float,
        say: Callable[[str], None],
    ) -> None:
        if time.monotonic() - since > _BUSY_SECONDS:
            node.drop_if_gone()
            if node.dropped_because or set(self._free(node.kind, share, avoid)) - {node}:
                raise _Busy
            say("waiting for a node that other work holds")

    def _free(self, kind: Machine, share: Share, avoid: Collection[Node]) -> list[Node]:
        nodes = self.of_kind(kind)
        preferred = [node for node in nodes if node not in avoid]
        return [node for node in preferred or nodes if self._fits(node, share)]

    def _fits(self, node: Node, share: Share) -> bool:
        running, room = self._running[node], {"node": 1, "gpu": node.gpus, "parallel": self._jobs}
        return set(running) <= {share} and len(running) < room[share]

    @contextlib.contextmanager
    def _choose(
        self, kind: Machine, share: Share, avoid: Collection[Node], cancel: threading.Event
    ) -> Iterator[Node]:
        with self._changed:
            while not (free := self._free(kind, share, avoid)):
                if cancel.is_set():
                    raise Cancelled
                if not self.of_kind(kind):
                    last = next(node for node in self.nodes if node.kind == kind)
                    cause = f"no node of its kind is left ({kind.label})"
                    raise NotRun(f"{cause}: {last.dropped_because}. Try again when one is back")
                self._changed.wait(POLL_SECONDS)
            # Benchmarks spread out; cells that can share gather, and so leave whole nodes free.
            order = -1 if share == "parallel" else 1
            node = min(free, key=lambda n: (n.last_trouble, order * len(self._running[n])))
            self._running[node].append(share)
        try:
            yield node
        finally:
            with self._changed:
                self._running[node].pop()
                self._changed.notify_all()


def _work_on(
    node: Node,
    share: Share,
    work: Callable[[Claim], T],
    busy: Callable[[], None],
    cancel: threading.Event,
) -> T:
    def wait() -> None:
        if cancel.wait(POLL_SECONDS):
            raise Cancelled
        busy()

    with node.reserve(share, wait) as gpu:
        while True:
            with node.worker(cancel) as wire:
                wire.send(Hold(shared=share != "node"))
                if wire.receive(Answer).yes:
                    result = work(Claim(node, gpu, wire))
                    # A cell may change the files that another's run depends on.
                    node.conditions = {}
                    # What has arrived is kept, even if the worker's last word does not.
                    with contextlib.suppress(NodeFailure, Cancelled):
                        wire.receive(Answer)
                    return result
            wait()
