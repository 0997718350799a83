"""How near a plain copy comes to the measured bandwidth, in the share of peak that its page shows.

Each trial measures the ceilings afresh, and builds one cell with a sweep of working sets from
128 KiB to 256 MiB. The target is 80 to 110%.
"""

import json
import os
import shutil
import statistics
from pathlib import Path

from _trials import Trial, build, report, run_trials, share

CELL = """# /// script
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
# ///
import os
import torch
from kernels_benchmark_tools import Operation, run_benchmark, sweep

os.environ["XDG_CACHE_HOME"] = os.environ["CEILINGS_CACHE"]
copy = Operation(
    "copy",
    sweep(elements=[2**14, 100_000, 2**19, 1_500_000, 2**23, 2**25]),
    lambda wl, dtype, device: torch.randn(wl["elements"], dtype=dtype, device=device),
    torch.clone,
    bytes=lambda wl, dtype: 2 * wl["elements"] * dtype.itemsize,
)
run_benchmark(copy, "clone", impl_func=torch.clone)
"""


def trial(folder: Path, _number: int) -> Trial:
    project = folder / "project"
    shutil.rmtree(project, ignore_errors=True)
    (project / "cells").mkdir(parents=True)
    (project / "cells/plain.py").write_text(CELL)
    os.environ["CEILINGS_CACHE"] = str(project / "cache")
    build(project)
    (table,) = json.loads((project / "output/_ops/copy.json").read_text())["tables"]
    return {row["name"]: row["share_of_peak"] for row in table["entries"][0]["workloads"]}


def main() -> None:
    trials = run_trials(__doc__, 5, trial)
    rows: list[tuple[str, str, bool | None]] = []
    for name in trials[0]:
        shares = sorted(each[name] for each in trials)
        middle = statistics.median(shares)
        figures = f"{middle:.0%} ({shares[0]:.0%} to {shares[-1]:.0%})"
        rows.append((name, figures, 0.8 <= middle <= 1.1))
    within = [0.8 <= value <= 1.1 for each in trials for value in each.values()]
    rows.append(share("Within 80 to 110%", sum(within), len(within), lambda part: part == 1))
    report(rows)


if __name__ == "__main__":
    main()
