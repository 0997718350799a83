"""Joining a Ray cluster, and starting a shell on each node. `remote/` does the rest."""

import contextlib
import logging
import os
import signal
import socket
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from urllib.parse import urlsplit

from site_builder.errors import UsageError
from site_builder.execute.interface import Observer
from site_builder.execute.remote.node import Node

_CONNECT_SECONDS = 10
# Ray reads these when it is imported. The user's own values win.
_DEFAULTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor",
    # With Ray's own values, a wrong address takes minutes to fail.
    "RAY_NUM_REDIS_GET_RETRIES": "1",
    "RAY_py_gcs_connect_timeout_s": str(_CONNECT_SECONDS),
    "RAY_gcs_server_request_timeout_seconds": str(_CONNECT_SECONDS),
}
_TOKEN = (
    "Put the cluster's token in ~/.ray/auth_token, or in the file that RAY_AUTH_TOKEN_PATH names."
)


@contextlib.contextmanager
def cluster_nodes(address: str, by_gpu: bool, observer: Observer) -> Iterator[Sequence[Node]]:
    if not find_spec("ray"):
        raise UsageError(
            "--ray needs Ray, which is not installed. Install site-builder with its `ray` extra: "
            "`site-builder[ray]`."
        )
    if address != "auto":
        _check_address(address)
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    # Under `uv run`, Ray would upload the working directory and start its workers in a copy.
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    import ray

    from site_builder.execute.ray.node import find_nodes

    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except Exception as error:  # noqa: BLE001 (Ray raises any kind, down to a bare Exception.)
        raise UsageError(f"--ray {address}: {_explain(error)}") from None
    try:
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray has replaced it with its own.
        yield find_nodes(by_gpu, observer)
    finally:
        ray.shutdown()


def _check_address(address: str) -> None:
    """Also keeps out `local`, for which Ray would start a cluster."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or parts.path:
        raise UsageError(
            f"--ray {address}: This is not a cluster's address. "
            "Write HOST:PORT as `ray start --head` prints it, with no scheme, or `auto`."
        )
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"--ray {address}: Nothing answers there ({getattr(error, 'strerror', '') or error}). "
            "Check the address, and that `ray start --head` has run on that machine."
        ) from None


def _explain(error: Exception) -> str:
    from ray.exceptions import AuthenticationError

    said = " ".join(f"{error} {error.__cause__ or ''}".split())
    if isinstance(error, AuthenticationError) or "UNAUTHENTICATED" in said:
        return f"The cluster's token is missing or wrong. {_TOKEN}"
    if "Version mismatch" in said:
        return f"{said.rstrip('.')}. Install site-builder beside the cluster's Ray and Python."
    if "No node info found" in said:
        return (
            "This machine is not a node of that cluster. Join it with "
            "`ray start --address=HOST:PORT --num-cpus=0`."
        )
    cause = " ".join(str(error).split())[:400].rstrip(".")
    return f"Ray could not connect: {cause}. Check that this is a running head."
