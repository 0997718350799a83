"""Measures how often a rerun agrees with the site's intervals, over the whole catalogue.

    python benchmarks/reruns.py                          # about eleven minutes
    python benchmarks/reruns.py --keep DIR --seconds 60  # in pieces

Each trial builds every cell into a store of its own. Two speedups agree if they differ by no more
than their 95% intervals allow together. `compare` then judges each build against the one before.
"""

import itertools
import json
import math
from pathlib import Path

from _trials import Trial, report, run_trials, site_builder, tables

ROOT = Path(__file__).resolve().parents[1]


def trial(folder: Path, number: int) -> Trial:
    results, output = folder / f"results-{number}", folder / "output"
    done = site_builder(ROOT, "build", "--results", str(results), "--output", str(output))
    done.check_returncode()
    speedups = {
        f"{entry.cell} {entry.impl} {result.workload}": [math.log(s.value), s.half_width]
        for table in tables(ROOT / "cells", results, output)
        for entry in table.entries
        for result in entry.measurements.values()
        if (s := result.speedup)
    }
    if number == 1:
        return {"speedups": speedups}
    base = str(folder / f"results-{number - 1}")
    judged = json.loads(
        site_builder(ROOT, "compare", base, "--results", str(results), "--json").stdout
    )
    return {"speedups": speedups, "alarms": judged["counts"].get("regression", 0)}


def main() -> None:
    trials = run_trials(__doc__, 3, trial)
    agreed = [
        abs(first[row][0] - second[row][0]) <= math.hypot(first[row][1], second[row][1])
        for first, second in itertools.combinations((each["speedups"] for each in trials), 2)
        for row in first
    ]
    share = f"{sum(agreed)} of {len(agreed)} pairs ({sum(agreed) / len(agreed):.1%})"
    report(
        [
            ("Two speedups agreed", share, sum(agreed) >= 0.95 * len(agreed)),
            ("False regressions in each build", str([t["alarms"] for t in trials[1:]]), None),
        ]
    )


if __name__ == "__main__":
    main()
