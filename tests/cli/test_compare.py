import json
import shutil

import pytest

from tests.factories import record
from tests.support import writes_records


def measure(site, status=0, **changes):
    site.page("op/a", writes_records(record(**changes)))
    site.build(status=status)


def test_a_slowdown_fails_in_every_format_and_a_small_change_passes(site):
    measure(site)
    measure(site, p50=1.01)
    assert "Passed: 1 same." in site.run("compare", "--strict")
    measure(site, p50=1.2)
    assert "REGRESSION" in site.run("compare", status=1)
    assert site.run("compare", "--format", "markdown", status=1).startswith(
        "**Failed: 1 regression"
    )
    assert json.loads(site.run("compare", "--json", status=1))["counts"] == {"regression": 1}


def test_the_edit_after_a_revert_is_compared_with_the_code_that_came_back(site):
    for p50 in (1.0, 3.0, 1.0):
        measure(site, p50=p50)
    assert "Passed: 1 faster." in site.run("compare")
    assert site.build() == []
    measure(site, p50=2.0)
    assert "+100.0%" in site.run("compare", status=1)


def test_going_back_to_slower_code_ends_the_history_in_a_slowdown(site):
    for p50 in (1.0, 0.5, 1.0):
        measure(site, p50=p50)
    assert "+100.0%" in site.run("compare", status=1)
    (cell,) = json.loads((site.output / "op/a.json").read_text())["cells"]
    points = cell["history"][0]["points"]
    assert [each["step"] and each["step"]["verdict"] for each in points] == [
        None,
        "faster",
        "slower",
    ]
    assert [each["current"] for each in points] == [False, False, True]
    newest, *older = site.html("op/a").partition('id="history"')[2].split("<tr>")[2:]
    assert [">current<" in row for row in (newest, *older)] == [True, False, False]


def test_a_base_is_a_store_or_a_project_and_is_left_as_it_was(site, tmp_path):
    measure(site)
    base = shutil.copytree(site.root / "results", tmp_path / "main/results")
    before = sorted(base.rglob("*"))
    assert "1 not rerun" in site.run("compare", base, "--strict")
    assert "the project's own results" in site.run("compare", ".", status=2)
    shutil.rmtree(site.root / "results")
    measure(site, p50=1.2)
    for named in (base, base.parent):
        assert "1 regression" in site.run("compare", named, status=1)
    assert sorted(base.rglob("*")) == before


def test_a_cell_that_now_fails_or_a_page_that_now_breaks_fails(site):
    measure(site)
    site.page("op/a", "raise SystemExit(3)")
    site.build(status=1)
    assert "NEWLY WRONG" in site.run("compare", status=1)
    site.page("op/a", timeuot=3)
    assert "BROKEN" in site.run("compare", status=1)


def test_a_first_run_says_that_nothing_was_compared_and_an_unbuilt_edit_is_refused(site):
    measure(site)
    assert "warning: No time was compared" in site.run("compare")
    site.run("compare", "--strict", status=2)
    site.page("op/a", writes_records(record(p50=9.0)))
    assert "run `site-builder build` first" in site.run("compare", status=2)


@pytest.mark.parametrize("depth", [1, 2])
def test_a_fresh_runner_does_not_take_every_benchmark_for_a_new_one(site, tmp_path, depth):
    site.write(".gitignore", "/results\n/output\n")
    site.git("init")
    for p50 in (1.0, 3.0):
        site.page("op/a", writes_records(record(p50=p50)))
        site.git("add", "--all")
        site.git("commit", "--message", "A version")
        if p50 == 1:
            site.build("--no-match")
            site.run("compare")
    site.git("clone", f"--depth={depth}", site.root.as_uri(), tmp_path / "runner")
    site.root = tmp_path / "runner"
    site.build("--no-match")
    assert "no runs from before this commit" in site.run("compare", status=2)
    site.page("op/b", writes_records(record("b")))
    site.build("--no-match")
    site.run("compare")
    shutil.rmtree(site.root / "results")
    (site.root / "cells/op/a.py").unlink()
    site.build("--no-match")
    site.run("compare")


def test_a_page_that_was_never_built_or_is_now_skipped_here_does_not_pass(site):
    measure(site)
    site.page("op/b", writes_records(record("b")))
    assert "op/b are out of date" in site.run("compare", status=2)
    site.page("op/a", writes_records(record(p50=9.0)), devices=["cuda"])
    site.build()
    assert "This machine skips what was edited in op/a" in site.run("compare", status=2)
    site.run("compare", "--page", "op/b")


@pytest.mark.parametrize("arguments", [[], ["missing"], ["cells"], ["cells/a.py"], [""]])
def test_having_no_runs_on_either_side_is_an_error(site, arguments):
    site.page("a")
    assert "There are no runs" in site.run("compare", *arguments, status=2)


def test_a_page_that_was_renamed_and_slowed_fails_with_and_without_a_base(site, tmp_path):
    measure(site)
    base = shutil.copytree(site.root / "results", tmp_path / "main/results")
    (site.root / "cells/op/a.py").unlink()
    site.page("op/renamed", writes_records(record(p50=1.5)))
    site.build()
    for arguments in ([], [base]):
        found = json.loads(site.run("compare", "--json", *arguments, status=1))
        rows = [(row["cell"], row["verdict"]) for row in found["rows"]]
        assert rows == [("op/renamed", "regression")]


def test_the_threshold_is_a_setting_that_the_flag_replaces(site):
    measure(site)
    measure(site, p50=1.04)
    assert "counts from 2%" in site.run("compare", status=1)
    assert "counts from 4.5%" in site.run("compare", "--threshold", "4.5%")
    assert ">slower</strong>" in site.html("op/a")
    site.write("pyproject.toml", "[tool.site-builder]\nthreshold = 5\n")
    assert json.loads(site.run("compare", "--json"))["counts"] == {"same": 1}
    site.run("compare", "--threshold", "0", status=1)
    assert site.build() == []
    match = site.store.load_matches()[0][-1]
    assert ">same</strong>" in site.html("op/a")
    assert ">slower<" not in site.html(f"_matches/{match.id}")
    assert "more than 5%" in site.html("_assets/methodology")


@pytest.mark.parametrize("value", ["-1", "nan", "inf", "five", ""])
def test_a_threshold_that_is_no_percentage_is_refused(site, value):
    assert "Write it like 5" in site.run("compare", "--threshold", value, status=2)


def test_only_the_named_pages_are_judged(site, tmp_path):
    def write(slow):
        for name, p50 in {"a": slow, "b": 1.0, "c": 1.0}.items():
            site.page(name, f"{writes_records(record(name, p50=p50))}\nEDIT = {slow}")
        site.build()

    write(1.0)
    base = shutil.copytree(site.root / "results", tmp_path / "base")
    write(1.5)
    for arguments in ([], [base]):
        found = json.loads(site.run("compare", *arguments, "--json", "--page=b", "--page=c"))
        assert [row["cell"] for row in found["rows"]] == ["b", "c"]
        site.run("compare", *arguments, "--page", "cells/a.py", status=1)
    assert "No page has this name" in site.run("compare", "--page", "d", status=2)
