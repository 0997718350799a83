"""How a contender's launches begin: as forks where that is safe, and by another route elsewhere."""

import os
import signal
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

from kernels_benchmark_tools.sampler import with_steady_heap
from site_builder.execute.fork_servers import opening_imports
from tests.matches.cells import HARNESS, harness_cell, matches, places
from tests.support import TORCH, is_alive, wait_until

RUNS = "from kernels_benchmark_tools import run_benchmark\n"


@pytest.mark.parametrize(
    ("code", "inputs", "found"),
    [
        (f'"""Title"""\nimport os, numpy as np\nimport torch.nn\n{RUNS}', [], ("numpy", "torch")),
        (f"import jax\n{RUNS}import triton", [], ("jax", "torch", "triton")),
        ("import os\nos.environ['OMP_NUM_THREADS'] = '1'\nimport torch", [], ()),
        ("import numpy\nprint()\nimport torch", [], ("numpy",)),
        ("from kernels_benchmark_tools import Operation\nx = 1\nimport torch", [], ()),
        ("import _settings\nimport torch", ["cells/_settings.py"], ()),
        ("import mine\nimport torch", [], ()),
        ("import numba\nimport torch", ["cells/numba.py"], ()),
        ("import torch", ["cells/statistics.py"], ()),
        ("import torch", ["cells/mine/types.py"], ("torch",)),
        ("import torch\n)", [], ()),
    ],
)
def test_only_what_a_script_imports_first_is_imported_ahead_of_it(code, inputs, found):
    bundle = SimpleNamespace(code=code, job=SimpleNamespace(inputs=inputs, script="cells/a.py"))
    assert opening_imports(bundle) == found


CELLS = {
    "plain": "benchmark('plain', sleeps(1, note))",
    "openmp": """
        import ctypes
        # Its run has one thread, as its rivals have, so that they share a table.
        ctypes.CDLL("libgomp.so.1").omp_set_num_threads(2 if IN_MATCH else 1)
        def parallel(x, calls):
            assert torch.get_num_threads() == 2
            if calls < 4:
                torch.ones(2**17).exp()
            note(x, calls)
        benchmark("openmp", sleeps(1, parallel))
    """,
    "pool": """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        benchmark("pool", sleeps(1, lambda *a: pool.submit(note, *a).result()))
    """,
    "refuses": """
        first = os.getpid()
        benchmark("refuses", sleeps(1, lambda *a: note(*a) if os.getpid() == first else os.abort()))
    """,
    "waits": """
        first = os.getpid()
        wait = lambda *a: note(*a) if os.getpid() == first else time.sleep(99)
        benchmark("waits", sleeps(1, wait))
    """,
}
NOTE = """
def note(x, calls):
    if calls == 6:
        with open({folder!r} + "/" + Path(__file__).stem, "a") as file:
            print(os.getpid(), file=file)
"""
SETS_A_VARIABLE = """
import os
os.environ["TORCH_SHOW_CPP_STACKTRACES"] = "0"
import sys
assert "torch" not in sys.modules
"""


@pytest.mark.torch
def test_each_launch_is_a_process_of_its_own_by_the_quickest_safe_route(site, tmp_path):
    note = NOTE.format(folder=str(tmp_path))
    for name, code in CELLS.items():
        harness_cell(site, name, note + textwrap.dedent(code))
    code = f"{SETS_A_VARIABLE}{HARNESS}{note}benchmark('variable', sleeps(1, note))"
    site.page("variable", code, TORCH)
    site.build()
    (match,) = matches(site)
    assert (match.method, match.dropouts) == ("turns", ())
    starts = {each.impl: start for each, start in zip(match.contenders, match.starts, strict=False)}
    assert starts == {
        **dict.fromkeys(["plain", "openmp", "variable"], "warm"),
        **dict.fromkeys(["pool", "refuses", "waits"], "imported"),
    }
    for name in starts:
        assert len(set((tmp_path / name).read_text().split())) == len(match.launches)
    assert places(site, "double")["baseline"] == len(starts) + 1


NOTES_SERVERS = """
import contextlib
servers = []
for folder in Path("/proc").glob("[0-9]*"):
    with contextlib.suppress(OSError):
        if {notes!r}.encode() in (folder / "environ").read_bytes():
            servers += [folder.name] * (b"\\0turns\\0" in (folder / "cmdline").read_bytes())
Path({notes!r}, "match" if IN_MATCH else "run").write_text(" ".join(servers))
benchmark("mine", sleeps(1))
"""


@pytest.mark.torch
def test_the_server_of_a_match_starts_beside_the_run_before_it(site, tmp_path):
    site.env["NOTES"] = str(tmp_path)
    harness_cell(site, "mine", NOTES_SERVERS.format(notes=str(tmp_path)))
    site.build("--no-match")
    assert (tmp_path / "run").read_text() == ""
    site.build("--rerun")
    (server,) = (tmp_path / "run").read_text().split()
    assert server in (tmp_path / "match").read_text().split()
    assert not is_alive(int(server))


FORKS = """
import ctypes, types
from kernels_benchmark_tools import forks, worker

malloc = ctypes.CDLL(None).malloc
malloc.restype = ctypes.c_size_t
parent = worker._Worker(types.SimpleNamespace(framework=None, flags=None), [])
for _ in range(8):
    if parent.fork().get("forked"):
        print([malloc(size) for size in (72, 200, 400, 1400)], flush=True)
        forks.end_launch()
"""


@pytest.mark.torch
def test_the_forks_of_one_parent_have_their_small_blocks_in_different_places():
    env = with_steady_heap(os.environ)
    launches = subprocess.check_output([sys.executable, "-c", FORKS], env=env).splitlines()
    assert len(launches) == 8 and len(set(launches)) > 4


@pytest.mark.torch
def test_matches_play_their_launches_in_rotation(site):
    for name in ("double", "twice"):
        code = f"""
            import dataclasses
            DOUBLE = dataclasses.replace(DOUBLE, name={name!r})
            benchmark("mine", sleeps(1))
        """
        harness_cell(site, name, code)
    site.build()
    first, second = sorted(matches(site), key=lambda match: match.started)
    gap = first.schedule[1][0] - sum(first.schedule[0])
    assert gap >= second.schedule[0][1]
    assert "1 launch played, 0 of 2 finished, about" in site.said
    assert "launch 2" not in site.said


@pytest.mark.torch
def test_ctrl_c_does_not_wait_for_a_contender_that_is_starting(site, tmp_path):
    mark = tmp_path / "pid"
    code = f"IN_MATCH and (Path({str(mark)!r}).write_text(str(os.getpid())), time.sleep(999))"
    harness_cell(site, "slow", f"{code}\nbenchmark('slow', sleeps(1))")
    build = site.start("build")
    pid = int(wait_until(lambda: mark.exists() and mark.read_text()))
    build.send_signal(signal.SIGINT)
    build.communicate(timeout=40)
    assert (build.returncode, is_alive(pid), matches(site)) == (130, False, [])
