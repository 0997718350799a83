import itertools
import math
import random
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from site_builder.analysis.site import analyse
from site_builder.render.charts.history import history_chart
from site_builder.render.charts.picture import colour
from site_builder.render.charts.rows import MOST_ROWS, latency_chart, samples_chart, speedup_chart
from site_builder.render.charts.scales import scale_of
from site_builder.render.charts.turns import turns_chart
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
        latency_chart(table),
        speedup_chart(table),
        samples_chart(table, table.ranking.entries[0]),
        history_chart(found.history[run.key][0], 0),
        turns_chart(workload, {impl: [[1, step], [step**2]]}, {impl: -1}, {impl: [(1, 2)]}),
    ]


def crowd(name="kernel", contenders=9, launches=12, turns=100):
    """The arguments of a chart of turns."""
    noise = random.Random(0)
    colours = {f"{name}{number}": number for number in range(-1, contenders - 1)}
    times = {
        label: [
            [1.5**number * noise.uniform(1, 1.2) for _ in range(turns)] for _ in range(launches)
        ]
        for label, number in colours.items()
    }
    retaken = {label: list(enumerate(each[0][:launches])) for label, each in times.items()}
    return "w", times, colours, retaken


def texts(chart):
    return [each.text for each in ElementTree.fromstring(chart.svg()).findall(".//{*}text")]


def across(mark):
    return float(mark.get("transform").removeprefix("translate(").split()[0])


def test_wrong_rows_and_outdated_runs_are_in_no_chart(results):
    results.add("op/a", [record("a"), record("a", "large"), record("a", "bad", status="wrong")])
    results.add("op/old", [record("old")])
    table = table_of(results, outdated={"op/old": "The code changed."})
    wrong = table.ranking.entries[0]
    for make in (latency_chart, speedup_chart):
        assert make(table) is None
        assert {"small", "large", "bad"} & set(texts(make(table, only=wrong))) == {"small", "large"}
    assert samples_chart(table, table.ranking.entries[1]) is None


def test_nothing_is_drawn_where_there_is_nothing_to_compare(results):
    run = results.add("op/a", [minimal()])
    found = analyse(results.site(), results.records())
    table = table_of(results)
    assert latency_chart(table) is speedup_chart(table) is None
    assert samples_chart(table, table.ranking.entries[0]) is None
    assert history_chart(found.history[run.key][0], 0) is None


@pytest.mark.parametrize(("step", "log"), [(1.2, False), (30, True)])
def test_the_axis_is_logarithmic_when_times_are_far_apart(results, step, log):
    found = texts(every_kind(results, step=step)[0])
    assert any("log scale" in text for text in found) == log
    assert ("0" in found) != log


def test_a_dot_stands_at_its_value_on_the_axis(results):
    results.add("op/a", [record(workload=f"w{n}", p50=1 / n) for n in (1, 2, 5)])
    svg = ElementTree.fromstring(speedup_chart(table_of(results)).svg())
    ticks = {each.text: float(each.get("x")) for each in svg.findall(".//{*}text")}
    dots = [across(each) for each in svg.findall("{*}g/{*}path")][1:]
    assert dots == pytest.approx([ticks["1×"], ticks["2×"], ticks["5×"]], abs=0.02)


def test_a_mean_is_labelled_as_one(results):
    results.add("op/a", [minimal(workload=name) | {"lat_ms": {"mean": 1.0}} for name in "ab"])
    assert "mean, lower is better" in texts(latency_chart(table_of(results)))


def test_names_are_never_formulas_or_markup(results):
    found = texts(every_kind(results, ODD, ODD)[0])
    assert {ODD, f"{ODD}0"} <= set(found)


def test_a_chart_that_leaves_rows_out_says_so(results):
    results.add("op/a", [record(workload=f"w{n}") for n in range(100)])
    chart = latency_chart(table_of(results))
    assert f"the first {MOST_ROWS} of 100 workloads" in chart.title


def test_the_history_marks_changes_and_breaks(results):
    for options in ({}, {"code": "new"}, {"code": "new", "packages": {"torch": "3"}}):
        run = results.add("op/a", [record(env={"threads": 1 + len(options) // 2})], **options)
    chart = history_chart(analyse(results.site(), results.records()).history[run.key][0], 0)
    assert [row[-1] for row in chart.table] == ["changes", "", "C", "P"]
    assert {"C", "P"} <= set(texts(chart))
    assert b"stroke-dasharray" in chart.svg()


def test_a_name_that_starts_with_an_underscore_is_in_the_legend(results):
    assert "_private" in texts(every_kind(results, "_private")[0])


def test_no_chart_paints_a_white_ground_over_a_dark_page(results):
    assert not any(b"<rect" in chart.svg() for chart in every_kind(results))


@given(
    st.lists(st.just(0) | st.floats(1e-320, 1e24), min_size=1, max_size=3),
    st.sampled_from(["time", "bytes"]),
    st.sampled_from([(20, 360), (128, 22)]),
)
def test_an_axis_holds_any_values_and_its_labels_differ(values, unit, ends):
    scale = scale_of(values, unit, *ends)
    assert all(min(ends) <= scale(value) <= max(ends) for value in values)
    labels = [label for _, label in scale.ticks]
    assert len(set(labels)) == len(labels) > 0


def test_turns_stand_in_their_launch_and_retaken_ones_are_hollow():
    turns = {"base": [[1, 2], [1, 2]], "dropped": [[30, 40], []], "absent": [[], []]}
    chart = turns_chart("w", turns, {"base": -1, "dropped": 0}, {"base": [(1, 9)]})
    assert (chart.title, chart.legend) == ("Turns on w", ("base", "dropped"))
    assert "turns, by launch · log time scale · hollow: retaken" in texts(chart)
    svg = ElementTree.fromstring(chart.svg())
    ticks = {each.text: each.get("x") for each in svg.findall(".//{*}text")}
    (hollow,) = [each for each in svg.findall("{*}g") if "stroke" in each.get("style")]
    assert [across(mark) for mark in hollow] == pytest.approx([float(ticks["2"])], abs=0.02)
    assert f"stroke:{colour(-1)}" in hollow.get("style")


@pytest.mark.parametrize("turns", [{}, {"a": []}, {"a": [[], []]}, {"a": [[1.0]]}])
def test_fewer_than_two_turns_make_no_chart(turns):
    assert turns_chart("w", turns, {"a": 0}) is None


@pytest.mark.parametrize(("launches", "count"), [(12, 100), (12, 10), (40, 100)])
def test_many_turns_are_thinned_to_a_small_file_that_keeps_a_spike(launches, count):
    workload, turns, colours, retaken = crowd(launches=launches, turns=count)
    turns["kernel0"][3][7] = 500
    chart = turns_chart(workload, turns, colours, retaken)
    assert "the fastest and slowest of every" in chart.title
    assert "of the retaken turns" in chart.title
    assert ("of 40 launches" in chart.title) == (launches == 40)
    assert ("kernel0", 4, 500, False) in chart.table
    assert len(chart.svg()) < 42_000


# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "usual": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = [[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]
PALETTE = [tuple(bytes.fromhex(colour(number)[1:])) for number in range(HUES)]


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
    grey = tuple(bytes.fromhex(colour(-1)[1:]))
    assert len(set(grey)) == 1
    inks = [*PALETTE, grey]
    assert min(contrast(colour, ground) for colour in inks for ground in grounds) >= 3
