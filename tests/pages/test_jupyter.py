"""Jupyter notebooks through the real builder and IPython."""

import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.jupyter_files import code, markdown, notebook
from tests.support import row, script, writes_records

HEADER = script("")
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def outputs(site, slug):
    """For each code cell, its outputs' elements."""
    cells = LexborHTMLParser(site.html(slug)).css(".code-cell")
    return [list(cell.iter())[1:] for cell in cells]


def texts(site, slug):
    return [[each.text().strip() for each in shown] for shown in outputs(site, slug)]


def test_it_runs_from_top_to_bottom_and_saved_outputs_are_ignored(site):
    def save(saved, prose, last="total + 1"):
        stale = [{"output_type": "stream", "name": "stdout", "text": saved}]
        cells = [
            markdown(f"# Sums\n\n{prose}"),
            HEADER + "from _helper import START",
            code("total = START + 2\nprint('so far', total)", stale),
            markdown("```\nan open fence"),
            "",
            {"cell_type": "raw", "source": "raw text"},
            "!echo from the shell\n%time pass\nimport asyncio\nawait asyncio.sleep(0);",
            last,
        ]
        site.write(
            "cells/sums.ipynb", b"\xef\xbb\xbf" + notebook(*cells).replace("\n", "\r\n").encode()
        )

    site.write("cells/_helper.py", "START = 40")
    site.write("cells/index.md", "[Sums](sums.ipynb)")
    save("a stale output", "First words.")
    assert site.build("cells/sums.ipynb") == ["sums"]
    header, printed, shell, value = texts(site, "sums")
    assert (header, printed, value) == ([], ["so far 42"], ["43"])
    assert shell[0].startswith("from the shell") and "Wall time" in shell[0]
    assert "<h1>Sums</h1>" in site.html("sums") and 'href="sums.html"' in site.html("index")
    assert not site.mentions("a stale output") and not site.mentions("raw text")

    save("another, of over two megabytes" * 100_000, "Other words.")
    assert site.build() == []
    assert "Other words." in site.html("sums") and texts(site, "sums")[3] == ["43"]

    save("", "Other words.", "total + 2")
    site.build("--no-run")
    assert "outdated" in site.html("sums").lower() and texts(site, "sums")[3] == ["43"]
    assert site.build() == ["sums"] and texts(site, "sums")[3] == ["44"]


def test_plots_tables_maths_and_results_appear(site):
    pasted = {"my plot.png": {"image/png": PIXEL}}
    cells = [
        script("", ["matplotlib", "pandas"]),
        markdown("It costs $5 and $6, and $x_1^2$.\n\n$$\\frac{a}{b}$$\n\n$\\frac{$"),
        markdown("![pasted](attachment:my%20plot.png)", attachments=pasted),
        "import matplotlib.pyplot as plt\nplt.plot([1, 2]);",
        "%matplotlib inline\nplt.plot([2, 1])\nplt.show()\nprint('after')",
        "import pandas\npandas.DataFrame({'speed': [1.5]})",
        "from IPython.display import *\ndisplay(Math('y^3'), Markdown('**bold**'))",
        "print('gone')\nclear_output()\nshown = display('old', display_id=True)",
        "shown.update('new')\n" + writes_records(row(p50=0.25)),
    ]
    site.write("cells/rich.ipynb", notebook(*cells))
    site.build()
    _, (plot,), (second, after), (table,), (maths, bold), (updated,), last = outputs(site, "rich")
    for figure in (plot, second):
        assert (site.output / figure.css_first("img").attrs["src"]).read_bytes()[1:4] == b"PNG"
    assert [cell.text() for cell in table.css("th, td")] == ["", "speed", "0", "1.5"]
    assert (maths.css_first("msup").text(), bold.css_first("strong").text()) == ("y3", "bold")
    assert (after.text(), updated.text(), len(last)) == ("after\n", "'new'", 1)
    page = LexborHTMLParser(site.html("rich"))
    assert [math.text() for math in page.css("math")] == ["x12", "ab", "y3"]
    assert page.css_first("img[alt=pasted]").attrs["src"] == f"data:image/png;base64,{PIXEL}"
    assert "It costs $5 and $6" in page.text() and "250 µs" in page.text()


def test_outputs_run_nothing_load_nothing_and_keep_no_secret(site):
    site.env["MY_TOKEN"] = "a-very-secret-value"
    html = (
        "<script>x</script><img src='http://127.0.0.1/x' onerror='x'><a href='javascript:x'>hi</a>"
    )
    cells = [
        HEADER + "from IPython.display import *\nimport os",
        f"display(HTML({html!r}), HTML('<script>x</script>'), Markdown('<script>![a](//b/c)'))",
        r"Math(r'\text{<script>} \href{javascript:x}{y}')",
        "print('<script>')\nfor letter in os.environ['MY_TOKEN']: print(letter, end='')",
    ]
    site.write("cells/odd.ipynb", notebook(*cells))
    site.build()
    shown = [each for cell in outputs(site, "odd") for each in cell]
    assert not [each.html for each in shown if each.css("script, [src], [onerror], [href^=java]")]
    assert texts(site, "odd")[1][:2] == ["hi", "<IPython.core.display.HTML object>"]
    assert texts(site, "odd")[3] == ["<script>\n***masked***"]
    assert not site.mentions("a-very-secret-value")


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("def f(:", "SyntaxError"),
        ("%no_such", "UsageError"),
        ("%%capture\n1 / 0", "ZeroDivisionError"),
        ("%%capture kept\n1 +", "SyntaxError"),
        ("%%capture\n%no_such", "UsageError"),
        ("open('part.py', 'w').write('1 / 0')\n%run part.py", "ZeroDivisionError"),
        (code("print('noise')\n1 / 0", tags=["remove-output"]), "ZeroDivisionError"),
    ],
)
def test_an_error_fails_the_page_and_stands_by_its_cell(site, fault, error):
    site.write("cells/bad.ipynb", notebook(HEADER + "print('fine')", fault, "print('never')"))
    site.build(status=1)
    assert site.last("bad").outcome == "failed" and error in site.last("bad").reason
    before, (raised,), (after,) = texts(site, "bad")
    assert before == ["fine"] and error in raised and "did not run" in after


def test_a_script_that_is_run_and_exits_with_an_error_fails_the_page(site):
    leaving = "open('part.py', 'w').write('raise SystemExit({})')\n%run part.py"
    site.write("cells/bad.ipynb", notebook(HEADER, leaving.format(0), leaving.format(3)))
    site.build(status=1)
    assert site.last("bad").exit_status == 3


def test_tags_skip_a_cell_allow_its_error_and_remove_its_parts(site):
    def save(last_tags):
        cells = [
            code(HEADER, tags=["remove_cell"]),
            markdown("A private aside", metadata={"tags": ["remove-cell"]}),
            code("import google.colab", tags=["skip-execution", "any other"]),
            code("n = 1\n{}['expected']", tags=["raises-exception"]),
            code("print('noi' + 'se')\ndisplay('clut' + 'ter')\nn += 1", tags=["remove-output"]),
            code("print(n)", tags=["remove-input"]),
            code("1 / 0", tags=last_tags),
        ]
        site.write("cells/tags.ipynb", notebook(*cells))

    save(["skip-execution"])
    site.build()
    (skipped,), (raised,), removed, _, _ = texts(site, "tags")
    assert "skip-execution" in skipped and "KeyError" in raised and removed == []
    assert LexborHTMLParser(site.html("tags")).css_first("#code-cell-5").text().strip() == "2"
    assert not any(map(site.mentions, ["noise", "clutter", "private aside"]))
    save([])
    assert site.build(status=1) == ["tags"]
    assert "ZeroDivisionError" in site.last("tags").reason
    assert "Code cell 6, line 1" in site.html("tags")


def test_tasks_and_spawned_processes_work_as_in_jupyter(site):
    pool = """
        import math, multiprocessing
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(sum(pool.map(math.factorial, range(5))))
    """
    cells = [
        HEADER + "import asyncio, decimal\ndecimal.setcontext(decimal.Context(prec=3))",
        "task = asyncio.create_task(asyncio.sleep(0.01, 'slept'))",
        "print(await task, decimal.Decimal(1) / 3)",
        "%%capture\nawait asyncio.sleep(0)",
        pool,
    ]
    site.write("cells/tasks.ipynb", notebook(*cells))
    own = "import asyncio\nasyncio.run(asyncio.sleep(0, 'its own loop'))"
    site.write("cells/own.ipynb", notebook(HEADER, own))
    site.build()
    assert texts(site, "tasks")[2:] == [["slept 0.333"], [], ["34"]]
    assert texts(site, "own")[1] == ["'its own loop'"]


def test_links_and_footnotes_reach_across_cells_and_a_fault_names_its_cell(site):
    cells = [
        markdown("# My Notes\n\n[jump](#Plot-it-(twice)), [up](#My-Notes)[^1][^end] [a][r]"),
        markdown("Again[^2]\n\n[^1]: First.\n[^2]: Second."),
        HEADER + "from IPython.display import Math\nMath(r'\\oops')",
        markdown("## Plot it (twice)\n\nMine[^1] $\\fraq$ [b][r]\n\n[^1]: Third.\n\n[r]: #top"),
        markdown("[^end]: Last."),
    ]
    site.write("cells/notes.ipynb", notebook(*cells))
    site.write("cells/index.md", "[there](notes.ipynb#Plot-it-(twice)) [too](notes.ipynb#my-notes)")
    site.build()
    page, said = LexborHTMLParser(site.html("notes")), " ".join(site.said.split())
    assert "Broken" not in said and page.css_first('h2 [id="Plot-it-(twice)"]')
    marks = page.css(".footnote-ref a")
    assert [(a.text(), page.css_first(a.attrs["href"]).text().split()[0]) for a in marks] == [
        ("[1]", "First."),
        ("[2]", "Last."),
        ("[3]", "Second."),
        ("[4]", "Third."),
    ]
    assert "In Markdown cell 3, line 3: `\\fraq` is not typeset" in said
    assert "In the output of code cell 1: `\\displaystyle \\oops`" in said


def test_status_77_is_a_skip(site):
    leaving = "import sys\nprint('No card here.', file=sys.stderr)\nsys.exit(77)"
    site.write("cells/skips.ipynb", notebook(HEADER, leaving))
    site.build()
    assert (site.last("skips").outcome, site.last("skips").reason) == ("skipped", "No card here.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (notebook(HEADER)[:-30], "It is cut short, or is not JSON, on line"),
        (notebook(HEADER, {"cell_type": "code", "source": 3}), "at `cells[1].source`"),
        (notebook(HEADER, language="julia"), "Its language is julia."),
        (
            notebook("x = 1", "\n# /// script\n# colour = 1\n# ///"),
            "In code cell 2, line 2: Unknown key",
        ),
    ],
    ids=["cut", "shape", "language", "header"],
)
def test_a_malformed_notebook_is_named_and_stores_nothing(site, text, message):
    site.write("cells/bad.ipynb", text)
    assert site.build(status=1) == []
    said = " ".join(site.said.split())
    assert "cells/bad.ipynb: " in said and message in said


def test_one_without_a_header_or_beside_its_script_only_warns(site):
    site.write("cells/notes.ipynb", notebook("x = 1"))
    site.write("cells/paired.ipynb", notebook(HEADER))
    site.page("paired")
    assert site.build() == ["paired"]
    assert site.last("paired").job.script == "cells/paired.py"
    assert "notes.ipynb: It has no PEP 723" in site.said and "has the same name" in site.said


def test_saved_outputs_may_hold_nan(site):
    saved = [{"output_type": "display_data", "data": {"application/json": [float("nan")]}}]
    site.write("cells/odd.ipynb", notebook(HEADER, code("print('ran')", saved)))
    site.build()
    assert texts(site, "odd")[-1] == ["ran"]
