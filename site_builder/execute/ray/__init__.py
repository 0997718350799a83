"""Running jobs on the nodes of a Ray cluster.

    driver                           each node
    executor, pool, claim, node ──►  relay, a Ray actor ──► worker, a process for each job

A node has only Ray. So `relay` and `runtime` travel by value and use the standard library alone;
they install what `worker` needs. `worker` imports this package, which must not import Ray.
"""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from site_builder.execute.interface import Executor
from site_builder.execute.observer import Observer

if TYPE_CHECKING:
    from site_builder.settings import Project


@contextlib.contextmanager
def connect(address: str, project: "Project", jobs: int, observer: Observer) -> Iterator[Executor]:
    """`jobs` is how many cells marked `parallel` may share a node."""
    from site_builder.execute.ray.session import session

    with session(address):
        from site_builder.execute.ray.executor import RayExecutor
        from site_builder.execute.ray.node import find_nodes

        by_gpu = project.settings.ray_claim == "gpu"
        nodes = find_nodes(by_gpu, observer)
        yield RayExecutor(nodes, jobs)
        for node in nodes:
            node.check()
            if node.dropped_because:
                observer.problem(node.warning())
