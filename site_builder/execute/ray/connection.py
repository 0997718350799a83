"""Joining a cluster, and making an executor of its nodes."""

import contextlib
from collections.abc import Iterator

from site_builder.execute.interface import Executor
from site_builder.execute.observer import Observer
from site_builder.execute.ray.session import session
from site_builder.settings import Project


@contextlib.contextmanager
def connect(address: str, project: Project, jobs: int, observer: Observer) -> Iterator[Executor]:
    """`jobs` is how many cells marked `parallel` may share a node."""
    with session(address):
        # These import Ray, which reads the variables that `session` sets.
        from site_builder.execute.ray.executor import RayExecutor
        from site_builder.execute.ray.node import find_nodes

        by_gpu = project.settings.ray_claim == "gpu"
        nodes = find_nodes(by_gpu, observer)
        yield RayExecutor(nodes, jobs)
        for node in nodes:
            node.drop_if_dead()
            if node.dropped_because:
                observer.problem(node.warning())
