"""Made-up sites for the tests of pages: a small one to add to, and one with every kind of page."""

import json
from pathlib import Path

from msgspec.structs import replace

from site_builder.errors import Diagnostic
from site_builder.model.page import Cell, CellKey, CellSettings, Header, Page
from site_builder.model.run import UNDATED, Commit
from site_builder.model.site import CellState
from site_builder.pages.notebook import read_notebook
from site_builder.render.output.cache import RenderCache
from site_builder.render.site import write_site
from site_builder.settings import Project, Settings
from tests.factories import GPU, IMPORTED, Results, minimal, record, swept

REPOSITORY = "https://github.com/example/kernels"
COMMIT = Commit(sha="0123456789abcdef" * 2 + "01234567", url=REPOSITORY)
WORKLOADS = ("T128_D768", "T128_D2048", "T1024_D768")
KERNEL = f"void at::native::elementwise_kernel<128, 4{', at::native::Gelu<float>' * 8}>"
HOSTILE = "</pre><script>document.title='x'</script>{{ 7*191 }}\"'><img src=x onerror=alert(1)>"
CPP = b"#include <cmath>\n\n// Once.\nfloat silu(float x) {\n  return x / (1 + std::exp(-x));\n}\n"
SVG = b'<svg xmlns="http://www.w3.org/2000/svg" width="90" height="40"><circle r="30"/></svg>'
NOTEBOOK = """\
---
title: Notes on SwiGLU
author: Example Lab
show_line_numbers: true
on_huggingface: example/swiglu
---
Why the [fused kernel](../activation/fused.py) of $\\frac{x_i}{1 + e^{-x_i}}$ wins.[^bytes]

## Set-up

> [!NOTE]
> Sizes are those of a small model.

```python id=sizes
print("hello")
```

## Results

![artifact:plot.svg]

| Layout | Arrays moved |
|---|--:|
| Eager | 5 |
| Fused | 3 |

### Further

```sh
site-builder build notes/swiglu
```

[^bytes]: It moves fewer bytes.
"""


class Studio:
    """A store, and a site made from it. Pages and states that are set here replace derived ones."""

    def __init__(self, root: Path, **settings) -> None:
        self.results = Results(root / "results")
        self.add, self.play = self.results.add, self.results.play
        self.project = Project(
            root=root,
            cells=root / "cells",
            results=root / "results",
            output=root / "output",
            cache=root / "cache",
            settings=Settings(**settings),
        )
        self.output = self.project.output
        self.pages, self.states, self.edits, self.outdated = {}, {}, {}, {}
        self.removed = set()

    def file(self, name, content):
        path = self.project.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def notebook(self, slug, text):
        self.file(f"cells/{slug}.md", text)
        self.pages[slug] = read_notebook(text, slug, f"cells/{slug}.md", self.project)

    def unrun(self, slug, state, code="print('never')\n", settings=None, **fields):
        name = slug.rpartition("/")[2]
        header = Header(settings=settings or CellSettings())
        cell = Cell(id=name, code=code, script=f"cells/{slug}.py", base="cells", header=header)
        fields = {"title": name.capitalize(), "cells": (cell,)} | fields
        self.pages[slug] = Page(slug=slug, path=cell.script, kind="script", **fields)
        self.states[CellKey(slug, name)] = state

    def site(self):
        site = self.results.site(self.outdated)
        pages = {page.slug: page for page in site.pages} | self.pages
        kept = [
            replace(p, **self.edits.get(s, {})) for s, p in pages.items() if s not in self.removed
        ]
        unrun = {CellKey(p.slug, c.id): CellState(absence="not run") for p in kept for c in p.cells}
        states = unrun | site.states | self.states
        return replace(
            site,
            pages=tuple(kept),
            states={key: state for key, state in states.items() if key.page not in self.removed},
            runs=tuple(run for run in site.runs if run.page not in self.removed),
            repository=Commit(url=REPOSITORY),
        )

    def write(self):
        with RenderCache(self.output, self.project.cache) as cache:
            return write_site(self.project, self.site(), self.results.store, cache)

    def html(self, slug):
        return (self.output / f"{slug}.html").read_text()

    def data(self, slug):
        return json.loads((self.output / f"{slug}.json").read_text())

    def contents(self):
        files = (path for path in self.output.rglob("*") if path.is_file())
        return {path.relative_to(self.output).as_posix(): path.read_bytes() for path in files}


def rows(impl, factor=1.0, **changes):
    sizes = zip(WORKLOADS, (0.0041, 0.15, 1.3), strict=True)
    return [record(impl, name, ms * factor, baseline=ms, **changes) for name, ms in sizes]


def gallery(root: Path) -> Studio:
    studio = Studio(root)
    _measured(studio)
    _troubled(studio)
    _troubled_match(studio)
    _training(studio)
    _cautioned(studio)
    _long_history(studio)
    studio.notebook("notes/swiglu", NOTEBOOK)
    artifacts = {"artifacts/plot.svg": SVG, "artifacts/a #é/sizes.csv": b"rows,ms\n128,0.15\n"}
    studio.add("notes/swiglu", cell="sizes", code='print("hello")\n', files=artifacts)
    for impl, ms in (("eager", 8.28), ("compiled", 3.1)):
        means = [minimal(impl, f"{n}_Gemm_Subtract_GlobalAvgPool_LogSumExp_GELU") for n in (9, 51)]
        means = [data | {"op": "level2", "lat_ms": {"mean": ms, "std": 0.1}} for data in means]
        studio.add(f"imported/{impl}", means, origin=IMPORTED, machine=GPU, started=UNDATED)
    hostile = record(HOSTILE, HOSTILE, op="a/b <i>", tags={HOSTILE: HOSTILE})
    studio.add("odd/a b#é?", [hostile], title=HOSTILE, files={"stdout.txt": HOSTILE.encode()})
    studio.play(studio.outdated, noise=0.006)
    return studio


def _measured(studio):
    report = {"machine.txt": b"CPU     Example CPU\nGPU     None: nvidia-smi was not found.\n"}
    report |= {"uv.txt": b"Installed 11 packages in 80ms\n + torch==2.13.0\n", "stderr.txt": b""}
    studio.add("activation/eager", rows("eager"), files=report, commit=COMMIT)
    studio.add("activation/fused", rows("fused", 0.8), code="tile = 8\n", files=report)
    studio.play()
    build = {
        "schema": "kernels-benchmark-build/1",
        "name": "swiglu",
        "ok": True,
        "compilers": {"c++": "c++ (Example) 12.2.0"},
        "flags": ["-O3", "-march=native"],
        "sources": ["csrc/swiglu.cpp"],
        "log": "[1/2] c++ -O3 -c swiglu.cpp\n[2/2] c++ -shared swiglu.o\n",
    }
    spread = {
        "code": "spread",
        "message": "The IQR is 31% of the p50.",
        "remedy": "Stop other work.",
    }
    fused = {
        "code": "tile = 16\n",
        "inputs": {"cells/activation/csrc/swiglu.cpp": CPP, "cells/activation/table.bin": b"\0\1"},
        "files": report | {"artifacts/swiglu.build.json": json.dumps(build).encode()},
        "commit": replace(COMMIT, dirty=True),
    }
    records = rows("fused", 0.5)
    records[1]["warnings"] = [spread]
    original = studio.add("activation/fused", records, **fused)
    studio.add("activation/fused", rows("fused", 0.502), reproduces=original.id, **fused)
    events = [
        {"name": KERNEL, "kernel": True, "calls": 3, "self_device_us": 6.4, "device_us": 6.4},
        {
            "name": "aten::silu",
            "calls": 3,
            "self_cpu_us": 41.0,
            "cpu_us": 1532.0,
            "self_device_us": 6.4,
        },
    ]
    on_gpu = rows("eager", gpu="Example GPU", profile=events, trace="traces/t.json")
    smi = {"machine.txt": f"+{'-' * 89}+\n| NVIDIA-SMI 580.1{' ' * 72}|\n+{'-' * 89}+\n".encode()}
    studio.add(
        "activation/eager", on_gpu, machine=GPU, files=smi | {"artifacts/traces/t.json": b"{}"}
    )
    studio.edits["activation/fused"] = {
        "title": "SwiGLU in one pass",
        "prose": "It reads `x` once.",
    }
    studio.add("relu/eager", rows("eager", op="relu"))
    studio.add("relu/where", rows("where", 1.01, op="relu"))


def _troubled(studio):
    worst = {"worst": [{"output": 0, "index": [3, 7], "got": 0.0, "expected": 0.5}]}
    worst["map"] = {
        "output": "output",
        "shape": [4, 16],
        "wrong": 9,
        "spans": [[3, 3], [7, 15]],
        "shares": [[0, 0], [0.1, 0.5]],
    }
    records = rows("hasty", 0.3)
    records[2] = record("hasty", WORKLOADS[2], status="wrong", corr=worst)
    studio.add("activation/hasty", records, reason="1 of 3 results is wrong.")
    studio.add("activation/old", rows("old", 0.2))
    studio.outdated["activation/old"] = "The code changed."
    traceback = {"stderr.txt": b"Traceback:\n  line 3\n\x1b[31mValueError: no such tile\x1b[0m\n"}
    reason = "ValueError: no such tile"
    studio.add("relu/crash", outcome="failed", exit_status=1, reason=reason, files=traceback)
    long = b"".join(b"note: instantiated from line %d\n" % n for n in range(2600))
    log = long + b"csrc/relu.cpp:5:19: error: 'expo' was not declared\n" + long
    studio.add(
        "relu/uncompiled",
        outcome="failed",
        exit_status=1,
        reason="The cell exited with status 1.",
        files={"stderr.txt": log},
        inputs={"cells/relu/csrc/relu.cpp": CPP},
    )
    skipped = CellState(
        absence="skipped",
        reason="It needs a cuda device, and the machine has none.",
        sources={"cells/activation/csrc/swiglu.cu": b"__global__ void swiglu(float* x) {}\n"},
    )
    settings = CellSettings(devices=("cuda",), architectures=("sm_90",), license="MIT")
    studio.unrun("activation/cuda", skipped, settings=settings)
    studio.unrun("notes/after", CellState(absence="blocked", reason="`relu/crash` failed."))
    problem = Diagnostic(
        "cells/notes/typo.py", "Unknown setting `timout`.", "Did you mean `timeout`?", 4
    )
    studio.unrun("notes/typo", CellState(), problems=(problem,), cells=())
    del studio.states[CellKey("notes/typo", "typo")]


def _troubled_match(studio):
    """Played in pairs and disturbed, with a contender that crashed and one with a loose check."""
    runs = [
        studio.add("rotary/steady", rows("steady", 0.7, op="rotary")),
        studio.add("rotary/loose", rows("loose", 0.4, op="rotary", corr={"tolerance": 2.0})),
        studio.add("rotary/fragile", rows("fragile", 0.5, op="rotary")),
    ]
    out = {"fragile": f"Segmentation fault\n{HOSTILE}"}
    studio.results.match(*runs, launches=12, pairs=True, disturbed=WORKLOADS[2:], out=out)


def _training(studio):
    """Two passes over a sweep, with a crossing, a point out of memory, and configurations."""
    trials = [
        {"config": {"chunk": 64}, "status": "passed", "trial_ms": 0.4},
        {"config": {HOSTILE: HOSTILE}, "status": "error", "err": {"type": "E", "msg": HOSTILE}},
    ]
    tuned = {"config": {"chunk": 64}, "configs": trials, "prepare_ms": 3.0}
    steps = [{"name": name, "calls": 12, "us": 400} for name in ("aten::mm", KERNEL, HOSTILE)]
    call = {"us": 1300, "steps": steps, "spans": [[0, 0, 400], [1, 450, 850], [2, 900, 1300]]}
    call |= {"graphs": 2, "breaks": [{"file": HOSTILE, "line": 1, "cause": HOSTILE}]}
    for impl, times, more in (
        ("chunked", (1.3, 0.9, 0.5), tuned | {"call": call, "threads_used": 1}),
        ("whole", (0.8, 0.8, None), {"megabytes": 12, "threads_used": 2}),
    ):
        passes = [swept(impl, times, pass_=each, op="loss", **more) for each in ("forward", "full")]
        studio.add(f"loss/{impl}", [*passes[0], *passes[1]])


def _cautioned(studio):
    """Leaders of which more must be said, among so many rivals that their table scrolls."""
    times = (1 / 5.2, 1 / 0.63, 1 / 0.56)
    studio.add("scan/uneven", swept("uneven", times, op="scan"))
    warned = {"warnings": [{"code": "eager_fallback", "message": "It ran as eager code."}]}
    hard = {"corr": {"hard_values": {"large values": False}}}
    studio.add("gate/idle", swept("does_nothing_at_all", [0.001] * 3, op="gate", **warned, **hard))
    wide = {"gpu": "Example GPU", "config": {"BLOCK": 1024, "num_warps": 8}, "prepare_ms": 3.0}
    wide["wl"] = {"name": "llama3_8b_B16_S4096_H32_D128"}
    studio.add(
        "tuned", swept("tuned", [0.001], sizes=[256], op="tuned", **wide, **hard), machine=GPU
    )
    for number in range(7):
        name = f"torch_causal_conv1d_{number}"
        studio.add(f"gate/k{number}", swept(name, [0.5 + number // 2] * 3, op="gate"))


def _long_history(studio):
    """With a crash in it, and a kernel that raises."""
    for night in range(18):
        if night == 14:
            reason = "The cell was ended by SIGSEGV."
            studio.add("nightly/steady", outcome="failed", reason=reason, code="x = 1\n")
        studio.add("nightly/steady", [record("steady", op="nightly")], code=f"x = {night // 8}\n")
    studio.add(
        "nightly/raises", [record("raises", op="nightly", status="error")], reason="It raised."
    )
