import os
import shutil
import subprocess
import sys

import pytest

from tests.support import Sandbox, row, writes_records

EDITS = {
    "cells/op/helper.py": "import deeper\n",
    "cells/op/deeper.py": "",
    "cells/op/pkg/__init__.py": "from . import part\n",
    "cells/op/pkg/part.py": "",
    "cells/_common.py": "",
    "data/sizes.csv": "1\n",
    "cells/op/kernel.cpp": '#include "inc/a.h"\n',
    "cells/op/inc/a.h": '#include "../../../shared/b.h"\n',
    "shared/b.h": "",
    "cells/op/shapes/one.json": "1\n",
    "declared/deep/x.bin": "1\n",
}
USER = """
import sys
sys.path.insert(0, "..")
import helper, pkg, _common
open("../../data/sizes.csv"), open("kernel.cpp"), open(f"shapes/{'one'}.json")
"""


def test_an_edit_reruns_the_cells_that_use_the_file_and_no_others(site):
    for name, text in EDITS.items():
        site.write(name, text)
    site.page("op/user", USER, inputs=["../../declared/**"])
    site.page("op/other")
    assert site.build() == ["op/other", "op/user"]
    assert set(site.last("op/user").job.inputs) == set(EDITS)
    for name, text in EDITS.items():
        site.write(name, text + "\n")
        assert site.status() == {
            "op/user": ("stale", f"{name} changed"),
            "op/other": ("current", ""),
        }
        site.write(name, text)
    site.write("shared/b.h", "// edited\n")
    assert site.build() == ["op/user"]


def test_an_edit_that_keeps_size_and_time_is_seen(site):
    data = site.write("cells/big.bin", b"a" * (2 << 20))
    site.page("a", "print(open('big.bin').read(1))")
    site.build()
    before = data.stat()
    data.write_bytes(b"b" * (2 << 20))
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert site.build() == ["a"]
    assert site.file("a") == "b\n"


def test_prose_settings_times_and_place_do_not_rerun(site, tmp_path):
    site.write("cells/data.txt", "1")
    site.page("a", "open('data.txt')", doc="Old title")
    site.build()
    site.page("a", "open('data.txt')", doc="New title\n\nMore.\n", license="MIT", timeout=99)
    os.utime(site.root / "cells/data.txt", (1, 1))
    assert site.build() == []
    assert "New title" in site.html("a")
    site.write(".gitignore", "*.txt\n!data.txt\n/output\n")
    site.git("init")
    site.git("add", "-A")
    site.git("commit", "-m", "x")
    site.git("clone", "-c", "core.autocrlf=true", ".", "../clone")
    assert Sandbox(tmp_path / "clone", tmp_path / "empty-cache").status() == {"a": ("current", "")}


def test_a_reverted_edit_shows_its_old_run_again(site):
    for word in ("one", "two", "one"):
        site.page("a", f"print('{word}' * 2)")
        ran = site.build()
    assert ran == []
    assert "oneone" in site.html("a")
    assert "twotwo" not in site.html("a")


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES", "MY_SIZE"])
def test_a_steering_or_named_variable_reruns(site, name):
    site.page("a", env=["MY_SIZE"])
    site.build()
    site.env["UNRELATED"] = "1"
    assert site.status()["a"][0] == "current"
    site.env[name] = "7654321"
    assert site.status()["a"] == ("stale", f"{name} changed")
    assert site.build() == ["a"]
    assert bool(site.mentions("7654321")) == (name != "MY_SIZE")


def test_a_new_compiler_reruns_only_the_cells_that_used_it(site):
    record = row() | {"env": {"compilers": {"my-cc": "my-cc 1.0"}}}
    site.page("native", writes_records(record))
    site.page("plain")
    site.program("my-cc", "echo my-cc 1.0")
    site.build()
    assert site.build() == []
    site.program("my-cc", "echo my-cc 2.0")
    assert site.status() == {
        "native": ("stale", "the compiler my-cc changed"),
        "plain": ("current", ""),
    }


def test_failed_and_wrong_runs_are_kept_and_never_reused(site):
    site.page("fails", "raise SystemExit(3)")
    site.page("wrong", writes_records(row(), row(workload="big", ok=False)))
    site.page("good")
    assert site.build(status=1) == ["fails", "good", "wrong"]
    assert "1 of 2 results did not pass. mine on big" in site.said
    assert site.status()["fails"] == ("stale", "it failed last time")
    assert site.build(status=1) == ["fails", "wrong"]
    assert [run.exit_status for run in site.runs("fails")] == [3, 3]
    assert site.build("--no-run", status=1) == []


def test_a_failed_rerun_outweighs_the_pass_before_it(site):
    site.page("a", "import os; assert 'BREAK' not in os.environ")
    site.build()
    site.env["BREAK"] = "1"
    site.build("--rerun", status=1)
    assert site.status()["a"] == ("stale", "it failed last time")


def test_a_page_says_so_when_its_source_has_moved_on(site):
    site.page("a", "print('old' * 2)")
    site.build()
    assert "code changed" not in site.html("a")
    site.page("a", "print('newer_code')")
    assert site.build("--no-run") == []
    assert "The code changed" in site.html("a")
    assert "oldold" in site.html("a")


def test_a_deleted_page_leaves_the_site_and_foreign_files_stay(site):
    site.page("op/a", "open('made.txt', 'w').write('x')")
    site.page("b")
    site.build()
    run = site.last("op/a")
    kept = [site.write("output/CNAME", "x"), site.write("output/.git/HEAD", "x")]
    shutil.rmtree(site.root / "cells/op")
    site.build()
    assert not list(site.output.rglob(f"{run.id}*"))
    assert not (site.output / "op").exists()
    assert all(path.exists() for path in kept)
    assert site.runs("op/a") == [run]


def test_a_build_with_nothing_to_do_loads_no_renderer_but_restores_a_lost_file(site):
    site.page("a", writes_records(row()))
    site.write("cells/notes.md", "# Notes\n\n```python id=x\nprint(1)\n```\n")
    site.build()
    command = [sys.executable, "-X", "importtime", "-m", "site_builder", "build"]
    done = subprocess.run(command, cwd=site.root, env=site.env, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "site_builder.commands.build" in loaded
    heavy = {"jinja2", "markdown_it", "pygments", "matplotlib", "rich", "ruamel", "torch"}
    assert not loaded & heavy
    page = site.html("a")
    (site.output / "a.html").write_text("damaged")
    site.build()
    assert site.html("a") == page
