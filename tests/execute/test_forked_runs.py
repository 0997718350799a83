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
Path("is_fork").write_text(str(b".forks" in Path("/proc/self/cmdline").read_bytes()))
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
import __main__, site_builder_plots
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
    site.page("a", IMPORTS + "torch.mark = os.environ.get('ONLY_A')", TORCH)
    site.page("b", IMPORTS + "print(hasattr(torch, 'mark'))", TORCH)
    site.build("--no-match")
    assert site.file("b") == "False\n"
    site.env["ONLY_A"] = "1"
    assert [state for state, _ in site.status().values()] == ["stale", "current"]
