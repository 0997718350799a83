"""A caution goes wherever its figure goes, and a page says where its figures are from."""

import pytest

from site_builder.render.charts.picture import colour
from site_builder.render.views.match_pages import _colours
from site_builder.report.colours import Colours
from tests.factories import record, swept
from tests.render.gallery import Studio, rows
from tests.render.markup import Markup


@pytest.fixture
def studio(tmp_path, monkeypatch):
    return Studio(tmp_path)


def text(studio, name):
    return Markup((studio.output / name).read_text()).text


def warned(code):
    return {"warnings": [{"code": code, "message": f"All about {code}."}]}


@pytest.mark.parametrize(
    ("pace", "changes", "caution"),
    [
        (0.001, {}, "over the ceiling"),
        (0.5, warned("eager_fallback"), "not compiled"),
        (0.5, warned("weak_check"), "weakly checked"),
        (0.5, {"corr": {"hard_values": {"zeros": True, "-inf": False}}}, "fails on -inf"),
    ],
)
def test_a_caution_is_in_every_place_that_shows_the_figure(studio, pace, changes, caution):
    studio.add("op/mine", swept("mine", [pace] * 3, **changes))
    studio.add("op/sound", swept("sound", [0.8] * 3))
    studio.play()
    studio.write()
    places = ["index.html", "_ops/*.html", "_compare/*.html", "_matches/*.html", "op/mine.html"]
    places += ["_badges/op/mine.svg", "_charts/op/mine/*", "_charts/_[om]*/*/*"]
    for pattern in places:
        found = list(studio.output.glob(pattern))
        assert found, pattern
        assert [path for path in found if caution not in text(studio, path)] == []
    for name in ("index.html", "_ops/activation.html"):
        assert "a clear lead" not in text(studio, name)
    assert caution in studio.data("_ops/activation")["tables"][0]["summary"]
    for name in ("op/sound.html", "_badges/op/sound.svg"):
        assert f"Caution: {caution}" not in text(studio, name)
    assert caution not in text(studio, "_badges/op/sound.svg")


def test_a_leader_by_the_mean_says_where_it_loses(studio):
    studio.add("op/uneven", swept("uneven", (1 / 5.2, 1 / 0.63, 1 / 0.56)))
    studio.play()
    studio.write()
    (ranking,) = studio.output.glob("_charts/_ops/*/*-ranking.svg")
    pages = ["index.html", "_ops/activation.html", "op/uneven.html", "_badges/op/uneven.svg"]
    for name in [*pages, ranking]:
        assert "slower than the baseline on 2 of 3 workloads" in text(studio, name), name
    assert "a lead on average only" in text(studio, "index.html")
    assert "1.59× as long as the baseline on rows1024" in text(studio, "_ops/activation.html")
    lost = "But uneven is slower on 2 of 3 workloads: rows1024 and rows4096."
    assert studio.data("_compare/activation")["pairs"][0]["cautions"] == [lost]


def test_a_badge_and_a_chart_name_their_operation_pass_and_hardware(studio):
    studio.add("op/a", swept("a", [0.5] * 3))
    studio.play()
    studio.write()
    addresses = set(studio.output.glob("_charts/op/a/*against*.svg"))
    assert not [path for path in addresses if "forward" in path.name], "an address has changed"
    assert addresses
    for name in ["_badges/op/a.svg", *addresses]:
        assert "activation, forward pass · Example CPU" in text(studio, name)


def test_only_a_page_that_played_says_that_its_figures_are_from_a_match(studio):
    for name in ("played", "crashed"):
        studio.add(f"op/{name}", rows(name, 0.5))
    studio.add("op/wrong", [*rows("wrong")[:2], record("wrong", "T1024_D768", status="wrong")])
    studio.play(out={"crashed": "Segmentation fault"})
    studio.add("op/late", rows("late", 0.4))
    studio.add("op/failed", rows("failed", 0.4), outcome="failed", exit_status=1)
    studio.write()
    assert "Figures are from a match" in text(studio, "op/played.html")
    for name in ("crashed", "wrong", "late", "failed"):
        assert "Figures are from a match" not in text(studio, f"op/{name}.html")
        assert "Figures are from the cell’s own run" in text(studio, f"op/{name}.html")


def test_a_version_and_its_predecessor_differ_in_colour(studio):
    old, new = (studio.add("op/a", rows("a"), code=code) for code in "12")
    match = studio.results.match(new, previous=[old])
    entries = [studio.results._entries().of([new])[0], None, None]
    assert len(set(map(colour, _colours(match, entries, Colours())))) == 3
