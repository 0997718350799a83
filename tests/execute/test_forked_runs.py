"""A run that is a server's fork must be as one that started afresh, which `parallel` cells do."""

import re
import sys

import pytest

from tests.support import TORCH, is_alive

pytestmark = [pytest.mark.torch, pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")]
IMPORTS = """
import os, sys, time, torch
from pathlib import Path
from kernels_benchmark_tools import run_benchmark
Path("is_fork").write_text(str(b".fork_server" in Path("/proc/self/cmdline").read_bytes()))
"""


def build_both(site, code, status=0):
    site.page("forked", IMPORTS + code, TORCH)
    site.page("fresh", IMPORTS + code, TORCH, parallel=True)
    site.build("--no-match", status=status)
    assert [site.file(page, "artifacts/is_fork") for page in ("forked", "fresh")] == [
        "True",
        "False",
    ]


def test_it_sees_prints_and_depends_on_what_a_fresh_one_does(site, tmp_path):
    (table := tmp_path / "table.txt").write_text("read")
    site.env["PYTORCH_JIT"] = "1"
    code = f"""
import __main__, multiprocessing, site_builder_plots
print(sorted(vars()), sys.modules["__mp_main__"] is __main__, multiprocessing.process.ORIGINAL_DIR)
print(__name__, __file__, __spec__, type(__loader__).__name__, vars(__main__) is vars())
print(sys.argv, sys.orig_argv[1:], sys.path[0], os.getcwd(), Path({str(table)!r}).read_text())
print(site_builder_plots._new_name(), sorted(os.environ), sorted(os.listdir("/proc/self/fd")))
raise ValueError(os.environ.get("TILE"))
"""
    build_both(site, code, status=1)
    for name in ("stdout.txt", "stderr.txt"):
        forked, fresh = (
            re.sub(r"(forked|fresh)\.py|line \d+", "", site.file(page, name))
            for page in ("forked", "fresh")
        )
        assert forked == fresh
    # Torch warns as it is imported, since the environment has no NumPy.
    assert "NumPy" in forked and forked.endswith("ValueError: None\n")
    conditions = site.last("forked").conditions
    assert conditions == site.last("fresh").conditions
    assert all(name in repr(conditions) for name in ("PYTORCH_JIT", "TILE", "table.txt"))


def test_it_flushes_a_file_that_a_library_holds_and_leaves_no_process(site):
    code = """
import json
log = open("log.txt", "w")
log.write("kept")
json.JSONEncoder.default = lambda _, value: str(value)
if not (child := os.fork()):
    os.setsid()
    if daemon := os.fork():
        Path("daemon").write_text(str(daemon))
        os._exit(0)
    time.sleep(999)
os.waitpid(child, 0)
"""
    site.page("forked", IMPORTS + code, TORCH)
    later = """
daemon = Path(os.environ["SITE_BUILDER_NEEDS"]).glob("*/*/daemon")
print(Path("/proc", next(daemon).read_text()).exists())
"""
    site.page("later", IMPORTS + later, TORCH, needs=["forked.py"])
    site.build("--no-match")
    written = [site.file("forked", f"artifacts/{name}") for name in ("is_fork", "log.txt")]
    assert written == ["True", "kept"]
    assert site.file("later") == "False\n"
    assert not is_alive(int(site.file("forked", "artifacts/daemon")))


def test_what_one_run_read_or_changed_is_nothing_to_the_next(site):
    site.page("a", IMPORTS + "torch.mark = os.environ.get('ONLY_A'); print(torch.rand(2))", TORCH)
    site.page("b", IMPORTS + "assert not hasattr(torch, 'mark'); print(torch.rand(2))", TORCH)
    site.build("--no-match")
    assert site.file("a") != site.file("b")
    site.env["ONLY_A"] = "1"
    assert [state for state, _ in site.status().values()] == ["stale", "current"]


def test_a_file_that_torch_opens_as_it_is_imported_is_an_artifact(site):
    site.env |= {"TORCH_LOGS": "graph_code", "TORCH_LOGS_OUT": "compile.log"}
    site.page("logs", IMPORTS, TORCH)
    site.build("--no-match")
    assert "artifacts/compile.log" in site.last("logs").files


def test_a_server_is_replaced_once_a_file_that_its_imports_read_has_changed(site):
    tile = site.write("tile.txt", "8")
    entry = '[project.entry-points."torch.backends"]\nplug = "plug:load"\n'
    site.package("plug", "plug", f"TILE = open({str(tile)!r}).read()\nload = list", more=entry)
    header = '[tool.uv.sources]\nplug = { path = "../plug" }'
    code = f"{IMPORTS}import plug\nprint(plug.TILE)\nPath({str(tile)!r}).write_text('16')"
    for name in "ab":
        site.page(name, code, [*TORCH, "plug"], header=header)
    site.build("--no-match")
    assert (site.file("a"), site.file("b")) == ("8\n", "16\n")
    assert site.file("b", "artifacts/is_fork") == "True"
