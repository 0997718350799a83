import html
import re

from hypothesis import given
from hypothesis import strategies as st

from site_builder.render.listings.highlight import highlight, style_rules
from site_builder.render.listings.lines import numbered_code, plain

CODE = st.text(st.sampled_from(list("ab <>&\"'#/*\\{}\n\té")), max_size=40)


@given(CODE, st.sampled_from(["python", "k.cu", "a/b.hpp", "sh", "unknown", ""]))
def test_highlighting_keeps_every_character(code, language):
    marked = highlight(code, language)
    bare = re.sub(r'<span class="\w+">|</span>', "", marked)
    assert "<" not in bare
    assert html.unescape(bare) == code.removesuffix("\n")
    assert plain(numbered_code(marked, "code")) == code.removesuffix("\n")
    assert all(line.count("<span") == line.count("</span>") for line in marked.split("\n"))


def test_the_language_comes_from_a_name_or_a_suffix():
    assert '<span class="kr">__global__</span>' in highlight("__global__ void f();", "a/k.cu")
    assert '<span class="k">def</span>' in highlight("def f(): pass", "py")


def test_an_unknown_style_gives_no_rules():
    assert style_rules("monokay") == ""
    assert "#272822" in style_rules("monokai")
