"""What each kind of page says, on one made-up site."""

import json
import re
from pathlib import Path

import pytest

from site_builder.support.digests import digest_bytes
from tests.factories import record
from tests.render.gallery import COMMIT, CPP, HOSTILE, KERNEL, REPOSITORY, WORKLOADS, gallery
from tests.render.markup import Markup, html_pages, link_faults
from tests.support import writes_records


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    studio = gallery(tmp_path_factory.mktemp("gallery"))
    assert studio.write().problems == ()
    return studio


@pytest.fixture
def page(studio):
    return lambda slug: Markup(studio.html(slug))


def test_the_kernels_source_comes_before_the_logs_and_the_machine(studio):
    run = studio.data("activation/fused")["runs"][0]
    for html in map(studio.html, ("activation/fused", f"_runs/{run}")):
        wanted = ["code", "sources", "output-fused", "machine", "provenance", "reproduce"]
        assert [each for each in Markup(html).ids if each in wanted] == wanted
        assert html.index("<table") < html.index('id="code-fused"')
        assert 'data-lines="output-fused">' in html, "the log, which repeats the table, is folded"


def test_every_link_leads_to_a_file_and_a_section(studio):
    assert link_faults(studio.output) == []
    assert (studio.output / ".nojekyll").read_bytes() == b""


def test_the_results_table_comes_first_in_natural_order_with_fitting_units(page):
    fused = page("activation/fused")
    assert fused.tables[0][0][:2] == ["Workload", "p50"]
    rows = fused.table("p50", "Rank")
    assert [row["Workload"] for row in rows] == list(WORKLOADS)
    assert [row["p50"] for row in rows] == ["2.05 µs", "75.0 µs", "650 µs"]
    last = rows[2]
    assert (last["Speedup"], last["Verdict"], last["Rank"]) == ("2.00×", "faster", "#1 of 3")


def test_the_statistics_are_all_there(page):
    fused = page("activation/fused")
    wanted = ("Mean", "Std", "Min", "p10", "p90", "Max", "IQR", "Outliers", "Speedup")
    row = fused.table("N", "Ref", "Correct", *wanted)[2]
    assert (row["N"], row["Ref"], row["Correct"]) == ("12", "1.30 ms", "✓")
    cost = fused.table("First call")[2]
    assert (cost["Bandwidth"], cost["Compute"]) == ("6.15 GB/s", "1.54 GFLOP/s")
    assert fused.table("Largest error")[0]["Allowed"] == "1.00e-05"
    assert "The IQR is 31% of the p50. T128_D2048 Remedy: Stop other work." in fused.text
    assert f"Implementation {digest_bytes(b'fused')[7:19]}" in fused.text


def test_native_sources_and_their_build_are_shown(studio, page):
    fused = page("activation/fused")
    assert f"swiglu.cpp 6 lines {digest_bytes(CPP)[:19]}" in fused.text
    for text in ("c++ (Example) 12.2.0", "-O3 -march=native", "[2/2] c++ -shared swiglu.o"):
        assert text in fused.text
    download = next(link for link in fused.links if link.endswith("/swiglu.cpp"))
    assert (studio.output / "activation" / download).read_bytes() == CPP


def test_each_machine_has_its_table_and_its_report(page):
    eager = page("activation/eager")
    assert sum(table[0][:2] == ["Workload", "p50"] for table in eager.tables) == 2
    assert eager.table("Wall p50")[0]["Wall p50"] == "14.1 µs"
    assert "NVIDIA-SMI 580.1" in eager.text
    assert "nvidia-smi was not found" in eager.text
    assert "Measured on Example GPU; Example CPU, 8 cores" in eager.text


def test_the_profiler_gives_full_names_and_the_trace(page):
    eager = page("activation/eager")
    kernel = eager.table("Name", "Self device")[0]
    assert (kernel["Name"], kernel["Self device"], kernel["Self CPU"]) == (KERNEL, "6.40 µs", "–")
    assert kernel["Self device %"] == "100.0%"
    assert "Self device time: 6.40 µs" in eager.text
    assert any(link.endswith("/artifacts/traces/t.json") for link in eager.links)


def test_source_links_name_the_commit_only_if_it_is_what_ran(studio, page):
    clean = page(f"_runs/{studio.results.runs[0].id}")
    assert f"{REPOSITORY}/blob/{COMMIT.sha}/cells/activation/eager.py" in clean.links
    dirty = page("activation/fused")
    assert f"{REPOSITORY}/blob/HEAD/cells/activation/fused.py" in dirty.links
    assert "commit 0123456 dirty" in dirty.text


def test_history_says_what_changed_and_a_reproduction_raises_the_level(studio, page):
    fused = page("activation/fused")
    newest, first = fused.table("What changed")
    assert "faster" in newest["What changed"]
    assert "swiglu.cpp" in newest["What changed"]
    assert (newest["Speedup"], first["Speedup"]) == ("2.00×", "1.25×")
    assert "Evidence level: replicated" in fused.text
    assert "site-builder reproduce activation/fused.html" in fused.text
    for run in (run for run in studio.results.runs if run.page == "activation/fused"):
        assert f"../_runs/{run.id}.html" in fused.links


def test_a_wrong_row_has_no_time_or_rank_and_shows_its_worst_elements(page):
    hasty = page("activation/hasty")
    row = hasty.table("p50", "Check")[2]
    assert (row["p50"], row["Check"], "Rank" in row) == ("wrong", "wrong", False)
    assert hasty.table("Got")[0]["Index"] == "[3,7]"
    assert hasty.text.index("Worst elements") < hasty.text.index("Distribution of samples")


def test_a_wrong_row_has_a_map_of_its_errors(studio, page):
    assert "9 of 64 elements (4 × 16), within output[3, 7:16]" in page("activation/hasty").text
    blocks = re.findall(r'<rect x="(\d)" y="(\d)" width="1"', studio.html("activation/hasty"))
    assert blocks == [("0", "1"), ("1", "1")]


def test_a_page_says_what_its_check_would_catch_and_marks_a_weak_one(site):
    power = {"output": "output", "scale": 0.5, "shift": 0.002, "zeroed": 20}
    weak = {"code": "weak_check", "message": "It would pass anything.", "remedy": "Mend it."}
    site.page("a", writes_records(record("a", corr={"power": power}, warnings=[weak])))
    site.build("--no-match")
    shown = Markup(site.html("a"))
    (least,) = shown.table("Scaled by")
    assert (least["Scaled by"], least["Zeroed"], least["Check"]) == ("50%", "20 elements", "weak")
    assert shown.table("p50", "Check")[0]["Check"].startswith("weakly checked")
    assert "weakly checked" in site.html("_ops/activation")


def test_a_page_says_whether_its_kernel_is_deterministic_and_names_its_hard_values(site):
    corr = {"calls": 312, "deterministic": False, "hard_values": {"outliers": True, "-inf": False}}
    site.page("a", writes_records(record("a", corr=corr)))
    site.build("--no-match")
    (row,) = Markup(site.html("a")).table("Deterministic")
    assert row["Deterministic"].startswith("no") and "312 calls" in row["Deterministic"]
    assert row["Hard values"] == "fails on -inf"


def test_a_map_that_cannot_be_drawn_costs_only_itself(site):
    broken = {"output": "output", "shape": [4], "wrong": 1, "spans": [[0]], "shares": []}
    site.page("a", writes_records(record("a", status="wrong", corr={"map": broken})))
    site.build(status=1)
    assert "Where the errors lie" not in site.html("a")
    assert Markup(site.html("a")).table("Check")[0]["Check"] == "wrong"


def test_worst_elements_stand_beside_the_axes_that_explain_their_index(site):
    worst = [{"index": [32], "got": 0.0, "expected": 1 / 3}]
    wrong = {"impl": "a", "wl": {"name": "odd", "rows": 33}, "ok": False, "corr": {"worst": worst}}
    site.page("a", writes_records(wrong))
    site.build(status=1)
    table = site.html("a").partition("Worst elements")[2].partition("</table>")[0]
    assert "rows=33" in table
    assert "0.333333333<" in table


def test_an_outdated_result_is_marked_and_has_no_rank(page):
    old = page("activation/old")
    assert "the source has changed since this run. The code changed." in old.text
    assert "Rank" not in old.tables[0][0]


@pytest.mark.parametrize(
    ("slug", "said"),
    [
        ("activation/cuda", "not measured here. It needs a cuda device"),
        ("activation/cuda", "__global__ void swiglu"),
        ("activation/cuda", "Architectures sm_90"),
        ("notes/after", "Blocked, so not run. relu/crash failed."),
        ("notes/typo", "cells/notes/typo.py:4: Unknown setting timout. Did you mean timeout?"),
        ("relu/crash", "The cell failed. ValueError: no such tile"),
    ],
)
def test_a_page_without_a_result_says_why_and_shows_no_number(page, slug, said):
    assert said in page(slug).text
    assert page(slug).tables == []


def test_the_front_page_names_leaders_ties_and_what_is_amiss(page):
    front = page("index")
    leaders = {row["Operation"]: row["Leader"] for row in front.table("Leader")}
    assert leaders["activation"] == "fused won"
    # `where` is in the tie as well, but its figure is below 1×.
    assert sorted(leaders["relu"].split()) == ["baseline", "eager", "no", "tied:", "winner"]
    assert "where are tied" in page("_ops/relu").text
    for said in ("failed Crash", "wrong Hasty", "outdated Old", "broken Typo"):
        assert said in front.text


def test_skipped_pages_are_listed_once_and_together(studio, page):
    others, skipped = page("index").text.split("1 page skipped on this machine")
    assert "Cuda" not in others
    assert "cuda device" in skipped
    assert "Cuda activation/cuda" in skipped
    assert "Cuda skipped" in page("activation/index").text
    assert "activation/cuda" in [each["page"] for each in studio.data("index")["pages"]]


def test_the_front_page_and_an_operations_say_by_how_much_and_how_surely(studio, page):
    leads = {row["Operation"]: row["Lead"] for row in page("index").table("Leader")}
    assert re.fullmatch(r"2.00× as fast as \w+ 1.8\d–2.1\d×: a clear lead", leads["activation"])
    assert leads["relu"].endswith("the same speed")
    assert leads["rotary"] == "–"
    assert "a clear lead. It leads on every workload." in page("_ops/activation").text
    assert "It has no rank on 1 workload, where the fastest is chunked." in page("_ops/loss").text
    lead = studio.data("_ops/activation")["tables"][0]["lead"]
    assert (lead["first"], lead["clear"]) == ("fused", True)
    assert lead["ratio"]["value"] == pytest.approx(2)


def test_an_operation_ranks_each_cohort_apart(page):
    operation = page("_ops/activation")
    assert "never ranked together" in operation.text
    ranking = operation.table("Rank", "Implementation")
    found = [(row["Rank"], row["Implementation"].split()[0]) for row in ranking]
    assert found[:1] + found[3:] == [("#1", "fused"), ("–", "hasty"), ("–", "old")]
    assert sorted(found[1:3]) == [("#2 tied", "baseline"), ("#2 tied", "eager")]
    matrix = operation.table("Workload")
    assert re.fullmatch(r"650 µs #1 2.00× 1.\d\d–2.\d\d×", matrix[2]["fused p50"])
    assert "../activation/cuda.html" in operation.links
    assert sum(address.startswith("../_assets/charts/") for address in operation.loads) == 6


def test_an_import_keeps_its_credit_and_its_statistic(page):
    imported = page("imported/eager")
    assert "Credit: Example Lab. Licence: MIT" in imported.text
    assert imported.table("mean")[0]["Check"] == "not checked"
    assert "date not given" in imported.text
    for said in ("p50", "1970", "site-builder reproduce"):
        assert said not in imported.text
    compared = page("_ops/level2")
    assert "p50" not in compared.text
    listed = [(row["Rank"], row["mean"]) for row in compared.table("Rank")]
    assert listed == [("–", "3.10 ms"), ("–", "8.28 ms")]


def test_users_text_stays_text_everywhere(studio, page):
    assert page("odd/a b#é?").text.count(HOSTILE) >= 5
    for name in html_pages(studio.output):
        html = (studio.output / name).read_text()
        assert Markup(html).scripts == 1, name
        assert "x" not in Markup(html).loads, name
    assert "site-builder reproduce 'odd/a b#é?.html'" in page("odd/a b#é?").text


def test_a_notebook_has_its_cells_in_place_and_keeps_its_anchors(studio, page):
    notebook = page("notes/swiglu")
    wanted = ["set-up", "cell-sizes", "results", "further"]
    assert [found for found in notebook.ids if found in wanted] == wanted
    assert "https://huggingface.co/example/swiglu" in notebook.links
    assert notebook.table("rows") == [{"rows": "128", "ms": "0.15"}]
    assert (studio.output / "notes/artifacts/sizes/plot.svg").is_file()


def test_json_stands_beside_every_page_and_agrees_with_the_index(studio):
    api = studio.data("_api/index")
    assert [run["id"] for run in api["runs"]] == [run.id for run in studio.results.runs]
    for path in studio.output.rglob("*.html"):
        data = json.loads(path.with_suffix(".json").read_text())
        assert data["format"] == 1
        assert (path.parent / data["root"]).resolve() == studio.output
        assert set(data["runs"]) <= {run["id"] for run in api["runs"]}
    for listed in api["pages"]:
        assert studio.data(listed["page"])["status"] == listed["status"]
    on_cpu, on_gpu = [run.id for run in studio.results.runs if run.page == "activation/eager"]
    assert studio.data("activation/eager")["runs"] == [on_gpu, on_cpu]


def test_json_holds_the_figures_in_full(studio):
    (machine,) = studio.data("activation/fused")["cells"][0]["machines"]
    (result,) = machine["results"]
    row = result["workloads"][2]
    assert (machine["evidence"], result["statistic"]) == ("replicated", "p50")
    assert (row["time_ms"]["value"], row["speedup"]["value"]) == pytest.approx((0.65, 2.0))
    assert row["rank"] == {"place": 1, "of": 3, "tied": False}
    assert (
        result["workloads"]
        == studio.data("_ops/activation")["tables"][0]["entries"][0]["workloads"]
    )


def test_the_manual_names_every_key_of_the_json(studio):
    # Their keys are the author's, or a record's, which its schema describes.
    not_the_sites = {"axes", "at", "config", "configs", "counters", "ceilings"}
    not_the_sites |= {"facts", "packages"}

    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*(keys(value[key]) for key in value.keys() - not_the_sites))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    manual = (Path(__file__).parents[2] / "docs/formats.md").read_text()
    names = ["_api/index", *(name.removesuffix(".html") for name in html_pages(studio.output))]
    found = keys([studio.data(name) for name in names])
    assert {key for key in found if not re.search(f'[`"]{key}[`"]', manual)} == set()
