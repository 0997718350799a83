import json
import os
import shutil
import subprocess
import sys

import pytest

from site_builder.commands.init import is_public, source_of, write_starter
from site_builder.settings import Project


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_new_site_is_sound_and_neither_holds_nor_names_the_harness(site):
    said = site.run("init", "my site")
    assert "Next: cd 'my site' && site-builder serve" in said
    root = site.root / "my site"
    built = site.run("build", "--no-run", cwd=root)
    assert "2 not run" in built
    assert "warning" not in built
    assert not list(root.rglob("kernels?benchmark?tools"))
    for cell in root.rglob("*.py"):
        assert '# dependencies = ["numpy", "torch==2.13.0"]\n# ///' in cell.read_text()
    assert not list(root.rglob("__pycache__"))


def test_nothing_is_overwritten(site):
    site.write("Makefile", "mine:\n")
    (site.root / ".gitignore").symlink_to("elsewhere")
    assert "Kept    Makefile" in site.run("init")
    assert (site.root / "Makefile").read_text() == "mine:\n"
    assert not (site.root / "elsewhere").exists()
    site.write("cells/softmax/by_hand.py", "edited")
    before = snapshot(site.root)
    assert "Created" not in site.run("init")
    assert snapshot(site.root) == before


def test_a_site_that_has_pages_gets_no_examples(site):
    site.page("mine")
    assert "Created Makefile" in site.run("init")
    assert [path.name for path in (site.root / "cells").iterdir()] == ["mine.py"]


def test_an_existing_project_keeps_its_folders(site):
    site.write("pyproject.toml", '[tool.site-builder]\ncells = "docs/benches"\noutput = "public"\n')
    site.run("init")
    assert (site.root / "docs/benches/softmax/by_hand.py").is_file()
    assert "/public/" in (site.root / ".gitignore").read_text()


@pytest.mark.parametrize("obstacle", ["new", "new/cells"])
def test_a_file_in_the_way_is_named(site, obstacle):
    site.write(obstacle, "mine")
    said = site.run("init", "new", status=2)
    assert obstacle in said
    assert "Move what is in the way" in said
    assert (site.root / obstacle).read_text() == "mine"


@pytest.mark.torch
def test_a_starter_cell_runs_under_plain_python_and_leaves_git_clean(site):
    site.run("init")
    site.git("init")
    site.git("add", ".")
    env = site.env | {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, "cells/softmax/by_hand.py"]
    subprocess.run(command, cwd=site.root, env=env, check=True)
    records = [json.loads(line) for line in (site.root / "softmax.jsonl").read_text().splitlines()]
    assert [(r["wl"]["name"], r["ok"]) for r in records] == [("square", True), ("wide", True)]
    assert site.git("ls-files", "--others", "--exclude-standard") == ""


@pytest.mark.parametrize(
    ("record", "source", "public"),
    [
        (
            {"url": "https://me:token@h.example/r", "vcs_info": {"vcs": "git", "commit_id": "ab"}},
            "git+https://h.example/r@ab",
            True,
        ),
        (
            {"url": "ssh://git@h.example/r", "vcs_info": {"vcs": "git", "commit_id": "ab"}},
            "git+ssh://git@h.example/r@ab",
            False,
        ),
        ({"url": "https://h.example/a.whl?token=1"}, "https://h.example/a.whl", True),
        (
            {"url": "file:///a%20b/it's$", "subdirectory": "c"},
            "file:///a%20b/it%27s%24#subdirectory=c",
            False,
        ),
        ({}, "", False),
    ],
)
def test_the_builder_s_source_is_pinned_and_holds_no_secret(record, source, public):
    assert source_of(json.dumps(record)) == source
    assert is_public(source) == public


@pytest.mark.skipif(not shutil.which("make"), reason="make is not on PATH")
def test_the_makefile_never_installs_the_builder_by_name(tmp_path):
    def planned(name, source, on_path=False):
        root = tmp_path / name
        folders = {name: root / name for name in ("cells", "results", "output", "cache")}
        write_starter(Project(root=root, **folders), source)
        if on_path:
            (root / "site-builder").touch(0o755)
        command = [shutil.which("make"), "-n", "site", "ARGS=--rerun"]
        done = subprocess.run(
            command, cwd=root, env={"PATH": os.fspath(root)}, capture_output=True, text=True
        )
        return (done.stdout + done.stderr).strip()

    source = "git+https://h.example/r@ab#subdirectory=c"
    assert planned("a", source) == f"uvx --from '{source}' site-builder build --rerun"
    assert planned("b", source, on_path=True) == "site-builder build --rerun"
    assert "set SITE_BUILDER_SOURCE" in planned("c", "")
    assert "set SITE_BUILDER_SOURCE" in planned("d", "file:///home/al/site-builder")
    files = (path for path in (tmp_path / "d").rglob("*") if path.is_file())
    assert not any("/home/al" in path.read_text() for path in files)
