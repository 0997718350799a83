"""What a long history costs, beside the first release.

    python benchmarks/history.py --keep /some/folder

There are 30 pages of six operations, each with 300 nights of runs and matches; and the same with 30
nights. One night is real, and the others are copies of it. Each time is the median of `--repeats`
fresh processes, after one that is not counted. An edit's leaves out the cell's own time, and plays
no match. Memory is the builder's peak resident size. It needs 8 GB of disk, and half an hour.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from _nights import OPERATIONS, write_cells, write_history

from site_builder.store import Store

RELEASE = "a5ebc96"
CHECKOUT = Path(__file__).resolve().parents[1]
CASES = {
    "An idle build": ["build"],
    "compare": ["compare"],
    "export": ["export", "--format", "jsonl"],
    "A build after one edit": ["build"],
}
_BUILDER = """
import atexit, resource, sys
from site_builder.cli import main
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=sys.stderr))
main()
"""


class Side(NamedTuple):
    name: str
    code: Path
    project: Path
    nights: int


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run(side: Side, *arguments: str) -> Cost:
    env = os.environ | {"PYTHONPATH": str(side.code), "CI": "true"}
    env["SITE_BUILDER_CACHE_DIR"] = f"{side.project}-cache"
    # An installed program has its bytecode.
    env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(side.project.parent / "pyc")}
    command, started = [sys.executable, "-c", _BUILDER, *arguments], time.perf_counter()
    done = subprocess.run(
        command, cwd=side.project, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(f"{side.name}: {arguments} failed.\n{done.stderr.decode()}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(seconds, int(done.stderr.split()[-1]) * unit / 1e6)


def measure(side: Side, case: str) -> Cost:
    runs = side.project / "results/runs"
    before, edits, arguments = set(runs.iterdir()), "edit" in case, CASES[case]
    if edits:
        with (side.project / "cells" / OPERATIONS[1] / "builtin.py").open("a") as cell:
            cell.write("pass\n")
        arguments = arguments if side.name == RELEASE else [*arguments, "--no-match"]
    cost = run(side, *arguments)
    made = [json.loads((new / "run.json").read_bytes()) for new in set(runs.iterdir()) - before]
    if len(made) != edits:
        sys.exit(f"{side.name}: {case} made {len(made)} runs.")
    return Cost(cost.seconds - sum(each["duration"] for each in made), cost.megabytes)


def prepare(folder: Path, names: list[str]) -> list[Side]:
    """What an earlier call has prepared in the folder is used as it is."""
    night = Side("one night", CHECKOUT, folder / "night", 1)
    if not night.project.exists():
        write_cells(night.project, OPERATIONS[:1])
        run(night, "build")
        if Store(night.project / "results").load_matches()[0][-1].disturbed:
            sys.exit(f"Other work disturbed the match. Delete {night.project}, and run again.")
    sides = [
        Side(RELEASE, folder / "release", folder / "released", 300),
        Side("9,000 runs", CHECKOUT, folder / "long", 300),
        Side("900 runs", CHECKOUT, folder / "short", 30),
    ]
    sides = [side for side in sides if not names or side.project.name in names]
    for side in sides:
        if not side.code.exists():
            side.code.mkdir()
            archive = subprocess.check_output(["git", "archive", RELEASE], cwd=CHECKOUT)
            subprocess.run(["tar", "x"], input=archive, cwd=side.code, check=True)
        if not side.project.exists():
            write_history(Store(night.project / "results"), side.project, side.nights)
        run(side, "build")
    return sides


def size_of(folder: Path) -> str:
    sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
    return f"{sum(sizes) / 1e9:.2f} GB, {len(sizes):,} files"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work here, and resume from it")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--prepare", nargs="+", default=[], help="only make these: released, long, short"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sides = prepare((options.keep or Path(scratch)).resolve(), options.prepare)
        if options.prepare:
            return
        print(f"{'':24}{''.join(f'{side.name:>26}' for side in sides)}   9,000 against 900")
        sizes = [size_of(side.project / "output") for side in sides]
        print(f"{'output/':24}{''.join(f'{size:>26}' for size in sizes)}")
        for case in CASES:
            turns = [[measure(side, case) for side in sides] for _ in range(options.repeats + 1)]
            costs = [
                Cost(statistics.median(c.seconds for c in own), max(c.megabytes for c in own))
                for own in zip(*turns[1:], strict=True)
            ]
            cells = "".join(f"{cost.seconds:15.2f} s{cost.megabytes:6.0f} MB" for cost in costs)
            print(f"{case:24}{cells}{costs[1].seconds / costs[2].seconds:10.1f}×", flush=True)


if __name__ == "__main__":
    main()
