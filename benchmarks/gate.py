"""Measures the gate: the exit statuses that `diff HEAD` gives to three kinds of edit.

    python benchmarks/gate.py harmless   # 20 edits on an idle machine, which should pass
    python benchmarks/gate.py busy       # ten 2x slowdowns beside busy processes: none may pass
    python benchmarks/gate.py slowed     # 20 slowdowns of 3%, which should fail

Each trial is a new edit of one of the catalogue's cells, on all its workloads. The trials take the
cells in turn; `--page` names others. With `--keep DIR --seconds N`, it runs in pieces.
"""

import argparse
import contextlib
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from _trials import Trial, commit, neighbour, report, run_trials, share, site_builder, write_cell

SWIGLU, LAYER_NORM = "activation/cpp_fused", "layer_norm/torch_in_place"


class Edit(NamedTuple):
    slowdown: float
    trials: int
    pages: tuple[str, ...]
    status: int
    """The exit status that is counted."""
    is_met: Callable[[float], bool]
    """Given the share of the trials that had it."""


EDITS = {
    "harmless": Edit(0.0, 20, (SWIGLU, LAYER_NORM), 0, lambda part: part >= 0.95),
    "busy": Edit(1.0, 10, (SWIGLU, LAYER_NORM), 0, lambda part: part == 0),
    "slowed": Edit(0.03, 20, (SWIGLU,), 1, lambda part: part >= 0.9),
}


def trial(kind: str, pages: list[str], folder: Path, number: int) -> Trial:
    page = pages[number % len(pages)]
    project = folder / page
    if not project.exists():
        write_cell(project, page, "kernel", 0.0)
        commit(project)
    script = write_cell(project, page, "kernel", EDITS[kind].slowdown) / "cell.py"
    script.write_text(f"{script.read_text()}EDIT = {number}\n")
    # From one core, on and off, up to all of them.
    neighbours = 1 + number // len(pages) % (2 * (os.cpu_count() or 1)) if kind == "busy" else 0
    with contextlib.ExitStack() as held:
        for _ in range(neighbours):
            held.enter_context(neighbour())
        start = time.monotonic()
        done = site_builder(project, "diff", "HEAD", "--json")
    if not done.stdout:
        sys.exit(f"The comparison failed.\n{done.stderr}")
    rows = json.loads(done.stdout)["rows"]
    if not rows[-1]["change"]:
        sys.exit(f"The two versions played no match.\n{done.stdout}{done.stderr}")
    return {
        "page": page,
        "status": done.returncode,
        "ratio": rows[-1]["change"]["ratio"],
        "doubts": sorted({row["doubt"] for row in rows if row["doubt"]}),
        "seconds": time.monotonic() - start,
    }


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("kind", choices=EDITS, nargs="?", default="harmless")
    parser.add_argument("--page", action="append")
    options, rest = parser.parse_known_args()
    edit = EDITS[options.kind]
    pages = options.page or list(edit.pages)
    trials = run_trials(__doc__, edit.trials, partial(trial, options.kind, pages), rest)
    for each in trials:
        doubts = " ".join(each["doubts"])
        print("{page}: {ratio:.3f}, exit {status} in {seconds:.0f} s".format(**each), doubts)
    statuses = Counter(each["status"] for each in trials)
    report([share(f"Exit {edit.status}", statuses[edit.status], len(trials), edit.is_met)])


if __name__ == "__main__":
    main()
