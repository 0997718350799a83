import html
import re
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from site_builder.render.listings.terminal import END_BYTES, WHOLE_BYTES, file_to_html, text_to_html
from site_builder.render.listings.terminal_styles import DARK, LIGHT, contrast

SPAN = re.compile(r'<span(?: class="[a-z0-9 ]+")?(?: style="[-a-z0-9:;#(),]+")?>([^<>]+)</span>')


def shown(markup):
    """The text, after making sure that the only tags are our own spans."""
    text = SPAN.sub(r"\1", markup)
    assert not re.search("[<>]", text)
    return html.unescape(text)


def test_colour_progress_and_bad_bytes_come_out_readable():
    written = b"\x1b[38;5;1m<b>x</b>\x1b[0m\n  1%\r 50%\r100%\ncaf\xe9\n"
    assert (
        text_to_html(written) == '<span class="a1">&lt;b&gt;x&lt;/b&gt;</span>\n100%\ncaf\ufffd\n'
    )


@pytest.mark.parametrize(
    ("written", "final"),
    [
        ("a\r\nb\r\n", "a\nb\n"),
        ("a\r\r\nb", "a\nb"),
        ("1%\r100%\r", "100%"),
        ("downloading\rdone\n", "done\n"),
        ("bar\r\x1b[Kresult\x1b[K\n", "result\n"),
        ("old\x1b[2K\x1b[1Gnew", "new"),
        ("a 1%\nb 1%\n\x1b[2Aa 99%\nb 99%\n", "a 99%\nb 99%\n"),
        ("kept\nx\ny\x1b[1F\x1b[Jz", "kept\nz"),
        ("wait |\b/\b-\b\b\b\b\b\b\b\bok", "ok"),
        ("before\n\x1b[2J\x1b[Hafter", "before\nafter"),
        ("\x1b]0;title\x07\x1b[?25la\x1b(B\x00\x07", "a"),
        ("\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("\x1b]never closed\nnext", "\nnext"),
        ("cut \x1b[38;5", "cut "),
    ],
)
def test_only_the_final_state_is_shown(written, final):
    assert shown(text_to_html(written)) == final


def test_a_style_outlives_a_line_and_a_carriage_return():
    assert text_to_html("\x1b[1;92mx\ry\nz\x1b[m.") == (
        '<span class="ab a10">y</span>\n<span class="ab a10">z</span>.'
    )


def test_the_form_with_colons_means_the_same():
    assert text_to_html("\x1b[4:3;38:2::9:99:199mx") == text_to_html("\x1b[4;38;2;9;99;199mx")


@settings(max_examples=300)
@given(
    st.integers(16, 255).map("5;{}".format)
    | st.binary(min_size=3, max_size=3).map(lambda rgb: "2;{};{};{}".format(*rgb))
)
def test_every_colour_can_be_read_in_both_themes_and_on_itself(colour):
    def colours(codes):
        found = re.findall("#([0-9a-f]{6})", text_to_html(f"\x1b[{codes}mx"))
        return [tuple(bytes.fromhex(each)) for each in found]

    on_light, on_dark = colours(f"38;{colour}")
    pairs = [(on_light, LIGHT), (on_dark, DARK), colours(f"38;{colour};48;{colour}")]
    assert min(contrast(*pair) for pair in pairs) >= 4.5


PIECES = st.sampled_from([*"\x1b\r\n\b[];:mAKJ<>&\"'0123459", "\x1b[", "38;5;", "48;2;", "</pre>"])


@settings(max_examples=300)
@given(st.lists(PIECES.map(str.encode) | st.binary(max_size=3), max_size=40).map(b"".join))
def test_any_bytes_give_text_and_our_spans_alone(written):
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", shown(text_to_html(written)))


@settings(max_examples=300)
@given(st.lists(st.tuples(st.lists(st.integers(0, 300)), st.text("ab <&\n\té日"))))
def test_styles_never_change_the_text(parts):
    written = "".join(f"\x1b[{';'.join(map(str, codes[:9]))}m{text}" for codes, text in parts)
    assert shown(text_to_html(written)) == "".join(text for _, text in parts)


def test_a_file_up_to_the_limit_is_whole(tmp_path):
    (tmp_path / "out").write_bytes(b"x" * WHOLE_BYTES)
    assert file_to_html(tmp_path / "out") == ("x" * WHOLE_BYTES, "", 0, 0)


def test_a_huge_file_gives_whole_lines_from_each_end_without_being_read(tmp_path):
    path, lines = tmp_path / "out", b"a line\n" * END_BYTES
    with path.open("wb") as file:
        file.write(b"first\n" + lines)
        file.seek(100 << 20)
        file.write(lines + b"last\n")
    tracemalloc.start()
    head, tail, omitted, tail_line = file_to_html(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (set(head.splitlines()), set(tail.splitlines())) == (
        {"first", "a line"},
        {"a line", "last"},
    )
    assert len(head) + omitted + len(tail) == path.stat().st_size
    assert tail_line + len(tail.splitlines()) - 1 == 2 * END_BYTES + 2
    assert peak < 20 << 20


@pytest.mark.parametrize("unit", ["日", "\x1b[38;5;200m日"])
def test_one_huge_line_is_cut_between_characters(tmp_path, unit):
    (tmp_path / "out").write_text(unit * (WHOLE_BYTES // len(unit)), encoding="utf-8")
    head, tail, omitted, _ = file_to_html(tmp_path / "out")
    assert set(shown(head)) == set(shown(tail)) == {"日"}
    assert omitted > 0


def test_a_huge_progress_bar_shows_only_its_end(tmp_path):
    steps = b"".join(b"\r%200d" % n for n in range(100_001))
    (tmp_path / "out").write_bytes(b"start\n" + steps)
    assert file_to_html(tmp_path / "out")[:2] == ("start\n", f"{100_000:200}")


def test_output_without_colour_does_not_load_rich():
    code = (
        "import sys; from site_builder.render.listings.terminal import text_to_html; "
        "text_to_html(b'1%\\r2%\\n'); sys.exit('rich' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
