"""How long builds take, beside a peer's, and how that grows with the number of pages.

    python benchmarks/builds.py pages --peer "uvnote build cells -o output"
    python benchmarks/builds.py scale
    python benchmarks/builds.py torch
    python benchmarks/builds.py idle --against REVISION

Every figure is the median of `--repeats` fresh processes. Each page has one standard-library cell
that prints 30 KB. The peer's command runs in a folder that holds the same pages under `cells/`.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

OURS = [sys.executable, "-m", "site_builder", "build"]
CASES = ("Cold", "Nothing changed", "One cell edited")
LINE = "workload {:04} of page {:04} took 0.123 ms on device zero, ok"
LINES = 500
HEADER = "# /// script\n# dependencies = {}\n# ///\n"
NATIVE = """from kernels_benchmark_tools import load_native
load_native("answer", "answer.cpp")
"""
MODULE = """#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "answer"};
PyMODINIT_FUNC PyInit_answer() { return PyModule_Create(&definition); }
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(command: Sequence[str | Path], folder: Path) -> Cost:
    env = {**os.environ, "SITE_BUILDER_CACHE_DIR": str(folder / ".cache"), "CI": "true"}
    # An installed program has its bytecode, so neither side is made to compile itself each time.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{shlex.join(map(str, command))} exited with status {process.returncode}.")
    return Cost(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def page_code(number: int) -> str:
    return f"for row in range({LINES}):\n    print({LINE!r}.format(row, {number}))\n"


def write_page(folder: Path, number: int, edit: str = "") -> None:
    path = folder / f"cells/group{number // 20:03}/page{number:04}.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"# Page {number}\n\n```python id=cell{number}\n{page_code(number)}{edit}```\n")


def one_round(command: Sequence[str], pages: int) -> tuple[list[Cost], int]:
    """The cost of each case, and the bytes on a page beyond its code and output."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(pages):
            write_page(folder, number)
        costs = [measure(command, folder), measure(command, folder)]
        write_page(folder, 1, "print('edited'.upper())\n")
        costs.append(measure(command, folder))
        if "EDITED" not in next(folder.glob("output/**/page0001.html")).read_text():
            sys.exit(f"{shlex.join(command)} did not show the edited cell's output.")
        page = next(folder.glob("output/**/page0000.html")).stat().st_size
        return costs, page - len(page_code(0)) - LINES * (len(LINE.format(0, 0)) + 1)


def medians(rounds: list[list[Cost]]) -> list[Cost]:
    return [
        Cost(statistics.median(c.seconds for c in costs), max(c.megabytes for c in costs))
        for costs in zip(*rounds, strict=True)
    ]


def side_by_side(sides: dict[str, tuple[Sequence[str], int]], repeats: int) -> None:
    rounds = [[one_round(*side) for side in sides.values()] for _ in range(repeats)]
    columns = [medians([turn[n][0] for turn in rounds]) for n in range(len(sides))]
    print(f"{'':18}{''.join(f'{name:>24}' for name in sides)}{'ratio':>9}")
    for case, *costs in zip(CASES, *columns, strict=True):
        cells = "".join(f"{cost.seconds:14.3f} s{cost.megabytes:5.0f} MB" for cost in costs)
        print(f"{case:18}{cells}{costs[-1].seconds / costs[0].seconds:8.1f}×")
    print(f"{'Beyond content':18}{''.join(f'{extra / 1000:21.1f} KB' for _, extra in rounds[0])}")


def torch_round() -> tuple[float, float]:
    """Six cells from an empty environment cache, and six imports in the environment they made."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "cells").mkdir()
        for number in range(6):
            code = HEADER.format('["torch==2.13.0"]') + f"import torch  # {number}\n"
            (folder / f"cells/cell{number}.py").write_text(code)
        built = measure(OURS, folder).seconds
        python = next(folder.glob(".cache/environments/*/*/venv/bin/python"))
        bare = sum(
            measure([python, "-Wignore", "-c", "import torch"], folder).seconds for _ in range(6)
        )
        return built, bare


def torch(options: argparse.Namespace) -> None:
    built, bare = map(
        statistics.median, zip(*(torch_round() for _ in range(options.repeats)), strict=True)
    )
    print(f"Six cells, cold: {built:.2f} s. Six bare imports: {bare:.2f} s. {built / bare:.2f}×")


def idle(options: argparse.Namespace) -> None:
    """Builds with nothing to do, in turns with an earlier revision's. Each has its own store."""
    repository = Path(__file__).parents[1]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tree = subprocess.check_output(["git", "archive", options.against], cwd=repository)
        (scratch / "source").mkdir()
        subprocess.run(["tar", "-x"], input=tree, cwd=scratch / "source", check=True)
        for kind in ("plain", "torch"):
            sides = {}
            for number, source in enumerate((scratch / "source", repository)):
                folder = scratch / f"{kind}{number}"
                write_idle_site(folder, kind, options.pages)
                sides[folder] = ["env", f"PYTHONPATH={source}:{source}/tools", *OURS]
            turns = [
                [measure(command, folder) for folder, command in sides.items()]
                for _ in range(2 + 10 * options.repeats)
            ]
            before, after = (cost.seconds for cost in medians(turns[2:]))
            print(f"{kind}: {before:.3f} s, and now {after:.3f} s. {after / before:.3f}×")


def write_idle_site(folder: Path, kind: str, pages: int) -> None:
    """Cells that compile look at the most variables and files."""
    if kind == "plain":
        for number in range(pages):
            write_page(folder, number)
        return
    (folder / "cells").mkdir(parents=True)
    (folder / "cells/answer.cpp").write_text(MODULE)
    header = HEADER.format('["ninja", "numpy", "setuptools", "torch==2.13.0"]')
    for number, code in enumerate([NATIVE, *["import torch._inductor.config\n"] * (pages // 25)]):
        (folder / f"cells/cell{number}.py").write_text(f"{header}{code}print({number})\n")


def pages(options: argparse.Namespace) -> None:
    sides = {"site-builder": (OURS, options.pages)}
    sides |= {"peer": (shlex.split(options.peer), options.pages)} if options.peer else {}
    side_by_side(dict(sides), options.repeats)


def scale(options: argparse.Namespace) -> None:
    counts = (options.pages, 10 * options.pages)
    side_by_side({f"{count} pages": (OURS, count) for count in counts}, options.repeats)


def main() -> None:
    parts: dict[str, Callable[[argparse.Namespace], None]] = {
        "pages": pages,
        "scale": scale,
        "torch": torch,
        "idle": idle,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--peer", help="a command that builds cells/ into output/")
    parser.add_argument("--against", default="HEAD", help="the revision that `idle` is set beside")
    parser.add_argument("--pages", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
