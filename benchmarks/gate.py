"""Measures `site-builder compare`: its false alarms, and how often it catches a 15% slowdown.

    python benchmarks/gate.py                          # about five minutes
    python benchmarks/gate.py --keep DIR --seconds 40  # in pieces

Each trial builds a SwiGLU cell twice, in fresh processes: once unchanged and once slowed. Both
builds are compared with the unchanged build of the trial before.
"""

import json
import statistics
import sys
from pathlib import Path

from _trials import SLOWDOWN, Trial, build, report, run_trials, site_builder, write_cell

# Two sizes whose speedups are steady, and the two that stray furthest between processes.
WORKLOADS = ["T128_D768", "T128_D2048", "T256_D2048", "T512_D1024"]


def compared(project: Path, results: str, base: str) -> Trial:
    build(project, results)
    done = site_builder(project, "compare", base, "--results", results, "--json", "--strict")
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"The comparison failed.\n{done.stdout}{done.stderr}")
    rows = [row for row in json.loads(done.stdout)["rows"] if row["scope"] == "workload"]
    return {
        "alarm": done.returncode == 1,
        "regressions": sum(row["verdict"] == "regression" for row in rows),
        "changes": [row["change"] for row in rows],
    }


def trial(project: Path, number: int) -> Trial:
    base = f"unchanged-{number - 1}"
    write_cell(project, "swiglu", 0.0, WORKLOADS)
    if number == 1:
        build(project, base)
    unchanged = compared(project, f"unchanged-{number}", base)
    write_cell(project, "swiglu", SLOWDOWN, WORKLOADS)
    return {"unchanged": unchanged, "slowed": compared(project, f"slowed-{number}", base)}


def main() -> None:
    trials = run_trials(__doc__, 20, trial)
    count = len(trials)
    false, caught = (
        sum(each[kind]["alarm"] for each in trials) for kind in ("unchanged", "slowed")
    )
    rows = [change for each in trials for change in each["slowed"]["changes"]]
    flagged = sum(each["slowed"]["regressions"] for each in trials)
    noise = statistics.median(change["noise"] for change in rows) - 1
    size = statistics.median(change["ratio"] for change in rows) - 1
    report(
        [
            ("Unchanged code raised an alarm", f"{false} of {count} builds", false <= count / 20),
            ("The slowdown was caught", f"{caught} of {count} builds", caught >= count * 0.9),
            ("Slowed workloads that were flagged on their own", f"{flagged} of {len(rows)}", None),
            ("Median slowdown measured", f"{size:.1%}", None),
            ("Median noise allowed", f"{noise:.1%}", None),
        ]
    )


if __name__ == "__main__":
    main()
