"""Measures the timing engine beside a release's, and how well its intervals hold.

    python benchmarks/engine.py                        # about fifty minutes
    python benchmarks/engine.py --keep DIR diff memory # some parts

Both sides are clones: of this repository's HEAD, and of `--release`. The parts run in this order.

    site     `make site`, with packages downloaded, but no environment made and nothing compiled.
    diff     `diff HEAD` of a harmless edit to one page, twice on each side in alternation.
    memory   The peak memory of a match of twelve torch contenders, with shared pages counted once.
    agree    Builds of the unchanged catalogue, in pairs that are at least twenty minutes apart.

Two speedups agree if they differ by no more than their intervals' half-widths added in quadrature,
as 95% of them should. Each build after the first keeps the runs, and plays every match afresh.
"""

import argparse
import contextlib
import json
import math
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psutil
from _trials import CELLS, commit, report, write_cell

from site_builder.execute.machine.host import Host

PAIRS, APART_SECONDS = 2, 20 * 60
DIFFED = ("activation/cpp_fused", "layer_norm/torch_in_place")

Speedups = dict[str, tuple[float, float]]
"""By row: the logarithm, and the half-width of its interval."""


class Side:
    """A clone, with caches of its own."""

    def __init__(self, folder: Path, revision: str) -> None:
        self.clone, self.cache = folder / "clone", folder / "cache"
        caches = {
            "UV_CACHE_DIR": os.environ.get("UV_CACHE_DIR") or Path.home() / ".cache/uv",
            "XDG_CACHE_HOME": self.cache,
            "TORCHINDUCTOR_CACHE_DIR": self.cache / "inductor",
            # Inductor keeps its precompiled headers there.
            "TMPDIR": self.cache / "tmp",
        }
        self.env = os.environ | {name: str(path) for name, path in caches.items()}
        if not self.clone.exists():
            (self.cache / "tmp").mkdir(parents=True)
            self.run(folder, "git", "clone", "--quiet", CELLS.parent, self.clone)
            self.run(self.clone, "git", "checkout", "--quiet", revision)
            self.run(self.clone, "make", ".venv/.builder")
        self.builder = self.clone / ".venv/bin/site-builder"

    def run(self, folder: Path, *command: str | Path) -> float:
        """Its seconds."""
        start = time.monotonic()
        done = subprocess.run(command, cwd=folder, env=self.env, capture_output=True, text=True)
        (self.cache / "last.log").write_text(done.stdout + done.stderr)
        if done.returncode:
            raise SystemExit(f"{command} failed.\n{done.stdout}{done.stderr}")
        return time.monotonic() - start

    def project(self, name: str) -> Path:
        folder = self.clone.with_name(name)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder


def speedups(side: Side) -> tuple[float, Speedups]:
    """The time now, and those that the site shows."""
    found = {}
    for path in (side.clone / "output/_ops").glob("*.json"):
        for table in json.loads(path.read_text()).get("tables", ()):
            for entry in table["entries"]:
                for row in (row for row in entry["workloads"] if row["speedup"]):
                    low, high = row["speedup"]["ci95"]
                    name = (
                        f"{path.stem} {table['pass']} {entry['page']} {entry['impl']} {row['name']}"
                    )
                    found[name] = math.log(row["speedup"]["value"]), math.log(high / low) / 2
    return time.time(), found


def replayed(side: Side) -> tuple[float, Speedups]:
    shutil.rmtree(side.clone / "results/matches")
    side.run(side.clone, "make", "site")
    return speedups(side)


def diff_seconds(side: Side, page: str) -> float:
    """With no stored run or match. The edit leaves native code as it was compiled."""
    project = side.project("diffed")
    script = write_cell(project, page, "kernel", 0.0) / "cell.py"
    commit(project)
    script.write_text(f"{script.read_text()}EDITED = True\n")
    shutil.rmtree(side.cache / "site-builder/revisions", ignore_errors=True)
    return side.run(project, side.builder, "diff", "HEAD")


def diff_means(sides: Sequence[Side], page: str) -> list[float]:
    # The first of each makes the environment, and compiles.
    trials = [[diff_seconds(side, page) for side in sides] for _ in range(3)][1:]
    return list(map(statistics.fmean, zip(*trials, strict=True)))


def match_megabytes(side: Side) -> float:
    project = side.project("twelve")
    for number in range(12):
        write_cell(project, "activation/torch_in_place", f"copy{number}", 0.0)
    side.run(project, side.builder, "build", "--no-match")
    command, most = [side.builder, "build"], 0
    with psutil.Popen(command, cwd=project, env=side.env, stdout=subprocess.DEVNULL) as build:
        while build.poll() is None:
            with contextlib.suppress(psutil.Error):
                contenders = build.children(recursive=True)
                most = max(most, sum(each.memory_full_info().pss for each in contenders))
            time.sleep(0.5)
    assert build.returncode == 0 and list(project.glob("results/matches/*.json"))
    return most / 1e6


def ratio(name: str, ours: float, theirs: float, unit: str, most: float) -> tuple[str, str, bool]:
    figure = f"{ours:,.1f} {unit} against {theirs:,.1f} {unit}: {ours / theirs:.2f}"
    print(f"{name}: {figure}", flush=True)
    return name, figure, ours / theirs <= most


def agreement(early: list[Speedups], late: list[Speedups]) -> list[tuple[str, str, bool]]:
    agree = [
        abs(one[row][0] - other[row][0]) <= math.hypot(one[row][1], other[row][1])
        for one, other in zip(early, late, strict=True)
        for row in one.keys() & other.keys()
    ]
    widths = [math.expm1(width) for build in early + late for _, width in build.values()]
    median, ninetieth = statistics.median(widths), statistics.quantiles(widths, n=10)[-1]
    share = statistics.fmean(agree)
    return [
        ("Speedups that agree", f"{sum(agree)} of {len(agree)}: {share:.1%}", share >= 0.92),
        (f"Median half-width of {len(widths)}", f"{median:.2%}", median <= 0.02),
        ("Its 90th percentile", f"{ninetieth:.2%}", ninetieth <= 0.08),
    ]


def measure(folder: Path, release: str, parts: list[str]) -> None:
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=CELLS, text=True).strip()
    sides = ours, theirs = Side(folder / "head", head), Side(folder / "release", release)
    log = folder / "steps.json"
    steps = json.loads(log.read_text()) if log.exists() else {}

    def once(name: str, step: Callable[..., Any], *arguments: object) -> Any:
        if name not in steps:
            steps[name] = step(*arguments)
            log.write_text(json.dumps(steps))
        return steps[name]

    rows, early, late = [], [], []
    print(Host().machine.label, flush=True)
    if "site" in parts or "agree" in parts:
        seconds = once("site", ours.run, ours.clone, "make", "site")
    for pair in range(PAIRS if "agree" in parts else 0):
        early.append(once(f"early {pair}", replayed if pair else speedups, ours))
    if "site" in parts:
        released = once("released site", theirs.run, theirs.clone, "make", "site")
        rows.append(ratio("`make site`", seconds, released, "s", 0.5))
    for page in DIFFED if "diff" in parts else ():
        means = once(page, diff_means, sides, page)
        rows.append(ratio(f"`diff HEAD` of {page}", *means, "s", 1 / 3))
    if "memory" in parts:
        sizes = once("memory", lambda: list(map(match_megabytes, sides)))
        rows.append(ratio("Twelve contenders", *sizes, "MB", 0.5))
    for pair, (ended, _) in enumerate(early):
        time.sleep(max(0.0, ended + APART_SECONDS - time.time()))
        late.append(once(f"late {pair}", replayed, ours))
    if early:
        rows += agreement([found for _, found in early], [found for _, found in late])
    report(rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["site", "diff", "memory", "agree"])
    parser.add_argument("--release", default="273dcbf")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work here, and resume from it")
    options = parser.parse_args()
    if links := os.environ.get("PIP_FIND_LINKS"):
        os.environ.setdefault("UV_FIND_LINKS", ",".join(links.split()))
    with tempfile.TemporaryDirectory() as scratch:
        measure((options.keep or Path(scratch)).resolve(), options.release, options.parts)


if __name__ == "__main__":
    main()
