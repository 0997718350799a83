"""The builder as users get it, with real torch, outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from site_builder.execute.installed import borrow_bytecode
from site_builder.store.records import read_run_records
from site_builder.support.uv import uv_program
from tests.manual.reading import README, fences
from tests.support import REPOSITORY, Sandbox, script

pytestmark = pytest.mark.torch

CODE = """
import torch.nn.functional as F
from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

def swiglu(x):
    gate, value = x.chunk(2, -1)
    return F.silu(gate) * value

run_benchmark(KernelTypeEnum.ACTIVATION, "mine", impl_func=swiglu, reps=5, workloads=["T128_D768"])
"""
HEADER = '[tool.uv.sources]\nkernels-benchmark-tools = { path = "../../../tools", editable = true }'


def uv(*arguments, cwd=None):
    done = subprocess.run(
        [uv_program(), *map(str, arguments)], cwd=cwd, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def spare_compiling(venv):
    """Compiling torch and SciPy to bytecode would take most of these tests' time."""
    borrow_bytecode(next(venv.glob("lib/*/site-packages")), [Path(sysconfig.get_path("purelib"))])


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    for name in ("site_builder", "templates", "tools"):
        shutil.copytree(
            REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_builder_supplies_templates_and_harness(site, checkout, tmp_path, source):
    if source == "wheel":
        uv("build", "--python", sys.executable, "-o", tmp_path / "dist", checkout)
        (target,) = (tmp_path / "dist").glob("*.whl")
    else:
        for command in (["init"], ["add", "-A"], ["commit", "-m", "x"]):
            site.git(*command, cwd=checkout)
        target = f"git+file://{checkout}"
    uv("venv", "--no-project", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", tmp_path / "venv/bin/python", target)
    spare_compiling(tmp_path / "venv")
    shutil.rmtree(checkout)
    site.command = [tmp_path / "venv/bin/site-builder"]
    site.write("cells/a.py", script(CODE, ["torch==2.8.0", "kernels-benchmark-tools"], HEADER))
    assert site.build("--no-match", "--override", "torch==2.13.0") == ["a"]
    records = read_run_records(site.store, site.last("a"))
    assert [record.status for record in records] == ["passed"]
    assert "torch==2.13.0" in site.html("a")
    assert "PROFILE TRACE: mine | " in site.file("a")

    (harness,) = (tmp_path / "venv").glob("lib/*/site-packages/kernels_benchmark_tools/version.py")
    text = harness.read_text()
    harness.unlink()  # It is a hard link into uv's cache.
    harness.write_text(f"{text}\n# A newer builder.\n")
    assert site.status("--override", "torch==2.13.0")["a"][0] == "current"
    harness.write_text("PROTOCOL_VERSION = 999\n")
    assert site.status("--override", "torch==2.13.0")["a"][1] == "the harness's protocol changed"


def test_pip_install_and_the_readmes_three_lines_give_an_answer(checkout, tmp_path):
    python = tmp_path / "venv/bin/python"
    uv("venv", "--no-project", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", python, checkout, "torch==2.13.0")
    spare_compiling(tmp_path / "venv")
    (lines,) = (f.content for _, f in fences(README) if "import evaluate" in f.content)
    said = subprocess.check_output([python, "-c", lines], cwd=tmp_path, text=True)
    assert "speedup" in said and "one process" in said


def test_a_shipped_cell_runs_under_plain_uv_run(checkout):
    cell = checkout / "cells/activation/torch_eager.py"
    cell.parent.mkdir(parents=True)
    shutil.copy(REPOSITORY / "cells/activation/torch_eager.py", cell)
    uv("sync", "--python", sys.executable, "--script", cell)
    spare_compiling(Path(uv("python", "find", "--script", cell).strip()).parents[1])
    said = uv("run", "--python", sys.executable, "cells/activation/torch_eager.py", cwd=checkout)
    assert "95% interval" in said
    assert len((checkout / "activation.jsonl").read_text().splitlines()) == 9


def test_a_reader_with_no_checkout_reruns_a_torch_benchmark(site, tmp_path):
    site.page("a", CODE, ["torch==2.13.0", "kernels-benchmark-tools"])
    site.build("--no-match")
    reader = Sandbox(tmp_path / "reader", tmp_path / "reader-cache")
    said = reader.call("reproduce", site.output / "a.html", "--yes").stdout
    # Whether the times agree depends on the machine's load, so the verdict is not asserted.
    assert "T128_D768" in said.partition("passed")[2]
    assert reader.last("a").packages == site.last("a").packages
    assert reader.last("a").job.source_digest == site.last("a").job.source_digest
