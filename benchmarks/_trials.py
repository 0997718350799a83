"""What the benchmarks of matches share: trials of real builds, and cells for them."""

import argparse
import contextlib
import json
import math
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from site_builder.analysis.rankings import Ranking
from site_builder.analysis.site import analyse
from site_builder.commands.build import ProjectState
from site_builder.settings import load_project
from site_builder.store import Store
from site_builder.store.records import read_run_records

CELLS = Path(__file__).resolve().parents[1] / "cells"
Trial = dict[str, Any]

# The wait is a share of each call's own time, so the slowdown is the same on every workload.
_SLOWED = """
from time import perf_counter


def run_slowed(impl_func, impl_name, **arguments):
    def kernel(*inputs):
        start = perf_counter()
        result = impl_func(*inputs)
        end = start + (perf_counter() - start) * {factor}
        while perf_counter() < end:
            pass
        return result

    run_benchmark(impl_name={name!r}, impl_func=kernel, **arguments)


run_slowed("""
_ROW = "      swiglu_row(gate, gate + width, out + row * width, width);\n"
_AGAIN = f"""{_ROW}      if (row % 20 == 10) {{
        asm volatile("" ::: "memory");
{_ROW}      }}
"""
_NEIGHBOUR = """
import random, time
while True:
    end = time.monotonic() + random.uniform(0.5, 3)
    while time.monotonic() < end:
        pass
    time.sleep(random.uniform(0.5, 3))
"""


def without_sources(code: str) -> str:
    """Elsewhere than in the catalogue, the builder supplies a cell's harness."""
    return re.sub(r"(?m)^#\n# \[tool.uv.sources\]\n#.*\n", "", code)


def write_cell(project: Path, page: str, name: str, slowdown: float) -> Path:
    """A copy of one of the catalogue's cells, in a folder of its own with its native sources."""
    source, folder = CELLS / f"{page}.py", project / "cells" / name
    code = without_sources(source.read_text())
    code = code.replace("\nrun_benchmark(", _SLOWED.format(name=name, factor=1 + slowdown))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cell.py").write_text(code)
    if "csrc/" in code:
        shutil.copytree(source.parent / "csrc", folder / "csrc", dirs_exist_ok=True)
        shutil.copytree(CELLS / "_csrc", project / "cells/_csrc", dirs_exist_ok=True)
    return folder


def add_work(source: str) -> str:
    """The C++ SwiGLU, computing every twentieth row twice."""
    assert _ROW in source
    return source.replace(_ROW, _AGAIN)


def commit(project: Path) -> None:
    """All of its files, in a new repository."""
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Before"]):
        subprocess.run(["git", *identity, *command], cwd=project, check=True)


def site_builder(project: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "site_builder", *arguments]
    return subprocess.run(command, cwd=project, capture_output=True, text=True)


def build(project: Path, *arguments: str) -> None:
    done = site_builder(project, "build", *arguments)
    if done.returncode:
        sys.exit(f"The build failed.\n{done.stdout}{done.stderr}")


def replay(project: Path) -> None:
    """A build that plays the project's matches afresh. A run lends a match nothing but its job."""
    shutil.rmtree(project / "results/matches", ignore_errors=True)
    build(project)


def rankings(project: Path) -> list[Ranking]:
    """Those that the site shows."""
    folders = (project / name for name in ("cells", "results", "output"))
    site, store = ProjectState(load_project(*folders)).site(), Store(project / "results")
    records = {run.id: read_run_records(store, run) for run in site.runs}
    return analyse(site, records, store.load_matches()[0]).rankings


def speedups(found: Sequence[Ranking]) -> dict[str, list[float]]:
    """Each row's, as a logarithm, with the half-width of its interval."""
    return {
        f"{ranking.cohort.op} {entry.label} {each.workload}": [
            math.log(each.speedup.value),
            each.speedup.half_width,
        ]
        for ranking in found
        for entry in ranking.entries
        for each in entry.measurements.values()
        if each.speedup and each.match and not each.disturbed
    }


def coverage(trials: Sequence[Trial]) -> tuple[int, int]:
    """How many intervals hold the long-run speedup, of how many. It is the other trials' mean."""
    held = []
    for trial in trials:
        for row, (value, half_width) in trial["speedups"].items():
            others = [
                t["speedups"][row][0] for t in trials if t is not trial and row in t["speedups"]
            ]
            if len(others) > 1:
                held.append(abs(value - statistics.fmean(others)) <= half_width)
    return sum(held), len(held)


def share(
    name: str, found: int, total: int, met: Callable[[float], bool]
) -> tuple[str, str, bool | None]:
    return name, f"{found} of {total}", met(found / total) if total else None


@contextlib.contextmanager
def neighbour() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", _NEIGHBOUR]) as process:
        try:
            yield
        finally:
            process.kill()


def run_trials(
    about: str, wanted: int, trial: Callable[[Path, int], Trial], arguments: list[str] | None = None
) -> list[Trial]:
    """All the trials that were asked for. If `--seconds` runs out first, exit with status 3."""
    parser = argparse.ArgumentParser(
        description=about, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--trials", type=int, default=wanted)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work here, and resume from it")
    parser.add_argument("--seconds", type=float, help="start no trial after this long")
    parser.add_argument("--neighbour", action="store_true", help="take a core on and off")
    options, start = parser.parse_args(arguments), time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        project = (options.keep or Path(scratch)).resolve()
        project.mkdir(parents=True, exist_ok=True)
        logs = [project / f"trial-{number}.json" for number in range(1, options.trials + 1)]
        for number, log in enumerate(logs, 1):
            if log.exists():
                continue
            if options.seconds and time.monotonic() - start > options.seconds:
                print(f"{number - 1} of {options.trials} trials are done. Run again to go on.")
                sys.exit(3)
            with neighbour() if options.neighbour else contextlib.nullcontext():
                log.write_text(json.dumps(trial(project, number)))
        return [json.loads(log.read_text()) for log in logs]


def report(rows: list[tuple[str, str, bool | None]]) -> None:
    """Print each figure with whether it met its target, and exit with 1 if any did not."""
    for name, figure, met in rows:
        print(f"{name}: {figure}{'' if met is None else ' (met)' if met else ' (MISSED)'}")
    sys.exit(any(met is False for _, _, met in rows))
