"""Measures `site-builder bisect` and `diff`, in a git repository around the C++ SwiGLU.

    python benchmarks/revisions.py                           # about forty minutes
    python benchmarks/revisions.py --keep DIR --seconds 300  # in pieces

Each trial makes 16 commits, each of which changes the C++ source. At places drawn by the trial's
number, one computes every twentieth row twice, and one does not compile. Then it edits the working
tree, and times `diff HEAD`. Every trial starts with no run or match.
The time that `load_native` took to compile is given apart.
"""

import json
import random
import shutil
import subprocess
import time
from pathlib import Path

from _trials import Trial, add_work, report, run_trials, share, site_builder, write_cell

from site_builder.settings import load_project
from site_builder.store.cached import revision_store

PAGE, COMMITS = "activation/cpp_fused", 16


def git(project: Path, *arguments: str) -> str:
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    command = ["git", *identity, *arguments]
    return subprocess.check_output(command, cwd=project, text=True).strip()


def write_history(project: Path, slower: int, broken: int) -> list[str]:
    shutil.rmtree(project, ignore_errors=True)
    source = write_cell(project, PAGE, "swiglu", 0.0) / "csrc/swiglu.cpp"
    original, commits = source.read_text(), []
    git(project, "init", "--quiet")
    for number in range(COMMITS):
        code = add_work(original) if number >= slower else original
        ending = "#error unfinished" if number == broken else f"// Version {number}"
        source.write_text(f"{code}{ending}\n")
        git(project, "add", "--all")
        git(project, "commit", "--quiet", "-m", f"Version {number}")
        commits.append(git(project, "rev-parse", "HEAD"))
    source.write_text(f"{source.read_text()}// Edited\n")
    return commits


def timed(project: Path, *arguments: str) -> tuple[Trial, float, float]:
    """The command's JSON, its seconds without compiling, and those of compiling."""
    folders = (project / name for name in ("cells", "results", "output"))
    store = revision_store(load_project(*folders)).root
    shutil.rmtree(store, ignore_errors=True)
    start = time.monotonic()
    done = site_builder(project, *arguments, "--json")
    seconds = time.monotonic() - start
    if not done.stdout:
        raise SystemExit(done.stderr)
    builds = [json.loads(path.read_text()) for path in store.glob("runs/**/*.build.json")]
    compiling = sum(build["seconds"] for build in builds if not build["cached"])
    return json.loads(done.stdout), seconds - compiling, compiling


def trial(folder: Path, number: int) -> Trial:
    project = folder / "repository"
    slower, broken = random.Random(number).sample(range(1, COMMITS - 1), 2)
    commits = write_history(project, slower, broken)
    found, bisect_seconds, compiling = timed(project, "bisect", f"{commits[0]}..HEAD", "swiglu")
    judged, diff_seconds, _ = timed(project, "diff", "HEAD")
    return {
        "right": found["commit"] == commits[slower],
        "summary": found["summary"],
        "bisect": bisect_seconds,
        "compiling": compiling,
        "met_broken": commits[broken] in json.dumps(found),
        "diff": diff_seconds,
        "passed": judged["outcome"] == "passed",
    }


def main() -> None:
    trials = run_trials(__doc__, 10, trial)
    right, passed = (sum(each[key] for each in trials) for key in ("right", "passed"))
    rows = [
        share("`bisect` named the commit", right, len(trials), lambda part: part >= 0.9),
        share("`diff` passed the harmless edit", passed, len(trials), lambda part: part >= 0.9),
    ]
    for name, limit in (("bisect", 300), ("diff", 45)):
        seconds = sorted(each[name] for each in trials)
        figures = " ".join(f"{each:.0f}" for each in seconds)
        rows.append((f"Seconds for `{name}`", figures, seconds[-1] <= limit))
    compiling = " ".join(f"{each['compiling']:.0f}" for each in trials)
    met_broken = sum(each["met_broken"] for each in trials)
    rows.append(("Further seconds of compiling in `bisect`", compiling, None))
    rows.append(("Searches that met the broken commit", str(met_broken), None))
    report(rows)


if __name__ == "__main__":
    main()
