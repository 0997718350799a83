"""The README and the manual say what is so."""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import msgspec
import pytest

from site_builder.cli import main
from site_builder.model.page import CellSettings
from site_builder.settings import Settings
from site_builder.store.records import read_run_records
from tests.manual.reading import DOCS, README, blocks, files_to_save, spans
from tests.support import REPOSITORY

PAGES = [README, *sorted(DOCS.rglob("*.md"))]
COMMANDS = {
    name: main.get_command(click.Context(main), name)
    for name in main.list_commands(click.Context(main))
}
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def links(page):
    return [link for span in spans(page) if (link := span.attrGet("href") or span.attrGet("src"))]


def anchors(page):
    """As GitHub makes them."""
    tokens = blocks(page)
    titles = [tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def example(page, language, holding=""):
    fences = (block for block in blocks(page) if block.info == language)
    return next(fence.content for fence in fences if holding in fence.content)


def flags(command):
    return {flag for option in command.params for flag in option.opts if flag.startswith("-")}


def checked_rows(site, page):
    return [record.status for record in read_run_records(site.store, site.last(page))]


def follow(site, guide, folder):
    site.env["OMP_NUM_THREADS"] = "1"
    site.run("init")
    for name, code in files_to_save(DOCS / "guides" / guide).items():
        site.write(name, code)
    site.build(folder, "--no-match")


@every_page
def test_relative_links_and_anchors_resolve(page):
    broken = []
    for link in map(urlsplit, links(page)):
        target = page.parent / unquote(link.path) if link.path else page
        if not link.scheme and (
            not target.exists() or (link.fragment and link.fragment not in anchors(target))
        ):
            broken.append(link.geturl())
    assert broken == []


def test_the_readme_lists_every_page():
    assert {page.relative_to(REPOSITORY).as_posix() for page in PAGES[1:]} <= set(links(README))


def test_troubleshooting_quotes_messages_that_the_code_has():
    sources = [*(REPOSITORY / "site_builder").rglob("*.py"), *(REPOSITORY / "tools").rglob("*.py")]
    nodes = (node for path in sources for node in ast.walk(ast.parse(path.read_text())))
    texts = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    rows = re.findall(r"(?m)^\| (`+)(.+?)\1 \|", (DOCS / "troubleshooting.md").read_text())
    phrases = [phrase.strip() for _, message in rows for phrase in message.split("…")]
    assert len(phrases) > 30
    assert [phrase for phrase in phrases if phrase not in texts] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_flag_is_documented(name):
    text = (DOCS / "cli.md").read_text()
    assert re.search(rf"`{name}\b", text)
    assert flags(COMMANDS[name]) <= set(re.findall(r"(?<=`)--?[a-z-]+", text))


@every_page
def test_commands_in_the_docs_use_real_flags(page):
    code = [span.content for span in spans(page) if span.type == "code_inline"]
    code += [block.content for block in blocks(page) if block.info in ("sh", "console", "yaml")]
    calls = re.findall(r"(?m)(?:^ *|\$ |run: )site-builder ([a-z]+)([^#|&\n]*)", "\n".join(code))
    for name, arguments in calls:
        unquoted = re.sub(r'"[^"]*"', "", arguments)
        assert set(re.findall(r" (--?[a-z-]+)", unquoted)) <= {"--help", *flags(COMMANDS[name])}


@pytest.mark.parametrize(("kind", "name"), [(Settings, "cli.md"), (CellSettings, "cells.md")])
def test_the_documented_settings_are_the_real_ones(kind, name):
    section = (DOCS / name).read_text().partition("\n## Settings\n")[2].partition("\n## ")[0]
    first_column = " ".join(re.findall(r"(?m)^\|([^|]+)\|", section))
    keys = {field.encode_name for field in msgspec.structs.fields(kind)}
    assert set(re.findall(r"`(.+?)`", first_column)) == keys


def test_the_notebook_the_record_and_the_settings_build(site):
    record = example(DOCS / "cells.md", "json")
    site.page("smallest", f"open('op.jsonl', 'w').write({record!r})")
    site.write("cells/squares.md", example(DOCS / "notebooks.md", "markdown"))
    site.write("pyproject.toml", example(DOCS / "cli.md", "toml"))
    site.build()
    assert site.file("squares") == "30\n"
    assert checked_rows(site, "smallest") == ["passed"]
    assert "Our kernels" in site.html("index")


@pytest.mark.torch
def test_the_readmes_script_builds_to_passing_rows(site):
    site.env["OMP_NUM_THREADS"] = "1"
    site.run("init")
    site.write("cells/activation/chunks.py", example(README, "python", "run_benchmark"))
    site.build("activation/chunks", "--no-match")
    assert set(checked_rows(site, "activation/chunks")) == {"passed"}
    assert "SwiGLU in chunks" in site.html("activation/chunks")
    assert "NumPy" not in site.file("activation/chunks", "stderr.txt")


@pytest.mark.torch
def test_the_training_guide_passes_in_every_pass(site):
    follow(site, "training-kernel.md", "gate")
    assert checked_rows(site, "gate/recomputing") == ["passed"] * 9
    assert site.html("_ops/gate").count("Peak memory against rows</figcaption>") == 3


@pytest.mark.torch
def test_the_models_guide_ends_on_the_models_page(site):
    follow(site, "speed-up-a-model.md", "mixer")
    assert checked_rows(site, "mixer/fused_norm") == ["passed"] * 2
    assert site.html("_models/mixer").count(">inconclusive ") == 2


@pytest.mark.torch
def test_the_frameworks_guide_puts_both_kernels_in_one_table(site):
    follow(site, "compare-frameworks.md", "frameworks")
    (table,) = json.loads((site.output / "_ops/softmax.json").read_text())["tables"]
    assert {entry["impl"] for entry in table["entries"]} == {"jax_jit", "torch_steps"}


@pytest.mark.torch
def test_the_moved_benchmarks_put_their_providers_in_one_table(site):
    follow(site, "move-a-benchmark.md", "moved")
    assert checked_rows(site, "moved/softmax") == ["passed"] * 6
    assert checked_rows(site, "moved/matmul") == ["passed"] * 4


@pytest.mark.torch
def test_the_examples_of_evaluate_run(capsys):
    torch, page = pytest.importorskip("torch"), DOCS / "evaluate.md"
    names = {}
    exec(example(README, "python", "evaluate") + example(page, "python", "fused"), names)
    printed = capsys.readouterr().out
    assert len(re.findall(r"(?m)^\w+ .* (faster|slower|same|inconclusive) ", printed)) == 3
    exec(example(page, "python", "assert_correct"), names)
    names["test_silu"](torch.float32)


@pytest.mark.torch
def test_the_search_confirms_its_winner_in_a_match(site):
    site.write("search.py", example(DOCS / "evaluate.md", "python", "Evaluator"))
    programs = f"{Path(sys.executable).parent}{os.pathsep}{site.env['PATH']}"
    env = site.env | {"PATH": programs, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "search.py"], cwd=site.root, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "rows_0.py exception" in done.stdout and "winner · softmax" in done.stdout
