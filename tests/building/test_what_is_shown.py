"""Which of a cell's runs a site shows, and which of them count as current."""

import json
import shutil

import pytest

from tests.support import row, writes_records

MOODY = f"""
import os, sys
mood = os.environ.get("MOOD")
{writes_records(row())}
if mood == "wrong":
    {writes_records(row(ok=False))}
sys.exit({{"skip": 77, "cut": 9}}.get(mood, 0))
"""


def shown(site, slug):
    """The outcome of each result on the page, and why it is outdated."""
    (cell,) = json.loads((site.output / f"{slug}.json").read_text())["cells"]
    return [(found["outcome"], found["outdated"]) for found in cell["machines"]]


def current(site, slug):
    return [outcome for outcome, outdated in shown(site, slug) if not outdated]


def rewrite(site, run, **changes):
    """Make a stored run one that another clock, machine or release could have made."""
    folder = site.store.folder(run.id)
    data = json.loads((folder / "run.json").read_text()) | changes
    (folder / "run.json").write_text(json.dumps(data))
    folder.rename(site.store.folder(data["id"]))


def redate(site, run, year):
    rewrite(site, run, id=f"{year}{run.id[4:]}", started=f"{year}{run.started[4:]}")


def is_published(site, run):
    return (site.output / f"_runs/{run.id}.html").exists()


@pytest.mark.parametrize("header", [{"devices": ["xpu"]}, {"platforms": ["windows"]}])
def test_a_result_is_outdated_once_its_machine_skips_the_cell(site, header):
    site.page("a", MOODY)
    site.page("user", needs=["a.py"])
    site.build()
    site.page("a", MOODY, **header)
    assert site.build() == []
    for slug in ("a", "user"):
        ((_, outdated),) = shown(site, slug)
        assert "now skips the cell" in outdated


def test_a_result_from_a_machine_that_suits_the_cell_stays_current(site):
    site.page("a", MOODY)
    site.build()
    rewrite(site, site.last("a"), machine={"platform": "windows"})
    site.page("a", MOODY, platforms=["windows"])
    assert site.build() == []
    assert current(site, "a") == ["passed"]


def test_a_cell_that_skips_itself_outdates_its_results_and_those_that_need_it(site):
    site.page("a", MOODY)
    site.page("user", needs=["a.py"])
    site.build("--device", "cpu")
    site.build()
    site.env["MOOD"] = "skip"
    assert site.build("--rerun") == ["a"]
    assert current(site, "a") == ["skipped"]
    assert current(site, "user") == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (json.dumps(row(ok=0)), "`ok` must be true or false"),
        (json.dumps(row(ok=None)), "`ok` must be true or false"),
        ('{"impl": "mine", "wl": {"na', "cut short"),
    ],
)
def test_a_line_that_cannot_be_read_fails_the_run(site, line, cause):
    text = f"{json.dumps(row())}\n{line}\n"
    site.page("a", f"open('results.jsonl', 'w').write({text!r})")
    site.build(status=1)
    run = site.last("a")
    assert run.outcome == "failed"
    assert run.reason.startswith("results.jsonl:2: ")
    assert cause in run.reason
    assert "Write one JSON object a line" in run.reason


def test_no_other_spelling_of_a_failure_passes(site):
    lone = writes_records({"impl": "mine", "ok": False}, name="errors.jsonl")
    site.page("apart", f"{writes_records(row())}\n{lone}")
    site.page("check", writes_records(row() | {"corr": {"ok": 0}}))
    site.page("skips", f"{writes_records(row(ok=0))}\nraise SystemExit(77)")
    site.build(status=1)
    assert [run.outcome for run in site.runs()] == ["failed", "wrong", "failed"]


def test_a_stored_pass_that_lost_a_line_is_a_failure(site):
    site.page("a", writes_records(row(), row(workload="big", ok=0)))
    site.build(status=1)
    rewrite(site, site.last("a"), outcome="passed", reason="")
    site.build("--no-run", status=1)
    assert "results.jsonl:2" in site.said


@pytest.mark.parametrize(("mood", "outcome"), [("wrong", "wrong"), ("cut", "failed")])
def test_a_pass_from_the_future_hides_no_failure(site, mood, outcome):
    site.page("a", MOODY)
    site.build()
    redate(site, site.last("a"), 2999)
    assert site.build() == []
    site.env["MOOD"] = mood
    site.build("--rerun", status=1)
    site.build("--no-run", status=1)
    assert current(site, "a") == [outcome]


def test_a_failure_from_a_slow_clock_or_another_store_is_shown(site):
    site.page("a", MOODY)
    site.build()
    redate(site, site.last("a"), 2999)
    site.env["MOOD"] = "wrong"
    site.build("--results", "other", status=1)
    site.run("import", "other")
    site.build("--no-run", status=1)
    shutil.rmtree(site.store.folder(site.runs()[0].id))
    site.build("--rerun", status=1)
    failure, passed = site.runs()
    # Time goes by, until the pass's date is in the past too.
    redate(site, passed, 2002)
    redate(site, failure, 2001)
    rewrite(site, site.runs()[0], follows=[f"2002{run_id[4:]}" for run_id in failure.follows])
    site.build("--no-run", status=1)


def test_a_failure_from_the_future_can_be_mended(site):
    site.page("a", MOODY)
    site.env["MOOD"] = "wrong"
    site.build(status=1)
    redate(site, site.last("a"), 2999)
    del site.env["MOOD"]
    assert site.build() == ["a"]
    assert site.build() == []
    assert current(site, "a") == ["passed"]


@pytest.mark.parametrize(
    ("flags", "variables"), [(["--device", "cpu"], {}), ([], {"OMP_NUM_THREADS": "7"})]
)
def test_a_failure_under_other_settings_outweighs_an_older_pass(site, flags, variables):
    site.env["CUDA_VISIBLE_DEVICES"] = ""
    site.page("a", MOODY)
    site.build()
    usual = site.env
    site.env = usual | variables | {"MOOD": "wrong"}
    site.build(*flags, status=1)
    site.env = usual
    site.build("--no-run", status=1)
    assert current(site, "a") == ["wrong"]
    assert site.build() == ["a"]
    assert site.build() == []
    assert current(site, "a")[0] == "passed"


def test_a_renamed_page_keeps_its_history_until_it_is_pruned(site):
    site.page("old", writes_records(row()))
    site.page("deleted", writes_records(row(impl="other")))
    site.build()
    old, deleted = site.last("old"), site.last("deleted")
    for slug in ("old", "deleted"):
        (site.root / f"cells/{slug}.py").unlink()
    site.page("new", writes_records(row(p50=2.0)))
    # In a match the old run would play, and be kept with it.
    assert site.build("--no-match") == ["new"]
    assert old.id in site.html("new")
    assert json.loads((site.output / f"_runs/{old.id}/run.json").read_text())["page"] == "old"
    assert not is_published(site, deleted)
    assert site.build("--no-match") == []
    assert "Nothing changed" in site.said
    site.run("prune", "--keep", "1")
    assert [run.page for run in site.runs()] == ["deleted", "new"]


def test_history_goes_to_neither_an_older_page_nor_one_of_two(site):
    site.page("rival", writes_records(row()))
    site.build()
    site.page("removed", writes_records(row()))
    site.page("split", writes_records(row(impl="other")))
    site.build()
    (site.root / "cells/removed.py").unlink()
    (site.root / "cells/split.py").rename(site.root / "cells/left.py")
    site.page("right", writes_records(row(impl="other")))
    assert site.build() == ["left", "right"]
    assert not is_published(site, site.last("removed"))
    assert not is_published(site, site.last("split"))


def test_a_file_that_moved_and_became_private_is_withheld_from_the_old_runs(site):
    code = f"open('key.txt')\n{writes_records(row())}"
    site.write("cells/old/key.txt", "the first recipe")
    site.page("old/a", code)
    site.build()
    shutil.rmtree(site.root / "cells/old")
    site.write("cells/new/key.txt", "the second recipe")
    site.page("new/a", code, private=["key.txt"])
    site.build()
    assert is_published(site, site.last("old/a"))
    assert not any(path.is_relative_to(site.output) for path in site.mentions("first recipe"))


def test_a_wrong_import_fails_only_a_build_that_runs_nothing_and_names_no_page(site):
    site.page("a")
    site.page("b")
    site.write("theirs.jsonl", json.dumps(row(ok=False)))
    site.run("import", "theirs.jsonl")
    site.build()
    site.build("a", "--no-run")
    site.build("--no-run", status=1)
    assert "imported/" in site.said
