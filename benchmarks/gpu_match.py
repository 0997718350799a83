"""Plays a match on an accelerator, between two copies of SwiGLU and one that does its work twice.

    PYTHONPATH=.:tools python benchmarks/gpu_match.py [--device cuda:1]

It installs nothing: this Python needs torch and site-builder's own dependencies. The exit status is
0 if the copies share a rank above the third, and 1 if not. `--device cpu` rehearses it.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from _trials import build, rankings, report

from kernels_benchmark_tools.devices import resolve

CALLS = {"one_copy": 1, "other_copy": 1, "twice": 2}
_CELL = """# /// script
# dependencies = ["torch", "kernels-benchmark-tools"]
# ///
from kernels_benchmark_tools import run_benchmark
from kernels_benchmark_tools.operations.activation import baseline


def swiglu(x):
    for _ in range({calls} - 1):
        baseline(x)
    return baseline(x)


run_benchmark("activation", {name!r}, impl_func=swiglu, workloads=["T128_D768", "T512_D2048"])
"""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", help="by default, the best one present")
    requested = parser.parse_args().device
    device = requested or resolve().backend
    if device == "cpu" and not requested:
        sys.exit("Torch finds no accelerator. Put a Python whose torch sees one first on PATH.")
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    top = Path(__file__).resolve().parents[1]
    given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    folders = [top, top / "tools", *(Path(each).resolve() for each in given)]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, folders))
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        (project / "cells").mkdir()
        for name, calls in CALLS.items():
            (project / f"cells/{name}.py").write_text(_CELL.format(name=name, calls=calls))
        build(project, "--system-env", "--device", device)
        (ranking,) = rankings(project)
    places = {entry.impl: entry.rank.place for entry in ranking.entries if entry.rank}
    is_right = places.keys() == CALLS.keys() and (
        places["one_copy"] == places["other_copy"] < places["twice"]
    )
    report([(f"Ranks on {ranking.cohort.gpu or 'the CPU'}", str(places), is_right)])


if __name__ == "__main__":
    main()
