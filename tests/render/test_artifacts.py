import re

import pytest

from site_builder.render.listings.artifacts import artifact_html


@pytest.fixture
def show(tmp_path):
    def show(name, data):
        path = tmp_path / "artifact"
        path.write_bytes(data)
        return artifact_html(name, path, "to/it", len(data))

    return show


def rows(html):
    return [re.findall(r"<t[hd][^>]*>(.*?)</t", row) for row in re.findall("<tr>(.*?)</tr>", html)]


@pytest.mark.parametrize("name", ["a.png", "a.JPG", "deep/a.svg"])
def test_an_image_is_shown_and_never_inlined(show, name):
    html = show(name, b"<svg><script>alert(1)</script></svg>")
    assert f'<img src="to/it" alt="{name}">' in html
    assert "script" not in html


@pytest.mark.parametrize(
    "data",
    [
        "name,ms\ncafé,1.5\n".encode(),
        "\ufeffname,ms\r\ncafé,1.5\r\n\r\n".encode(),
        "name;ms\ncafé;1.5".encode("cp1252"),
        "sep=|\nname|ms\ncafé|1.5\n".encode(),
        "name\tms\ncafé\t1.5\n".encode("utf-16"),
        '"name","ms"\r"café", 1.5\r,\r'.encode(),
    ],
)
def test_a_csv_is_a_table_however_it_was_saved(show, data):
    html = show("t.csv", data)
    assert rows(html) == [["name", "ms"], ["café", "1.5"]]
    assert '<td class="number">1.5' in html


def test_decimal_commas_do_not_split_a_semicolon_table(show):
    assert rows(show("t.csv", b"a;b\n1,5;2,5\n")) == [["a", "b"], ["1,5", "2,5"]]


def test_markup_in_a_name_or_a_table_stays_text(show):
    html = show("<b>.csv", b"<script>\n</table>\n")
    assert rows(html) == [["&lt;script&gt;"], ["&lt;/table&gt;"]]
    assert "<b>" not in html


@pytest.mark.parametrize(
    ("count", "note"), [(250, "first 100 of 250 rows"), (10**6, "first 100 r")]
)
def test_a_long_table_is_cut_and_says_so(show, count, note):
    html = show("t.csv", b"n\n" + b"1\n" * count)
    assert len(rows(html)) == 101
    assert note in html


@pytest.mark.parametrize(("name", "data"), [("w.pt", b"abc"), ("t.csv", b"\0\1\2"), ("t.csv", b"")])
def test_anything_else_is_a_download_with_its_size(show, name, data):
    html = show(name, data)
    assert f'download>{name}</a> <span class="size">{len(data)} B' in html
    assert "<table" not in html
