"""Notebooks through the real builder."""

import re

from tests.support import REPOSITORY, row, writes_records

IMPLEMENTATION = """---
on_github: owner/benchmarks
platforms:
  - {platforms}
---

# The {name} kernel

## Card

```python id=nv
import subprocess
subprocess.run(["no-such-smi"])
```

## Timing

```python id=benchmark outputs=scale.jsonl timeout=600
# /// script
# dependencies = ["shapes"]
#
# [tool.uv.sources]
# shapes = {{ path = "../../../../../tools", editable = true }}
# ///
import shapes
{code}
```
"""

COMBINED = """---
title: All kernels
collapse_code: false
---

![artifact:chart.svg]

```python id=combine collapse-code=true needs=../impls/plain.md:benchmark outputs=chart.svg
import json, os
with open(os.environ["UVNOTE_FILE_PLAIN_BENCHMARK"] + "/scale.jsonl") as file:
    p50 = json.loads(file.readline())["lat_ms"]["p50"]
open("chart.svg", "w").write(f"<svg>{p50}</svg>")
```
"""


def targets(site, slug, attribute):
    folder = (site.output / slug).parent
    return [folder / url for url in re.findall(rf'{attribute}="([^":#]+)"', site.html(slug))]


def test_a_site_laid_out_for_uvnote_builds_unchanged(site):
    site.package("tools", "shapes", "")
    code = writes_records(row("plain", "cpu_N8", 1.25), name="scale.jsonl")
    for name, platforms in (("plain", "linux\n  - darwin"), ("foreign", "windows")):
        page = IMPLEMENTATION.format(name=name, platforms=platforms, code=code)
        site.write(f"benches/scale/impls/{name}.md", page)
    site.write("benches/scale/results/combined.md", COMBINED)
    site.write(
        "benches/index.md",
        '# Front\n\n<div class="wide">\n  <img src="scale/results/artifacts/combine/chart.svg">\n'
        "</div>\n\n| Page |\n|---|\n| [Plain](scale/impls/plain.html) |\n",
    )
    site.build("--cells", "benches", status=1)
    assert "warning" not in site.said
    assert [(run.cell, run.outcome) for run in site.runs()] == [
        ("nv", "failed"),
        ("benchmark", "passed"),
        ("combine", "passed"),
    ]
    assert re.search(r"1\.25\sms", site.html("scale/impls/plain"))
    assert "It runs on windows" in site.html("scale/impls/foreign")
    for slug in ("index", "scale/results/combined"):
        charts = [path for path in targets(site, slug, "<img src") if path.name == "chart.svg"]
        assert [path.read_text() for path in charts] == ["<svg>1.25</svg>"]
        assert [path for path in targets(site, slug, "href") if not path.exists()] == []
    assert (site.output / "scale/results/artifacts/combine/chart.svg").is_file()


def test_the_manual_s_example_runs_and_its_prose_can_be_edited_for_free(site):
    manual = (REPOSITORY / "docs/notebooks.md").read_text()
    example = re.search(r"(?s)````markdown\n(.*?)````", manual)[1]
    site.write("cells/squares.md", example)
    assert site.build() == ["squares:make", "squares:total"]
    assert site.file("squares") == "30\n"
    assert site.html("squares").count('<td class="number">16</td>') == 1
    site.write(
        "cells/squares.md", example.replace("# Squares\n", "# Squares\n\nNew [words](x.md)\n")
    )
    assert site.build() == []
    assert "cells/squares.md:7: Broken link `x.md`" in site.said
    site.write("cells/x.md", "Here")
    assert site.build() == []
    assert "Broken" not in site.said
    assert '<a href="x.html">words</a>' in site.html("squares")


def test_a_script_cell_follows_its_file_which_gets_no_page(site):
    site.write("cells/page.md", "```python script=scripts/job.py\n```\n")
    site.build(status=1)
    for word in ("one", "two"):
        site.page("scripts/job", f"print({word!r})")
        assert site.build() == ["page:job"]
        assert site.file("page") == f"{word}\n"
    assert not (site.output / "scripts/job.html").exists()
