"""Cells for real matches. Their kernels take simulated time, which is exact on a busy machine."""

import json
import subprocess
import textwrap

from tests.support import TORCH, row, writes_records

UNDISTURBED = """
from kernels_benchmark_tools.devices.contention import Contention
from kernels_benchmark_tools.devices.host import Load

Contention.share_lost_since = lambda *_: 0.0
Load.warnings_since = lambda *_: []
"""
"""The other tests keep the cores busy, and the referee would wait for them to end."""

SIMULATED_CLOCK = """
from kernels_benchmark_tools import clock
from kernels_benchmark_tools.devices.ceilings import ceilings

def simulate_clock(now=0):
    def advance(ms):
        nonlocal now
        now += round(ms * 1e6)
        return now
    clock.advance = advance
    stand_ins = {
        id(clock.perf_counter_ns): lambda: advance(0.05),
        id(clock.perf_counter): lambda: advance(0.05) / 1e9,
        # Measured by this clock, they would spoil the user's cache.
        id(ceilings): lambda *_, **__: None,
    }
    for name, module in list(sys.modules.items()):
        if name.startswith("kernels_benchmark_tools"):
            found = vars(module)
            found |= {key: stand_ins.get(id(each), each) for key, each in found.items()}

simulate_clock()
"""
_IMPORTS = """
import os, sys, time, torch
from pathlib import Path
from kernels_benchmark_tools import Operation, run_benchmark
"""
_KERNELS = """
torch.set_num_threads(1)
IN_MATCH = "KERNELS_BENCHMARK_REFEREE" in os.environ

def baseline(x):
    clock.advance(4)
    return x * 2

DOUBLE = Operation(
    "double",
    [{"name": "small", "n": 64}, {"name": "large", "n": 256}],
    lambda wl, dtype, device: (torch.randn(wl["n"], dtype=dtype, device=device),),
    lambda x: x * 2,
    baseline=baseline,
)

def sleeps(ms, fault=lambda x, calls: None):
    calls = [0]
    def kernel(x):
        calls[0] += 1
        clock.advance(ms)
        answer = fault(x, calls[0]) if IN_MATCH else None
        return x + x if answer is None else answer
    return kernel

def benchmark(name, kernel, workloads=("small",), **options):
    run_benchmark(DOUBLE, name, impl_func=kernel, workloads=workloads, reps=6, warmup=1, **options)
"""
HARNESS = _IMPORTS + UNDISTURBED + SIMULATED_CLOCK + _KERNELS


def harness_cell(site, name, code, **settings):
    site.page(name, HARNESS + textwrap.dedent(code), TORCH, **settings)


def typed_cell(site, name, p50, before=""):
    """One that writes its own record, as a program in any language could."""
    record = row(name, p50=p50) | {"op": "sum", "corr": {"ok": True}}
    site.page(name, f"{textwrap.dedent(before)}\n{writes_records(record)}")


def matches(site):
    found, problems = site.store.load_matches()
    assert problems == []
    return found


def table(site, op):
    (found,) = json.loads((site.output / f"_ops/{op}.json").read_text())["tables"]
    return found


def places(site, op):
    found = table(site, op)
    ranks = {entry["impl"]: entry["rank"] for entry in found["entries"]}
    if found["baseline"]:
        ranks["baseline"] = found["baseline"]["rank"]
    return {name: rank and rank["place"] for name, rank in ranks.items()}


def gate(site, *arguments, status):
    """What `compare` prints on standard output alone."""
    done = site.call("compare", "--json", *arguments, stderr=subprocess.PIPE)
    found = json.loads(done.stdout)
    assert done.returncode == status, found
    return found
