"""Lock files, local overrides, and checkouts whose line ends git has converted."""

import json
import re
import subprocess

import pytest

from site_builder.support.uv import uv_program
from tests.support import Sandbox, make_wheel, script

PRINTS = "import demo\nprint(demo.VERSION)"


@pytest.fixture
def wheels(tmp_path):
    make_wheel(tmp_path / "wheels", "demo", "1")
    return tmp_path / "wheels"


def index(wheels):
    return f'[tool.uv]\nno-index = true\nfind-links = ["{wheels}"]'


def lock(site, *arguments):
    command = [uv_program(), "lock", "--quiet", "--script", "cells/a.py", *arguments]
    subprocess.run(command, cwd=site.root, env=site.env, check=True)


def test_a_lock_file_is_honoured_and_hashed_and_a_stale_one_is_an_error(site, wheels):
    site.page("a", PRINTS, ["Demo >=1, <9"], index(wheels))
    lock(site)
    make_wheel(wheels, "demo", "2")
    site.build()
    assert site.file("a") == "1\n"
    assert site.build() == []
    lock(site, "--upgrade", "--refresh")
    assert site.build() == ["a"]
    assert site.file("a") == "2\n"
    site.build("--override", "demo==1")
    assert site.file("a") == "1\n"
    site.page("a", PRINTS, ["demo<2"], index(wheels))
    assert site.build(status=1) == []
    assert "cells/a.py.lock: It is stale" in site.said
    assert "uv lock --script cells/a.py" in site.said
    site.write("cells/a.py.lock", "package = 3")
    site.build(status=1)
    assert "cells/a.py.lock: It is not a lock file" in site.said


def test_a_lock_file_holds_a_git_dependency_at_its_commit(site, tmp_path):
    upstream = Sandbox(tmp_path / "upstream", tmp_path / "cache")
    upstream.git("init", "-q")

    def commit(version):
        upstream.package(".", "demo", f"VERSION = {version}")
        upstream.git("add", ".")
        upstream.git("commit", "-qm", "A version")

    commit(1)
    site.page(
        "a", PRINTS, ["demo"], f'[tool.uv.sources]\ndemo = {{ git = "{upstream.root.as_uri()}" }}'
    )
    lock(site)
    commit(2)
    site.build()
    assert site.file("a") == "1\n"
    upstream.git("tag", "v1", "HEAD~")
    upstream.git("tag", "v1.1")
    address = upstream.root.as_uri()
    for header in (
        lambda tag: ([f"demo @ git+{address}@{tag}"], ""),
        lambda tag: (["demo"], f'[tool.uv.sources]\ndemo = {{ git = "{address}", tag = "{tag}" }}'),
    ):
        site.page("a", PRINTS, *header("v1.1"))
        lock(site)
        site.run("status")
        site.page("a", PRINTS, *header("v1"))
        assert "cells/a.py.lock: It is stale" in site.run("status", status=1)


def test_a_lock_with_a_wrong_hash_is_refused_even_after_the_right_one(site):
    site.page("a", "import six", ["six"])
    lock(site)
    site.build()
    path = site.root / "cells/a.py.lock"
    path.write_text(re.sub(r"sha256:\w{8}", "sha256:00000000", path.read_text()))
    site.build(status=1)
    assert "Hash mismatch for `six==" in site.last("a").reason


def test_a_local_wheel_is_held_to_its_locks_hash(site):
    wheel = make_wheel(site.root / "wheels", "demo", "1")
    source = f'[tool.uv.sources]\ndemo = {{path = "../wheels/{wheel.name}"}}'
    site.page("a", PRINTS, ["demo"], source)
    lock(site)
    site.run("status")
    make_wheel(wheel.parent, "demo", "1", "CHANGED = True")
    assert f"It has another hash for {wheel.name}" in site.run("status", status=1)
    lock(site, "--upgrade")
    assert site.build() == ["a"]


def test_a_notebook_holds_its_lock_as_juv_writes_it(site, wheels):
    """It has a package above its folder, and was locked where Python was older."""

    def notebook(dependency):
        code = script(PRINTS, [dependency, "mine"], header)
        cells = [{"cell_type": "code", "source": code}]
        site.write("cells/n.ipynb", json.dumps({"cells": cells, "metadata": {"uv.lock": text}}))

    site.package(".", "mine", "")
    header = f'[tool.uv]\nfind-links = ["{wheels}"]\n[tool.uv.sources]\nmine = {{ path = ".." }}'
    page = site.page("a", "", ["demo>=1", "mine"], header)
    lock(site)
    text = (site.root / "cells/a.py.lock").read_text()
    text = re.sub('requires-python = ".*"', 'requires-python = ">=3.9"', text)
    page.unlink()
    make_wheel(wheels, "demo", "2")
    notebook("demo>=1")
    site.build()
    assert site.last("n").packages["demo"] == "1"
    notebook("demo>=2")
    assert "juv lock cells/n.ipynb" in site.run("status", status=1)
    assert site.mentions(str(site.root)) == []


def test_a_local_package_overrides_one_from_an_index_and_counts_by_its_files(site, wheels):
    site.page("a", PRINTS, ["demo==1"], f'[tool.uv]\nfind-links = ["{wheels}"]')
    site.package("my fork", "demo", "VERSION = 'mine'")
    site.build("--override", "demo @ ./my%20fork")
    assert site.file("a") == "mine\n"
    assert site.build("--override", f"demo @ {(site.root / 'my fork').as_uri()}") == []
    site.package("my fork", "demo", "VERSION = 'edited'")
    site.build("--override", "demo @ ./my%20fork")
    assert site.file("a") == "edited\n"
    assert site.mentions(str(site.root)) == site.mentions("VERSION = 'edited'") == []
    assert "`./gone` does not exist" in site.run("build", "--override", "demo @ ./gone", status=2)


def test_a_package_that_one_cell_lists_and_another_keeps_private_is_named(site):
    site.package("demo", "demo", "VERSION = 'hidden'")
    source = '[tool.uv.sources]\ndemo = { path = "../demo" }'
    site.page("open", "pass", ["demo"], source, inputs=["../demo"])
    site.page("shut", "pass", ["demo"], source)
    site.build()
    assert "cells/open.py: It lists demo/pyproject.toml in `inputs`, but cells/shut.py" in site.said
    site.page("shut", "pass", ["demo"], source, inputs=["../demo"])
    site.build()
    assert "keeps that private" not in site.said


def test_nothing_runs_in_a_clone_whose_line_ends_git_converted(site, tmp_path, shared_cache):
    site.package("demo", "demo", "VERSION = 1\n")
    site.write("cells/_helper.py", "A = 1\nB = 2\n")
    site.write("cells/windows.csv", b"a,b\r\n1,2\r\n")
    code = "import _helper\nprint(open('windows.csv', 'rb').read())"
    site.page("a", code, ["demo"], '[tool.uv.sources]\ndemo = { path = "../demo" }')
    site.write("cells/n.md", "# N\n\n```python id=one\nimport _helper\n```\n")
    site.git("init", "-q")
    site.build()
    assert site.file("a") == "b'a,b\\r\\n1,2\\r\\n'\n"
    site.git("add", "cells", "demo", "results")
    site.git("commit", "-qm", "A site")
    site.git("clone", "-q", "--config", "core.autocrlf=true", ".", str(tmp_path / "clone"))
    clone = Sandbox(tmp_path / "clone", shared_cache)
    assert (clone.root / "cells/_helper.py").read_bytes() == b"A = 1\r\nB = 2\r\n"
    assert clone.build() == []
    clone.write("cells/_helper.py", b"A = 3\r\n")
    assert sorted(clone.build()) == ["a", "n:one"]
