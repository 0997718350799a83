"""A node with two simulated GPUs, and two CPU nodes.

A build connects to every node, so the tests that need only the first come before the others start.
"""

import contextlib
import hashlib
import itertools
import json
import os
import signal
import time
from datetime import datetime

import psutil
import pytest

from site_builder.support import locks
from site_builder.support.masking import MASK
from tests.fleet.cluster import ADDRESS
from tests.support import is_alive, make_wheel, row, wait_until, writes_records

pytestmark = pytest.mark.ray
CARD = "Simulated H100"
NODE_SECRET = "node-secret-0123456789"
WAITING = "waiting for a node that other work holds"
BY_GPU = '[tool.site-builder]\nray-claim = "gpu"\n'
SHOW = "import json, os; print(json.dumps(dict(os.environ)))"


@pytest.fixture(scope="module", autouse=True)
def node(cluster):
    yield from cluster.add(card=CARD, cards=2, HF_TOKEN=NODE_SECRET)
    cluster.remove_workers()


@pytest.fixture(scope="module")
def nodes(cluster, node):
    return [*cluster.add(2, MKL_NUM_THREADS="3"), node]


def outputs(site, page):
    """What each of the page's runs printed, by whether it had a GPU."""
    return {
        bool(r.machine.gpus): site.store.path(r, "stdout.txt").read_text() for r in site.runs(page)
    }


def resident(process):
    try:
        # Shared pages are libraries and Ray's object store, whose size is fixed.
        memory = process.memory_info()
        return memory.rss - memory.shared, " ".join(process.cmdline())[:200]
    except psutil.Error:
        return 0, ""


def overlapping(site):
    spans = sorted(
        (site.store.path(run, "stdout.txt").read_text(), run.started, run.duration)
        for run in site.runs()
    )
    return [
        (one, next_one)
        for one, next_one in itertools.pairwise(spans)
        if one[0] == next_one[0] and seconds(one[1]) + one[2] > seconds(next_one[1])
    ]


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def waits(site):
    return "".join(line for line in site.log.read_text().splitlines() if WAITING in line)


def test_a_node_has_neither_our_packages_nor_our_files(site):
    code = f"""
        import importlib.util, os
        names = ["ray", "site_builder", "msgspec", "psutil", "tomli_w", "uv"]
        print([name for name in names if importlib.util.find_spec(name)])
        print(os.path.exists({str(site.root)!r}), os.path.exists({__file__!r}))
    """
    site.page("a", code, devices=["cuda"])
    site.build_on_ray("--system-env")
    assert site.file("a") == "['ray']\nFalse False\n"


def test_an_edit_to_a_package_that_only_a_node_has_makes_its_run_stale(site):
    module = site.signals / "theirs.py"
    module.write_text("VALUE = 1")
    code = f"import sys; sys.path.append({str(site.signals)!r}); import theirs"
    site.page("a", code, devices=["cuda"])
    site.build_on_ray("--system-env")
    module.write_text("VALUE = 22")
    assert "theirs.py changed" in site.run("status", "--ray", ADDRESS, "--system-env")


def test_secrets_of_the_node_and_of_the_driver_are_masked(site):
    site.env["MY_TOKEN"] = secret = "driver-secret-0123456789"
    site.write("cells/token.txt", secret)
    code = """
        import os
        theirs, ours = os.environ["HF_TOKEN"], open("token.txt").read()
        print(theirs, ours)
        open("both.txt", "w").write(theirs + ours)
        open("theirs.bin", "w").write("\\0" + theirs)
        open("ours.bin", "w").write("\\0" + ours)
        raise SystemExit(theirs + " " + ours)
    """
    site.page("a", code, devices=["cuda"])
    site.build_on_ray(status=1)
    assert site.file("a") == f"{MASK} {MASK}\n"
    assert [n for n, f in site.last("a").artifacts.items() if f.private] == [
        "ours.bin",
        "theirs.bin",
    ]
    for value in (secret, NODE_SECRET):
        assert not site.mentions(value)
        assert value not in site.said


def test_large_files_pass_through_little_memory(site, node):
    size, block, digest = 400 << 20, os.urandom(1 << 20), hashlib.sha256(b"\0")
    with site.write("cells/big.bin", b"").open("wb") as file:
        for _ in range(size // len(block)):
            file.write(block)
            digest.update(block)
    code = """
        import shutil
        with open("big.bin", "rb") as source, open("copy.bin", "wb") as copy:
            copy.write(b"\\0")
            shutil.copyfileobj(source, copy)
    """
    site.page("a", code, devices=["cuda"], private=["big.bin"])
    build, most = site.start_on_ray(), [(0, "")]
    driver = psutil.Process(build.pid)
    while build.poll() is None:
        most.append(max(map(resident, [driver, *node.processes()])))
        time.sleep(0.1)
    site.finish(build)
    assert site.last("a").artifacts["copy.bin"].digest == f"sha256:{digest.hexdigest()}"
    assert 0 < max(most)[0] < size * 0.75, max(most)


def test_a_failing_cell_runs_once_and_its_dependant_not_at_all(site):
    site.open_gate()
    site.page("bad", site.gated("os.kill(os.getpid(), 9)"), devices=["cuda"])
    site.page("after", needs=["bad.py"])
    assert site.build_on_ray(status=1) == ["bad"]
    assert len(site.arrivals(1)) == 1
    assert "was ended by SIGKILL" in site.said


def test_parallel_cells_share_a_node_up_to_jobs_but_never_with_a_benchmark(site):
    site.page("a", site.gated(), devices=["cuda"], parallel=True)
    site.page("b", site.gated(), devices=["cuda"], parallel=True)
    site.page("c", site.gated(), devices=["cuda"])
    build = site.start_on_ray("--jobs", 3)
    site.arrivals(2)
    site.open_gate()
    site.finish(build)
    assert len(overlapping(site)) == 1


def test_by_setting_a_benchmark_holds_one_gpu_and_is_reused_whichever_it_had(site):
    site.write("pyproject.toml", BY_GPU)
    for name in "abc":
        site.page(name, site.gated(), devices=["cuda"])
    build = site.start_on_ray()
    assert sorted(arrival.gpu for arrival in site.arrivals(2)) == ["0", "1"]
    site.open_gate()
    site.finish(build)
    assert len({repr(run.machine) for run in site.runs()}) == 1
    assert "CUDA_VISIBLE_DEVICES=" in site.file("c", "machine.txt")
    assert site.build_on_ray() == []
    site.write("pyproject.toml", "")
    assert "CUDA_VISIBLE_DEVICES" in site.run("status", "--ray", ADDRESS)


def test_a_benchmark_holds_its_node_against_other_builds(site, cluster, node):
    other = cluster.project()
    site.page("a", site.gated(), devices=["cuda"])
    other.page("b", devices=["cuda"])
    first = site.start_on_ray()
    site.arrivals(1)
    assert not locks.is_free(node.cache)
    second = other.start_on_ray()
    wait_until(lambda: waits(other))
    assert not other.runs()
    site.open_gate()
    site.finish(first)
    other.finish(second)


def test_a_node_sweeps_what_a_killed_job_left_and_nothing_else(site, node):
    left, other = (node.cache / "scratch" / name for name in ("0123456789ab", "notes"))
    left.mkdir(parents=True)
    other.mkdir()
    site.page("a", devices=["cuda"])
    site.build_on_ray()
    assert not left.exists()
    assert other.exists()
    other.rmdir()


def test_output_reaches_the_live_view_while_the_cell_runs(site):
    site.page(
        "a", "import os; print('so far', os.environ['HF_TOKEN'])" + site.gated(), devices=["cuda"]
    )
    site.env |= {"CI": "", "TERM": "xterm"}
    screen, terminal = os.openpty()
    build = site.start("build", "--ray", ADDRESS, stdout=terminal)
    os.close(terminal)
    shown = b""
    while f"so far {MASK}".encode() not in shown:
        shown += os.read(screen, 1 << 16)
    site.open_gate()
    with contextlib.suppress(OSError):
        while os.read(screen, 1 << 16):
            pass
    os.close(screen)
    assert build.wait() == 0


def test_each_kind_runs_a_cell_once_and_gets_its_own_section(site, nodes):
    site.cards("Card of the driver")
    site.page("both", writes_records(row()))
    site.page("cuda", devices=["cuda"])
    site.page("rocm", devices=["rocm"])
    site.page("mac", platforms=["darwin"])

    assert sorted(site.build_on_ray()) == ["both", "both", "cuda"]
    assert "skipped rocm: It needs a rocm device" in site.said
    assert "skipped mac: It runs on darwin" in site.said
    labels = {run.machine.label for run in site.runs("both")}
    assert len(labels) == 2
    assert all(label in site.html("both") for label in labels)
    assert site.html("both").count("mine") >= 2
    assert [gpu.name for gpu in site.last("cuda").machine.gpus] == [CARD, CARD]
    assert f"Report of {CARD}" in site.file("cuda", "machine.txt")
    assert site.last("cuda").builder
    assert not site.mentions("Card of the driver")

    site.store.remove(next(run.id for run in site.runs("both") if run.machine.gpus))
    assert site.build_on_ray() == ["both"]
    assert site.last("both").machine.gpus
    assert "0 cells would run" in site.run("status", "--ray", ADDRESS)


def test_a_cell_gets_the_variables_of_its_node_and_none_of_ray_or_the_driver(site, nodes):
    site.env |= {"ONLY_HERE": "1", "OMP_NUM_THREADS": "7"}
    site.page("a", SHOW)
    site.build_on_ray()
    plain, gpu = (json.loads(outputs(site, "a")[has_gpu]) for has_gpu in (False, True))
    assert plain["MKL_NUM_THREADS"] == "3"
    assert gpu["HF_TOKEN"] == MASK
    unwanted = ("ONLY_HERE", "OMP_", "CUDA_", "RAY_", "LD_PRELOAD", "PYTHONBREAKPOINT")
    assert not [name for name in plain | gpu if name.startswith(unwanted)]
    assert sorted(len(run.machine.variables) for run in site.runs()) == [0, 1]


def test_inputs_packages_and_needs_travel_between_nodes(site, nodes):
    make_wheel(site.root / "wheels", "tiny", "1.0")
    site.write("cells/empty.txt", "")
    site.write("cells/helper.py", "WORD = 'helped'")
    code = """
        import helper, os, tiny
        os.mkdir("é #")
        open("é #/made.txt", "w").write(helper.WORD + tiny.VERSION + open("empty.txt").read())
    """
    source = '[tool.uv.sources]\ntiny = { path = "../wheels/tiny-1.0-py3-none-any.whl" }'
    site.page("make", code, ["tiny"], source, devices=["cuda"])
    read = "import os; print(open(os.environ['UVNOTE_INPUT_MAKE'] + '/é #/made.txt').read())"
    site.page("use", read, needs=["make.py"])
    assert site.build_on_ray() == ["make", "use", "use"]
    assert outputs(site, "use") == {False: "helped1.0\n", True: "helped1.0\n"}


def test_cells_spread_over_the_nodes_of_a_kind_and_each_has_one_to_itself(site, nodes):
    for name in "abc":
        site.page(name, site.gated(), env=["NODE"])
    build = site.start_on_ray()
    assert sorted(a.node for a in site.arrivals(3)) == sorted(node.name for node in nodes)
    site.open_gate()
    site.finish(build)
    assert len(site.runs()) == len(site.arrivals(6)) == 6
    assert not overlapping(site)
    # NODE differs between two nodes of one kind, and either may vouch for a run.
    assert site.build_on_ray() == []


def test_a_benchmark_of_the_cpu_holds_its_node_even_by_that_setting(site, nodes):
    site.write("pyproject.toml", BY_GPU)
    for name in "ab":
        site.page(name, site.gated("time.sleep(1)"), devices=["cpu"])
    site.open_gate()
    assert len(site.build_on_ray()) == 4
    assert not overlapping(site)


def test_a_local_build_on_a_node_is_waited_for_or_passed_by(site, nodes):
    site.page("a", site.gated())
    site.open_gate()
    site.run("status", "--ray", ADDRESS)
    with locks.hold(nodes[0].cache):
        with locks.hold(nodes[2].cache):
            build = site.start_on_ray()
            wait_until(lambda: site.runs() and CARD in waits(site))
            assert [arrival.node for arrival in site.arrivals(1)] == [nodes[1].name]
        site.finish(build)
    assert len(site.runs()) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_ending_the_driver_ends_remote_cells_and_frees_their_nodes(site, nodes, number):
    site.page("a", devices=["cuda"])
    site.page("b", site.gated(), needs=["a.py"])
    build = site.start_on_ray()
    processes = [pid for arrival in site.arrivals(2) for pid in arrival.processes]
    build.send_signal(number)
    site.finish(build, -number if number == signal.SIGKILL else 128 + number)
    wait_until(lambda: not any(map(is_alive, processes)))
    wait_until(lambda: all(locks.is_free(node.cache) for node in nodes))
    wait_until(lambda: not [path for node in nodes for path in node.cache.glob("scratch/*")])
    assert [run.page for run in site.runs()] == ["a"]
