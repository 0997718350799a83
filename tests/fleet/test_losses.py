"""Nodes, relays and workers that die. Each test starts its own nodes."""

import psutil
import pytest

from tests.support import is_alive, wait_until

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("own_nodes")]


def test_a_node_killed_during_a_cell_loses_nothing(site, cluster):
    nodes = {node.name: node for node in cluster.add(2)}
    site.page("a", "open('whole.txt', 'w').write('whole')" + site.gated())
    for name in "bc":
        site.page(name, needs=["a.py"])
    build = site.start_on_ray()
    nodes.pop(site.arrivals(1)[0].node).kill()
    site.arrivals(2)
    site.open_gate()
    site.finish(build)

    assert "lost on Ray node" in site.said
    assert sorted((run.page, run.outcome) for run in site.runs()) == [(p, "passed") for p in "abc"]
    assert site.file("a").split() == list(nodes)
    assert site.file("a", "artifacts/whole.txt") == "whole"
    assert len(list(site.store.root.glob("runs/*"))) == 3
    assert not list(site.store.root.glob(".partial/*"))


def test_the_build_goes_on_when_no_node_of_a_kind_is_left(site, cluster):
    cluster.add()
    [doomed] = cluster.add(card="Simulated A100")
    site.page("a", site.gated(), devices=["cuda"])
    site.page("b")
    build = site.start_on_ray()
    site.arrivals(1)
    doomed.kill()
    site.finish(build, status=1)

    assert "o node of its kind is left (Simulated A100" in site.said
    assert f"Ray node {doomed.name}: The build went on without it" in site.said
    assert [(run.page, run.machine.gpus) for run in site.runs()] == [("b", ())]
    assert site.html("b")


def test_a_job_is_tried_three_times_and_its_node_is_still_used(site, cluster):
    """Ray ends our processes, and spares the node, when memory runs short."""
    cluster.add()
    site.page("a", site.gated())
    site.page("b")
    build = site.start_on_ray()
    for attempt, victim in enumerate(["relay", "worker", "relay"], start=1):
        processes = site.arrivals(attempt)[-1].processes
        worker = psutil.Process(processes[0]).parent()
        (worker if victim == "worker" else worker.parent().parent()).kill()
        wait_until(lambda pids=processes: not any(map(is_alive, pids)))
    site.finish(build, status=1)

    assert "t was lost 3 times" in site.said
    assert len(site.arrivals(3)) == 3
    assert [run.page for run in site.runs()] == ["b"]


def test_a_node_whose_driver_changes_during_the_build_records_nothing_false(site, cluster):
    [node] = cluster.add(card="Simulated A100")
    site.page("a", site.gated())
    site.page("b")
    build = site.start_on_ray()
    site.arrivals(1)
    program = node.cache.parent / "driver/sitecustomize.py"
    program.write_text(program.read_text().replace("580.1", "590.2"))
    site.open_gate()
    site.finish(build, status=1)

    assert "hardware or driver is not what it was" in site.said
    assert [run.page for run in site.runs()] == ["a"]
