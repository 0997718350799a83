import itertools

import pytest

from site_builder.render.charts.turns import turns_chart
from tests.factories import Results
from tests.render.test_charts import crowd, every_kind

pytestmark = pytest.mark.browser

BOXES = """() => [...document.querySelectorAll('text')].map(text => {
    const {left, right, top, bottom} = text.getBoundingClientRect();
    return {text: text.textContent, left, right, top: top + 2, bottom: bottom - 2};
})"""
FILLS = "[...document.querySelectorAll('text')].map(text => getComputedStyle(text).fill)"
INKS = {
    "light": {"rgb(28, 33, 40)", "rgb(89, 99, 110)"},
    "dark": {"rgb(227, 231, 236)", "rgb(154, 164, 176)"},
}


@pytest.mark.parametrize(("name", "step"), [("w", 1.01), ("cuda_T512_D204", 40), ("WM" * 60, 900)])
def test_no_label_is_cut_or_covered_and_ink_follows_the_theme(tmp_path, open_tab, name, step):
    tab, results = open_tab(width=390), Results(tmp_path / "results")
    crowded = turns_chart(*crowd(name, launches=16))
    for index, chart in enumerate([*every_kind(results, name, name, step), crowded]):
        (tmp_path / f"{index}.svg").write_bytes(chart.svg())
        tab.goto((tmp_path / f"{index}.svg").as_uri())
        boxes = tab.evaluate(BOXES)
        for box in boxes:
            assert -1 <= box["left"] < box["right"] <= chart.width + 1, box
            assert 0 <= box["top"] < box["bottom"] <= chart.height, box
        for one, other in itertools.combinations(boxes, 2):
            ends = (("left", "right"), ("top", "bottom"))
            assert any(one[b] <= other[a] or other[b] <= one[a] for a, b in ends), (one, other)
        for scheme, inks in INKS.items():
            tab.emulate_media(color_scheme=scheme)
            assert set(tab.evaluate(FILLS)) == inks
