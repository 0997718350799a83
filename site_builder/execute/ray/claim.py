"""Holding a node, or one GPU of it, against all other work."""

import threading
import time
from typing import Any, Literal

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from site_builder.execute.ray.node import Node
from site_builder.execute.ray.relay_client import POLL_SECONDS, new_token, on_node, result_of

Share = Literal["node", "gpu", "parallel"]
"""What a job holds. Jobs marked `parallel` hold a node together."""


def _gpu_task() -> Any:
    # A nested function travels by value.
    def given_gpu() -> str:
        return str(ray.get_gpu_ids()[0])

    return ray.remote(num_cpus=0, num_gpus=1, max_calls=0, max_retries=0)(given_gpu)


_GIVEN_GPU = _gpu_task()


class Claim:
    """Ray's resources keep the cluster's other work away, and the node's lock other builds."""

    def __init__(self, node: Node, share: Share) -> None:
        self.node, self.share = node, share
        self.relay = node.relay()
        self.users = 0
        self.gpu = ""
        self._token = new_token()
        self._lock = threading.Lock()
        self._group: Any = None
        self._held = False

    def try_to_hold(self, cancel: threading.Event) -> bool:
        """It waits a moment at most."""
        with self._lock:
            if not self._held:
                self._held = self._has_resources(cancel) and self._has_lock()
            return self._held

    def _has_resources(self, cancel: threading.Event) -> bool:
        if self._group is None:
            self._group = placement_group(
                [self._resources()], bundle_label_selector=[on_node(self.node.id)]
            )
        if not self._group.wait(POLL_SECONDS):
            return False
        if self.node.gpu_variable and not self.gpu:
            inside = PlacementGroupSchedulingStrategy(self._group)
            self.gpu = result_of(_GIVEN_GPU.options(scheduling_strategy=inside).remote(), cancel)
        return True

    def _resources(self) -> dict[str, float]:
        if self.share == "gpu":
            return {"GPU": 1}
        if self.node.gpus:
            return {"CPU": self.node.cpus, "GPU": self.node.gpus}
        return {"CPU": self.node.cpus}

    def _has_lock(self) -> bool:
        held: bool = self.relay.call("lock", self._token, self.share == "gpu", cancel=None)
        if not held:
            time.sleep(POLL_SECONDS)
        return held

    def release(self) -> None:
        if self._held:
            self.relay.clean_up("unlock", self._token)
        if self._group is not None:
            remove_placement_group(self._group)
