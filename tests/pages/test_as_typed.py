"""What authors type in prose, fences and front matter gives the page that they mean."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from site_builder.pages.notebook_markdown import new_parser
from site_builder.report.grids import Grid, Heading, Value
from site_builder.report.plain_text import markdown_table
from tests.support import script

MATHS = r"Of $a_i * b_j$ and $c_k * d$, at $5 or $6." + "\n\n" + r"$$\frac{x}{\theta}$$"


def test_maths_is_typeset_and_a_price_is_text(site):
    site.write("cells/notes.md", f"# Notes\n\n{MATHS}\n")
    site.page("plain", doc=f"Plain\n\n{MATHS}\n")
    site.page("doubled", doc=f"Doubled\n\n{MATHS}\n".replace("\\", "\\\\"))
    site.write("cells/raw.py", script(doc=f"Raw\n\n{MATHS}\n").replace('"""', 'r"""', 1))
    site.build()
    for slug in ("notes", "plain", "doubled", "raw"):
        page = LexborHTMLParser(site.html(slug))
        assert [len(math.css("msub")) for math in page.css("math")] == [2, 1, 0], slug
        assert page.css_first("math[display=block] mfrac").text() == "xθ", slug
        assert "at $5 or $6." in page.css_first("p:has(math)").text(), slug


def test_another_tools_fences_and_keys_are_shown_and_not_run(site):
    site.write(
        "cells/notes.md",
        "---\nsubtitle: More\n---\n# Notes\n\n[Out](#output-ran), [code](#code-ran-L1).\n\n"
        '```python title="a.py"\nraise SystemExit("first")\n```\n\n'
        '```python linenums="1"\nraise SystemExit("second")\n```\n\n'
        "```python id=ran\nprint(1)\n```\n",
    )
    assert len(site.build()) == 1
    assert "subtitle" in site.said and "link" not in site.said
    assert "first" in site.html("notes") and "second" in site.html("notes")


def test_a_script_cell_finds_what_it_needs_from_its_own_folder(site):
    site.page("op/data", "open('n.txt', 'w').write('7')")
    site.page("op/_user", needs=["data.py"])
    site.write("cells/notes.md", "```python id=user script=op/_user.py\n```\n")
    site.build()
    assert [(run.page, run.outcome) for run in site.runs()] == [
        ("op/data", "passed"),
        ("notes", "passed"),
    ]


@pytest.mark.parametrize("back_end", ["", "matplotlib.use('Agg')"])
def test_each_plot_that_is_shown_appears_once_and_in_order(site, back_end):
    code = f"""
        import io, matplotlib
        {back_end}
        import matplotlib.pyplot as plt

        def draw(width):
            figure = plt.figure(figsize=(width, 1), dpi=10)
            figure.add_artist(plt.Rectangle((0, 0), 1, 1))
            return figure

        draw(1); plt.savefig("x.pdf"); plt.show()
        draw(2); plt.show(); plt.savefig("y.pdf")
        draw(3); plt.savefig(io.BytesIO()); plt.show()
        draw(4).show(); plt.show()
        for width in range(5, 11):
            draw(width)
        plt.show()
        draw(12); plt.savefig("own-1.png"); plt.show()
        draw(13); plt.show(); plt.savefig("own-2.png")
        kept = draw(14); plt.show(); kept.savefig("own-3.png")
        reused = draw(15); plt.savefig("own-4.png")
        reused.set_figwidth(11); reused.add_axes((0, 0, 1, 1)).set_axis_off(); plt.show()
    """
    site.page("plots", code, ["matplotlib"])
    site.build()
    pictures = LexborHTMLParser(site.html("plots")).css(".artifact img")
    files = [(site.output / picture.attributes["src"]).read_bytes() for picture in pictures]
    assert [int.from_bytes(png[16:20]) // 10 for png in files] == list(range(1, 16))


@given(st.text(st.sampled_from([*"ab|`\\*_<>[]&$"]), min_size=1, max_size=12))
def test_a_name_stays_one_cell_of_text_in_a_markdown_table(name):
    table = markdown_table(Grid([Heading("Name"), Heading("Next")], [[Value(name), Value("x")]]))
    cells = LexborHTMLParser(new_parser(html=True).render(table)).css("td")
    assert [cell.text() for cell in cells] == [name, "x"]
