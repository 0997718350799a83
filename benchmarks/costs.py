"""The time and peak memory of each interface, beside its floor and a peer, as a Markdown table.

    python benchmarks/costs.py                      # every part
    python benchmarks/costs.py sweep serve          # some parts
    python benchmarks/costs.py --scale 0.1          # a rehearsal, on smaller inputs
    python benchmarks/costs.py imports --public F…  # also import these files

Each row is printed as it is measured. Most parts have a small input, and one of ten times the usual
size. A floor is the user's own work: each kernel and its float64 reference called once on each
workload, and for a command one start of Python. Memory is the most by which the whole machine's use
rose, so it needs Linux and an idle machine. The peers are installed in an environment of their own.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from _meter import Command, Cost, Failed, Row, builder, measure, median, metered, start

HERE = Path(__file__).resolve().parent
TORCH = "torch==2.13.0"
UVNOTE = "uvnote @ git+https://github.com/drbh/uvnote@197a528"
TIMERS = "torch.utils.benchmark"
ANY_VERDICT = range(3)

_CELL = """# /// script
# dependencies = ["numpy", "{torch}", "kernels-benchmark-tools"]
# ///
import torch
from kernels_benchmark_tools import Operation, run_benchmark, sweep


def kernel(x, w):
    {before}
    return (x * w).mul_(x.square().mean(-1, keepdim=True).add_(1e-6).rsqrt_())


norm = Operation(
    name="norm",
    workloads=sweep(rows=range({step}, {step} * {workloads} + 1, {step})),
    make_inputs=lambda wl, dtype, device: (torch.randn(wl["rows"], 512), torch.randn(512)),
    reference=lambda x, w: x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * w,
)
run_benchmark(norm, "{name}", impl_func=kernel)
"""
_SLOWER = "x.exp().log().exp()"
_PAGE = """# Page {0}

```python id=cell{0}
for row in range(500):
    print(f"workload {{row:04}} of page {0:04} took 0.123 ms on device zero, ok")
{1}```
"""
_KERNEL_CLASS = """import torch
from kernels.benchmark import Benchmark

class Double(Benchmark):
    def setup(self):
        self.x = torch.randn(2**16, device=self.device)
        self.out = torch.empty_like(self.x)
"""
_KERNEL_METHODS = """
    def benchmark_case{0}(self):
        self.kernel.double(self.out, self.x)

    def verify_case{0}(self):
        return self.x * 2
"""
_ASV_SUITE = """import torch

class Norm:
    params = range(1, {workloads} + 1)

    def setup(self, rows):
        self.x, self.w = torch.randn(rows, 512), torch.randn(512)

    def time_kernel(self, rows):
        (self.x * self.w).mul_(self.x.square().mean(-1, keepdim=True).add_(1e-6).rsqrt_())
"""

Rows = Iterator[Row]


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_cell(
    project: Path, workloads: int, name: str = "mine", *, step: int = 1, before: str = "pass"
) -> Path:
    """Its workloads have `step` rows, twice as many, and so on."""
    values = {"torch": TORCH, "name": name, "step": step, "before": before}
    return write(project / f"cells/{name}.py", _CELL.format(workloads=workloads, **values))


def commit(project: Path) -> str:
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for arguments in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Edit"]):
        measure([*git, *arguments], project)
    return measure(["git", "rev-parse", "HEAD"], project).output.strip()


def own_seconds(cost: Cost, verb: str) -> Cost:
    """Those that the build gave for its runs (`passed`) or its matches (`played`)."""
    found = re.findall(rf"(?m)^{verb} .* in ([\d.]+) s$", cost.output)
    if not found or "disturbed" in cost.output:
        raise Failed(f"Nothing was {verb} undisturbed:\n{cost.output[-2000:]}")
    return Cost(sum(map(float, found)), cost.megabytes)


class Costs:
    """Each public method is a part."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self._folder, self._options = folder, options
        self._floors: dict[int, Cost] = {}
        self._has_environment = False

    def _sizes(self, *sizes: int, least: int = 1) -> list[int]:
        return sorted({max(least, round(size * self._options.scale)) for size in sizes})

    def _new(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))

    @cached_property
    def _python(self) -> Cost:
        return median([sys.executable, "-c", "pass"], self._folder)

    @cached_property
    def _peers(self) -> Path:
        """The folder of their programs."""
        venv, uv = self._folder / "peers", Path(sys.executable).with_name("uv")
        packages = [self._options.uvnote, "asv==0.6.6", "kernels", "numpy", TORCH]
        measure([uv, "venv", "--allow-existing", "--python", sys.executable, venv], self._folder)
        measure([uv, "pip", "install", "--compile-bytecode", "-p", venv, *packages], self._folder)
        return venv / "bin"

    def _call(self, name: str, size: int, *, whole: bool = False) -> Cost:
        cost = measure([sys.executable, HERE / "_calls.py", name, str(size)], self._folder)
        return cost if whole else Cost(float(cost.output.split()[-1]), cost.megabytes)

    def _floor(self, workloads: int) -> Cost:
        """Of one script."""
        if workloads not in self._floors:
            self._floors[workloads] = self._call("each_once", workloads, whole=True)
        return self._floors[workloads]

    def _project(self) -> Path:
        """A build comes before the first, to keep the environment's making out of all rows."""
        if not self._has_environment:
            write_cell(first := self._new(), 3)
            measure(builder("build"), first)
            self._has_environment = True
        return self._new()

    def evaluate(self) -> Rows:
        for rows in self._sizes(16, 5120):
            size, floor = f"{rows:,} × 512", self._call("both_once", rows)
            ours, theirs = self._call("assert_correct", rows), self._call("assert_close", rows)
            yield Row("`assert_correct`", size, ours, floor, "assert_close", theirs)
            ours, theirs = self._call("evaluate", rows), self._call("timers", rows)
            yield Row("`evaluate`", size, ours, floor, TIMERS, theirs)

    def evaluator(self) -> Rows:
        floor = self._call("both_once", 16)
        for count in self._sizes(10, 100):
            cost = self._call("evaluator", count)
            yield Row("`Evaluator`", f"{count} candidates", cost, floor.times(count))

    def capture(self) -> Rows:
        for layers in self._sizes(4, 120):
            ours, floor, theirs = (self._call(n, layers) for n in ("capture", "step", "profiler"))
            yield Row("`capture`", f"{layers} layers", ours, floor, "torch.profiler", theirs)

    def script(self) -> Rows:
        for count in self._sizes(3, 30):
            project = self._new()
            ours = measure([sys.executable, write_cell(project, count)], project)
            theirs = self._call("each_timed", count, whole=True)
            yield Row(
                "A lone script", f"{count} workloads", ours, self._floor(count), TIMERS, theirs
            )

    def run(self) -> Rows:
        for count in self._sizes(3, 30):
            folder = self._new() / "doubler"
            methods = "".join(map(_KERNEL_METHODS.format, range(count)))
            write(folder / "benchmarks/benchmark.py", _KERNEL_CLASS + methods)
            code = "import torch\n\ndef double(out, x):\n    torch.mul(x, 2, out=out)\n"
            write(folder / "build/torch-cpu/__init__.py", code)
            metadata = {"id": "_doubler_cpu_0", "name": "doubler", "version": 1, "license": "MIT"}
            metadata |= {"python-depends": [], "backend": {"type": "cpu"}}
            write(folder / "build/torch-cpu/metadata.json", json.dumps(metadata))
            path = f"PATH={self._peers}:{os.environ['PATH']}"
            ours = measure(["env", path, *builder("run", folder, "--system-env")], folder.parent)
            theirs = measure([self._peers / "kernels", "benchmark", folder], folder.parent)
            size = f"A kernel with {count} benchmarks"
            yield Row("`run`", size, ours, self._floor(count), "kernels benchmark", theirs)

    def pages(self) -> Rows:
        """Each has one cell of the standard library, which prints 30 KB."""
        sizes = self._sizes(200, 2000, least=2)
        for count in sizes:
            peer = [self._peers / "uvnote", "build", "cells", "-o", "output", "--recursive"]
            ours = self._build_pages(builder("build"), count)
            # On the larger site it would take longer than all the other parts together.
            theirs = self._build_pages(peer, count) if count == sizes[0] else [None] * 3
            cases = (("cold", count + 1), ("idle", 1), ("one edit", 2))
            for (case, starts), own, other in zip(cases, ours, theirs, strict=True):
                floor = self._python.times(starts)
                yield Row(f"`build`, {case}", f"{count:,} pages", own, floor, "uvnote", other)

    def _build_pages(self, command: Command, count: int) -> list[Cost]:
        project = self._new()
        for number in range(count):
            write(project / f"cells/{number // 20}/page{number}.md", _PAGE.format(number, ""))
        costs = [measure(command, project), measure(command, project)]
        write(project / "cells/0/page1.md", _PAGE.format(1, "print('edited'.upper())\n"))
        costs.append(measure(command, project))
        if "EDITED" not in next(project.glob("output/**/page1.html")).read_text():
            raise Failed(f"{command[0]} did not show the edited cell's output.")
        return costs

    def _build(self, project: Path, size: str, floor: Cost) -> Rows:
        whole = measure(builder("build"), project)
        yield Row("`build`, cold", size, whole, floor)
        yield Row("Its match alone", size, own_seconds(whole, "played"), floor)

    def sweep(self) -> Rows:
        for count in self._sizes(500):
            write_cell(project := self._project(), count)
            yield from self._build(project, f"A sweep of {count} workloads", self._floor(count))

    def rivals(self) -> Rows:
        """Their inputs have 2, 4 and 6 MB."""
        for count in self._sizes(4, 40, least=2):
            project = self._project()
            for number in range(count):
                write_cell(project, 3, f"rival{number}", step=1024)
            yield from self._build(project, f"{count} implementations", self._floor(3).times(count))

    def serve(self) -> Rows:
        for count in self._sizes(3, 30):
            yield from self._serve(count)

    def _serve(self, count: int) -> Rows:
        write_cell(project := self._project(), count)
        with metered() as whole, start(builder("serve", "--port", "0"), project) as server:
            assert server.stdout
            try:
                address = next(server.stdout).split()[1]
                _await_verdict(server.stdout, address)
                edits = []
                for number in range(3):
                    time.sleep(2)
                    write_cell(project, count, before=f"{_SLOWER * (number % 2 == 0)}  # {number}")
                    edits.append(_await_verdict(server.stdout, address))
            finally:
                server.terminate()
        for where, each in zip(("verdict", "page"), zip(*edits, strict=True), strict=True):
            cost, size = Cost(sorted(each)[1], whole.megabytes), f"{count} workloads"
            yield Row(f"`serve`, from a save to its {where}", size, cost, self._floor(count))

    def history(self) -> Rows:
        """Thirty pages, with a run of each and six matches a night."""
        night = self._project()
        for nights in self._sizes(30, 300, least=2):
            project, size = self._new(), f"{30 * nights:,} runs"
            measure([sys.executable, HERE / "_nights.py", night, project, str(nights)], project)
            cost = measure(builder("build"), project)
            written = sum(path.stat().st_size for path in (project / "output").rglob("*"))
            drawn = f"{size}, to {written / 1e6:,.0f} MB"
            yield Row("`build`, drawing afresh", drawn, cost, self._python)
            for command in ("build", "status", "compare", "export --format jsonl"):
                # No match has played the copies' edits, so the gate cannot pass them.
                statuses = range(0, 3, 2) if command == "compare" else range(1)
                cost = median(builder(*command.split()), project, statuses)
                yield Row(f"`{command}`", size, cost, self._python)
            cell = project / "cells/operation1/builtin.py"
            write(cell, f"{cell.read_text()}pass\n")
            cost = measure(builder("build", "--no-match"), project)
            cost = Cost(cost.seconds - own_seconds(cost, "passed").seconds, cost.own_megabytes)
            yield Row("`build`, one edit, beyond its cell", size, cost, self._python)
            yield Row("`prune`", size, measure(builder("prune"), project), self._python)
            shutil.rmtree(project)

    def diff(self) -> Rows:
        """Of a harmless edit, which takes longer to judge than a slowdown."""
        sizes = self._sizes(3, 30)
        for count in sizes:
            write_cell(project := self._project(), count)
            commit(project)
            write_cell(project, count, before="...")
            ours = measure(builder("diff", "HEAD"), project, says="played", statuses=ANY_VERDICT)
            theirs = self._asv(project, count).times(2) if count == sizes[0] else None
            floor = self._floor(count).times(2)
            yield Row("`diff`", f"{count} workloads", ours, floor, "asv run, twice", theirs)

    def _asv(self, project: Path, workloads: int) -> Cost:
        """In an environment that exists, so that it builds and installs nothing."""
        settings = {"version": 1, "project": "norm", "repo": ".", "branches": ["main"]}
        settings["environment_type"] = "existing"
        write(project / "asv.conf.json", json.dumps(settings))
        write(project / "benchmarks/__init__.py", _ASV_SUITE.format(workloads=workloads))
        asv = ["env", f"HOME={project}", self._peers / "asv"]
        measure([*asv, "machine", "--yes"], project)
        return measure([*asv, "run", "--python=same"], project, says="time_kernel")

    def bisect(self) -> Rows:
        for count in self._sizes(4, 64, least=3):
            project, commits, slower = self._project(), [], 2 * count // 3
            for number in range(count):
                write_cell(
                    project, 1, step=64, before=f"{_SLOWER * (number >= slower)}  # {number}"
                )
                commits.append(commit(project))
            cost = measure(builder("bisect", f"{commits[0]}..HEAD", "mine", "--json"), project)
            if f'"commit": "{commits[slower]}"' not in cost.output:
                raise Failed(f"`bisect` did not name {commits[slower]}:\n{cost.output[-2000:]}")
            floor = self._floor(1).times(2 + (count - 2).bit_length())
            yield Row("`bisect`", f"{count} commits", cost, floor)

    def imports(self) -> Rows:
        files = {path.name: path.resolve() for path in self._options.public}
        for count in self._sizes(100, 10_000):
            rows = [
                {"name": f"BM_op{n // 500}/{n % 500 + 1}", "real_time": 100.0 + n, "iterations": 9}
                | {"run_type": "iteration", "cpu_time": 100.0 + n, "time_unit": "ns"}
                for n in range(count)
            ]
            content = {"context": {"date": "2026-01-01T00:00:00+00:00"}, "benchmarks": rows}
            files[f"{count:,} rows"] = write(self._new() / "bench.json", json.dumps(content))
        for size, file in files.items():
            project = self._new()
            yield Row("`import`", size, measure(builder("import", file), project), self._python)
            cost = measure(builder("build"), project, statuses=range(2))
            yield Row("`build`, drawing that import", size, cost, self._python)

    def reproduce(self) -> Rows:
        for count in self._sizes(3, 30):
            write_cell(published := self._project(), count)
            measure(builder("build"), published)
            command = builder("reproduce", published / "output/mine.html", "--yes")
            cost = measure(command, self._new(), says="played", statuses=range(2))
            yield Row("`reproduce`", f"{count} workloads", cost, self._floor(count))

    def via(self) -> Rows:
        """Through the tests' own sshd, on the loopback. The floor is the same build without it."""
        sys.path.insert(0, str(HERE.parent))
        from tests.fleet.daemons import Sshd

        index = (f"{name}={value}" for name, value in os.environ.items() if _INDEX.match(name))
        with Sshd() as sshd:
            via = ["--via", f"{sshd.via} env {shlex.join(index)}"]
            for count in self._sizes(3, 30):
                yield from self._via(via, count)

    def _via(self, via: list[str], count: int) -> Rows:
        here, there = self._project(), self._project()
        for project, where in ((here, []), (there, via)):
            write_cell(project, count)
            measure(builder("build", *where), project)
        for case, more in (("idle", []), ("--rerun", ["--rerun"])):
            floor = measure(builder("build", *more), here)
            cost = measure(builder("build", *more, *via), there)
            yield Row(f"`build --via`, {case}", f"{count} workloads", cost, floor)


_INDEX = re.compile(r"UV_(FIND_LINKS|INDEX|DEFAULT_INDEX|NATIVE_TLS)|SSL_CERT")
PARTS: dict[str, Callable[[Costs], Rows]] = {
    name: part for name, part in vars(Costs).items() if not name.startswith("_")
}


def _await_verdict(said: Iterator[str], address: str) -> tuple[float, float]:
    """The seconds until the terminal has a verdict, and until the pages have it too."""
    began = time.perf_counter()
    # The last match's other verdicts may still be unread.
    for words in ("played  match of ", " the speed of "):
        if not any(words in line for line in said):
            raise Failed("`serve` ended without a verdict.")
    verdict = time.perf_counter() - began
    with urllib.request.urlopen(f"{address}.preview/events") as events:
        next(line for line in events if b'"activity":""' in line)
    return verdict, time.perf_counter() - began


def _shown(cost: Cost) -> str:
    value, unit = (cost.seconds, "s") if cost.seconds >= 0.1 else (1e3 * cost.seconds, "ms")
    memory = f", {cost.megabytes:,.0f} MB" if cost.megabytes else ""
    return f"{float(f'{value:.3g}'):g} {unit}{memory}"


def _line(row: Row) -> str:
    ratio = float(f"{row.cost.seconds / row.floor.seconds:.2g}")
    peer = f"{row.peer}: {_shown(row.peer_cost)}" if row.peer_cost else ""
    cells = (row.interface, row.input, _shown(row.cost), _shown(row.floor), f"{ratio:,g}×", peer)
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--scale", type=float, default=1.0, help="of every input's size")
    parser.add_argument("--public", type=Path, nargs="+", default=[], metavar="FILE")
    parser.add_argument("--uvnote", default=UVNOTE, metavar="REQUIREMENT")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work here, and keep the caches")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"No part is called {min(unknown)}. Choose from {', '.join(PARTS)}.")
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        os.environ.update(CI="true", SITE_BUILDER_CACHE_DIR=str(folder / "cache"))
        # An installed program has its bytecode.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        costs = Costs(folder, options)
        print("| Interface | Input | Cost | Floor | Ratio | Peer |\n|---|---|--:|--:|--:|---|")
        for name in options.parts or PARTS:
            began = time.monotonic()
            try:
                for row in PARTS[name](costs):
                    print(_line(row), flush=True)
            except Failed as failure:
                failures += 1
                print(f"{name} failed: {failure}", file=sys.stderr)
            print(f"{name} took {time.monotonic() - began:.0f} s.", file=sys.stderr)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
