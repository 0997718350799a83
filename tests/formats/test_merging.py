"""Importing site-builder's own runs: a store, one run, or a published site."""

import json
import shutil

import pytest

from site_builder import limits
from site_builder.errors import SourceError
from site_builder.formats.importers.published import open_page
from site_builder.support.digests import digest_bytes
from tests.factories import Results, record
from tests.formats.samples import EAGER, kernelbench

HELPER = b"SCALE = 2\n"


@pytest.fixture
def theirs(other):
    """Two runs of one cell, of which the site publishes the older as numbers only."""
    results = Results(other.store.root)
    for version in (1, 2):
        run = results.add(
            "act/fast é",
            [record(p50=version)],
            code=f"print({version})\n",
            inputs={"cells/helper.py": HELPER},
            files={"artifacts/plots/a #1 é.svg": b"<svg/>"},
        )
        other.store.mark_imported(run.id)
    other.write("pyproject.toml", "[tool.site-builder]\npublished-runs = 1\n")
    return results.runs


@pytest.fixture
def site(other, theirs):
    other.run("build", "--no-run")
    return other.root / "output"


def edit_run(folder, **changes):
    path = folder / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_store_is_copied_with_its_inputs_once(desk, other, theirs):
    assert "a store, 2 new runs" in desk.run("import", other.store.root).stdout
    assert desk.runs() == theirs
    assert desk.store.input_path(digest_bytes(HELPER)).read_bytes() == HELPER
    assert desk.store.imported_ids() == {run.id for run in theirs}
    assert "0 new runs, 2 already" in desk.run("import", other.store.root).stdout
    assert "0 new runs, 2 already" in desk.run("import", "results").stdout


def test_a_run_whose_page_has_a_source_gets_no_imported_page(desk, other, theirs):
    desk.write("cells/act/fast é.py", "")
    desk.run("import", other.store.root)
    assert (len(desk.runs()), desk.store.imported_ids()) == (2, set())


def test_stores_are_found_in_a_folder_of_downloads(desk, other, theirs):
    shutil.copytree(other.store.root, desk.root / "downloads/results-linux")
    desk.run("import", "downloads")
    assert desk.runs() == theirs


@pytest.mark.parametrize("suffix", ["", "run.json"])
def test_one_run_is_taken_with_the_inputs_of_its_store(desk, other, theirs, suffix):
    desk.run("import", other.store.folder(theirs[1].id) / suffix)
    assert desk.runs() == theirs[1:]
    assert desk.store.input_path(digest_bytes(HELPER)).exists()


def test_a_run_on_its_own_is_taken_under_any_name_and_its_missing_input_is_named(
    desk, other, theirs
):
    shutil.copytree(other.store.folder(theirs[1].id), desk.root / "from a reader")
    assert "without its input cells/helper.py" in desk.run("import", "from a reader").stderr
    desk.run("import", other.store.root)
    assert desk.store.input_path(digest_bytes(HELPER)).exists()


@pytest.mark.parametrize("name", ["stdout.txt", "artifacts/activation.jsonl", "input"])
@pytest.mark.parametrize("change", [lambda old: old[:-2] + b"!\n", lambda old: old * 2])
def test_a_changed_file_refuses_the_whole_store(desk, other, theirs, name, change):
    path = other.store.folder(theirs[1].id) / name
    path = other.store.input_path(digest_bytes(HELPER)) if name == "input" else path
    path.write_bytes(change(path.read_bytes()))
    assert f"{path}: It does not match the digest" in desk.refusal(other.store.root)


def test_an_id_that_exists_with_other_content_is_refused(desk, other, theirs):
    desk.run("import", other.store.root)
    edit_run(other.store.folder(theirs[0].id), title="Edited")
    assert "with other content" in desk.refusal(other.store.root)


def test_two_stores_that_imported_one_file_under_two_names_merge(desk, other):
    desk.take(EAGER, kernelbench())
    other.take("times.json", kernelbench())
    assert "0 new runs, 2 already" in desk.run("import", other.store.root).stdout


def test_a_damaged_run_in_the_store_is_never_overwritten(desk, other, theirs):
    desk.run("import", other.store.root)
    (desk.store.folder(theirs[0].id) / "stdout.txt").write_text("damaged")
    assert "Delete its folder" in desk.refusal(other.store.root)


FILE = {"digest": digest_bytes(b"x"), "size": 1}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"files": {"../../../escaped": FILE}, "results": []}, "leads outside"),
        ({"files": {"a": FILE | {"size": 2 * limits.ARTIFACT_BYTES}}, "results": []}, "limit"),
        ({"files": {"absent": FILE}, "results": []}, "no such file"),
        ({"page": "../escaped"}, "leads outside"),
        ({"page": "_assets/site"}, "No page can be named"),
        ({"page": ".git/hooks/x"}, "No page can be named"),
        ({"id": "20260101T000000Z-000000000000"}, "another run"),
        ({"format": 99}, "Upgrade"),
    ],
)
def test_an_unsound_run_is_refused(desk, other, theirs, tmp_path, changes, words):
    edit_run(other.store.folder(theirs[1].id), **changes)
    assert words in desk.refusal(other.store.root)
    assert not list(tmp_path.rglob("escaped*"))


def test_a_link_out_of_the_store_is_not_followed(desk, other, theirs, tmp_path):
    path = other.store.folder(theirs[1].id) / "stdout.txt"
    path.symlink_to(path.rename(tmp_path / "outside"))
    assert "link out of its folder" in desk.refusal(other.store.root)


@pytest.mark.parametrize(
    "place", ["{site}", "file://{site}", "{url}", "{url}/", "{url}/index.html"]
)
def test_a_site_gives_its_recent_runs_whole_and_its_old_ones_as_numbers(
    desk, theirs, site, web, place
):
    desk.run("import", place.format(site=site, url=f"{web}/other/output"))
    old, new = desk.runs()
    assert new == theirs[1]
    assert (old.id, old.job, list(old.files)) == (theirs[0].id, None, list(old.results))
    assert [found.lat_ms.p50 for found in desk.records()] == [1, 2]
    assert desk.store.input_path(digest_bytes(HELPER)).read_bytes() == HELPER
    assert str(site.parent) not in old.origin.source


def test_numbers_give_way_to_the_whole_run_and_never_the_reverse(desk, other, theirs, site):
    desk.run("import", site)
    assert "1 new run, 1 already" in desk.run("import", other.store.root).stdout
    assert "0 new runs, 2 already" in desk.run("import", site).stdout
    assert desk.runs() == theirs


@pytest.mark.parametrize("ending", [".html", ".json", "", ".html?tab=1#cell"])
def test_a_pages_address_leads_to_its_run_and_files(theirs, site, web, tmp_path, ending):
    published, ids = open_page(f"{web}/other/output/act/fast%20%C3%A9{ending}")
    run = published.run(ids[0])
    assert (run, published.raw[run.id]) == (theirs[1], True)
    published.fetch_file(run, "artifacts/plots/a #1 é.svg", tmp_path / "plot")
    assert (tmp_path / "plot").read_bytes() == b"<svg/>"


def test_a_page_or_a_runs_page_is_imported_alone(desk, theirs, site):
    desk.run("import", site / f"_runs/{theirs[1].id}.html")
    assert desk.runs() == theirs[1:]
    for ending in (".html", ".json"):
        assert "a published site" in desk.run("import", site / f"act/fast é{ending}").stdout


def test_a_changed_download_leaves_no_file(theirs, site, web, tmp_path):
    (site / f"_runs/{theirs[1].id}/script.py").write_text("print(3)\n")
    published, _ = open_page(f"{web}/other/output/act/fast é.html")
    with pytest.raises(SourceError, match="does not match the digest"):
        published.fetch_file(theirs[1], "script.py", tmp_path / "script.py")
    assert not (tmp_path / "script.py").exists()


def test_a_page_cannot_point_at_another_site(site):
    page = site / "act/fast é.json"
    page.write_text(json.dumps(json.loads(page.read_text()) | {"root": "/elsewhere/"}))
    with pytest.raises(SourceError, match="not a site's data"):
        open_page(str(page))


def test_a_redirect_is_followed_on_the_web_and_never_to_a_local_file(desk, site, web):
    assert "not allowed" in desk.refusal(f"{web}/moved-to/file://{site}/")
    assert "2 new runs" in desk.run("import", f"{web}/moved-to//other/output/").stdout


def test_an_address_that_is_no_site_gets_a_remedy(desk, web):
    assert "404" in desk.refusal(f"{web}/nothing/")
    desk.write("blog/_api/index.json", "<html>")
    assert "a site that site-builder wrote" in desk.refusal(f"{web}/project/blog/")
    assert "hunter2" not in desk.refusal(web.replace("//", "//me:hunter2@"))
