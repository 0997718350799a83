"""Kill builds, matches, imports and prunes at random moments, and check what each leaves behind.

    python benchmarks/kills.py --kills 50

After each kill no cell may live on, every stored run and match must be whole, and no page may be
cut short. The next build must then finish without repeating a stored run, and its site must equal,
byte for byte, one written afresh from the same store. Each build starts with an empty environment
cache. An import or a prune is run again, and must give the site of one that was never killed.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from site_builder.store import Store

COMMAND = [sys.executable, "-m", "site_builder"]
CELLS = 12
ROUNDS = 8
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
        [*COMMAND, *arguments],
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
    (folder / "cells").mkdir(parents=True)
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


def kill(folder: Path, arguments: list[str], delay: float, number: signal.Signals) -> bool:
    """Whether the command was still running."""
    with start(folder, *arguments) as process:
        time.sleep(delay)
        process.send_signal(number)
        process.communicate()
    deadline = time.monotonic() + 10
    while survivors(folder):
        require(time.monotonic() < deadline, f"processes live on: {survivors(folder)}")
        time.sleep(0.05)
    store = Store(folder / "results")
    damage = store.load()[1] + store.load_matches()[1]
    require(not damage, f"the store is damaged: {damage}")
    for page in folder.glob("output/**/*.html"):
        require(page.read_text().rstrip().endswith("</html>"), f"{page.name} is cut short")
    return process.returncode != 0


def stored(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("results/[rm]*/*")}


class Trials:
    """Each gives the stage at which its kill landed, or nothing if it came too late."""

    def __init__(self, top: Path) -> None:
        self._source = top / "source"
        write_project(self._source)
        self._seconds = {"build": timed(self._source, "build")}
        finish(self._source, "build", "--rounds", str(ROUNDS))
        finish(self._source, "build", "--rerun")
        self._commands = {
            "import": ["import", str(self._source / "results")],
            "prune": ["prune", "--keep", "1"],
        }
        self._undisturbed = {name: top / name for name in self._commands}
        for name, folder in self._undisturbed.items():
            self._set_up(name, folder)
            self._seconds[name] = timed(folder, *self._commands[name])
            finish(folder, "build", "--no-run")

    def run(self, name: str, folder: Path, share: float, number: signal.Signals) -> str:
        if name == "build":
            return self._build(folder, share * self._seconds[name], number)
        self._set_up(name, folder)
        before, wanted = stored(folder), stored(self._undisturbed[name])
        # The first half of so short a command is Python's start.
        if not kill(folder, self._commands[name], (1 + share) / 2 * self._seconds[name], number):
            return ""
        after = stored(folder)
        require(before & wanted <= after, "a run or a match was lost")
        finish(folder, *self._commands[name])
        finish(folder, "build", "--no-run")
        expected = contents(self._undisturbed[name] / "output")
        require(contents(folder / "output") == expected, "the site differs")
        return "part of the way" if after not in (before, wanted) else "with the store at one end"

    def _set_up(self, name: str, folder: Path) -> None:
        write_project(folder)
        if name == "prune":
            shutil.copytree(self._source / "results", folder / "results")

    def _build(self, folder: Path, delay: float, number: signal.Signals) -> str:
        write_project(folder)
        if not kill(folder, ["build"], delay, number):
            return ""
        store = Store(folder / "results")
        kept, played = store.load()[0], store.match_ids()
        drawn = (folder / "output/_api/index.json").exists()
        finish(folder, "build")
        runs = store.load()[0]
        require(len(runs) == CELLS and runs[: len(kept)] == kept, "a run was lost or repeated")
        require(set(played) <= set(store.match_ids()), "a match was lost")
        finish(folder, "build", "--no-run", "-o", "fresh")
        require(contents(folder / "output") == contents(folder / "fresh"), "the site differs")
        if len(kept) < CELLS:
            return "among runs" if kept else "before the first run"
        return "in the match" if drawn and not played else "while writing the site"


def timed(folder: Path, *arguments: str) -> float:
    started = time.monotonic()
    finish(folder, *arguments)
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    landed: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as top:
        trials = Trials(Path(top))
        while landed.total() < options.kills:
            number = chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
            command = ("build", "import", "build", "prune", "build")[landed.total() % 5]
            with tempfile.TemporaryDirectory() as name:
                if stage := trials.run(command, Path(name), chance.random(), number):
                    landed[command, stage] += 1
    for (command, stage), count in sorted(landed.items()):
        print(f"{count:3} {command:8} {stage}")
    print(f"All {landed.total()} killed commands were completed by the next.")


if __name__ == "__main__":
    main()
