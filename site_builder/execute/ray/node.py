"""The cluster's nodes: making each ready, and finding out what kind of machine it is."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import msgspec
import ray

from site_builder.errors import Diagnostic, UsageError
from site_builder.execute.observer import Observer
from site_builder.execute.ray.payload import Payload
from site_builder.execute.ray.relay_client import POLL_SECONDS, RelayClient, new_token
from site_builder.execute.ray.runtime import INSTALL_SECONDS
from site_builder.execute.ray.wire import DescribeRequest, NodeDescription, NodeFailure, Wire
from site_builder.model.machine import Machine
from site_builder.support.masking import Masker

GPU_VARIABLES = {"cuda": "CUDA_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}
ONE_GPU = "(one, chosen by Ray)"
_MOST_AT_ONCE = 64


class Node:
    def __init__(self, listing: dict[str, Any], payload: Payload) -> None:
        self.id: str = listing["NodeID"]
        self.name: str = listing["NodeName"] or listing["NodeManagerAddress"]
        self.cpus: float = listing["Resources"].get("CPU", 0)
        self.gpus = int(listing["Resources"].get("GPU", 0))
        self.machine = self.kind = Machine()
        """`kind` is what runs record. It differs from `machine` where each cell sees one GPU."""
        self.gpu_variable = ""
        """Set where each cell sees one GPU."""
        self.dropped_because = ""
        """Why the build no longer uses the node."""
        self.last_trouble = 0.0
        """When it last kept a job waiting, or lost one."""
        self._payload = payload
        self._relay = RelayClient(self.id)
        self._lock = threading.Lock()
        self._conditions: dict[str, str] = {}

    def prepare(self, by_gpu: bool, waiting: Callable[[], object], cancel: threading.Event) -> None:
        payload, relay = self._payload, self._relay
        relay.call("add_code", payload.code_name, payload.code, cancel=cancel)
        if platform := relay.call("lacks_packages", payload.packages_name, cancel=cancel):
            token = new_token()
            while not relay.call("lock", token, False, cancel=cancel):
                waiting()
                time.sleep(POLL_SECONDS)
            packages = (payload.packages_name, payload.pins, payload.packages_for(platform))
            relay.call("add_packages", *packages, cancel=cancel, patience=2 * INSTALL_SECONDS)
            relay.clean_up("unlock", token)
        self.machine = self.kind = self._ask([], cancel).machine
        cards = set(self.machine.gpus)
        # Among unlike cards, Ray's choice would decide the result.
        if by_gpu and self.gpus > 1 and len(cards) == 1:
            self.gpu_variable = GPU_VARIABLES.get(cards.pop().backend, "")
            self.kind = self.machine_with_gpu(ONE_GPU)

    def variables_for(self, gpu: str) -> dict[str, str]:
        return {self.gpu_variable: gpu} if self.gpu_variable else {}

    def machine_with_gpu(self, gpu: str) -> Machine:
        variables = self.machine.variables | self.variables_for(gpu)
        return msgspec.structs.replace(self.machine, variables=dict(sorted(variables.items())))

    @property
    def is_reachable(self) -> bool:
        return not self._relay.broken

    def relay(self) -> RelayClient:
        """Ray may end a relay and spare its node, as it does when memory runs short."""
        with self._lock:
            if self._relay.broken:
                self._relay = RelayClient(self.id)
            return self._relay

    def worker(
        self, relay: RelayClient, gpu: str, cancel: threading.Event | None
    ) -> AbstractContextManager[Wire]:
        folders = [self._payload.code_name, self._payload.packages_name]
        return relay.worker(folders, self.variables_for(gpu) if gpu else {}, cancel)

    def observe(self, names: list[str]) -> dict[str, str] | None:
        """None when the node cannot say."""
        if unknown := [name for name in names if name not in self._conditions]:
            try:
                self._conditions |= self._ask(unknown, None).conditions
            except NodeFailure:
                self.drop_if_dead()
                return None
        return {name: self._conditions[name] for name in names}

    def _ask(self, conditions: list[str], cancel: threading.Event | None) -> NodeDescription:
        with self.worker(self.relay(), "", cancel) as wire:
            wire.send(DescribeRequest(conditions))
            wire.flush()
            answer: NodeDescription = wire.receive()
        return answer

    def drop_if_dead(self) -> None:
        if self.id not in {listing["NodeID"] for listing in _living()}:
            self.dropped_because = "it left the cluster"

    def warning(self) -> Diagnostic:
        message = f"The build went on without it, because {self.dropped_because}."
        return Diagnostic(f"Ray node {self.name}", message, error=False)


def _living() -> list[dict[str, Any]]:
    return [listing for listing in ray.nodes() if listing["Alive"]]  # type: ignore[no-untyped-call]


def find_nodes(by_gpu: bool, observer: Observer) -> list[Node]:
    """A node without CPUs is one that its owner keeps work away from, such as the head."""
    payload, cancel = Payload(), threading.Event()
    nodes = [Node(listing, payload) for listing in _living() if listing["Resources"].get("CPU")]

    def prepare(node: Node) -> None:
        try:
            node.prepare(by_gpu, observer.waiting, cancel)
        except NodeFailure as loss:
            if node.is_reachable:
                cause = Masker().mask(str(loss)).rstrip(".")
                raise UsageError(
                    f"Ray node {node.name} cannot run cells: {cause}. "
                    "Mend that on the node, or leave it out by starting it with --num-cpus=0."
                ) from None
            node.dropped_because = str(loss)

    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        try:
            list(pool.map(prepare, nodes))
        finally:
            cancel.set()
    for node in nodes:
        if node.dropped_because:
            observer.problem(node.warning())
    if all(node.dropped_because for node in nodes):
        raise UsageError(
            "--ray: The cluster has no working node with a CPU. "
            "Add one with `ray start --address=HOST:PORT`."
        )
    working = [node for node in nodes if not node.dropped_because]
    return sorted(working, key=lambda node: (node.kind.label, repr(node.kind), node.name))
