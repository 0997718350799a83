"""What gate.py, ranks.py and reruns.py share: trials of real builds, and a SwiGLU cell for them."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from site_builder.analysis.rankings import Ranking
from site_builder.analysis.site import analyse
from site_builder.commands.build import current_site
from site_builder.settings import load_project
from site_builder.store import Store
from site_builder.store.records import read_run_records

BIN = Path(sys.executable).parent
SLOWDOWN = 0.15
Trial = dict[str, Any]

# It differs from the baseline, as a real implementation would. The wait is a share of each call's
# own time, so the slowdown is the same on every workload and however fast the machine is running.
_CELL = '''\
# /// script
# dependencies = ["torch", "kernels-benchmark-tools"]
# ///
"""SwiGLU"""
from time import perf_counter

import torch

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def swiglu(x):
    start = perf_counter()
    width = x.shape[-1] // 2
    result = torch.nn.functional.silu(x[..., :width]).mul_(x[..., width:])
    end = start + (perf_counter() - start) * {factor}
    while perf_counter() < end:
        pass
    return result


run_benchmark(KernelTypeEnum.ACTIVATION, "{name}", impl_func=swiglu, workloads={workloads})
'''


def write_cell(project: Path, name: str, slowdown: float, workloads: list[str] | None) -> None:
    code = _CELL.format(name=name, factor=1 + slowdown, workloads=workloads)
    (project / "cells").mkdir(exist_ok=True)
    (project / "cells" / f"{name}.py").write_text(code)


def site_builder(project: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    """The real command. Cells run in this Python, which needs torch."""
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    command = [str(BIN / "site-builder"), *arguments]
    return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)


def build(project: Path, results: str) -> None:
    done = site_builder(project, "build", "--system-env", "--results", results)
    if done.returncode:
        sys.exit(f"The build failed.\n{done.stdout}{done.stderr}")


def tables(cells: Path, results: Path, output: Path) -> list[Ranking]:
    """The rankings that the site shows."""
    site, store = current_site(load_project(cells, results, output)), Store(results)
    analysis = analyse(site, {run.id: read_run_records(store, run) for run in site.runs})
    return analysis.rankings


def run_trials(about: str, wanted: int, trial: Callable[[Path, int], Trial]) -> list[Trial]:
    """All the trials that were asked for. If `--seconds` runs out first, exit with status 3."""
    parser = argparse.ArgumentParser(
        description=about, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--trials", type=int, default=wanted)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work here, and resume from it")
    parser.add_argument("--seconds", type=float, help="start no trial after this long")
    options, start = parser.parse_args(), time.monotonic()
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
            log.write_text(json.dumps(trial(project, number)))
        return [json.loads(log.read_text()) for log in logs]


def report(rows: list[tuple[str, str, bool | None]]) -> None:
    """Print each figure with whether it met its target, and exit with 1 if any did not."""
    for name, figure, met in rows:
        print(f"{name}: {figure}{'' if met is None else ' (met)' if met else ' (MISSED)'}")
    sys.exit(any(met is False for _, _, met in rows))
