"""Charts, badges and the side-by-side view: their addresses, and what they hold."""

import csv
from xml.etree import ElementTree

import pytest

from site_builder.model.site import CellState
from tests.factories import record
from tests.render.gallery import HOSTILE, Studio, rows
from tests.support import writes_records


@pytest.fixture
def studio(tmp_path, monkeypatch):
    return Studio(tmp_path)


def badge(studio, slug):
    picture = ElementTree.parse(studio.output / f"_badges/{slug}.svg")
    return [text.text for text in picture.findall(".//{*}text")]


def sheet(studio, pattern):
    (path,) = studio.output.glob(pattern)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return path, list(csv.DictReader(file))


def test_a_chart_keeps_its_address_when_its_figures_change(studio):
    seen = []
    for factor in (0.5, 0.25):
        studio.add("op/fused", rows("fused", factor), code=f"x = {factor}\n")
        studio.play()
        studio.write()
        path, data = sheet(studio, "_charts/_ops/*/*-speedup.csv")
        assert [float(row["speedup"]) for row in data] == pytest.approx([1 / factor] * 3)
        assert all(float(row["speedup_low"]) <= float(row["speedup_high"]) for row in data)
        assert "Example CPU" in path.with_suffix(".svg").read_text()
        seen.append(path)
    assert seen[0] == seen[1]


def test_a_badge_gives_a_speedup_only_while_it_is_right_and_current(studio):
    for name in ("fused", "old"):
        studio.add(f"op/{name}", rows(name, 0.5))
    studio.add("op/hasty", [record("hasty", status="wrong")])
    studio.add("op/crash", outcome="failed")
    studio.unrun("op/card", CellState(absence="skipped", reason="No card."))
    studio.outdated["op/old"] = "The code changed."
    studio.play(studio.outdated)
    studio.write()
    assert badge(studio, "op/fused")[1].startswith("2.00× (")
    others = [badge(studio, f"op/{name}")[1] for name in ("old", "hasty", "crash", "card")]
    assert others == ["outdated", "wrong", "failed", "skipped"]


def test_a_badge_from_a_disturbed_match_says_that_it_has_no_rank(studio):
    studio.add("op/fused", [record("fused", "small", 0.5, baseline=1.0)])
    studio.play(disturbed=["small"])
    studio.write()
    assert "not ranked" in badge(studio, "op/fused")[1]


def test_names_stay_text_in_pictures_and_sheets(studio):
    studio.add("op/a", [record(HOSTILE, "=1+1", 0.5, baseline=1.0)])
    studio.play()
    studio.write()
    for path in studio.output.glob("_[bc]*/**/*.svg"):
        assert not ElementTree.parse(path).findall(".//{*}script")
    assert badge(studio, "op/a")[0].startswith("</pre><script>")
    assert sheet(studio, "_charts/_ops/*/*-time.csv")[1][0]["workload"] == "'=1+1"


def test_files_grow_with_the_implementations_and_not_their_pairs(studio):
    counts = []
    for group in range(3):
        for number in range(4 * group, 4 * group + 4):
            studio.add(f"op/k{number}", rows(f"k{number}", 0.5), code=f"x = {number}\n")
        studio.play()
        studio.write()
        counts.append(
            sum(not name.startswith(("_matches/", "_assets/charts/")) for name in studio.contents())
        )
    assert counts[2] - counts[1] == counts[1] - counts[0]
    assert len(studio.data("_compare/activation")["pairs"]) == 13 * 12 // 2


def test_a_private_file_is_not_in_the_side_by_side_view(site):
    for name in ("a", "b"):
        site.write(f"cells/op/{name}.key", f"secret of {name}")
        key = [f"{name}.key"]
        site.page(f"op/{name}", writes_records(record(name)), inputs=key, private=key)
    site.build()
    assert list(site.output.glob("_assets/sources/*.js"))
    assert not [path for path in site.mentions("secret of") if site.output in path.parents]
