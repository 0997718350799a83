"""A cluster's node: its shell, and holding it or one of its cards against Ray's other work."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util import scheduling_strategies as strategies
from ray.util.placement_group import placement_group, remove_placement_group

from site_builder.errors import UsageError
from site_builder.execute.interface import Observer
from site_builder.execute.ray import relay
from site_builder.execute.remote.channels import shut
from site_builder.execute.remote.node import Node, Share, Unready
from site_builder.execute.remote.wire import POLL_SECONDS, NodeFailure
from site_builder.model.machine import ONE_GPU
from site_builder.support.masking import Masker

_GPU_VARIABLES = {"cuda": "CUDA_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}
ray.cloudpickle.register_pickle_by_value(relay)  # type: ignore[no-untyped-call]
_RELAY: Any = ray.remote(relay.Relay)
_GIVEN_GPU: Any = ray.remote(num_cpus=0, num_gpus=1, max_calls=0, max_retries=0)(
    lambda: str(ray.get_gpu_ids()[0])
)


class RayNode(Node):
    """Ray may end a relay and spare its node, as when memory runs short. It then gets another."""

    is_rechecked = True

    def __init__(self, listing: dict[str, Any], by_gpu: bool, observer: Observer) -> None:
        name = listing["NodeName"] or listing["NodeManagerAddress"]
        super().__init__(f"Ray node {name}", observer)
        self._id, self._by_gpu, resources = listing["NodeID"], by_gpu, listing["Resources"]
        self._whole = {kind: resources[kind] for kind in ("CPU", "GPU") if resources.get(kind)}
        self.gpus = int(resources.get("GPU", 0))
        self._sharing = threading.Lock()
        self._shared: list[Any] = []
        """The placement group of the `parallel` cells, once for each."""

    @contextlib.contextmanager
    def start_shell(self, stdin: socket.socket, stdout: socket.socket) -> Iterator[None]:
        # A hard affinity fails when the node dies, where a label would wait for another like it.
        place = strategies.NodeAffinitySchedulingStrategy(self._id, soft=False)
        actor = _RELAY.options(num_cpus=0, max_concurrency=2, scheduling_strategy=place).remote()

        def carry_there() -> None:
            with contextlib.suppress(RayError, OSError):
                while ray.get(actor.write.remote(relay.gather(stdin))):
                    pass
            shut(stdin)

        def carry_back() -> None:
            with contextlib.suppress(RayError, OSError):
                while data := ray.get(actor.read.remote()):
                    stdout.sendall(data)
            shut(stdout)

        carriers = [threading.Thread(target=carry) for carry in (carry_there, carry_back)]
        with stdin, stdout:
            for carrier in carriers:
                carrier.start()
            try:
                yield
            finally:
                ray.kill(actor)
                for carrier in carriers:
                    carrier.join()

    def prepare(self, cancel: threading.Event) -> None:
        try:
            super().prepare(cancel)
        except NodeFailure as failure:
            if isinstance(failure, Unready) or self.is_connected:
                raise UsageError(
                    f"{self.name} cannot run cells: {Masker().mask(str(failure))}. "
                    "Or leave the node out by starting it with --num-cpus=0."
                ) from None
            self.dropped_because = str(failure)
        cards = set(self.machine.gpus)
        # Among unlike cards, Ray's choice would decide the result.
        if self._by_gpu and self.gpus > 1 and len(cards) == 1:
            self.gpu_variable = _GPU_VARIABLES.get(cards.pop().backend, "")
            self.kind = self.machine_with_gpu(ONE_GPU if self.gpu_variable else "")

    def variables(self, declared: Iterable[str]) -> dict[str, bytes]:
        """A node has those that `ray start` was given."""
        return {}

    def drop_if_gone(self) -> None:
        if self._id not in {listing["NodeID"] for listing in _living()}:
            self.dropped_because = "it left the cluster"

    @contextlib.contextmanager
    def reserve(self, share: Share, busy: Callable[[], None]) -> Iterator[str]:
        users = self._shared if share == "parallel" else []
        wanted = [{"GPU": 1.0} if share == "gpu" else self._whole]
        with self._sharing:
            here = [{"ray.io/node-id": self._id}]
            group = users[0] if users else placement_group(wanted, bundle_label_selector=here)
            users.append(group)
        try:
            while not group.wait(POLL_SECONDS):
                busy()
            inside = {"scheduling_strategy": strategies.PlacementGroupSchedulingStrategy(group)}
            gpu = self.gpu_variable and ray.get(_GIVEN_GPU.options(**inside).remote(), timeout=300)
            yield gpu
        except RayError as error:
            raise NodeFailure(f"Ray's process on it died ({type(error).__name__})") from None
        finally:
            with self._sharing:
                users.pop()
                if not users:
                    remove_placement_group(group)


def _living() -> list[dict[str, Any]]:
    return [listing for listing in ray.nodes() if listing["Alive"]]  # type: ignore[no-untyped-call]


def find_nodes(by_gpu: bool, observer: Observer) -> list[RayNode]:
    """A node without CPUs is one that its owner keeps work away from, such as the head."""
    return [RayNode(each, by_gpu, observer) for each in _living() if each["Resources"].get("CPU")]
