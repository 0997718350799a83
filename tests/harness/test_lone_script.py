"""`python cell.py`: what it prints, its exit status, and what a crash costs."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.harness.support import operation, softmax
from tests.matches.cells import SIMULATED_CLOCK, UNDISTURBED

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux says if a fork is safe")

IMPORTS = """
import os, resource, signal, sys, threading, time
import torch
from kernels_benchmark_tools import Operation, run_benchmark
"""
TWICE = """
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
torch.set_num_threads(1)
twice = Operation(
    "twice",
    [{"name": f"n{n}", "n": n} for n in (8, 16, 32)],
    lambda wl, dtype, device: torch.randn(wl["n"]),
    lambda x: 2 * x,
)

def run(name, kernel, **options):
    return run_benchmark(twice, name, impl_func=kernel, reps=6, warmup=1, device="cpu", **options)
"""
# In a namespace of their own, since the stand-ins would keep the script's globals alive at exit.
OPENING = f"{IMPORTS}exec({UNDISTURBED + SIMULATED_CLOCK!r}, dict(sys=sys)){TWICE}"


def start(folder, code):
    (folder / "cell.py").write_text(OPENING + code)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "cell.py"], cwd=folder, text=True, **pipes)


def records(folder):
    return [json.loads(line) for line in (folder / "twice.jsonl").read_text().splitlines()]


def test_a_wrong_kernel_makes_it_exit_1_once_all_has_run(tmp_path):
    code = """
import atexit
atexit.register(print, "its own handler ran")
left_open = open("notes.txt", "w")
left_open.write("kept")
assert not run("wrong", lambda x: 3 * x).ok
assert run("right", lambda x, tile: x + x, configs=[{"tile": 4}]).config == {"tile": 4}
"""
    process = start(tmp_path, code)
    printed, errors = process.communicate()
    assert process.returncode == 1, errors
    assert [each["status"] for each in records(tmp_path)] == ["wrong"] * 3 + ["passed"] * 3
    assert "its own handler ran" in printed
    assert (tmp_path / "notes.txt").read_text() == "kept"
    table = printed[printed.rindex("kernel  workload") :]
    assert "speedup" in table and table.count("tile=4") == 4 and "one process" in table
    assert "PROFILE" not in printed and "p90" not in printed


def test_what_the_script_made_before_it_imported_the_harness_is_finalised_at_exit():
    code = """
class Log:
    def __del__(self):
        print("closed")

log = Log()
log.itself = log
from kernels_benchmark_tools import run_benchmark
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "closed\n"


def test_a_file_that_the_script_leaves_open_keeps_what_was_written(tmp_path):
    code = """
from kernels_benchmark_tools import run_benchmark
log = open("log.txt", "w")
log.write("kept")
def kernel(): ...
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert (tmp_path / "log.txt").read_text() == "kept"


@on_linux
def test_a_crash_costs_one_row_or_one_configuration(tmp_path):
    code = """
from kernels_benchmark_tools.devices.cpu import Cpu

# This forbids a fork from here on, as CUDA's and JAX's threads do.
threading.Thread(target=time.sleep, args=[600], daemon=True).start()

# There is no card here, so its lasting error is simulated.
faults = []

def synchronize(self):
    if faults:
        raise RuntimeError("CUDA error: device-side assert triggered")

Cpu.synchronize = synchronize

def tiled(x, tile):
    if tile == 48:
        signal.raise_signal(signal.SIGSEGV)
    return x + x

def fragile(x):
    if len(x) == 16:
        faults.append(x)
    return x + x

assert run("tiled", tiled, workloads=["n8"], configs=[{"tile": t} for t in (16, 48, 64)]).ok
result = run("fragile", fragile)
print("causes:", [row.cause for row in result.rows])
"""
    process = start(tmp_path, code)
    printed, errors = process.communicate()
    assert process.returncode == 1, errors
    tiled, *fragile = records(tmp_path)
    assert [trial["status"] for trial in tiled["configs"]] == ["passed", "error", "passed"]
    assert "SIGSEGV" in tiled["configs"][1]["err"]["msg"]
    assert "in tiled" in errors
    assert [each["status"] for each in fragile] == ["passed", "error", "passed"]
    assert "device-side assert" in fragile[1]["err"]["msg"]
    assert len({each["run"] for each in fragile}) == 1
    assert all((tmp_path / each["trace"]).exists() for each in (tiled, *fragile) if each["ok"])
    assert printed.count("kernel  workload") + printed.count("kernel   workload") == 2
    assert "causes: [None, 'crash', None]" in printed


@on_linux
def test_a_script_that_is_told_to_end_is_not_run_again(tmp_path):
    process = start(
        tmp_path, "run('slow', lambda x: print(os.getpid(), flush=True) or time.sleep(600))"
    )
    fork = psutil.Process(int(process.stdout.readline()))
    os.kill(process.pid, signal.SIGTERM)
    assert "runs again" not in process.communicate()[1]
    assert process.returncode == -signal.SIGTERM
    assert not fork.is_running()


@pytest.mark.parametrize("status", [None, 0, 77, "no more"])
def test_a_kernel_that_calls_exit_fails_at_that_workload(bench, status):
    def quits(x):
        return sys.exit(status) if len(x) == 2 else softmax(x)

    workloads = [{"name": f"r{rows}", "rows": rows, "cols": 8} for rows in (1, 2, 3)]
    found = bench(operation(workloads=workloads), quits, every=True)
    assert [each["status"] for each in found] == ["passed", "error", "passed"]
    assert "sys.exit(" in found[1]["err"]["msg"]
