"""The driver's end of a relay. Each of Ray's failures leaves here as `NodeFailure`."""

import contextlib
import io
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from site_builder.execute.ray import relay, runtime
from site_builder.execute.ray.wire import NodeFailure, Wire, WorkerEnded
from site_builder.support.locks import Cancelled

POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 300
_GOODBYE_SECONDS = 20
_MOST_CALLS = 1000

for _module in (relay, runtime):
    ray.cloudpickle.register_pickle_by_value(_module)  # type: ignore[no-untyped-call]
_RELAY: Any = ray.remote(relay.Relay)


def on_node(node_id: str) -> dict[str, str]:
    return {"ray.io/node-id": node_id}


def new_token() -> str:
    return os.urandom(8).hex()


def result_of(
    call: Any, cancel: threading.Event | None, patience: float = _PATIENCE_SECONDS
) -> Any:
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        if cancel and cancel.is_set():
            raise Cancelled
        try:
            return ray.get(call, timeout=POLL_SECONDS)
        except GetTimeoutError:
            continue
        except RayTaskError as error:
            raise RequestFailed(str(error.cause)) from None
        except RayError as error:
            raise NodeFailure(
                f"the node or Ray's process on it died ({type(error).__name__})"
            ) from None
    raise NodeFailure(f"the node gave no answer in {patience:g} s")


class RequestFailed(NodeFailure):
    """The node is there, but could not do as it was asked."""


class RelayClient:
    def __init__(self, node_id: str) -> None:
        # A hard affinity fails when the node dies, where a label would wait for another like it.
        place = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node_id, soft=False)
        options = {"num_cpus": 0, "max_concurrency": _MOST_CALLS, "scheduling_strategy": place}
        self._relay = _RELAY.options(**options).remote()
        self.broken = False

    def call(
        self, method: str, *arguments: object, cancel: threading.Event | None, **how: float
    ) -> Any:
        try:
            return result_of(getattr(self._relay, method).remote(*arguments), cancel, **how)
        except RequestFailed:
            raise
        except NodeFailure:
            # A relay that only seemed dead must not go on with a job that runs again elsewhere.
            self.broken = True
            ray.kill(self._relay)
            raise

    def clean_up(self, method: str, token: str) -> Any:
        """A call that is made whatever has happened, and that cannot fail."""
        with contextlib.suppress(NodeFailure):
            if not self.broken:
                return self.call(method, token, cancel=None, patience=_GOODBYE_SECONDS)
        return None

    @contextlib.contextmanager
    def worker(
        self, folders: list[str], variables: dict[str, str], cancel: threading.Event | None
    ) -> Iterator[Wire]:
        token = new_token()
        stream = _WorkerSocket(self, token, cancel)
        reader, writer = io.BufferedReader(stream), io.BufferedWriter(stream, relay.PIECE_BYTES)
        try:
            self.call("start", token, folders, variables, cancel=None)
            yield Wire(reader, writer)
        finally:
            stream.close()  # Or the writer would try to send the rest when it is collected.
            self.clean_up("stop", token)


class _WorkerSocket(io.RawIOBase):
    """A worker's socket, by way of the relay. One piece is in flight at a time."""

    def __init__(self, client: RelayClient, token: str, cancel: threading.Event | None) -> None:
        self._client, self._token, self._cancel = client, token, cancel
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._unread:
            data = self._client.call("read", self._token, cancel=self._cancel)
            if data is None:
                raise NodeFailure(
                    f"our process on it ended with {self._client.clean_up('stop', self._token)}"
                )
            self._unread = memoryview(data)
        count = min(len(buffer), len(self._unread))
        buffer[:count] = self._unread[:count]
        self._unread = self._unread[count:]
        return count

    def write(self, data: Any) -> int:
        piece = bytes(data[: relay.PIECE_BYTES])
        if not self._client.call("write", self._token, piece, cancel=self._cancel):
            raise WorkerEnded
        return len(piece)
