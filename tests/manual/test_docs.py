"""The README and the manual say what is so."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import msgspec
import pytest

import kernels_benchmark_tools
from kernels_benchmark_tools.warnings import _REMEDIES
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


def names_in_table(page, heading):
    section = (DOCS / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    first_column = " ".join(re.findall(r"(?m)^\|([^|]+)\|", section))
    return set(re.findall(r"`(.+?)`", first_column))


def flags(command):
    return {flag for option in command.params for flag in option.opts if flag.startswith("-")}


def checked_rows(site, page):
    return [record.status for record in read_run_records(site.store, site.last(page))]


def follow(site, page, folder):
    site.env["OMP_NUM_THREADS"] = "1"
    site.run("init")
    for name, code in files_to_save(DOCS / page, f"cells/{folder}/").items():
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


def test_every_warning_is_documented():
    assert names_in_table("results.md", "Warnings") == set(_REMEDIES)


@pytest.mark.torch
@pytest.mark.parametrize("name", ["run_benchmark", "Operation"])
def test_the_documented_arguments_are_the_real_ones(name):
    real = inspect.signature(getattr(kernels_benchmark_tools, name)).parameters
    assert names_in_table("benchmarks.md", f"`{name}`") == set(real)


def test_every_built_in_operation_is_documented():
    real = {member.value for member in kernels_benchmark_tools.KernelTypeEnum}
    assert names_in_table("operations.md", "Built-in operations") == real


@every_page
def test_the_scripts_that_it_names_exist(page):
    scripts = re.findall(r"\b(?:benchmarks|tests)/[\w/]+\.py", page.read_text())
    assert [script for script in scripts if not (REPOSITORY / script).is_file()] == []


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
    keys = {field.encode_name for field in msgspec.structs.fields(kind)}
    assert names_in_table(name, "Settings") == keys


def test_the_notebook_the_record_and_the_settings_build(site):
    record = example(DOCS / "formats.md", "json")
    site.page("smallest", f"open('op.jsonl', 'w').write({record!r})")
    site.write("cells/squares.md", example(DOCS / "notebooks.md", "markdown"))
    site.write("pyproject.toml", example(DOCS / "cli.md", "toml"))
    site.build()
    assert site.file("squares") == "30\n"
    assert checked_rows(site, "smallest") == ["passed"]
    assert "Our kernels" in site.html("index")


@pytest.mark.torch
def test_the_readmes_model_gives_a_saving(capsys):
    exec(example(README, "python", "capture"), {})
    assert re.search(r"(?s)batch +SiLU +1 .*Estimate\(value=", capsys.readouterr().out)


@pytest.mark.torch
def test_the_training_guide_passes_in_every_pass(site):
    follow(site, "benchmarks.md", "gate")
    assert checked_rows(site, "gate/recomputing") == ["passed"] * 9
    assert site.html("_ops/gate").count("Peak memory against rows</figcaption>") == 3


@pytest.mark.torch
def test_the_models_guide_ends_on_the_models_page(site):
    follow(site, "models.md", "mixer")
    assert checked_rows(site, "mixer/fused_norm") == ["passed"] * 2
    assert site.html("_models/mixer").count(">inconclusive ") == 2


@pytest.mark.torch
def test_the_jax_example_passes(site):
    follow(site, "benchmarks.md", "frameworks")
    assert checked_rows(site, "frameworks/in_jax") == ["passed"] * 3


@pytest.mark.torch
def test_the_moved_benchmark_passes_with_both_providers(site):
    follow(site, "benchmarks.md", "moved")
    assert checked_rows(site, "moved/softmax") == ["passed"] * 6


@pytest.mark.torch
def test_the_examples_of_evaluate_run(capsys):
    page, names = DOCS / "evaluate.md", {}
    exec(example(README, "python", "evaluate") + example(page, "python", "fused"), names)
    printed = capsys.readouterr().out
    assert len(re.findall(r"(?m)^\w+ .* (faster|slower|same|inconclusive) ", printed)) == 2
    exec(example(page, "python", "assert_correct"), names)
    names["test_silu"]()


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
