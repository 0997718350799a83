import itertools
import math
import os
import pickle
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from site_builder.analysis.site import analyse
from site_builder.render import charts
from site_builder.render.charts.content import MOST_ROWS
from site_builder.render.listings.terminal_styles import contrast
from site_builder.report.colours import HUES
from tests.factories import Results, minimal, record, tables_of

ODD = r"$\frac{$ <script>&amp; fill: #1c2128 1.2345"


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "results")


def table_of(results, **options):
    return next(iter(tables_of(results.site(**options), results.records()).values()))[0]


def every_kind(results, impl="eager", workload="w", step=1.5):
    for code in ("old", "new"):
        rows = [record(impl, f"{workload}{n}", 0.004 * step**n, baseline=step**n) for n in range(3)]
        run = results.add("op/a", rows, code=code)
    found = analyse(results.site(), results.records())
    table = table_of(results)
    return [
        charts.latency_chart(table),
        charts.speedup_chart(table),
        charts.samples_chart(table, table.ranking.entries[0]),
        charts.history_chart(found.history[run.key][0], 0),
    ]


def texts(chart):
    return [each.text for each in ElementTree.fromstring(charts.draw(chart)).findall(".//{*}text")]


def test_wrong_rows_and_outdated_runs_are_in_no_chart(results):
    results.add("op/a", [record("a"), record("a", "large"), record("a", "bad", status="wrong")])
    results.add("op/old", [record("old")])
    table = table_of(results, outdated={"op/old": "The code changed."})
    for chart in (charts.latency_chart(table), charts.speedup_chart(table)):
        assert {"a", "small", "large", "old", "bad"} & set(texts(chart)) == {"a", "small", "large"}
    assert charts.samples_chart(table, table.ranking.entries[1]) is None


def test_nothing_is_drawn_where_there_is_nothing_to_compare(results):
    run = results.add("op/a", [minimal()])
    found = analyse(results.site(), results.records())
    table = table_of(results)
    assert charts.latency_chart(table) is charts.speedup_chart(table) is None
    assert charts.samples_chart(table, table.ranking.entries[0]) is None
    assert charts.history_chart(found.history[run.key][0], 0) is None


@pytest.mark.parametrize(("step", "log"), [(1.2, False), (30, True)])
def test_the_axis_is_logarithmic_when_times_are_far_apart(results, step, log):
    found = texts(every_kind(results, step=step)[0])
    assert any("log scale" in text for text in found) == log
    assert ("0" in found) != log


def test_a_dot_stands_at_its_value_on_the_axis(results):
    results.add("op/a", [record(workload=f"w{n}", p50=1 / n) for n in (1, 2, 5)])
    svg = ElementTree.fromstring(charts.draw(charts.speedup_chart(table_of(results))))
    ticks = {each.text: float(each.get("x")) for each in svg.findall(".//{*}text")}
    dots = [float(each.get("x")) for each in svg.findall(".//{*}use")][-3:]
    assert dots == pytest.approx([ticks["1×"], ticks["2×"], ticks["5×"]], abs=0.02)


def test_a_mean_is_labelled_as_one(results):
    results.add("op/a", [minimal(workload=name) | {"lat_ms": {"mean": 1.0}} for name in "ab"])
    assert "mean, lower is better" in texts(charts.latency_chart(table_of(results)))


def test_names_are_never_formulas_or_markup(results):
    found = texts(every_kind(results, ODD, ODD)[0])
    assert {ODD, f"{ODD}0"} <= set(found)


def test_a_chart_that_leaves_rows_out_says_so(results):
    results.add("op/a", [record(workload=f"w{n}") for n in range(100)])
    chart = charts.latency_chart(table_of(results))
    assert f"the first {MOST_ROWS} of 100 workloads" in chart.title


def test_the_history_marks_changes_and_breaks(results):
    for options in ({}, {"code": "new"}, {"code": "new", "packages": {"torch": "3"}}):
        run = results.add("op/a", [record(env={"threads": 1 + len(options) // 2})], **options)
    chart = charts.history_chart(analyse(results.site(), results.records()).history[run.key][0], 0)
    assert [(s.marks, s.breaks) for s in chart.steps] == [("", False), ("C", False), ("P", True)]
    assert {"C", "P"} <= set(texts(chart))
    assert b"stroke-dasharray" in charts.draw(chart)


def test_bytes_are_the_same_in_another_process_with_other_matplotlib_settings(results, tmp_path):
    specs = every_kind(results)
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nlines.linewidth: 9\nfont.size: 30\n")
    code = (
        "import pickle, sys; from site_builder.render import charts; "
        "specs = pickle.load(sys.stdin.buffer); [spec.digest for spec in specs]; "
        "assert 'matplotlib' not in sys.modules; "
        "sys.stdout.buffer.write(b''.join(map(charts.draw, specs)))"
    )
    drawn = subprocess.run(
        [sys.executable, "-c", code],
        input=pickle.dumps(specs),
        env=os.environ | {"MATPLOTLIBRC": str(tmp_path / "matplotlibrc"), "PYTHONHASHSEED": "7"},
        stdout=subprocess.PIPE,
        check=True,
    )
    assert drawn.stdout == b"".join(map(charts.draw, specs))
    assert len({spec.digest for spec in specs}) == 4


# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "usual": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = [[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]
PALETTE = [tuple(bytes.fromhex(charts.colour(number)[1:])) for number in range(HUES)]


def lab(colour, vision):
    values = [((part / 255 + 0.055) / 1.055) ** 2.4 for part in colour]
    for matrix in (vision, TO_XYZ):
        values = [max(sum(a * b for a, b in zip(row, values, strict=True)), 0) for row in matrix]
    x, y, z = (value ** (1 / 3) for value in values)
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


@pytest.mark.parametrize("vision", VISIONS)
def test_colours_stay_apart_for_colour_blind_readers(vision):
    seen = [lab(colour, VISIONS[vision]) for colour in PALETTE]
    assert min(math.dist(*pair) for pair in itertools.combinations(seen, 2)) > 12
    assert min(math.dist(*pair) for pair in itertools.combinations(seen[:4], 2)) > 20


def test_colours_stand_out_in_both_themes():
    grounds = [(255, 255, 255), (0x14, 0x17, 0x1C)]
    assert min(contrast(colour, ground) for colour in PALETTE for ground in grounds) >= 3
