"""Measures matches over the whole catalogue: their intervals, their cost, and the gate's alarms.

    python benchmarks/catalogue.py                         # about two hours
    python benchmarks/catalogue.py --keep DIR --trials 1   # intervals and cost alone

The first trial builds a copy of the catalogue. Each later one makes a harmless edit to every cell,
builds again, and runs `compare`.
"""

import math
import shutil
import statistics
from pathlib import Path

from _trials import (
    CELLS,
    Trial,
    build,
    coverage,
    rankings,
    report,
    run_trials,
    share,
    site_builder,
    speedups,
)

from site_builder.store import Store


def trial(project: Path, number: int) -> Trial:
    if not (project / "cells").exists():
        for name in ("cells", "tools"):
            shutil.copytree(CELLS.parent / name, project / name)
    for script in project.glob("cells/*/[!_]*.py") if number > 1 else ():
        script.write_text(script.read_text() + f"EDIT = {number}\n")
    build(project)
    found = rankings(project)
    runs = {entry.run.id: entry.run.duration for ranking in found for entry in ranking.entries}
    shown = {ranking.match.id for ranking in found if ranking.match}
    matches = [match for match in Store(project / "results").load_matches()[0] if match.id in shown]
    return {
        "speedups": speedups(found),
        "cost": sum(match.duration for match in matches) / sum(runs.values()),
        "failed": number > 1 and site_builder(project, "compare", "--strict").returncode != 0,
    }


def main() -> None:
    trials = run_trials(__doc__, 11, trial)
    first, edits = trials[0], trials[1:]
    widths = [math.expm1(half_width) for _, half_width in first["speedups"].values()]
    median, ninetieth = statistics.median(widths), statistics.quantiles(widths, n=10)[-1]
    failed = sum(each["failed"] for each in edits)
    report(
        [
            (f"Median half-width of {len(widths)} speedups", f"{median:.1%}", median <= 0.02),
            ("90th percentile", f"{ninetieth:.1%}", ninetieth <= 0.06),
            ("Matches' time over the cells' own", f"{first['cost']:.2f}×", first["cost"] <= 1.5),
            share("Harmless edits that failed", failed, len(edits), lambda part: part <= 0.1),
            share("Intervals that held the speedup", *coverage(trials), lambda part: part >= 0.93),
        ]
    )


if __name__ == "__main__":
    main()
