"""How much sooner four Ray nodes finish 40 cells that each sleep 2 s than one node does.

    python benchmarks/fleet.py

Each time is of a whole `site-builder build --ray`, from its start until the site is written, on
nodes that have run one cell before. The cluster is the tests' own: real Ray nodes on this machine,
in a network namespace that has only loopback. Exits 1 if the ratio misses its aim.
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from site_builder.execute.machine.host import Host
from tests.fleet.cluster import Cluster
from tests.fleet.namespace import NoNamespace

CELLS = 40
SLEEP_SECONDS = 2
NODES = 4
AIM = 3.0


def time_build(cluster: Cluster, cells: int) -> float:
    site = cluster.project()
    for number in range(cells):
        site.page(f"sleep{number}", f"import time; time.sleep({SLEEP_SECONDS})")
    started = time.monotonic()
    site.build_on_ray()
    seconds = time.monotonic() - started
    if [run.outcome for run in site.runs()] != ["passed"] * cells:
        sys.exit(f"The build did not store one passed run for each cell:\n{site.said}")
    return seconds


def measure(cluster: Cluster, more: int, nodes: int) -> float:
    cluster.add(more)
    time_build(cluster, nodes)
    seconds = time_build(cluster, CELLS)
    overhead = seconds - CELLS * SLEEP_SECONDS / nodes
    print(f"{nodes} of {NODES} nodes: {seconds:.1f} s, of which {overhead:.1f} s is not sleep")
    return seconds


def main() -> int:
    print(f"{CELLS} cells of {SLEEP_SECONDS} s on {Host().machine.label}")
    try:
        with Cluster() as cluster:
            ratio = measure(cluster, 1, 1) / measure(cluster, NODES - 1, NODES)
    except NoNamespace as error:
        print(f"Ray runs only in a network namespace, and none can be made: {error}")
        return 2
    print(f"{ratio:.2f} times as fast; the aim is {AIM:g}")
    return 0 if ratio >= AIM else 1


if __name__ == "__main__":
    sys.exit(main())
