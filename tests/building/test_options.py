import json

import pytest

from tests.support import row, writes_records


def test_chosen_pages_run_alone_and_the_whole_site_is_written(site):
    for name in ("op/a", "op/b", "c", "d"):
        site.page(name)
    site.page("broken", timout=1)
    assert site.build("cells/op/a.py") == ["op/a"]
    assert (site.output / "c.html").exists()
    assert site.build("op/", "output/c.html") == ["c", "op/b"]
    assert "Did you mean `op/a`?" in site.run("build", "op/aa", status=2)


def test_rounds_are_taken_in_rotation_and_only_of_benchmarks(site):
    site.page("a", writes_records(row("a")))
    site.page("b", writes_records(row("b")))
    site.page("notes")
    assert site.build("--rounds", 2) == ["a", "b", "notes", "a", "b"]
    assert site.build("--rounds", 2) == []
    assert site.status("--rounds", 3)["a"] == ("stale", "round 3 of 3")
    assert site.build("--rounds", 3) == ["a", "b"]
    assert site.build("--rerun", "--rounds", 2, "a") == ["a", "a"]


def test_only_cells_marked_parallel_share_the_machine(site):
    log = site.root.parent / "log"
    meets = f"""
import time
open("{log}", "a").write("(")
while open("{log}").read().count("(") < 2: time.sleep(0.02)
open("{log}", "a").write(")")
"""
    site.page("a", meets, parallel=True, timeout=60)
    site.page("b", meets, parallel=True, timeout=60)
    for name in "cd":
        site.page(
            name,
            f"import time; f = open('{log}', 'ab', 0); f.write(b'[')\n"
            "time.sleep(0.3); f.write(b']')",
        )
    site.build("--jobs", 4)
    assert log.read_text() == "(())[][]"


@pytest.mark.parametrize("output", [".", "..", "cells", "cells/site", "results", "templates"])
def test_the_output_may_not_overlap_what_it_would_destroy(site, output):
    site.page("a")
    assert "overlaps" in site.run("build", "-o", output, status=2)
    assert [path.name for path in site.root.rglob("*")] == ["cells", "a.py"]


def test_a_link_does_not_get_the_output_into_the_cells(site):
    site.page("a")
    site.output.symlink_to("cells")
    assert "overlaps the cells folder" in site.run("build", status=2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--device", "cdua"], "Did you mean `cuda`?"),
        (["--override", "torch=2"], "not a requirement"),
        (["--override", "kernels_benchmark_tools==1"], "[tool.uv.sources]"),
        (["--no-run", "--rerun"], "rules out"),
        (["--system-env", "--upgrade"], "installs nothing"),
        (["--cells", "nope"], "site-builder init"),
        (["-o", "cells/a.py"], "is a file"),
    ],
)
def test_an_unusable_command_exits_2(site, arguments, words):
    site.page("a")
    assert words in site.run("build", *arguments, status=2)


def test_settings_are_read_as_saved_and_a_typo_is_named(site):
    site.write("benches/a.py", site.page("a").read_text())
    settings = '[tool.site-builder]\r\ntitle = "Nos bancs d\'été"\r\n'
    settings += 'cells = "benches"\r\noutput = "public"\r\n'
    site.write("pyproject.toml", settings.encode("utf-8-sig"))
    site.build()
    assert site.last("a").job.script == "benches/a.py"
    assert "Nos bancs" in (site.root / "public/index.html").read_text()
    site.write("pyproject.toml", "[project]\n\n[tool.site-builder]\npublished_runs = 2\n")
    said = site.run("build", status=2)
    assert (
        "pyproject.toml:4: Unknown setting `published_runs`. Did you mean `published-runs`?" in said
    )


def test_status_runs_and_writes_nothing_and_reports_faults(site):
    site.page("a")
    site.page("b", timout=1)
    report = json.loads(site.run("status", "--json", status=1))
    assert [(cell["page"], cell["state"]) for cell in report["cells"]] == [("a", "stale")]
    assert report["problems"][0]["line"] == 4
    assert [path.name for path in site.root.iterdir()] == ["cells"]


def test_a_run_records_its_commit_and_only_sources_make_it_dirty(site):
    site.page("a")
    site.git("init")
    site.git("remote", "add", "origin", "https://me:hunter2@github.com/team/site.git")
    site.git("add", "-A")
    site.git("commit", "-m", "x")
    site.build()
    site.build("--rerun")
    sha = site.git("rev-parse", "HEAD")
    assert (site.last("a").commit.sha, site.last("a").commit.dirty) == (sha, False)
    assert f"https://github.com/team/site/blob/{sha}/cells/a.py" in site.html("a")
    assert not site.mentions("hunter2")
    site.page("a", "print(2)")
    site.build()
    assert site.last("a").commit.dirty


def test_a_commit_is_read_alike_from_a_hook_and_whatever_gits_settings_hide(site):
    top = site.root.parent
    site.git("init", cwd=top)
    site.git("remote", "add", "origin", "https://github.com/team/site.git")
    site.git("config", "status.showUntrackedFiles", "no")
    site.git("commit", "--allow-empty", "-m", "x")
    site.page("a")
    site.env["GIT_DIR"] = str(top / ".git")
    site.build()
    commit = site.last("a").commit
    assert (commit.prefix, commit.dirty) == (f"{site.root.name}/", True)


@pytest.mark.parametrize("cache", ["results", "output", "output/cache"])
def test_the_cache_may_not_lie_in_the_store_or_the_site(site, cache):
    site.page("a")
    site.env["SITE_BUILDER_CACHE_DIR"] = cache
    assert "SITE_BUILDER_CACHE_DIR" in site.run("build", status=2)


def test_a_build_from_inside_the_cells_or_of_a_module_says_what_to_do(site):
    site.page("op/a")
    site.write("cells/op/bare.py", "x = 1")
    assert f"Run this from {site.root}" in site.run("build", status=2, cwd=site.root / "cells/op")
    assert "`# /// script`" in site.run("build", "op/bare", status=2)
