"""Measures ranks: two copies of one implementation should share one, and a slower copy should not.

    python benchmarks/ranks.py                          # about three minutes
    python benchmarks/ranks.py --keep DIR --seconds 30  # in pieces

Each trial builds three SwiGLU cells, in fresh processes. The third is 15% slower than the
others: without it, intervals of any great width would pass.
"""

import math
import statistics
from pathlib import Path

from _trials import SLOWDOWN, Trial, build, report, run_trials, tables, write_cell

CELLS = {"first": 0.0, "second": 0.0, "slower": SLOWDOWN}


def trial(folder: Path, number: int) -> Trial:
    for name, slowdown in CELLS.items():
        write_cell(folder, name, slowdown, workloads=None)
    build(folder, f"results-{number}")
    (table,) = tables(folder / "cells", folder / f"results-{number}", folder / "output")
    return {
        entry.impl: [
            {"rank": result.rank.place, "time": result.time.value, "speedup": result.speedup.value}
            for result in entry.measurements.values()
        ]
        for entry in table.entries
    }


def spread(trials: list[Trial], figure: str) -> str:
    """Each workload's standard deviation over all the processes of the two copies."""
    workloads = zip(*(each[name] for each in trials for name in ("first", "second")), strict=True)
    found = [statistics.stdev(math.log(row[figure]) for row in rows) for rows in workloads]
    return f"median {statistics.median(found):.1%}, worst {max(found):.1%}"


def main() -> None:
    trials = run_trials(__doc__, 5, trial)
    ranks = [
        [row["rank"] for row in rows]
        for each in trials
        for rows in zip(*(each[name] for name in CELLS), strict=True)
    ]
    count = len(ranks)
    shared = sum(first == second for first, second, _ in ranks)
    apart = sum(slower > max(first, second) for first, second, slower in ranks)
    report(
        [
            ("The copies shared a rank", f"{shared} of {count} workloads", shared >= count * 0.95),
            ("The slower copy ranked last", f"{apart} of {count} workloads", apart >= count * 0.75),
            ("Spread of a speedup between processes", spread(trials, "speedup"), None),
            ("Spread of a p50 between processes", spread(trials, "time"), None),
        ]
    )


if __name__ == "__main__":
    main()
