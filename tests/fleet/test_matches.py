"""A match is played on one node. Each test starts its own nodes."""

import shutil
import signal
import textwrap

import psutil
import pytest

from site_builder.analysis.launches import LEAST_LAUNCHES
from site_builder.support import locks
from site_builder.support.masking import MASK
from tests.fleet.cluster import link_packages
from tests.matches.cells import UNDISTURBED
from tests.support import REPOSITORY, is_alive, row, wait_until, writes_records

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("own_nodes")]
CARD = "Simulated H100"
BY_GPU = '[tool.site-builder]\nray-claim = "gpu"\n'
# As the harness does: it says who it is, is stopped, and goes on at the first command.
GREETS_THE_REFEREE = """
import json, os, socket
referee = socket.socket(socket.AF_UNIX)
referee.connect(os.environ["KERNELS_BENCHMARK_REFEREE"])
hello = {{"op": "add", "impl": {impl!r}, "commands": 3}}
referee.sendall(json.dumps(hello).encode() + b"\\n")
referee.recv(9999)
"""
ANSWERS = """
while referee.sendall(b"{}\\n") or referee.recv(9999):
    pass
"""
SLEEPS = """
import time, torch
from kernels_benchmark_tools import Operation, run_benchmark

torch.set_num_threads(1)
double = Operation(
    name="double",
    workloads=[{{"name": "small"}}],
    make_inputs=lambda wl, dtype, device: (torch.randn(8, dtype=dtype, device=device),),
    reference=lambda x: x * 2,
)
run_benchmark(double, {impl!r}, impl_func=lambda x: time.sleep({seconds}) or x + x, reps=5)
"""


def contender(site, impl, in_match="pass", op="add", p50=1.0, record=None, **settings):
    """A cell that types its record, and runs `in_match` once `run_cells` is over."""
    armed = f"import os\nif os.path.exists({str(site.signals / 'armed')!r}):\n"
    records = writes_records(row(impl, p50=p50) | {"op": op} | (record or {}))
    site.page(f"{op}_{impl}", f"{armed}{textwrap.indent(in_match, '    ')}\n{records}", **settings)


def run_cells(site):
    site.build_on_ray("--no-match")
    (site.signals / "armed").touch()


def matches(site):
    return site.store.load_matches()[0]


def test_a_match_gets_its_files_and_is_launched_until_the_driver_has_enough(site, cluster):
    cluster.add(card=CARD)
    site.write("cells/shared.py", "WORD = 'shared'")
    for impl, p50 in (("fast", 1.0), ("slow", 9.0)):
        site.write(f"cells/{impl}.txt", impl)
        reads = f"import shared\nassert open('{impl}.txt').read() == '{impl}'"
        contender(site, impl, reads, p50=p50)
    run_cells(site)
    site.build_on_ray()

    [match] = matches(site)
    assert (match.method, match.dropouts) == ("processes", ())
    assert match.machine == site.last("add_fast").machine
    assert [gpu.name for gpu in match.machine.gpus] == [CARD]
    assert len(match.launches) == LEAST_LAUNCHES
    assert all(heat.rounds == ({0: 1.0, 1: 9.0},) for [heat] in match.launches)
    assert f"match of add on {match.machine.label}" in site.said
    assert "matches: 1 launch played, 0 of 1 finished" in site.said

    # The previous version comes from the store, with the file that it had.
    site.write("cells/slow.txt", "edited")
    contender(site, "slow", "assert open('slow.txt').read() == 'edited'", p50=3.0)
    site.build_on_ray()
    [second] = (each for each in matches(site) if each != match)
    assert second.launches[0][0].rounds == ({0: 1.0, 1: 3.0, 2: 9.0},)
    assert site.build_on_ray() == []
    assert len(matches(site)) == 2


def test_secrets_of_the_node_and_of_the_driver_are_masked_in_a_dropout(site, cluster):
    theirs, ours = "node-secret-0123456789", "driver-secret-0123456789"
    cluster.add(HF_TOKEN=theirs)
    site.env["MY_TOKEN"] = ours
    site.write("cells/token.txt", ours)
    contender(site, "sound")
    leak = "raise ValueError(os.environ['HF_TOKEN'] + ' ' + open('token.txt').read())"
    contender(site, "leaky", leak)
    run_cells(site)
    site.build_on_ray(status=1)

    [dropout] = matches(site)[0].dropouts
    assert f"{MASK} {MASK}" in dropout.reason
    assert f"{MASK} {MASK}" in dropout.log
    for secret in (theirs, ours):
        assert not site.mentions(secret)
        assert secret not in site.said


def test_matches_run_side_by_side_and_a_lost_one_starts_again(site, cluster):
    nodes = {node.name: node for node in cluster.add(2)}
    for op in ("add", "mul"):
        for impl in "ab":
            contender(site, impl, site.gated(), op=op, parallel=True)
    run_cells(site)
    build = site.start_on_ray("--jobs", 4)
    assert sorted(arrival.node for arrival in site.arrivals(2)) == sorted(nodes)
    assert not any(locks.is_free(node.cache) for node in nodes.values())
    nodes.popitem()[1].kill()
    site.open_gate()
    site.finish(build)

    assert "lost on Ray node" in site.said
    assert sorted(match.op for match in matches(site)) == ["add", "mul"]
    assert all(len(match.launches) >= LEAST_LAUNCHES for match in matches(site))
    assert not any(match.dropouts for match in matches(site))


def test_a_match_plays_only_where_its_contenders_variables_hold(site, cluster):
    (first,) = cluster.add(BLOCK_SIZE="1")
    for impl in "ab":
        contender(site, impl, site.gated(), env=["BLOCK_SIZE"])
    run_cells(site)
    cluster.add(BLOCK_SIZE="2")
    site.open_gate()
    site.build_on_ray()
    assert {arrival.node for arrival in site.arrivals(2)} == {first.name}
    assert [match.dropouts for match in matches(site)] == [()]


def test_a_match_that_is_lost_three_times_is_left_for_the_next_build(site, cluster):
    cluster.add()
    for impl in "ab":
        contender(site, impl, site.gated())
    run_cells(site)
    build = site.start_on_ray()
    for attempt in (1, 2, 3):
        processes = site.arrivals(attempt)[-1].processes
        psutil.Process(processes[0]).parent().kill()
        wait_until(lambda pids=processes: not any(map(is_alive, pids)))
    site.finish(build)

    assert "could not be played: it was lost 3 times" in site.said
    assert not matches(site)


def test_by_setting_a_match_holds_one_gpu_unless_it_measures_the_cpu(site, cluster):
    cluster.add(card=CARD, cards=2)
    site.write("pyproject.toml", BY_GPU)
    holds_the_node = f"""
import fcntl
lock = os.open(os.environ["SITE_BUILDER_CACHE_DIR"], os.O_RDONLY)
try:
    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
except BlockingIOError:
    open({str(site.signals / "alone")!r}, "w")
"""
    for impl in "ab":
        contender(site, impl, site.gated(), op="add", devices=["cuda"])
        contender(site, impl, site.gated(), op="mul", devices=["cuda"])
        contender(site, impl, holds_the_node, op="sum", devices=["cpu"])
    run_cells(site)
    build = site.start_on_ray()
    assert sorted(arrival.gpu for arrival in site.arrivals(2)) == ["0", "1"]
    site.open_gate()
    site.finish(build)

    assert (site.signals / "alone").exists()
    assert [match.machine for match in matches(site)] == [site.last("add_a").machine] * 3


def test_ending_the_driver_ends_every_contender_even_a_stopped_one(site, cluster):
    [node] = cluster.add()
    of_the_harness = {"protocol": {"version": 1}, "run": "one"}
    for impl in "ab":
        # Only the second goes on to the gate, so the first waits for its turn.
        code = GREETS_THE_REFEREE.format(impl=impl) + (site.gated() if impl == "b" else ANSWERS)
        contender(site, impl, code, record=of_the_harness)
    run_cells(site)

    for count, number in enumerate([signal.SIGINT, signal.SIGKILL], start=1):
        build = site.start_on_ray()
        worker = psutil.Process(site.arrivals(count)[-1].processes[0]).parent()
        wait_until(lambda top=worker: psutil.STATUS_STOPPED in [p.status() for p in top.children()])
        processes = [worker, *worker.children(recursive=True)]
        build.send_signal(number)
        site.finish(build, -number if number == signal.SIGKILL else 128 + number)
        wait_until(lambda left=processes: not any(is_alive(p.pid) for p in left))
        wait_until(lambda: locks.is_free(node.cache) and not list(node.cache.glob("scratch/*")))
    assert not matches(site)


def test_cells_of_the_harness_take_turns_on_a_node(site, cluster):
    # A node has no network, so its Python is given torch and the harness. In a folder of another
    # name each file would be watched, and another test's hard link to one would outdate the run.
    packages, harness = cluster.root / "with-torch/site-packages", "kernels_benchmark_tools"
    link_packages("torch", packages)
    shutil.copytree(REPOSITORY / "tools" / harness, packages / harness)
    cluster.add(PYTHONPATH=str(packages))
    for impl, seconds in (("fast", 0.001), ("slow", 0.03)):
        site.page(impl, UNDISTURBED + SLEEPS.format(impl=impl, seconds=seconds))
    site.build_on_ray("--system-env")

    [match] = matches(site)
    assert (match.method, match.dropouts) == ("turns", ())
    assert [each.impl for each in match.contenders if each.role == "current"] == ["fast", "slow"]
    assert len(match.launches) >= LEAST_LAUNCHES
    rounds = [each for [heat] in match.launches for each in heat.rounds]
    assert min(each[0] for each in rounds) < 30 <= min(each[1] for each in rounds)
