"""What the pages show of passes, curves, memory, configurations and ceilings."""

import random
import re

import pytest

from site_builder.analysis.curves import curves_of
from site_builder.render.charts.curves import curve_charts, roofline_chart
from tests.factories import CEILINGS, record, swept, tables_of
from tests.render.gallery import Studio, _training


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    studio = Studio(tmp_path_factory.mktemp("training"))
    _training(studio)
    studio.play()
    assert studio.write().problems == ()
    return studio


def test_the_json_has_each_pass_with_its_memory_and_share(studio):
    forward, full = studio.data("_ops/loss")["tables"]
    assert (forward["pass"], full["pass"]) == ("forward", "full")
    entries = {entry["impl"]: entry["workloads"] for entry in full["entries"]}
    largest = entries["chunked"][2]
    assert (largest["peak_bytes"], largest["baseline_peak_bytes"]) == (4_000_000, 32_000_000)
    assert (largest["share_of_peak"], largest["bound"]) == (pytest.approx(0.4), "compute")
    assert (largest["config"], largest["prepare_ms"]) == ({"chunk": 64}, 3)
    assert full["baseline"]["workloads"][2]["peak_bytes"] == 32_000_000
    assert [(w["out_of_memory"], bool(w["rank"])) for w in entries["whole"]] == [
        (False, True),
        (False, True),
        (True, False),
    ]
    assert [(c["winner"], c["loser"], c["between"]) for c in full["crossings"]] == [
        ("chunked", "baseline", [256, 1024])
    ]


def test_the_operations_page_says_the_saving_the_crossing_and_what_did_not_fit(studio):
    html = studio.html("_ops/loss")
    assert "On rows1024, chunked needs 1.00 MB of memory at its peak, 12.5% of the baseline" in html
    assert "chunked overtakes the baseline between rows = 256 and 1,024." in html
    for text in ("Time against rows", "Speedup against rows", "Peak memory against", "Roofline<"):
        assert html.count(f"<figcaption>{text}") == 2
    assert html.count(">out of memory<") == 2
    charts = [path.read_text() for path in studio.output.rglob("*.svg")]
    assert any("out of memory" in chart for chart in charts)


def test_a_history_among_passes_names_the_forward_one(studio):
    (page,) = (path for path in studio.output.rglob("chunked.html") if "_" not in path.parent.name)
    headings = re.findall(r"<h3>chunked .*, (\w+) pass</span></h3>", page.read_text())
    assert sorted(headings) == ["forward", "full"]


def test_an_implementations_page_has_its_grid_winner_and_failures(studio):
    html = studio.html("loss/chunked")
    assert html.count("✓ 400 µs") == 6
    assert html.count(": error on rows256, rows1024, rows4096:") == 2
    assert "<script>document" not in html
    assert "Out of memory on rows4096:" in studio.html("loss/whole")
    series = studio.data("loss/chunked")["cells"][0]["history"]
    assert sorted(each["pass"] for each in series) == ["forward", "full"]


def test_a_result_far_over_the_ceiling_is_flagged_wherever_it_is_named(tmp_path):
    studio = Studio(tmp_path)
    studio.add("op/lazy", swept("lazy", (0.01, 0.01, 0.01)))
    studio.play()
    studio.write()
    assert all(
        "over the ceiling" in studio.html(p) for p in ("index", "_ops/activation", "op/lazy")
    )
    assert "has probably skipped work" in studio.html("op/lazy")


@pytest.mark.parametrize("seed", range(12))
def test_curves_of_any_axes_and_sizes_are_drawn(tmp_path, seed):
    dice = random.Random(seed)
    pools = [
        [-3, 0, 0.5, 1e-9, 7, 10**14],
        ["a" * 90, "$x$", "<b>", True, 3],
        [10**14, 10**14 + 1],
        [*range(100)],
    ]
    values = dice.sample(pool := pools[seed % 4], dice.randint(2, len(pool)))
    studio = Studio(tmp_path)
    rows = [
        record(
            workload=f"w{number}",
            p50=10 ** dice.uniform(-6, 6),
            wl={"axis " * (1 + 20 * (seed % 2)): value},
            peak_bytes=dice.choice([0, 10 ** dice.randint(0, 12)]) * (seed % 3),
            flops=10 ** dice.randint(0, 20),
            ceilings=CEILINGS,
        )
        for number, value in enumerate(values)
    ]
    studio.add("op/a", rows)
    (table,) = tables_of(studio.site(), studio.results.records())["activation"]
    ((curve,),) = curves_of(table.ranking).values()
    pictures = [*curve_charts(table, curve), roofline_chart(table)]
    assert [b"nan" in chart.svg() for chart in pictures] == [False] * 4


def test_of_those_that_need_about_as_little_memory_the_fastest_is_named(tmp_path, monkeypatch):
    studio = Studio(tmp_path)
    studio.add("op/a", swept("slow", (2, 2, 2), megabytes=1.0))
    studio.add("op/b", swept("quick", (0.5, 0.5, 0.5), megabytes=1.02))
    studio.play()
    studio.write()
    assert "quick needs 4.08 MB" in studio.html("_ops/activation")


def test_a_ranking_says_whose_memory_was_not_measured_and_its_chart_has_the_figures(tmp_path):
    studio = Studio(tmp_path)
    studio.add("op/lean", [record("lean", p50=0.5, peak_bytes=10**6, baseline_peak_bytes=10**6)])
    studio.add("op/blind", [record("blind", p50=2.0)])
    studio.play()
    studio.write()
    assert studio.html("_ops/activation").count(">not measured<") == 1
    (chart,) = studio.output.glob("_charts/_ops/**/*-ranking.svg")
    assert re.findall(r">(\d\.\d\d+×)<", chart.read_text()) == ["2.00×", "1.00×", "0.500×"]
