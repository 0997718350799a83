"""`site-builder diff`, in real repositories."""

import os
import signal
import subprocess
import sys

import pytest

from site_builder.support.uv import uv_program
from tests.factories import record
from tests.revisions.history import PAGE, READS_ITS_TIME
from tests.support import wait_until, writes_records


def test_an_edit_is_played_against_a_revision_and_nothing_is_touched(site, repo):
    site.page("other", "raise SystemExit('it is the same on both sides')")
    repo.commit("Another page")
    repo.measure(1.1)
    site.write("staged.txt", "")
    site.git("add", "staged.txt")
    before = repo.state()
    found = repo.json("diff", "HEAD", status=1)
    assert found["counts"] == {"regression": 1, "not rerun": 1}
    assert found["rows"][0]["change"]["ratio"] == pytest.approx(1.1, rel=1e-3)
    assert repo.state() == before
    assert "played " in repo.said and "slower" not in repo.said, "Only the table has a verdict."
    assert repo.json("diff", "HEAD", "op", status=1)["rows"] == found["rows"][:1]
    assert repo.said == ""
    again = repo.json("diff", "HEAD", PAGE, "--rerun", "--threshold", "15")
    assert again["counts"] == {"same": 1}
    assert again["rows"][0]["match"] != found["rows"][0]["match"]
    assert "of `diff` and `bisect`" in site.run("prune")
    assert "of `diff` and `bisect`" not in site.run("prune")


def test_two_revisions_their_merge_base_and_their_pages(site, repo, tmp_path):
    site.git("checkout", "-b", "branch")
    repo.measure(1.2)
    slower = repo.commit("Slower")
    site.git("checkout", "main")
    repo.measure(2.0)
    repo.commit("Much slower")
    repo.measure(1.0, status="wrong")
    assert repo.verdicts("main..branch") == {PAGE: "faster"}
    pages = tmp_path / "pages"
    said = site.run("diff", "main...branch", "--format=markdown", "-o", pages, status=1)
    assert "**Failed: 1 regression.**" in said
    history = (pages / "_ops/activation.html").read_text().partition('id="history"')[2]
    assert slower[:7] in history
    assert "+20.0% in time" in history
    assert repo.verdicts("HEAD", status=1) == {PAGE: "newly wrong"}
    assert not (site.root / "results").exists()


def test_a_commit_that_changes_only_prose_runs_nothing(site, repo):
    site.write("README.md", "Words")
    site.page(PAGE, READS_ITS_TIME, doc="A title")
    repo.commit("Words")
    assert repo.verdicts("HEAD~..HEAD") == {PAGE: "not rerun"}
    assert repo.said == "No job differs, so nothing was run.\n"
    site.run("diff", "HEAD~..HEAD", "--strict")


def test_a_slowdown_on_a_busy_machine_does_not_pass(site, repo):
    repo.measure(2.0, warnings=[{"code": "busy_device", "message": "Busy."}])
    said = site.run("diff", "HEAD", status=2)
    assert "no comparison has run it yet" in said
    assert f"Unproven: 1 inconclusive. Other work disturbed the match of {PAGE}." in said
    repo.commit("Slower")
    assert "Other work disturbed" in site.run("bisect", "HEAD~..HEAD", PAGE, status=2)


def test_an_edit_that_one_side_or_both_cannot_run_does_not_pass(site, repo):
    def write(edit):
        site.page("card", edit, devices=["cuda"])
        site.page("leaves", f"{edit}\nraise SystemExit(77)")
        site.page("fails", f"{edit}\nraise SystemExit(1)")
        site.page("broken", edit, timeuot=1)

    write("x = 1")
    site.page("mended", "raise SystemExit(1)")
    repo.commit("More")
    site.run("diff", "HEAD")
    write("x = 2")
    site.page("mended", writes_records(record("mended")))
    rows = repo.json("diff", "HEAD", status=2)["rows"]
    assert {row["cell"]: row["doubt"] for row in rows} == {
        "card": "skipped",
        "leaves": "skipped",
        "fails": "failing",
        "broken": "failing",
        "mended": "base failed",
        PAGE: None,
    }


def test_pages_that_one_side_lacks_or_cannot_read(site, repo):
    site.page("gone", writes_records(record("gone")))
    site.page("breaks")
    site.page("mended", timeuot=1)
    repo.commit("More")
    (site.root / "cells/gone.py").unlink()
    assert repo.verdicts("HEAD", "gone") == {"gone": "gone"}
    site.git("mv", f"cells/{PAGE}.py", "cells/op/renamed.py")
    repo.measure(1.5)
    site.page("breaks", timeuot=1)
    site.page("mended", writes_records(record("mended")))
    assert repo.verdicts("HEAD", status=1) == {
        "breaks": "broken",
        "gone": "gone",
        "mended": "new",
        "op/renamed": "regression",
    }
    assert "this page has an error, so it is not compared" in repo.said
    assert "No page has this name" in site.run("diff", "HEAD", "nowhere", status=2)


def test_a_cell_differs_when_one_that_it_needs_does(site, repo):
    reads = "import os, shutil; shutil.copy(os.environ['UVNOTE_INPUT_MAKES'] + '/time', 'r.jsonl')"
    site.page("reads", reads, needs=["makes.py:makes"])
    site.page("makes", writes_records(record("needy"), name="time"))
    repo.commit("Needs")
    site.page("makes", writes_records(record("needy", p50=1.3), name="time"))
    assert repo.verdicts("HEAD", "reads", status=1) == {"reads": "regression"}
    site.page("makes", "raise SystemExit(1)")
    assert repo.verdicts("HEAD", "reads", status=1) == {"reads": "newly wrong"}


def test_a_version_that_fails_only_in_the_match_is_newly_wrong(site, repo, tmp_path):
    site.write("src/build.txt", f"open({str(tmp_path / 'ran')!r}, 'x')")
    assert repo.verdicts("HEAD", status=1) == {PAGE: "newly wrong"}


@pytest.mark.parametrize("options", [[], ["--current-cells"]])
def test_the_pages_withhold_what_is_private_or_ignored_today(site, repo, tmp_path, options):
    code = f"{READS_ITS_TIME}import creds\nMENTIONED = 'token.json', 'notes.txt'"
    site.page(PAGE, code)
    site.write("cells/op/notes.txt", "not for readers")
    repo.commit("Reads more")
    repo.measure(1.2)
    repo.commit("Slower")
    site.write(".gitignore", "creds.py\ntoken.json\n")
    site.write("cells/op/creds.py", "# not for readers")
    site.write("cells/op/token.json", "not for readers")
    site.page(PAGE, code, private=["notes.txt"])
    assert repo.verdicts("HEAD~..HEAD", "-o", "output", *options, status=1) == {PAGE: "regression"}
    assert site.mentions("not for readers") == []
    site.build()
    assert "would replace the site" in site.run("diff", "HEAD", "-o", "output", status=2)


def test_links_lead_to_each_revisions_own_files(site, repo):
    (site.root / "src/kernel.json").rename(site.root / "kernel.json")
    (site.root / "src/kernel.json").symlink_to(site.root / "kernel.json")
    (site.root / "cells").rename(site.root / "bench")
    (site.root / "cells").symlink_to("bench")
    repo.commit("Links")
    repo.measure(2.0)
    assert repo.verdicts("HEAD", "--current-cells", status=1) == {PAGE: "regression"}


def test_todays_cells_measure_a_package_from_before_there_were_any(site):
    site.git("init")
    for p50 in (1.0, 1.2):
        site.package(".", "kernels", f"def measure(): {writes_records(record(p50=p50))}")
        site.git("add", ".")
        site.git("commit", "-m", f"At {p50}")
    header = '[tool.uv.sources]\nkernels = { path = ".." }'
    site.page("new", "import kernels; kernels.measure()", ["kernels"], header)
    assert "pass --current-cells" in site.run("diff", "HEAD~")
    assert "1 regression" in site.run("diff", "HEAD~..HEAD", "--current-cells", status=1)
    assert "nothing was run" in site.run("diff", "HEAD", "--current-cells")
    site.page("new", "import kernels", ["kernels"], header.replace("..", str(site.root)))
    assert "by an absolute path" in site.run("diff", "HEAD~", "--current-cells", status=2)


def test_a_copy_of_the_harness_that_was_deleted_since_is_used_on_neither_side(site, repo):
    site.package("tools", "kernels_benchmark_tools", "")
    header = '[tool.uv.sources]\nkernels-benchmark-tools = { path = "../../tools" }'
    code = f"from kernels_benchmark_tools import sweep\n{READS_ITS_TIME}"
    site.page(PAGE, code, ["kernels-benchmark-tools"], header)
    repo.commit("With a copy")
    site.git("rm", "-r", "tools")
    assert repo.verdicts("HEAD") == {PAGE: "not rerun"}
    assert repo.verdicts("HEAD", "--current-cells") == {PAGE: "not rerun"}


def test_files_that_git_does_not_hold_are_the_same_on_both_sides(site, repo):
    site.write(".gitignore", "*.bin\n")
    site.write("cells/weights.bin", "1")
    site.package("../beside", "beside", "")
    header = '[tool.uv.sources]\nbeside = { path = "../../beside" }'
    site.page("reads", "import beside", ["beside"], header, private=["weights.bin"])
    repo.commit("Reads")
    assert set(repo.verdicts("HEAD").values()) == {"not rerun"}


def test_a_library_that_was_built_in_place_never_passes_for_unchanged(site, repo):
    site.write(".gitignore", "*.so\n")
    site.write("cells/fused.cpython-311-x86_64-linux-gnu.so", "built from fused.cpp")
    for source in ("csrc/fused.cpp", "cells/other.cpp"):
        site.write(source, "// first")
    site.page("prebuilt", "import fused")
    site.page("compiles", inputs=["other.cpp"])
    repo.commit("A library")
    site.write("cells/other.cpp", "// second")
    site.run("diff", "HEAD")
    site.write("csrc/fused.cpp", "// second")
    assert "csrc/fused.cpp: It changed, but on both" in site.run("diff", "HEAD", status=2)
    site.run("diff", "HEAD", "compiles")


def test_a_project_in_a_folder_of_a_sparse_checkout_from_a_hook(site, repo):
    (site.root / "bench").mkdir()
    site.git("mv", "cells", "src", "bench")
    repo.commit("Move")
    site.git("sparse-checkout", "set", "bench")
    site.write("bench/src/build.txt", "pass")
    site.env["GIT_DIR"] = str(site.root / ".git")
    assert repo.verdicts("HEAD", cwd=site.root / "bench") == {PAGE: "same"}


def test_a_submodule_is_taken_at_each_revisions_commit(site, repo, tmp_path):
    upstream = tmp_path / "upstream"
    site.git("init", upstream)
    (site.root / "src").rename(tmp_path / "src")
    for file in (tmp_path / "src").iterdir():
        file.rename(upstream / file.name)
    site.git("add", ".", cwd=upstream)
    site.git("commit", "-m", "Kernel", cwd=upstream)
    repo.commit("Remove")
    site.git("-c", "protocol.file.allow=always", "submodule", "add", upstream, "src")
    repo.commit("Submodule")
    repo.measure(1.3)
    site.git("commit", "-am", "Slower", cwd=site.root / "src")
    repo.commit("Bump")
    assert repo.verdicts("HEAD~..HEAD", status=1) == {PAGE: "regression"}
    site.git("clone", ".", tmp_path / "clone")
    for revisions, status in (("HEAD~..HEAD", 2), ("HEAD~", 2), ("HEAD", 0)):
        said = site.run("diff", revisions, cwd=tmp_path / "clone", status=status)
        assert "git submodule update" in said
    site.git("clone", upstream, tmp_path / "clone/src")
    assert "git -C src fetch" in site.run("diff", "HEAD~..HEAD", cwd=tmp_path / "clone", status=2)


def test_a_submodule_that_the_systems_python_holds_never_passes_for_unchanged(site, repo, tmp_path):
    upstream = site.write("../upstream/src/ours/__init__.py", "").parents[2]
    for command in (["init"], ["add", "."], ["commit", "-m", "Kernel"]):
        site.git(*command, cwd=upstream)
    site.git("-c", "protocol.file.allow=always", "submodule", "add", upstream, "lib")
    repo.commit("Submodule")
    site.env["PYTHONPATH"] = str(upstream / "src")
    site.write("lib/src/ours/__init__.py", "EDITED = True")
    before = repo.state()
    assert "both sides would use" in site.run("diff", "HEAD", "--system-env", status=2)
    assert repo.state() == before


def test_what_git_cannot_give_has_a_remedy(site, repo, tmp_path):
    site.write("src/kernel.json", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    repo.commit("A pointer")
    site.git("clone", "--depth=1", site.root.as_uri(), tmp_path / "shallow")
    (tmp_path / "bare/cells").mkdir(parents=True)
    site.env["GIT_CEILING_DIRECTORIES"] = str(tmp_path)
    for revision, folder, remedy in [
        ("HEAD~", "project", "git lfs fetch"),
        ("nowhere", "project", "Name a branch, a tag or a commit"),
        ("HEAD..--all", "project", "There is no such revision"),
        ("HEAD~", "shallow", "git fetch --unshallow"),
        ("HEAD", "bare", "in no git repository"),
    ]:
        assert remedy in site.run("diff", revision, cwd=tmp_path / folder, status=2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_leaves_the_repository_and_no_checkout(site, repo, tmp_path, number):
    mark, cache = tmp_path / "started", tmp_path / "cache"
    site.env["SITE_BUILDER_CACHE_DIR"] = str(cache)
    site.write("src/build.txt", f"import time; open({str(mark)!r}, 'w'); time.sleep(600)")
    before = repo.state()
    process = site.start("diff", "HEAD")
    wait_until(mark.exists)
    assert list(cache.glob("scratch/**/.git"))
    process.send_signal(number)
    process.communicate()
    assert repo.state() == before
    wait_until(lambda: not list(cache.glob("scratch/*")))


def test_a_file_that_is_opened_by_its_absolute_path_never_passes_for_unchanged(site, repo):
    data = site.write("size.txt", "1")
    site.page("absolute", f"open({str(data)!r})")
    site.build("absolute")
    repo.commit("It opens a file of the working tree")
    site.write("other.txt", "")
    site.run("diff", "HEAD")
    data.write_text("2")
    assert "reads size.txt, which differs" in site.run("diff", "HEAD", status=2)


@pytest.mark.parametrize("path", ["{root!r}", "os.environ['WORKSPACE']"])
def test_an_absolute_path_is_found_in_a_cell_that_was_never_built(site, repo, path):
    data, site.env["WORKSPACE"] = site.write("size.txt", "1"), str(site.root)
    site.page("absolute", f"import os; open({path.format(root=str(site.root))} + '/size' + '.txt')")
    repo.commit("It opens a file of the working tree")
    data.write_text("2")
    assert "reads size.txt, which differs" in site.run("diff", "HEAD", status=2)


def test_a_package_that_the_systems_python_holds_never_passes_for_unchanged(site, repo, tmp_path):
    site.package("lib", "kernels", "VALUE = 1")
    python = tmp_path / "venv/bin/python"
    for command in (
        ["venv", "-p", sys.executable, python.parents[1]],
        ["pip", "install", "--python", python, site.root / "lib"],
    ):
        subprocess.run([uv_program(), "-q", *command], check=True)
    repo.commit("A package")
    site.env["PATH"] = f"{python.parent}{os.pathsep}{site.env['PATH']}"
    site.write("lib/README.md", "Words")
    repo.commit("Words")
    (site.root / "lib/pyproject.toml").touch()
    before = repo.state()
    site.run("diff", "HEAD~", "--system-env")
    assert repo.state() == before
    site.package("lib", "kernels", "VALUE = 2")
    assert "both sides would use" in site.run("diff", "HEAD", "--system-env", status=2)
