"""Kill builds at random moments, and check what each leaves behind.

    python benchmarks/kills.py --kills 50

After each kill no cell may live on, every stored run must be whole, and no page may be cut short.
The next build must then finish without repeating a stored run, and its site must equal, byte for
byte, one written afresh from the same store. Each trial starts with an empty environment cache.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from site_builder.store import Store

BUILD = [sys.executable, "-m", "site_builder", "build"]
CELLS = 12
CODE = """# /// script
# dependencies = {dependencies}
# ///
import json, subprocess
subprocess.Popen(["sleep", "600"], start_new_session=True)
print(open("data.txt").read() * 500)
record = {{"impl": "i{number}", "wl": {{"name": "w"}}, "ok": True, "lat_ms": {{"p50": 1}}}}
json.dump(record, open("op.jsonl" if {number} < 2 else "note.json", "w"))
"""


def start(folder: Path, *arguments: str) -> "subprocess.Popen[str]":
    env = {**os.environ, "SITE_BUILDER_CACHE_DIR": str(folder / "cache"), "TRIAL": str(folder)}
    return subprocess.Popen(
        [*BUILD, *arguments],
        cwd=folder,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(folder: Path, *arguments: str) -> None:
    with start(folder, *arguments) as build:
        said = build.communicate()[0]
    require(build.returncode == 0 and "warning" not in said, said)


def require(condition: object, message: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {message}")


def write_project(folder: Path) -> None:
    (folder / "cells").mkdir()
    (folder / "cells/data.txt").write_text("some data\n")
    for number in range(CELLS):
        dependencies = json.dumps(["six"] if number % 4 == 1 else [])
        code = CODE.format(number=number, dependencies=dependencies)
        (folder / f"cells/cell{number:02}.py").write_text(code)


def survivors(folder: Path) -> list[int]:
    processes = psutil.process_iter(["environ"])
    return [p.pid for p in processes if (p.info["environ"] or {}).get("TRIAL") == str(folder)]


def contents(folder: Path) -> dict[Path, bytes]:
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def trial(folder: Path, delay: float, number: signal.Signals) -> str:
    """The stage at which the kill landed."""
    write_project(folder)
    with start(folder) as build:
        time.sleep(delay)
        build.send_signal(number)
        build.communicate()
    if build.returncode == 0:
        return ""
    deadline = time.monotonic() + 10
    while survivors(folder):
        require(time.monotonic() < deadline, f"processes live on: {survivors(folder)}")
        time.sleep(0.05)
    store = Store(folder / "results")
    kept, damage = store.load()
    require(not damage, f"the store is damaged: {damage}")
    for page in folder.glob("output/**/*.html"):
        require(page.read_text().rstrip().endswith("</html>"), f"{page.name} is cut short")
    finish(folder)
    runs = store.load()[0]
    require(len(runs) == CELLS and runs[: len(kept)] == kept, "a run was lost or repeated")
    finish(folder, "--no-run", "-o", "fresh")
    require(contents(folder / "output") == contents(folder / "fresh"), "the site differs")
    return {0: "before the first run", CELLS: "while writing the site"}.get(len(kept), "among runs")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as name:
        write_project(Path(name))
        started = time.monotonic()
        finish(Path(name))
        whole = time.monotonic() - started
    landed: Counter[tuple[str, str]] = Counter()
    while landed.total() < options.kills:
        number = chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
        with tempfile.TemporaryDirectory() as name:
            if stage := trial(Path(name), chance.uniform(0, whole), number):
                landed[stage, number.name] += 1
    for (stage, name), count in sorted(landed.items()):
        print(f"{count:3} {name:8} {stage}")
    print(f"All {landed.total()} killed builds were completed by the next.")


if __name__ == "__main__":
    main()
