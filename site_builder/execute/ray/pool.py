"""Finding a free node of the right kind for each job."""

import contextlib
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache

from site_builder.execute.interface import NotRun, ReportProgress
from site_builder.execute.ray.claim import Claim, Share
from site_builder.execute.ray.node import Node
from site_builder.execute.ray.relay_client import POLL_SECONDS
from site_builder.execute.ray.wire import NodeFailure
from site_builder.model.machine import Machine
from site_builder.support.locks import Cancelled

_BUSY_SECONDS = 3
_MOST_FAILED_CLAIMS = 3


class Pool:
    def __init__(self, nodes: list[Node], jobs: int) -> None:
        self._nodes, self._jobs = nodes, jobs
        self._claims: dict[Node, list[Claim]] = {node: [] for node in nodes}
        self._failures: Counter[Node] = Counter()
        self._changed = threading.Condition()

    def of_kind(self, kind: Machine) -> list[Node]:
        return [node for node in self._nodes if node.kind == kind and not node.dropped_because]

    def has_room(self, kind: Machine, shares: Iterable[Share]) -> bool:
        nodes = self.of_kind(kind)
        wanted = Counter(shares)
        spare = len(nodes) - wanted["node"] - math.ceil(wanted["parallel"] / self._jobs)
        if spare < 0:
            return False
        # The other jobs may take the nodes that have the most GPUs.
        gpus_by_node = sorted(node.gpus for node in nodes)
        return wanted["gpu"] <= sum(gpus_by_node[:spare])

    @contextlib.contextmanager
    def hold(
        self,
        kind: Machine,
        share: Share,
        avoid: Collection[Node],
        report: ReportProgress,
        cancel: threading.Event,
    ) -> Iterator[Claim]:
        """Wait for a node. One that others keep busy is given up when a second is free."""
        say_once = cache(lambda: report("stage", "waiting for a node that other work holds"))
        while True:
            claim = self._reserve(kind, share, avoid, cancel)
            try:
                if self._wait_for(claim, avoid, say_once, cancel):
                    yield claim
                    return
                claim.node.last_trouble = time.monotonic()
            finally:
                self._leave(claim)

    def _free(self, kind: Machine, share: Share, avoid: Collection[Node]) -> list[Node]:
        nodes = self.of_kind(kind)
        preferred = [node for node in nodes if node not in avoid]
        return [node for node in preferred or nodes if self._fits(node, share)]

    def _fits(self, node: Node, share: Share) -> bool:
        claims = self._claims[node]
        room = {"node": 1, "gpu": node.gpus, "parallel": self._jobs}[share]
        usable = all(c.share == share and c.users and not c.relay.broken for c in claims)
        return usable and sum(claim.users for claim in claims) < room

    def _reserve(
        self, kind: Machine, share: Share, avoid: Collection[Node], cancel: threading.Event
    ) -> Claim:
        with self._changed:
            while not (free := self._free(kind, share, avoid)):
                if cancel.is_set():
                    raise Cancelled
                if not self.of_kind(kind):
                    raise NotRun(
                        f"no node of its kind is left ({kind.label}). Build again when one is back"
                    )
                self._changed.wait(POLL_SECONDS)
            # Benchmarks spread out; cells that can share gather, and so leave whole nodes free.
            order = -1 if share == "parallel" else 1
            node = min(free, key=lambda node: (node.last_trouble, order * len(self._claims[node])))
            if share != "parallel" or not self._claims[node]:
                self._claims[node].append(Claim(node, share))
            claim = self._claims[node][-1]
            claim.users += 1
            return claim

    def _wait_for(
        self,
        claim: Claim,
        avoid: Collection[Node],
        waiting: Callable[[], None],
        cancel: threading.Event,
    ) -> bool:
        node, since = claim.node, time.monotonic()
        try:
            while not claim.try_to_hold(cancel):
                if cancel.is_set():
                    raise Cancelled
                if time.monotonic() - since < _BUSY_SECONDS:
                    continue
                since = time.monotonic()
                node.drop_if_dead()
                with self._changed:
                    others = set(self._free(node.kind, claim.share, avoid)) - {node}
                if not node.dropped_because:
                    waiting()
                if node.dropped_because or others:
                    return False
        except NodeFailure as loss:
            self._failed(node, loss)
            return False
        self._failures[node] = 0
        return True

    def _failed(self, node: Node, loss: NodeFailure) -> None:
        self._failures[node] += 1
        if self._failures[node] >= _MOST_FAILED_CLAIMS * max(node.gpus, self._jobs):
            node.dropped_because = str(loss)
        node.drop_if_dead()

    def _leave(self, claim: Claim) -> None:
        with self._changed:
            claim.users -= 1
            is_last = not claim.users
        try:
            if is_last:
                claim.release()
        finally:
            with self._changed:
                if is_last:
                    self._claims[claim.node].remove(claim)
                self._changed.notify_all()
