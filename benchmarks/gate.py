"""Measures the gate: how often it catches a 3% slowdown, and its false alarms.

    python benchmarks/gate.py                           # about five minutes
    python benchmarks/gate.py --keep DIR --seconds 300  # in pieces
    python benchmarks/gate.py --neighbour

The kernel is the catalogue's C++ SwiGLU, at over twice the baseline's speed, on all nine
workloads. One project slows it in an edit, and another makes a harmless edit. In each trial,
`diff HEAD` plays the match between the two versions afresh. It stops sooner than a build's match.
"""

import json
import shutil
import sys
from pathlib import Path

from _trials import Trial, commit, report, run_trials, share, site_builder, write_cell

from site_builder.settings import load_project
from site_builder.store.cached import revision_store

PAGE = "activation/cpp_fused"
EDITS = {"harmless": 0.0, "slowed": 0.03}


def judged(project: Path, slowdown: float) -> Trial:
    if not project.exists():
        write_cell(project, PAGE, "swiglu", 0.0)
        commit(project)
        script = write_cell(project, PAGE, "swiglu", slowdown) / "cell.py"
        script.write_text(script.read_text() + "EDITED = True\n")
    folders = (project / name for name in ("cells", "results", "output"))
    shutil.rmtree(revision_store(load_project(*folders)).root / "matches", ignore_errors=True)
    done = site_builder(project, "diff", "HEAD", "--json", "--strict")
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"The comparison failed.\n{done.stdout}{done.stderr}")
    (overall,) = (row for row in json.loads(done.stdout)["rows"] if row["scope"] != "workload")
    return {"failed": done.returncode == 1, "ratio": overall["change"]["ratio"]}


def trial(folder: Path, number: int) -> Trial:
    return {name: judged(folder / name, slowdown) for name, slowdown in EDITS.items()}


def main() -> None:
    trials = run_trials(__doc__, 20, trial)
    rows = []
    for name, met in (
        ("harmless", lambda part: part <= 0.05),
        ("slowed", lambda part: part >= 0.9),
    ):
        found = [each[name] for each in trials]
        rows.append(
            share(f"The {name} edit failed", sum(f["failed"] for f in found), len(found), met)
        )
        rows.append(("  its ratios", " ".join(f"{one['ratio']:.3f}" for one in found), None))
    report(rows)


if __name__ == "__main__":
    main()
