"""Measures ranks: two copies of a kernel should tie, and a slightly slower one should rank below.

    python benchmarks/ranks.py                           # about half an hour
    python benchmarks/ranks.py --keep DIR --seconds 300  # in pieces
    python benchmarks/ranks.py --neighbour

The trials go round three of the catalogue's kernels: C++ at three times the baseline's speed,
eager torch near it, and `torch.compile`. Each is a real build that plays one match, between two
copies, one that is 3% slower, and the baseline. The C++ kernel also meets one that does 5% more
work. Of the three, only the C++ kernel was used to tune the turns.
"""

from pathlib import Path

from _trials import (
    Trial,
    add_work,
    coverage,
    rankings,
    replay,
    report,
    run_trials,
    share,
    speedups,
    write_cell,
)

from site_builder.analysis.comparison import compare

PAGES = ("activation/cpp_fused", "causal_conv1d/torch_conv1d", "rms_norm/torch_compile")
SLOWDOWNS = {"first": 0.0, "second": 0.0, "slower": 0.03}


def write_project(project: Path, page: str) -> None:
    for name, slowdown in SLOWDOWNS.items():
        write_cell(project, page, name, slowdown)
    if page == PAGES[0]:
        source = write_cell(project, page, "more_work", 0.0) / "csrc/swiglu.cpp"
        source.write_text(add_work(source.read_text()))


def trial(folder: Path, number: int) -> Trial:
    page = PAGES[(number - 1) % len(PAGES)]
    project = folder / page.partition("/")[0]
    write_project(project, page)
    replay(project)
    (ranking,) = rankings(project)
    entries = {entry.impl: entry for entry in ranking.entries}
    keys = [column.key for column in ranking.columns]
    first = entries.pop("first")
    against_first = {}
    for name, entry in entries.items():
        overall = compare(first.over(keys), entry.over(keys))
        each = [compare(first.over([key]), entry.over([key])).verdict for key in keys]
        against_first[name] = {
            "ratio": overall.ratio.value,
            "verdict": overall.verdict,
            "each": each,
        }
    return {"page": page, "against first": against_first, "speedups": speedups([ranking])}


def main() -> None:
    trials = run_trials(__doc__, 30, trial)
    rows = []
    for name, wanted, met in (
        ("second", ("faster", "slower"), lambda part: part <= 0.05),
        ("slower", ("slower",), lambda part: part >= 0.9),
        ("more_work", ("slower",), lambda part: part >= 0.9),
    ):
        found = [t["against first"][name] for t in trials if name in t["against first"]]
        each = [verdict in wanted for one in found for verdict in one["each"]]
        title = f"`{name}` was called {' or '.join(wanted)}"
        rows.append(share(title, sum(one["verdict"] in wanted for one in found), len(found), met))
        rows.append(share("  on single workloads", sum(each), len(each), met))
        rows.append(("  its ratios", " ".join(f"{one['ratio']:.3f}" for one in found), None))
    rows.append(
        share("Intervals that held the speedup", *coverage(trials), lambda part: part >= 0.93)
    )
    report(rows)


if __name__ == "__main__":
    main()
