"""What the site shows of a match, and what it says without one."""

import re
import shutil

import pytest

from tests.factories import record
from tests.render.gallery import HOSTILE, Studio
from tests.render.markup import Markup, html_pages, link_faults

PAGES = ("index", "_ops/activation", "op/a", "op/b")


@pytest.fixture
def studio(tmp_path, monkeypatch):
    return Studio(tmp_path)


def add(studio, impl, p50, code="first", baseline=4.0, **changes):
    rows = [record(impl, name, p50, baseline=baseline, **changes) for name in ("small", "large")]
    return studio.add(f"op/{impl}", rows, code=code)


def built(studio, *slugs):
    assert studio.write().problems == ()
    assert link_faults(studio.output) == []
    return [Markup(studio.html(slug)) for slug in slugs]


def entries(studio):
    return studio.data("_ops/activation")["tables"][0]["entries"]


def test_a_pages_time_baseline_speedup_and_interval_are_all_the_matchs(studio):
    studio.results.match(add(studio, "a", 1.0), add(studio, "b", 3.0), pace={"a": 2}, noise=0.02)
    page, operation, front = built(studio, "op/a", "_ops/activation", "index")
    row = page.table("p50", "Baseline")[0]
    assert (row["p50"], row["Baseline"], row["Speedup"]) == ("2.00 ms", "4.00 ms", "2.00×")
    assert page.table("What changed")[0]["p50"] == "2.00 ms"
    assert operation.table("Rank")[0]["Speedup"] == front.table("Leader")[0]["Speedup"] == "2.00×"
    (table,) = studio.data("_ops/activation")["tables"]
    own, baseline = table["entries"][0], table["baseline"]
    sides = [(own, baseline), *zip(own["workloads"], baseline["workloads"], strict=True)]
    for ours, theirs in sides:
        speedup, (low, high) = ours["speedup"]["value"], ours["speedup"]["ci95"]
        assert speedup == pytest.approx(theirs["time_ms"]["value"] / ours["time_ms"]["value"])
        assert low < speedup < high
    low, high = own["speedup"]["ci95"]
    for shown in (page, operation, front):
        assert f"{low:.2f}–{high:.2f}×" in shown.text
    (run,) = built(studio, f"_runs/{studio.results.runs[0].id}")
    assert run.table("p50")[0]["p50"] == "1.00 ms"


def test_every_rank_and_verdict_links_to_its_match(studio):
    add(studio, "a", 2.0)
    add(studio, "a", 1.0, code="edited")
    add(studio, "b", 8.0)
    studio.play()
    built(studio)
    claim = r">(?:#\d[^<]*|faster|slower|same|inconclusive|won|tied)<"
    link = rf'<a class="quiet" href="[./]*_matches/{studio.results.matches[0].id}.html">.*?</a>'
    for slug in PAGES:
        assert re.search(claim, studio.html(slug)), slug
        assert re.findall(claim, re.sub(link, "", studio.html(slug))) == [], slug


def test_the_matchs_page_and_json_show_who_played_and_each_launch(studio):
    old = add(studio, "a", 2.0)
    runs = [add(studio, "a", 1.0, code="edited"), add(studio, "b", 8.0), add(studio, "c", 0.1)]
    match = studio.results.match(*runs, previous=[old], out={"c": "Segmentation fault"})
    (page,) = built(studio, f"_matches/{match.id}")
    assert {f"../_runs/{run.id}.html" for run in [old, *runs]} <= set(page.links)
    for said in ("a against a, previous version", "b against baseline", "b against a"):
        assert said in page.text
    assert "c is out (crashed). It crashed. The end of its log Segmentation fault" in page.text
    step = page.table("Ratio")
    assert [(row["Ratio"], row["Verdict"]) for row in step] == [("0.500", "faster")] * 3
    assert [float(step[0][f"Launch {n}"]) for n in (1, 4)] == pytest.approx([0.5] * 2, rel=0.02)
    assert [(row["Rounds"], row["Retaken"]) for row in page.table("Retaken")] == [("12", "4")] * 2
    data = studio.data(f"_matches/{match.id}")
    assert [(each["role"], each["impl"], each["out"]) for each in data["contenders"]] == [
        ("current", "a", None),
        ("current", "b", None),
        ("current", "c", "It crashed."),
        ("previous", "a", None),
        ("baseline", "baseline", None),
    ]
    verdicts = {(each["before"], each["after"], each["verdict"]) for each in data["comparisons"]}
    assert verdicts == {(3, 0, "faster"), (4, 0, "faster"), (4, 1, "slower")}
    stored = studio.results.store.match_path(match.id).read_bytes()
    assert (studio.output / data["file"]).read_bytes() == stored
    (listed,) = studio.data("_api/index")["matches"]
    assert listed.items() <= data.items()


def test_an_embedded_ranking_keeps_its_address_through_a_disturbed_match(studio):
    runs = [add(studio, impl, ms) for impl, ms in (("a", 1.0), ("b", 2.0))]
    studio.results.match(*runs, disturbed=["large"])
    (front,) = built(studio, "index")
    assert front.table("Leader")[0]["Leader"].startswith("No winner")
    (chart,) = studio.output.glob("_charts/_ops/**/*-ranking.svg")
    assert "no ranking yet" in chart.read_text()
    studio.results.match(*runs)
    built(studio, "index")
    assert "higher is better" in chart.read_text()


@pytest.mark.parametrize("baseline", [4.0, None])
def test_a_disturbed_workload_is_marked_wherever_it_is_shown(studio, baseline):
    runs = [add(studio, impl, ms, baseline=baseline) for impl, ms in (("a", 1.0), ("b", 2.0))]
    match = studio.results.match(*runs, disturbed=["large"])
    front, operation, page, played = built(studio, *PAGES[:3], f"_matches/{match.id}")
    assert "No winner: the match was disturbed" in front.table("Leader")[0]["Leader"]
    assert {row["Rank"] for row in operation.table("Rank")} == {"–"}
    for rows in (operation.table("Workload"), page.table("Check"), played.table("Ratio")[:2]):
        assert ["disturbed" in " ".join(row.values()) for row in rows] == [False, True]
    assert "disturbed" in page.table("What changed")[0]["p50"]
    found = [(row["disturbed"], bool(row["rank"])) for row in entries(studio)[0]["workloads"]]
    assert found == [(False, True), (True, False)]


@pytest.mark.parametrize(
    ("check", "mark"), [({"tolerance": 2.0}, "tolerance 2"), ({"ok": None}, "not checked")]
)
def test_a_loose_check_or_none_is_marked_wherever_it_is_shown(studio, check, mark):
    match = studio.results.match(add(studio, "a", 1.0, corr=check))
    for page in built(studio, *PAGES[1:3], f"_matches/{match.id}"):
        assert f"a {mark}" in page.text or f"Caution: {mark}" in page.text
    (leader,) = Markup(studio.html("index")).table("Leader")
    assert mark in leader["Leader"] or leader["Leader"].startswith("No winner")
    assert entries(studio)[0]["doubt"] == mark


def test_the_front_page_says_that_a_rival_is_yet_to_play(studio):
    studio.results.match(add(studio, "a", 1.0))
    add(studio, "b", 0.1)
    assert built(studio, "index")[0].table("Leader")[0]["Leader"] == "a won 1 yet to play"


def test_a_store_without_matches_claims_no_difference(studio):
    add(studio, "a", 2.0)
    add(studio, "a", 0.1, code="edited")
    add(studio, "b", 9.0)
    for page in built(studio, *PAGES):
        cells = " ".join(cell for table in page.tables for row in table for cell in row)
        assert not re.search(r"#\d|\b(faster|slower|same|won|tied)\b", cells)
    assert [(entry["impl"], entry["rank"]) for entry in entries(studio)] == [
        ("a", None),
        ("b", None),
    ]
    assert {row["verdict"] for e in entries(studio) for row in e["workloads"]} == {"inconclusive"}


def test_deleting_the_matches_loses_only_the_ranks(studio):
    runs = [add(studio, "a", 1.0), add(studio, "b", 2.0)]
    built(studio)
    without = studio.contents()
    studio.results.match(*runs)
    built(studio)
    assert [entry["rank"]["place"] for entry in entries(studio)] == [1, 2]
    shutil.rmtree(studio.project.results / "matches")
    built(studio)
    assert studio.contents() == without


def test_hostile_names_stay_text_on_the_matchs_page(studio):
    runs = [studio.add(name, [record(HOSTILE + name, HOSTILE, op="<i>")]) for name in "ab"]
    match = studio.results.match(*runs, out={f"{HOSTILE}b": HOSTILE})
    (page,) = built(studio, f"_matches/{match.id}")
    assert page.table("Ratio")[0]["Workload"] == HOSTILE
    for said in (f"{HOSTILE}a against baseline", f"{HOSTILE}b is out", f"its log {HOSTILE}"):
        assert said in page.text
    for name in html_pages(studio.output):
        shown = Markup((studio.output / name).read_text())
        assert (shown.scripts, "x" in shown.loads) == (1, False), name


def test_a_runs_page_says_that_its_figures_are_its_own_and_links_to_its_newest_match(studio):
    run = add(studio, "a", 1.0)
    (page,) = built(studio, f"_runs/{run.id}")
    assert page.table("p50", "Verdict")[0]["Verdict"] == "inconclusive outside a match"
    older, newer = studio.results.match(run), studio.results.match(run)
    built(studio)
    html = studio.html(f"_runs/{run.id}")
    assert (older.id in html, newer.id in html) == (False, True)


def test_the_headline_names_the_rival_that_ties_on_a_workload(studio):
    rival = studio.add("op/b", [record("b", "small", 1.0), record("b", "large", 30.0)])
    studio.results.match(add(studio, "a", 1.0), rival)
    built(studio)
    html = studio.html("_ops/activation")
    assert "the next, the baseline" in html
    assert "It ties with b on 1 workload, and loses on none." in html


@pytest.mark.parametrize("pace", [2.0, 0.7])
def test_a_match_far_from_its_run_gives_the_pages_only_speedup(studio, pace):
    studio.results.match(add(studio, "a", 1.0), pace={"a": pace})
    built(studio)
    page = Markup(studio.html("op/a"))
    shown = {row["Speedup"] for name in ("Verdict", "IQR") for row in page.table(name, "Speedup")}
    assert shown == {f"{4 / pace:.2f}×"}


def test_a_total_of_all_calls_is_not_headed_as_one_calls_time(studio):
    studio.results.match(add(studio, "a", 1.0, calls=3), add(studio, "b", 2.0, calls=3))
    (operation,) = built(studio, "_ops/activation")
    row = operation.table("Rank")[0]
    assert row["Total"] == "6.00 ms"
    assert "p50" not in row


def test_workloads_whose_names_give_one_anchor_each_get_their_own(studio):
    studio.add("op/a", [record("a", name, 1.0) for name in ("a b", "a-b", "a/b")])
    built(studio)
    anchors = re.findall(r'<tr id="on-\w+-([^"]+)"', studio.html("_ops/activation"))
    assert anchors == ["a-b", "a-b-2", "a-b-3"]
