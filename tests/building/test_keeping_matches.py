"""Matches are imported, pruned and foreseen like runs. The cells type their records."""

import json
import os
import shutil

import pytest
from msgspec.structs import replace

from site_builder import limits
from site_builder.model.job import Need
from site_builder.model.match import Heat
from site_builder.store import describe_file
from site_builder.store.run_file import encode_run
from tests.formats.desk import serve
from tests.support import Sandbox, make_wheel, row, writes_records

LATER = "2090-01-01T00:00:00.000000Z"


def cell(site, name, ms, more="", **keywords):
    code = writes_records(row(name, p50=ms), name="sum.jsonl")
    site.page(name, f"{code}\n{more}", **keywords)


def matches(site):
    found, problems = site.store.load_matches()
    assert not problems
    return found


def ranks(site):
    (table,) = json.loads((site.output / "_ops/sum.json").read_text())["tables"]
    return {entry["impl"]: entry["rank"] and entry["rank"]["place"] for entry in table["entries"]}


def due(site):
    found = json.loads(site.run("status", "--json"))["matches"]
    return [(match["operation"], match["state"], match["reason"]) for match in found]


@pytest.fixture(scope="module")
def original(tmp_path_factory, shared_cache):
    site = Sandbox(tmp_path_factory.mktemp("original"), shared_cache)
    cell(site, "fast", 1)
    cell(site, "slow", 4)
    site.build()
    assert ranks(site) == {"fast": 1, "slow": 2}
    return site


@pytest.fixture
def played(original, tmp_path, shared_cache):
    """A copy of a project whose two cells have met."""
    shutil.copytree(original.root, tmp_path / "played")
    return Sandbox(tmp_path / "played", shared_cache)


@pytest.mark.parametrize("source", ["results", "", "output", "url"])
def test_an_import_brings_the_matches_and_so_the_ranks(site, original, source):
    site.env["no_proxy"] = "127.0.0.1"
    with serve(original.output) as url:
        address = url if source == "url" else original.root / source
        assert "2 new runs; 1 new match." in site.run("import", address)
        assert "; 0 new matches, 1 already in the store." in site.run("import", address)
    assert matches(site) == matches(original)
    site.build()
    assert (ranks(site), len(matches(site))) == (ranks(original), 1)


def test_a_page_brings_the_matches_of_its_runs(site, original):
    assert "1 new run; 1 new match." in site.run("import", original.output / "fast.html")


def test_a_site_that_lists_no_matches_has_none(site, played):
    index = json.loads((played.output / "_api/index.json").read_text())
    del index["matches"]
    played.write("output/_api/index.json", json.dumps(index))
    assert "a published site, 2 new runs." in site.run("import", played.output)


def test_a_match_that_is_missing_or_changed_keeps_its_runs_out(site, played):
    (file,) = played.output.glob("_matches/*/match.json")
    file.write_bytes(file.read_bytes().replace(b"4.0", b"0.4"))
    assert f"{file}: It was changed" in site.run("import", played.output, status=1)
    file.unlink()
    assert f"{file}: There is no such file" in site.run("import", played.output, status=1)
    assert (site.runs(), matches(site)) == ([], [])


def test_an_import_mends_a_damaged_match(played, original):
    played.match_files()[0].write_text("{")
    assert "1 new match." in played.run("import", original.store.root)
    assert matches(played) == matches(original)


def add_bad_matches(site):
    """The cause that is to be given for each file."""
    (match,) = matches(site)
    first, heat = match.contenders[0], match.launches[0][0]
    changes = [
        ("no times", {"launches": ()}),
        ("no times", {"launches": ((replace(heat, rounds=({}, {})),),) * 3}),
        ("lacks a current", {"contenders": (replace(first, role="baseline"),), "launches": ()}),
        ("twice", {"contenders": (first, first)}),
        ("3,000 launches", {"launches": match.launches[:1] * 3000}),
        ("does not list", {"launches": ((replace(heat, rounds=({7: 1.0},)),),)}),
        ("anchor", {"launches": ((heat, heat),)}),
        ("damaged", {"launches": ((replace(heat, rounds=({0: 0.0},)),),)}),
        ("seconds", {"duration": 1e308}),
        ("UTC", {"started": "2090-01-01T00:00+05:00"}),
        ("Upgrade", {"format": 2}),
    ]
    add, path = site.store.add_match, site.store.match_path
    causes = {path(add(replace(match, **change)).id): cause for cause, change in changes}
    os.mkfifo(path("1-pipe"))
    path("2-link").symlink_to("nowhere")
    path("3-huge").touch()
    os.truncate(path("3-huge"), limits.MATCH_BYTES + 1)
    path("4-deep").write_text('{"x":' + "[" * 100_000)
    odd = {"1-pipe": "file.", "2-link": "file.", "3-huge": "256 MB", "4-deep": "damaged"}
    return causes | {path(name): cause for name, cause in odd.items()}


def names_each(said, causes):
    for path, cause in causes.items():
        assert cause in said.partition(path.name)[2].partition("\n")[0], (path.name, cause, said)


def test_bad_matches_are_named_and_passed_over(played, original):
    causes = add_bad_matches(played)
    for command in ("build", "compare", "status", "prune"):
        names_each(played.run(command), causes)
    names_each(original.run("compare", played.root), causes)
    assert ranks(played) == ranks(original)
    assert len(played.match_files()) == len(causes) + 1


def test_a_bad_match_refuses_its_store(site, played, tmp_path):
    causes = add_bad_matches(played)
    stores = [tmp_path / f"store{number}" for number in range(len(causes))]
    for store, path in zip(stores, causes, strict=True):
        shutil.copytree(played.store.root / "runs", store / "runs")
        (store / "matches").mkdir()
        path.rename(store / "matches" / path.name)
    names_each(site.run("import", *stores, status=1), causes)
    assert (site.runs(), matches(site)) == ([], [])


def test_odd_matches_are_shown_as_text(site, played):
    (match,) = matches(played)
    (fast, slow), heat = match.contenders, match.launches[0][0]
    name = "../<script>alert(1)</script>$\\frac$ {{ 7*7 }} \x1b[2J\0" + "w" * 5000
    stranger = replace(slow, impl=name, page=name, cell=name)
    extremes = Heat(workload='["a",{"b":' + "[" * 5000, rounds=({0: 1e-9, 1: 3e12},))
    uneven = ((heat,), (), (replace(heat, rounds=({}, {0: 1.0}, {1: 2.0})),), (heat,), (heat,))
    changes = [
        {"op": name, "why": name, "contenders": (fast, stranger)},
        {"launches": ((replace(heat, workload=name), extremes),) * 3},
        {"launches": match.launches[:1]},
        {"launches": uneven},
        {"launches": match.launches[:1] * limits.MATCH_LAUNCHES},
        {"contenders": (fast, replace(fast, role="previous"))},
        {"contenders": (replace(fast, role="baseline"), slow)},
    ]
    for change in changes:
        played.store.add_match(replace(match, started=LATER, **change))
    assert "8 new matches" in site.run("import", played.store.root)
    site.build()
    site.run("compare")
    assert len(list(site.output.glob("_matches/*.html"))) == 8
    assert not [path for path in site.mentions("<script>alert") if path.suffix in (".html", ".svg")]
    assert "\x1b" not in site.run("prune")


def test_an_imported_version_is_never_replayed(site, played, tmp_path):
    trace = tmp_path / "trace"
    cell(played, "fast", 2, f"open({str(trace)!r}, 'w')")
    played.env["SITE_BUILDER_CACHE_DIR"] = str(tmp_path / "their-cache")
    played.build("--no-match")
    trace.unlink()
    site.run("import", played.store.root)
    cell(site, "fast", 3)
    cell(site, "slow", 4)
    assert site.build() == ["fast"]
    site.run("compare", played.root, status=2)
    assert not trace.exists()
    assert ranks(site) == {"fast": 1, "slow": 2}


def rewrite(site, run):
    (site.store.folder(run.id) / "run.json").write_bytes(encode_run(run))


def test_an_imported_run_cannot_add_files_to_a_match(site, played):
    run, module = played.last("fast"), played.write("json.py", "raise SystemExit")
    file = describe_file(module)
    played.store.add_input(file.digest, module)
    needs = (Need("slow", run.cell, {"json.py": file}),)
    rewrite(played, replace(run, job=replace(run.job, needs=needs)))
    site.run("import", played.store.root)
    cell(site, "fast", 1)
    assert site.build() == ["fast"]
    assert not any(match.steps for match in matches(site))


def test_an_imported_run_cannot_add_packages_to_a_match(site, played, tmp_path):
    make_wheel(tmp_path / "wheels", "unasked", "1.0")
    run = played.last("fast")
    rewrite(played, replace(run, packages={**run.packages, "unasked": "1.0"}))
    played.match_files()[0].unlink()
    site.env["UV_FIND_LINKS"] = str(tmp_path / "wheels")
    site.env["SITE_BUILDER_CACHE_DIR"] = str(tmp_path / "cache")
    site.run("import", played.store.root)
    shutil.copytree(played.root / "cells", site.root / "cells")
    assert site.build() == []
    assert list((tmp_path / "cache").rglob("unasked.py")) == []


def test_prune_keeps_the_current_match_its_runs_and_the_steps(played):
    for ms in (2, 8):
        cell(played, "fast", ms)
        played.build()
    first, second, third = matches(played)
    launches = tuple((replace(heat, disturbed=True),) for (heat,) in second.launches)
    disturbed = played.store.add_match(replace(second, launches=launches))
    said = played.run("prune", "--dry-run")
    assert f"Would remove match {disturbed.id} of sum" in said
    assert "Would remove 0 runs, 0 inputs, 2 matches and" in said
    assert first in matches(played)
    played.run("prune")
    assert matches(played) == [second, third]
    cell(played, "fast", 16)  # An edit that is not built yet may be taken back.
    assert "Removed 1 run, 0 inputs, 1 match and" in played.run("prune", "--keep", 1)
    assert (matches(played), {run.id for run in played.runs()}) == ([third], third.runs)
    cell(played, "fast", 8)
    assert (played.build(), matches(played)) == ([], [third])
    assert ranks(played) == {"slow": 1, "fast": 2}
    assert "regression" in played.run("compare", status=1)


def test_prune_keeps_the_match_of_a_run_that_it_cannot_read(played):
    played.store.path(played.last("fast"), "stdout.txt").write_text("changed")
    assert "stdout.txt was changed" in played.run("prune")
    assert len(matches(played)) == 1


def test_status_says_which_matches_are_due(played):
    assert due(played) == []
    cell(played, "fast", 2)
    assert due(played) == [("sum", "waiting", "fast runs first")]
    played.build("--no-match")
    said = played.run("status")
    assert "due     match of sum: an edit has not been measured" in said
    assert said.endswith("0 cells would run. 1 match would be played.\n")
    played.build()
    assert due(played) == []
