import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from site_builder.render.listings.lines import plain
from tests.support import COMMAND, is_alive, row, wait_until, writes_records

FAMILY = """
import subprocess, sys, time
sleep = ["sleep", "600"]
children = [
    subprocess.Popen(sleep),
    subprocess.Popen(sleep, start_new_session=True),
    subprocess.Popen(sleep, start_new_session=True, env={}),
]
leave = f"import subprocess as s; print(s.Popen({sleep}, start_new_session=True, stdout=-3).pid)"
orphan = subprocess.run([sys.executable, "-ISc", leave], stdout=subprocess.PIPE, text=True)
print(*[child.pid for child in children], orphan.stdout)
time.sleep(600)
"""


def test_a_timeout_ends_the_whole_tree_and_keeps_the_output(site):
    site.page("hangs", FAMILY, timeout=5)
    site.build(status=1)
    line = site.file("hangs", "script.py").splitlines().index("time.sleep(600)") + 1
    assert f"timed out after 5 s at line {line} of cells/hangs.py" in site.html("hangs")
    assert f'href="#code-hangs-L{line}">cells/hangs.py, line' in site.html("hangs")
    pids = [int(word) for word in site.file("hangs").split()]
    assert len(pids) == 4
    wait_until(lambda: not any(map(is_alive, pids)))


def test_a_child_left_behind_neither_holds_up_the_build_nor_lives_on(site):
    site.page("a", "import subprocess; print(subprocess.Popen(['sleep', '600']).pid)")
    site.build()
    wait_until(lambda: not is_alive(int(site.file("a"))))


def test_stdin_is_empty_and_a_signal_is_named(site):
    site.page("reads", "import sys; print(repr(sys.stdin.read()))")
    site.page("crashes", "import ctypes; print('before'); ctypes.string_at(0)")
    site.run("build", input="typed\n", status=1)
    assert site.file("reads") == "''\n"
    assert "SIGSEGV" in site.html("crashes")
    assert site.file("crashes") == "before\n"


def test_a_traceback_has_project_paths_and_true_lines(site):
    site.write("cells/op/_lib.py", "def fail():\n    raise ValueError('first\\nsecond')\n")
    site.page("op/a", "import os, _lib\nprint(os.path.expanduser('~/x'), os.getcwd())\n_lib.fail()")
    site.write("cells/n.md", "# N\n\nText.\n\n```python id=x\nx = 1\n1 / 0\n```\n")
    site.build(status=1)
    assert 'File "cells/op/a.py", line 6' in site.file("op/a", "stderr.txt")
    assert 'File "cells/op/_lib.py", line 2' in site.file("op/a", "stderr.txt")
    assert 'File "cells/n.md", line 7' in site.file("n", "stderr.txt")
    assert site.file("op/a") == "~/x cells/op\n"
    assert site.last("op/a").reason == "The cell exited with status 1: ValueError: first\nsecond"
    for local in (site.root, site.env["SITE_BUILDER_CACHE_DIR"], f"{Path.home()}/", sys.prefix):
        assert not site.mentions(str(local))


def test_100_mb_of_output_takes_little_memory_and_shows_head_and_tail(site):
    site.page(
        "loud",
        "print('the-head')\nfor _ in range(1000): print(('x' * 99 + '\\n') * 1000, end='')\n"
        "print('the-' + 'tail')",
    )
    # A child's peak counts its parent's size at the fork, so the parent must be small.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    said = subprocess.check_output(
        [sys.executable, "-c", measure, *COMMAND, "build"], cwd=site.root, env=site.env
    )
    assert int(said.split()[-1]) * (1 if sys.platform == "darwin" else 1024) < 200e6
    page = site.html("loud")
    assert "the-head\nxxx" in plain(page)
    assert "xxx\nthe-tail" in plain(page)
    assert len(page) < 2e6
    assert (site.output / f"_runs/{site.last('loud').id}/stdout.txt").stat().st_size > 100e6


def test_output_without_end_is_stopped(site):
    site.page("a", "import os\nwhile True: os.write(1, b'x' * 65535 + b'\\n')")
    site.build(status=1)
    assert "more than the limit of 256 MB" in site.said
    kept = site.file("a")
    assert kept.startswith("xxx") and "bytes were left out here]\n" in kept
    assert 2 * 2**20 < len(kept) < 2 * 2**20 + 100


@pytest.mark.parametrize("remade", [False, True])
def test_a_run_whose_cache_is_deleted_under_it_does_not_pass(site, tmp_path, remade):
    site.env["SITE_BUILDER_CACHE_DIR"] = str(tmp_path / "cache")
    code = f"""
        import os, shutil
        {writes_records(row(ok=False))}
        here = os.getcwd()
        shutil.rmtree({str(tmp_path / "cache")!r})
        {"os.makedirs(here)" * remade}
    """
    site.page("a", code)
    site.build(status=1)
    assert site.last("a").outcome == "failed"
    assert "was deleted while it ran" in site.last("a").reason


def test_a_cell_that_nests_1100_folders_fails_alone(site, shared_cache):
    site.page("deep", "import os\nfor _ in range(1100): os.mkdir('d'); os.chdir('d')")
    site.page("other")
    site.build(status=1)
    assert [run.outcome for run in site.runs()] == ["failed", "passed"]
    assert "nested its folders too deeply" in site.said
    assert list((shared_cache / "scratch").iterdir()) == []


@pytest.mark.parametrize("script", ["copy", "user"])
def test_a_file_named_like_a_module_is_named_as_the_cause(site, script):
    site.write("cells/op/copy.py", "size = 1")
    site.page(f"op/{script}", "from copy import deepcopy")
    site.build(status=1)
    assert "cells/op/copy.py hides the module `copy`" in site.last(f"op/{script}").reason


def test_artifacts_keep_odd_names_and_each_page_has_its_own(site):
    names = ["nested/deep/a.txt", "é #1 ?.txt", "run.json"]
    for page in "ab":
        code = "import os; os.makedirs('nested/deep'); os.mkfifo('pipe')\n"
        code += f"for n in {[*names, '.cache']}: open(n, 'w').write('{page}')"
        site.page(page, code)
    site.build()
    for page in "ab":
        run = site.last(page)
        assert sorted(run.artifacts) == sorted(names)
        assert {(site.output / f"_runs/{run.id}/artifacts/{n}").read_text() for n in names} == {
            page
        }
        assert f"_runs/{run.id}/artifacts/%C3%A9%20%231%20%3F.txt" in site.html(page)


def test_a_link_out_of_the_folder_and_a_bad_name_are_refused(site):
    outside = site.write("../outside.txt", "not-an-artifact")
    site.page("link", f"import os; os.symlink({str(outside)!r}, 'x.txt')")
    site.page("name", "open('a\\nb', 'w')")
    site.page("huge", "open('big', 'w').truncate(5 << 30)")
    site.build(status=1)
    assert "`x.txt` was refused: it is a link out of the cell's folder" in site.said
    assert "`a?b` was refused" in site.said
    assert "artifacts are over the limit" in site.said
    assert not site.mentions("not-an-artifact")


def test_a_cell_cannot_change_the_project(site):
    site.write("cells/data.txt", "old")
    site.page("a", "open('data.txt', 'w').write('new'); open('../up.txt', 'w')")
    site.build()
    assert (site.root / "cells/data.txt").read_text() == "old"
    assert sorted(site.last("a").artifacts) == ["_project/up.txt", "data.txt"]


def test_a_cell_may_skip_itself_and_the_skip_is_kept_once(site):
    site.page("a", "import sys; print('No compiler.', file=sys.stderr); sys.exit(77)")
    assert site.build() == ["a"]
    assert "No compiler." in site.html("a")
    assert site.build() == []
    assert "skipped a: No compiler." in site.said


def test_a_bad_record_line_fails_the_run_and_other_jsonl_is_an_artifact(site):
    cut = "open('results.jsonl', 'a').write('{\"impl\": \"mi')"
    site.page("a", f"{writes_records(row())}\n{cut}\n{writes_records({'x': 1}, name='log.jsonl')}")
    site.build(status=1)
    assert site.last("a").results == ("artifacts/results.jsonl",)
    assert "results.jsonl:2:" in site.said


def test_a_terminal_shows_a_cells_output_while_it_runs(site):
    gate = site.root.parent / "gate"
    site.page(
        "a",
        f"import os, time; print('halfway')\nwhile not os.path.exists('{gate}'): time.sleep(0.02)",
    )
    site.env.pop("CI")
    site.env["TERM"] = "xterm"
    ours, theirs = os.openpty()
    with site.start("build", stdout=theirs) as process:
        os.close(theirs)
        seen = b""
        try:
            while b"halfway" not in seen:
                seen += os.read(ours, 4096)
        finally:
            gate.touch()
        while b"Wrote" not in seen:
            seen += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0
    assert b"\x1b[" in seen


def test_closed_folders_stop_only_their_own_page_and_leave_no_scratch(site):
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("File modes do not bind root, and setpriv is absent.")
        site.command = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", *site.command]
    code = """
import os
for name, mode in (("kept", 0o555), ("shut", 0o444)):
    os.mkdir(name); open(name + "/f", "w").close(); os.chmod(name, mode)
"""
    site.page("makes", code)
    site.page("reads", "name = '_data'")
    closed = [site.write(f"cells/{name}/f", "").parent for name in ("_data/part", "closed")]
    for folder in closed:
        folder.chmod(0)
    try:
        assert site.build(status=1) == ["makes"]
    finally:
        for folder in closed:
            folder.chmod(0o700)
    assert list(site.last("makes").artifacts) == ["kept/f"]
    assert "cells/_data/part: This folder of inputs cannot be read" in site.said
    assert "cells/closed: It cannot be read" in site.said
    assert not list(Path(site.env["SITE_BUILDER_CACHE_DIR"]).glob("scratch/*"))
