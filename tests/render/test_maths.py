"""Maths is right, or it is reported."""

import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.render.gallery import Studio
from tests.render.test_prose import Folder


@pytest.fixture
def render(tmp_path):
    def rendered(text):
        folder = Folder(tmp_path)
        prose = folder.render(folder.notebook("p", text))
        return LexborHTMLParser(prose.intro + prose.rest), list(map(str, prose.problems))

    return rendered


@pytest.mark.parametrize(
    "text",
    [
        r"$$\begin{aligned} a &= 1 \\ b &= 2 \end{aligned}$$",
        r"\begin{aligned} a &= 1 \\ b &= 2 \end{aligned}",
        r"So \begin{gather*} a = 1 \\ b = 2 \end{gather*} follows.",
        r"$$a = 1 \\ b = 2$$",
        r"$a = 1 \newline b = 2$",
        r"$$a &= 1 \\[2pt] b &= 2$$",
        r"$$\boxed{a = 1 \\ b = 2}$$",
        r"$$\sum_{\substack{a = 1 \\ b = 2}}$$",
        r"$$\begin{split} a &= 1 \\ b &= 2 \end{split}$$",
        r"\begin{eqnarray*} a &=& 1 \\ b &=& 2 \end{eqnarray*}",
        r"\begin{alignat*}{1} a &= 1 \\ b &= 2 \end{alignat*}",
        "```math\na = 1 \\\\ % }\nb = 2\n```",
        "Hence\n$$\na\n=\n1 \\\\\nb = 2\n$$\nas claimed.",
        "Hence $$\na = 1 \\\\ b = 2\n$$\nand $$c$$",
        "Hence $\n\\begin{matrix} a = 1 \\\\ b = 2 \\end{matrix}\n$",
        "> - $$\n>   a = 1 \\\\\n>   b = 2\n>   $$",
        r"<div align='center' title='$x$'>$$a &= 1 \\ b &amp;= 2$$</div>",
    ],
)
def test_two_lines_stay_two_lines(render, text):
    page, problems = render(text)
    assert ([row.text() for row in page.css("mtr")], problems) == (["a=1", "b=2"], [])


@pytest.mark.parametrize(
    ("text", "formulas"),
    [
        (r"3.2$\times$ in 10$\mu$s, $\pm$1, $<$5, m$^2$", ["×", "μ", "±", "<", "2"]),
        (r"$ \alpha $, $ x = 1 $, $`y`$, \(\beta\)", ["α", "x=1", "y", "β"]),
        (r"$\text{head\_dim}$ $\text{head_dim}$ $\mbox{a}$", ["head_dim", "head_dim", "a"]),
        (r"$\text{if$x$}$", ["ifx"]),
        (r"$\newcommand{\R}{Q}\DeclareMathOperator{\f}{g}$ $\R\f$", ["", "Qg"]),
        (r"$\eqref{e}$ $$x \tag{7}$$ $$y \label{e}$$", ["(1)", "x(7)", "y(1)"]),
        (r"$5 or $6, $5-$6", []),
        ("5$/day or 6$/week", []),
        (r"\$x\$, `$x$`, $HOME and `$PATH`, \[1\]", []),
        ("<pre>$x$</pre>\n\n<script>$('a') + $('b')</script>", []),
    ],
)
def test_what_is_meant_as_maths_is_typeset(render, text, formulas):
    page, problems = render(text)
    assert ([math.text() for math in page.css("math")], problems) == (formulas, [])


def test_each_fault_is_reported_with_its_line_and_shown_as_typed(render):
    page, problems = render(
        "\n# Of $\\oops$\n\n$a\n+b$ and\n$\\fraq{a}{<b>}$\n\n$$\n\\frac{1\n$$\n\n$\\eqref{none}$"
    )
    assert [problem.split()[0] for problem in problems] == [
        f"cells/p.md:{line}:" for line in (2, 6, 8, 12)
    ]
    assert 'Unknown command "\\fraq"' in problems[1]
    assert page.css_first(".bad-tex").text() == r"\fraq{a}{<b>}"


@pytest.mark.parametrize(
    "text", ["$$\na\n\nb", r"So $\alpha is", r"\begin{align} a", "|a|b|\n|-|-|\n|$\\left|x$|"]
)
def test_a_formula_that_is_never_closed_is_reported(render, text):
    (problem,) = render(text)[1]
    assert "is not closed" in problem


def test_a_formula_too_deep_for_the_library_is_reported(render):
    (problem,) = render("$" + r"\sqrt{" * 5000 + "}" * 5000 + "$")[1]
    assert "It is too long." in problem


def test_a_title_and_the_contents_are_typeset_wherever_they_stand(tmp_path):
    studio = Studio(tmp_path)
    studio.notebook("p", "# 3$\\times$ <b of $n^2*m*k$\n\n## In 10$\\mu$s\n## B\n## C")
    studio.write()
    page, front = (LexborHTMLParser(studio.html(slug)) for slug in ("p", "index"))
    for title in (page.css_first("h1"), front.css_first("[data-item=page] a")):
        assert (title.text(), len(title.css("msup"))) == ("3× <b of n2∗m∗k", 1)
    assert page.css_first("title").text().startswith("3× <b of n^2*m*k")
    assert page.css_first(".contents a math").text() == "μ"
