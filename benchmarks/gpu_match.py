"""Plays two matches on an accelerator: one for its speed, and one for its resolution.

    PYTHONPATH=.:tools python benchmarks/gpu_match.py [--device cuda:1] [--readings FILE]

One is between the catalogue's three SwiGLU cells. In the other, a kernel of about 12 µs on an H200
meets its copy, and itself with 1% more rows. Each trial is a workload of that one match, with a
threshold of 0.5%. It installs nothing: this Python needs torch and site-builder's dependencies,
which may be on PYTHONPATH. The matches are added to the readings of `gpu_check.py`.
`--device cpu` rehearses the trials.
"""

import argparse
import gzip
import json
import os
import sys
import tempfile
import venv
from pathlib import Path

from _trials import CELLS, build, rankings, report, share, without_sources

from kernels_benchmark_tools.devices import resolve
from site_builder.analysis.comparison import compare

SWIGLU = ("torch_eager", "torch_compile", "triton_fused")
MOST_SECONDS, THRESHOLD = 20, 0.005
ROWS = {"kernel": 2000, "twin": 2000, "slowed": 2020}
_CELL = """# /// script
# dependencies = ["torch"]
# ///
import torch
from kernels_benchmark_tools import Operation, run_benchmark


def inputs(wl, dtype, device):
    return [torch.randn(2020, wl["width"], dtype=dtype, device=device) for _ in range(2)]


trials = [dict(name=f"trial{{n}}", width={width}) for n in range({trials})]
add = Operation("add", trials, inputs, lambda a, b: a[:2000] + b[:2000])
run_benchmark(add, {name!r}, impl_func=lambda a, b: (a[:{rows}] + b[:{rows}])[:2000], reps=1)
"""

Row = tuple[str, str, bool | None]


def lend_this_python(folder: Path) -> None:
    """Cells do not inherit PYTHONPATH, so they get a Python that finds all that this one does."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    found = [str(Path(each).resolve()) for each in sys.path if Path(each).is_dir()]
    lines = [f"import site; site.addsitedir({each!r})\n" for each in found]
    (packages / "lent.pth").write_text("".join(lines))
    os.environ["PATH"] = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    os.environ["PYTHONPATH"] = os.pathsep.join(found)


def swiglu(project: Path, device: str) -> list[Row]:
    (project / "cells").mkdir(parents=True)
    for name in SWIGLU:
        code = without_sources((CELLS / f"activation/{name}.py").read_text())
        (project / f"cells/{name}.py").write_text(code)
    build(project, "--system-env", "--device", device)
    (ranking,) = rankings(project)
    seconds = ranking.match.duration if ranking.match else float("nan")
    figure = f"{seconds:.1f} s for {ranking.launches} launches"
    return [("The match of three SwiGLU cells", figure, seconds <= MOST_SECONDS)]


def resolution(project: Path, device: str, trials: int) -> list[Row]:
    (project / "cells").mkdir(parents=True)
    (project / "pyproject.toml").write_text(f"[tool.site-builder]\nthreshold = {100 * THRESHOLD}\n")
    width = 8 if device == "cpu" else 4096
    for name, rows in ROWS.items():
        code = _CELL.format(name=name, rows=rows, trials=trials, width=width)
        (project / f"cells/{name}.py").write_text(code)
    build(project, "--system-env", "--device", device)
    (ranking,) = rankings(project)
    entries = {entry.impl: entry for entry in ranking.entries}

    def verdicts(name: str) -> list[str]:
        kernel, rival = entries["kernel"].measurements, entries[name].measurements
        return [compare([kernel[key]], [rival[key]]).verdict for key in kernel]

    found = verdicts("slowed").count("slower")
    false = sum(each in ("faster", "slower") for each in verdicts("twin"))
    time = entries["kernel"].time
    return [
        ("The kernel takes", f"{1e3 * time.value:.1f} µs" if time else "no time", None),
        share("1% more rows was found", found, trials, lambda rate: rate >= 0.9),
        share("A copy was called different", false, trials, lambda rate: rate <= 0.05),
    ]


def save(path: Path, projects: Path) -> None:
    readings = json.loads(gzip.decompress(path.read_bytes())) if path.exists() else {}
    files = sorted(projects.glob("*/results/matches/*.json"))
    readings["matches"] = [json.loads(each.read_bytes()) for each in files]
    path.write_bytes(gzip.compress(json.dumps(readings).encode()))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", help="by default, the best one present")
    parser.add_argument("--readings", type=Path, default=Path("gpu-check.json.gz"), metavar="FILE")
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    device = options.device or resolve().backend
    if device == "cpu" and not options.device:
        sys.exit("Torch finds no accelerator. Put a Python whose torch sees one first on PATH.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        lend_this_python(folder / "python")
        try:
            rows = resolution(folder / "resolution", device, options.trials)
            if device.startswith(("cuda", "rocm")):
                rows += swiglu(folder / "swiglu", device)
        finally:
            save(options.readings, folder)
    report(rows)


if __name__ == "__main__":
    main()
