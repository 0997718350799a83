import contextlib
import os
from importlib.util import find_spec

import pytest

from tests.fleet.daemons import CannotStart, Slurm, Sshd


@pytest.fixture(scope="package")
def cluster():
    if not find_spec("ray"):
        pytest.skip("Ray is not installed")
    from tests.fleet.cluster import Cluster
    from tests.fleet.namespace import NoNamespace

    with contextlib.ExitStack() as stack:
        try:
            started = stack.enter_context(Cluster())
        except NoNamespace as error:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"Ray runs only in a network namespace, and none can be made: {error}")
        yield started


@pytest.fixture
def own_nodes(cluster):
    """No node outlives the test that started it."""
    yield
    cluster.remove_workers()


@pytest.fixture
def site(cluster):
    project = cluster.project()
    yield project
    project.open_gate()


def _started(daemon):
    with contextlib.ExitStack() as stack:
        try:
            started = stack.enter_context(daemon)
        except CannotStart as error:
            pytest.skip(f"{type(daemon).__name__} cannot start: {error}")
        yield started


@pytest.fixture(scope="module")
def sshd():
    yield from _started(Sshd(HF_TOKEN="box-secret-0123456789"))


@pytest.fixture(scope="module")
def slurm():
    yield from _started(Slurm())
