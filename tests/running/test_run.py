"""`site-builder run` and `--workload`, with the real `kernels` library."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.matches.cells import HARNESS
from tests.running.hub import COMMIT, hub, kernel_files
from tests.support import TORCH, script

pytestmark = pytest.mark.torch
BOTH = "benchmark('mine', sleeps(1), workloads=None)"


def run_json(site, *arguments, status=0):
    done = site.call("run", *arguments, "--json", stderr=subprocess.PIPE)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def rows(found):
    ((entry,),) = (table["entries"] for table in found["tables"])
    return {row["name"]: row["status"] for row in entry["workloads"]}, entry


def test_a_script_is_checked_and_played_where_there_is_no_project(site, tmp_path):
    site.write("sizes.py", "MS = 1")
    code = "from sizes import MS\nbenchmark('mine', sleeps(MS), workloads=None)"
    site.write("bench.py", script(HARNESS + code, TORCH, doc="My kernel"))
    site.write("other.py", script("raise SystemExit('not asked for')"))
    before = sorted(site.root.rglob("*"))
    said = site.run("run", "bench.py", "--output", tmp_path / "pages")
    table = [line.split() for line in said.splitlines() if line.startswith(("  small", "  large"))]
    assert [row[0] for row in table] == ["small", "large"]
    assert all("passed" in " ".join(row) for row in table)
    assert "played  match of double" in said
    assert sorted(site.root.rglob("*")) == before
    assert "My kernel" in (tmp_path / "pages/bench.html").read_text()
    assert not (tmp_path / "pages/other.html").exists()


def test_a_script_without_a_header_runs_in_the_python_on_path_on_the_named_workloads(site):
    site.env["PATH"] = f"{Path(sys.executable).parent}:{site.env['PATH']}"
    site.write("bench.py", HARNESS + BOTH)
    statuses, entry = rows(run_json(site, "bench.py", "--workload", "large"))
    assert statuses == {"large": "passed"}
    assert entry["workloads"][0]["match"]
    said = site.run("run", "bench.py", "--workload", "larg", status=2)
    assert "--workload larg: No benchmark has it. The workloads of double are small, large." in said


def test_diff_times_only_the_named_workloads(site):
    site.git("init")
    site.page("page", HARNESS + BOTH, TORCH)
    site.git("add", ".")
    site.git("commit", "-m", "First")
    site.page("page", HARNESS + BOTH.replace("sleeps(1)", "lambda x: x * 3"), TORCH)
    done = site.call("diff", "HEAD", "--workload", "large", "--json", stderr=subprocess.PIPE)
    assert done.returncode == 1, done.stderr
    assert "large" in done.stdout
    assert "small" not in done.stdout


def test_a_kernels_folder_is_checked_and_its_build_is_not_published(site, tmp_path):
    for name, text in kernel_files(factor=3).items():
        site.write(f"doubler/{name}", text)
    found = run_json(site, "doubler", "-o", tmp_path / "pages", status=1)
    statuses, entry = rows(found)
    assert statuses == {"small": "wrong", "large": "wrong"}
    assert entry["tags"]["commit"] == "f12afc9"
    published = b"".join(p.read_bytes() for p in (tmp_path / "pages").rglob("*") if p.is_file())
    assert b"def verify_small" in published
    assert b"torch.mul(x, 3" not in published
    assert str(site.root).encode() not in published


def test_a_hub_kernel_is_run_at_its_versions_commit_if_its_publisher_is_trusted(site, tmp_path):
    with hub(kernel_files()) as address:
        site.env |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hf")}
        site.env |= {"HF_HUB_CACHE": str(tmp_path / "hf/hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        statuses, entry = rows(run_json(site, "trusted/doubler@v1", "--workload", "small"))
        assert (statuses, entry["tags"]["commit"]) == ({"small": "passed"}, COMMIT)
        assert "not from a trusted publisher" in site.run("run", "stranger/doubler@v1", status=1)


@pytest.mark.parametrize(
    ("target", "remedy"),
    [
        ("missing.py", "There is no such file or folder. Check the path."),
        ("org/kernel", "add its version, as in org/kernel@v1"),
        ("org/kernel@2", "as in org/kernel@v2"),
        ("notes.txt", "Name a .py file"),
        (".", "It has no benchmarks/benchmark*.py"),
        ("unbuilt", "Build the kernel first."),
    ],
)
def test_an_unusable_target_gets_a_remedy(site, target, remedy):
    site.write("notes.txt", "")
    site.write("unbuilt/benchmarks/benchmark.py", "")
    said = site.run("run", target, status=2)
    assert f"{target}: " in said
    assert remedy in said


def test_a_script_that_times_nothing_or_fails_exits_1_and_no_site_is_replaced(site):
    site.page("page")
    assert "Nothing was timed" in site.run("run", "cells/page.py", status=1)
    assert "would replace the site" in site.run("run", "cells/page.py", "-o", "output", status=2)
    site.page("page", "1 / 0")
    assert "ZeroDivisionError" in site.run("run", "cells/page.py", status=1)
    assert not (site.root / "results").exists()
