"""Times the check beside that of another revision's harness, on a cell of each built-in operation.

    python benchmarks/checking.py REV    # about five minutes

Each cell runs whole under both harnesses in turn, in two processes that have imported torch.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_TIMER = """
import contextlib, io, json, runpy, sys, time
from kernels_benchmark_tools.protocol import Benchmark

def timed(step):
    def call(self):
        global checking
        start = time.perf_counter()
        step(self)
        checking += time.perf_counter() - start
    return call

Benchmark.check = timed(Benchmark.check)
Benchmark.check_after_timing = timed(Benchmark.check_after_timing)
for line in sys.stdin:
    cell, checking, start = line.strip(), 0.0, time.perf_counter()
    sys.path.insert(0, cell.rpartition("/")[0])
    with contextlib.redirect_stdout(io.StringIO()):
        runpy.run_path(cell)
    print(json.dumps([checking, time.perf_counter() - start]), flush=True)
"""


def start(tools: Path, folder: Path) -> "subprocess.Popen[str]":
    folder.mkdir()
    return subprocess.Popen(
        [sys.executable, "-c", _TIMER],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(tools)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def seconds(process: "subprocess.Popen[str]", cell: Path) -> list[float]:
    """Of checking, and of the whole cell."""
    print(cell, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    cells = {path.parent: path for path in sorted(ROOT.glob("cells/*/torch_*.py"))}
    archive = subprocess.check_output(["git", "archive", sys.argv[1], "tools"], cwd=ROOT)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(top, filter="data")
        with start(top / "tools", top / "old") as old, start(ROOT / "tools", top / "new") as new:
            print(f"{'':20}{'checking':>14}{'whole cell':>14}")
            for cell in cells.values():
                rows.append([*seconds(old, cell), *seconds(new, cell)])
                print(
                    "{:20}{:7.2f}{:7.2f}{:7.2f}{:7.2f}".format(
                        cell.parent.name, *(rows[-1][n] for n in (0, 2, 1, 3))
                    ),
                    flush=True,
                )
    old_check, old_whole, new_check, new_whole = map(sum, zip(*rows, strict=True))
    print(f"Checking: {new_check / old_check:.2f}x. Whole cells: {new_whole / old_whole:.2f}x.")
    print(f"Its share of a cell: {old_check / old_whole:.0%}, now {new_check / new_whole:.0%}.")


if __name__ == "__main__":
    main()
