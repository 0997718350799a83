"""Sites with many nights of runs. One night is real, and the earlier ones are copies of it."""

import json
import multiprocessing
import random
import shutil
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace

from site_builder.commands.build import BuildOptions, build
from site_builder.model.job import HARNESS, File, LocalSource
from site_builder.render import page_writer
from site_builder.render.drafts import PageDraft
from site_builder.render.reading.raw import publish_run
from site_builder.settings import load_project
from site_builder.store import Store, decode_run, encode_run, new_run_id, timestamp
from site_builder.store.match_file import encode_match
from site_builder.support.digests import digest_bytes
from tests.matches.cells import matches, typed_cell
from tests.render.gallery import Studio
from tests.render.markup import link_faults
from tests.support import Sandbox, make_wheel


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """One for every test, since a cache knows a site by its path."""
    return tmp_path_factory.mktemp("history") / "place"


def empty_site(place):
    shutil.rmtree(place, ignore_errors=True)
    return Sandbox(place / "project", place / "cache")


@pytest.fixture
def site(place):
    return empty_site(place)


def add_nights(site, nights, version=lambda age: 0):
    """Copy the store's runs and matches to each of the nights before. Gives ids by page and age."""
    runs, played, ids = site.runs(), matches(site), {}
    for age in range(1, nights + 1):
        moment, copies = datetime.now(UTC) - timedelta(days=age), {}
        for run in runs:
            copy = replace(run, id=new_run_id(moment), started=timestamp(moment), rerun=True)
            if version(age):
                code = digest_bytes(f"{run.page} {version(age)}".encode())
                copy = replace(copy, job=replace(run.job, code_digest=code))
            shutil.copytree(site.store.folder(run.id), site.store.folder(copy.id))
            (site.store.folder(copy.id) / "run.json").write_bytes(encode_run(copy))
            copies[run.id] = ids[run.page, age] = copy.id
        for match in played:
            contenders = tuple(replace(each, run=copies[each.run]) for each in match.contenders)
            name, data = encode_match(
                replace(match, started=timestamp(moment), contenders=contenders)
            )
            site.store.match_path(name).write_bytes(data)
    return ids


def data(site, slug):
    return json.loads((site.output / f"{slug}.json").read_text())


def points(site, slug):
    return data(site, slug)["cells"][0]["history"][0]["points"]


def files(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def fresh_site(site):
    """As a machine with no cache draws it."""
    other = Sandbox(site.root, site.root.parent / f"cache-{uuid.uuid4()}")
    shutil.rmtree(site.root / "fresh", ignore_errors=True)
    other.run("build", "--no-run", "-o", "fresh")
    return files(site.root / "fresh")


def nightly_cell(site, **header):
    """Its time is whatever a file outside the project says, which no build sees it read."""
    pace = site.write("../pace", "1.0")
    code = f"""
        import json, os
        p50 = float(os.popen("cd '{pace.parent}' && cat pac?").read())
        row = {{"impl": "a", "wl": {{"name": "w"}}, "ok": True, "lat_ms": {{"p50": p50}}}}
        json.dump(row, open("sum.jsonl", "w"))
    """
    site.page("a", code, **header)
    return pace


def test_the_last_of_300_nights_is_shown_and_flagged_and_the_others_can_be_pruned(site):
    pace = nightly_cell(site)
    site.build()
    add_nights(site, 298)
    pace.write_text("3.0")
    site.build("--rerun")
    (shown,) = data(site, "a")["cells"][0]["machines"]
    assert shown["runs"] == [site.last("a").id]
    assert shown["results"][0]["time_ms"]["value"] == pytest.approx(3.0)
    *earlier, last = points(site, "a")
    assert [point["drift"] for point in earlier] == [None] * len(earlier)
    assert (last["drift"]["cause"], last["drift"]["from"]) == ("machine", earlier[-1]["run"])
    assert last["drift"]["ratio"]["value"] == pytest.approx(3.0)
    above_the_table = site.html("a").partition("<table")[0]
    assert "3.00× slower than on" in above_the_table
    assert len(site.run("export", "--format", "jsonl").splitlines()) == 1
    site.run("prune")
    assert len(site.runs()) == 10
    assert site.build() == []


def test_a_change_beside_a_new_package_is_the_environments_and_one_beside_an_edit_is_no_drift(
    site, tmp_path
):
    make_wheel(tmp_path / "wheels", "demo", "1")
    header = f'[tool.uv]\nno-index = true\nfind-links = ["{tmp_path}/wheels"]'
    pace = nightly_cell(site, dependencies=["demo"], header=header)
    site.build("--no-match")
    for ms, arguments in (("1.2", ["--rerun"]), ("0.4", ["--upgrade"]), ("4", [])):
        if arguments == ["--upgrade"]:
            make_wheel(tmp_path / "wheels", "demo", "2")
        if not arguments:
            site.write("cells/a.py", (site.root / "cells/a.py").read_text() + "pass\n")
        pace.write_text(ms)
        assert site.build("--no-match", *arguments) == ["a"]
    causes = [point["drift"] and point["drift"]["cause"] for point in points(site, "a")]
    assert causes == [None, None, "environment", None]
    assert "3.00× faster" in site.html("a")


def test_rounds_are_pooled_within_a_night_and_not_across_nights(site):
    nightly_cell(site)
    site.build("--rounds", 2)
    assert len(data(site, "a")["runs"]) == 2
    add_nights(site, 3)
    assert site.build("--rounds", 2) == []
    assert len(data(site, "a")["runs"]) == 2
    site.build("--rerun", "--rounds", 3)
    assert data(site, "a")["runs"] == [run.id for run in site.runs()[:-4:-1]]


def test_nights_that_the_first_release_stored_are_not_pooled_either(site):
    nightly_cell(site)
    site.build()
    for run_id in add_nights(site, 3).values():
        unmarked = replace(site.store.describe(run_id), rerun=False)
        (site.store.folder(run_id) / "run.json").write_bytes(encode_run(unmarked))
    site.build()
    assert data(site, "a")["runs"] == [site.last("a").id]


def test_a_rerun_neither_hides_a_regression_nor_plays_the_old_version_again(site):
    typed_cell(site, "a", 1.0)
    typed_cell(site, "b", 2.0)
    site.build()
    typed_cell(site, "a", 1.1)
    site.build()
    site.build("--rerun")
    assert [each.role for each in matches(site)[-1].contenders] == ["current", "current"]
    assert "regression" in site.run("compare", "--page", "a", status=1)


@pytest.fixture(scope="module")
def saved_history(place):
    """80 nights of two rivals, which were edited every 9, and a page of another operation."""
    site = empty_site(place)
    typed_cell(site, "a", 1.0)
    typed_cell(site, "b", 2.0)
    site.page(
        "other", (site.root / "cells/a.py").read_text().split("# ///\n")[-1].replace("sum", "x")
    )
    site.build()
    ids = add_nights(site, 79, version=lambda age: age // 9)
    assert site.build() == []
    return place.rename(place.with_name("saved")), ids


@pytest.fixture
def history(saved_history, site, place):
    saved, ids = saved_history
    shutil.copytree(saved, place, symlinks=True, dirs_exist_ok=True)
    assert site.build() == []
    return ids


def test_a_long_history_is_thinned_and_every_address_stays(site, history):
    shown = [point["run"] for point in points(site, "a")]
    archived = data(site, "a")["archived"]
    assert len(shown) <= 40
    assert sorted(shown + archived) == [run.id for run in site.runs("a")]
    edges = [age for edit in range(9, 46, 9) for age in (edit - 1, edit)]
    assert {history["a", age] for age in (*range(1, 10), *edges, 79)} <= set(shown)
    assert (
        f"of {len(shown) + len(archived)} runs"
        in next(site.output.glob("_charts/a/*hist*.svg")).read_text()
    )
    steps = {step["run"] for step in data(site, "_ops/sum")["steps"] if step["page"] == "a"}
    assert steps >= {history["a", age] for age in edges[::2]}
    assert steps <= {history["a", age] for age in range(8, 80, 9)}
    for run in site.runs():
        for name in (".html", ".json", "/run.json", *(f"/{name}" for name in run.results)):
            assert (site.output / f"_runs/{run.id}{name}").is_file()
    old = data(site, f"_runs/{archived[-1]}")
    assert (old["raw"], old["evidence"]) == (False, "reported")
    assert old["results"][0]["time_ms"]["value"] == pytest.approx(1.0)
    assert "1.00 ms" in site.html(f"_runs/{archived[-1]}").replace("\xa0", " ")
    index = data(site, "_api/index")
    assert [run["id"] for run in index["runs"]].count(archived[0]) == 1
    assert len(index["runs"]) == 240
    assert len(index["matches"]) == 80
    assert link_faults(site.output) == []
    reader = Sandbox(site.root.parent / "reader", site.root.parent / "cache")
    whole = sum(bool(match["file"]) for match in index["matches"])
    assert len(shown) <= whole < 80
    assert f"240 new runs; {whole} new matches" in reader.run("import", site.output)


def test_a_build_reads_only_the_runs_of_what_changed(site, history, monkeypatch):
    typed_cell(site, "a", 1.5)
    archived = {name for page in ("a", "b", "other") for name in data(site, page)["archived"]}
    opened = []
    for name in ("open", "read_bytes"):
        original = getattr(Path, name)

        def noted(path, *arguments, original=original, **keywords):
            opened.append(str(path))
            return original(path, *arguments, **keywords)

        monkeypatch.setattr(Path, name, noted)
    for name in ("SITE_BUILDER_CACHE_DIR", "SITE_BUILDER_LOCK_DIR"):
        monkeypatch.setenv(name, site.env[name])
    monkeypatch.chdir(site.root)
    assert build(load_project(), BuildOptions(no_match=True)).runs == 1
    read = {Path(path).parent.parent.name for path in opened if path.endswith(".jsonl")}
    assert read & {history["a", age] for age in range(1, 80)}
    assert not read & {history["other", age] for age in range(1, 80)}
    assert not [path for path in opened if "results/" in path and archived & set(Path(path).parts)]


def test_other_processes_draw_the_same_archive(site, history, monkeypatch):
    monkeypatch.setattr(page_writer, "MANY_PAGES", 100)
    for name in ("SITE_BUILDER_CACHE_DIR", "SITE_BUILDER_LOCK_DIR"):
        monkeypatch.setenv(name, site.env[name])
    monkeypatch.chdir(site.root)
    expected, here = files(site.output), []
    shutil.rmtree(site.output)
    original = page_writer.drawn
    monkeypatch.setattr(page_writer, "drawn", lambda *args: here.append(args[1]) or original(*args))
    build(load_project(), BuildOptions(no_run=True))
    assert files(site.output) == expected
    assert "a.html" in here
    assert f"_runs/{data(site, 'a')['archived'][0]}.html" not in here
    assert not multiprocessing.active_children()


def test_an_archived_run_lists_no_file_of_the_harness(tmp_path):
    studio = Studio(tmp_path)
    run = studio.add("a")
    files = {"api.py": File(digest_bytes(b""), 0)}
    sources = (
        LocalSource(name=HARNESS, path="supplied", files=files, protocol=1),
        LocalSource(name="own", path="own", files=files),
    )
    run = replace(run, job=replace(run.job, local_sources=sources))
    studio.results.store.rewrite(run)
    for is_raw, listed in ((True, {"supplied/api.py", "own/api.py"}), (False, {"own/api.py"})):
        draft = PageDraft("a.html")
        publish_run(run, studio.results.store, draft, raw=is_raw)
        published = decode_run(draft.files[f"_runs/{run.id}/run.json"], "")
        assert (set(published.job.files()), published.job.digest) == (listed, run.job.digest)


def test_no_state_of_the_index_changes_a_byte_of_the_site(site, history):
    typed_cell(site, "a", 1.5)
    site.build()
    site.build("--rerun")
    expected = fresh_site(site)
    assert files(site.output) == expected
    cache, dice = Path(site.env["SITE_BUILDER_CACHE_DIR"]), random.Random(0)
    (index,), (digests, outputs) = cache.glob("projects/*"), sorted(cache.glob("render/*"))
    for damage, drawn in (
        (lambda content: content.replace(b"passed", b"failed"), [digests, outputs]),
        (lambda content: content[: len(content) // 2], [digests]),
        (lambda content: dice.randbytes(len(content)), [outputs]),
    ):
        index.write_bytes(damage(index.read_bytes()))
        for path in drawn:
            path.write_bytes(path.read_bytes()[:-1] + b"!")
        assert site.build() == []
        assert files(site.output) == expected


def test_runs_that_arrive_leave_or_are_damaged_behind_the_index_are_noticed(site, history):
    oldest, *_, damaged = sorted(data(site, "a")["archived"])
    aside = shutil.move(site.store.folder(oldest), site.root / "aside")
    (records,) = site.store.folder(damaged).glob("artifacts/*.jsonl")
    with records.open("r+b") as file:
        file.write(b" ")
    site.build()
    assert f"{damaged}: artifacts/{records.name} was changed" in site.said
    assert not list(site.output.glob(f"_runs/{oldest}*")) + list(
        site.output.glob(f"_runs/{damaged}*")
    )
    shutil.copytree(aside, site.store.folder(oldest))
    site.build()
    assert (site.output / f"_runs/{oldest}.html").is_file()
    assert files(site.output) == fresh_site(site)


def test_an_edit_that_is_taken_back_finds_its_archived_run(site):
    site.page("a", "print(1)")
    site.build()
    first = site.last("a")
    add_nights(site, 1, version=lambda age: 1)
    site.page("a", "print(2)")
    site.build()
    newer = Store(site.root / "results")
    for version in range(1, 70):
        moment = datetime.now(UTC)
        job = replace(first.job, code_digest=digest_bytes(bytes([version])))
        copy = replace(first, id=new_run_id(moment), started=timestamp(moment), job=job)
        shutil.copytree(newer.folder(first.id), newer.folder(copy.id))
        (newer.folder(copy.id) / "run.json").write_bytes(encode_run(copy))
    site.build()
    assert first.id in data(site, "a")["archived"]
    site.page("a", "print(1)")
    assert site.build() == []
    assert data(site, "a")["runs"] == [first.id]


def test_prune_by_age_keeps_the_recent_one_a_week_the_steps_and_the_chosen(site, history):
    def size():
        return sum(map(len, files(site.root / "results").values()))

    started = {run.id: datetime.fromisoformat(run.started) for run in site.runs("a")}

    def monday(age):
        day = started[history["a", age] if age else site.last("a").id].date()
        return day - timedelta(days=day.weekday())

    weekly = {monday(age): age for age in range(79, -1, -1)}
    edges = {age for edit in range(9, 80, 9) for age in (edit - 1, edit)}
    spared = {*range(1, 20), *weekly.values(), *edges, 79} - {0}
    by_flag, by_setting, *_ = sorted(set(range(21, 79)) - spared)
    site.write("pyproject.toml", f'[tool.site-builder]\nkeep-runs = ["{history["a", by_setting]}"]')
    arguments = ("prune", "--older-than", 20, "--keep", 1, "--keep-run")
    before = size()
    assert "has no run `nope`" in site.run(*arguments, "nope", status=2)
    assert "Would remove" in site.run(*arguments, history["a", by_flag], "--dry-run")
    assert size() == before
    site.run(*arguments, history["a", by_flag])
    left = {run.id for run in site.runs()}
    ages = {page: {age for age in range(1, 80) if history[page, age] in left} for page in "ab"}
    assert ages == {"a": spared | {by_flag, by_setting}, "b": spared}
    assert len(matches(site)) == len(ages["a"]) + 1
    assert "Removed 0 runs" in site.run(*arguments, history["a", by_flag])
    assert site.build() == []
    assert link_faults(site.output) == []
