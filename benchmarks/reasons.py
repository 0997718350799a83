"""Builds a site of kernels that are each slow for one planted reason, and prints what it says.

python benchmarks/reasons.py FOLDER
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

HEADER = """# /// script
# dependencies = ["ninja", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
# ///
"""
CELL = """from _kernels import KERNELS, cubic

from kernels_benchmark_tools import run_benchmark

run_benchmark(cubic, "{name}", impl_func=KERNELS["{name}"](), device="cpu")
"""
SPILL = 'from kernels_benchmark_tools import load_native\n\nload_native("spill", "spill.cu")\n'
PLANTED = {
    "scalar": "not vectorised",
    "temporary": "temporaries",
    "overhead": "fixed cost",
    "serial": "1 thread",
    "broken": "graph break",
    "spill": "spills",
}


def main() -> None:
    root = Path(sys.argv[1])
    shutil.copytree(Path(__file__).with_name("planted"), root / "cells", dirs_exist_ok=True)
    for name in (*PLANTED, "good", "twin", "compiled"):
        code = SPILL if name == "spill" else CELL.format(name=name)
        (root / f"cells/{name}.py").write_text(HEADER + code)
    subprocess.run([sys.executable, "-m", "site_builder", "build"], cwd=root, check=False)
    for name, words in PLANTED.items():
        found = re.search(r'<p class="reason">(.*?) <a', (root / f"output/{name}.html").read_text())
        said = re.sub(r"</?code>", "", found[1]) if found else "Nothing."
        print(f"{name}: {'found' if words in said else 'MISSED'}. {said}")
    page = json.loads((root / "output/_compare/cubic.json").read_text())
    for pair in page["pairs"]:
        if {page["sides"][side]["label"] for side in pair["sides"]} == {"good", "twin"}:
            print(f"good and twin: {'A REASON' if pair['why'] else 'no reason'}.")


if __name__ == "__main__":
    main()
