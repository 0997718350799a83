"""Measures `site-builder reproduce`: repeats of unchanged code, and of a kernel made 1.5× slower.

    python benchmarks/repeats.py   # about five minutes

The trials go round four of the catalogue's kernels, which are published once. In the slower
repeat, a variable that the job does not declare makes each call wait for half of its own time.
"""

import os
import re
from pathlib import Path

from _trials import Trial, build, report, run_trials, share, site_builder, write_cell

PAGES = (
    "activation/cpp_fused",
    "rotary/torch_compile",
    "layer_norm/torch_in_place",
    "attention/torch_matmul",
)


def verdict(folder: Path, name: str, factor: float) -> str:
    os.environ["SLOWER"] = str(factor)
    done = site_builder(folder, "reproduce", f"site/output/{name}/cell.html", "--yes")
    (folder / "last.log").write_text(done.stdout)
    return re.findall(r"Verdict: ([a-z ]+)\.", done.stdout)[0]


def trial(folder: Path, number: int) -> Trial:
    if not (folder / "site").exists():
        for position, page in enumerate(PAGES):
            script = write_cell(folder / "site", page, f"kernel{position}", 0.0) / "cell.py"
            factor = '* float(__import__("os").environ.get("SLOWER", 1))'
            script.write_text(script.read_text().replace("start) * 1.0", f"start) {factor}"))
        build(folder / "site")
    name = f"kernel{number % len(PAGES)}"
    slower = verdict(folder, name, 1.5) if number <= len(PAGES) else None
    return {"same": verdict(folder, name, 1), "slower": slower}


def main() -> None:
    trials = run_trials(__doc__, 10, trial)
    same, slower = ([t[key] for t in trials if t[key]] for key in ("same", "slower"))
    report(
        [
            share("Repeats that agree", same.count("agrees"), len(same), lambda part: part >= 0.8),
            ("  their verdicts", ", ".join(same), None),
            share(
                "Slower ones that disagree",
                slower.count("disagrees"),
                len(slower),
                lambda p: p == 1,
            ),
        ]
    )


if __name__ == "__main__":
    main()
