import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from site_builder.model.page import Look
from site_builder.pages.notebook import read_notebook
from site_builder.settings import Project, Settings
from site_builder.support.text import decode

HEADER = '# /// script\n# dependencies = ["numpy"]\n# ///\n'


@pytest.fixture
def read(tmp_path):
    (tmp_path / "cells/a").mkdir(parents=True)

    def read(text, slug="a/page", **chosen):
        folders = {name: tmp_path / name for name in ("cells", "results", "output", "cache")}
        project = Project(root=tmp_path, settings=Settings(**chosen), **folders)
        return read_notebook(text, slug, f"cells/{slug}.md", project)

    return read


def fence(attributes="", code="print(1)\n"):
    return f"```python {attributes}\n{code}```\n"


@pytest.mark.parametrize(
    "text",
    [
        "```python id=a\nif 1:\n    pass\n```",
        "~~~python id='a'\nif 1:\n    pass\n~~~",
        '```` py id="a"\nif 1:\n    pass\n````\n',
        "1. Step\n\n   ```py id=a\n   if 1:\n       pass\n   ```",
        "Text\n\n    ```python id=a\n    if 1:\n        pass\n    ```\nMore",
        "> ```Python id=a\n> if 1:\n>     pass\n> ```",
    ],
)
def test_every_form_of_marked_fence_is_a_cell(read, text):
    page = read(text)
    assert [(cell.id, cell.code) for cell in page.cells] == [("a", "if 1:\n    pass\n")]
    assert page.problems == ()


@pytest.mark.parametrize(
    "text",
    [
        fence(),
        fence("{1,3}"),
        fence("id=a run=false"),
        fence("run=false", HEADER),
        fence("id=a", ""),
        "```bash id=a\nls\n```\n",
        f"````markdown\n{fence('id=a')}````\n",
        f"<!--\n{fence('id=a')}-->\n",
        "<!-- ```python id=a -->\nprint(1)\n<!-- ``` -->\n",
        "# ```python id=a\n# print(1)\n# ```\n",
        "## ```python id=a\n",
        "Text\n# ```python id=a\nprint(1)\n```\n",
    ],
)
def test_other_fences_do_not_run_nor_hide_the_next_cell(read, text):
    page = read(text + fence("id=next"))
    assert ([cell.id for cell in page.cells], page.problems, page.title) == (["next"], (), "page")


def test_a_header_or_the_setting_makes_a_bare_fence_a_cell(read):
    assert read(fence(code=HEADER)).cells[0].header.dependencies == ("numpy",)
    assert len(read(fence() + fence("run=false"), run_bare_fences=True).cells) == 1


def test_attributes_and_front_matter_merge_into_the_header(read):
    front = "---\nauthor: [Ann, Bo]\nplatform: Linux\ncollapse_code: true\n---\n"
    attributes = (
        'id=a deps="ray[data,train]>=2,<3, rich" outputs="a b.svg,c.csv" timeout=90 '
        "needs=x,../p.md:y depends=z collapse-output=true"
    )
    (cell,) = read(front + fence(attributes, HEADER)).cells
    assert cell.header.dependencies == ("numpy", "ray[data,train]>=2,<3", "rich")
    chosen = cell.header.settings
    assert (chosen.outputs, chosen.needs) == (("a b.svg", "c.csv"), ("x", "../p.md:y", "z"))
    assert (chosen.timeout, chosen.platforms, chosen.authors) == (90, ("linux",), ("Ann", "Bo"))
    assert (cell.collapse_code, cell.collapse_output) == (True, True)
    assert (cell.fence_line, cell.first_line, cell.base) == (6, 7, "cells/a/.uvnote/cells")


def test_a_fence_overrules_the_page_on_collapsing(read):
    fences = fence("collapse-code=false") + fence("collapsed") + fence("collapsed=false")
    cells = read("---\ncollapse_code: yes\n---\n" + fences).cells
    assert [(c.collapse_code, c.collapse_output) for c in cells] == [(0, 0), (1, 1), (0, 0)]


def test_uvnotes_keys_for_its_own_widgets_only_warn(read):
    page = read("---\nui_theme: none\nwidgets: false\nshow_widgets: no\ncode_font_size: 12\n---\n")
    assert [problem.error for problem in page.problems] == [False] * 4


def test_front_matter_sets_the_look_and_keeps_text_as_text(read):
    page = read(
        "---\ntitle: 1.10\nauthor: No\non_github: o/r\non_huggingface: o/k\ntheme: dark\n"
        "syntax_theme: monokai\nshow_line_numbers: true\ncustom_css: |\n  p {}\nplatforms: []\n"
        "---\n"
    )
    assert (page.title, page.problems) == ("1.10", ())
    assert page.look == Look("No", "o/r", "o/k", True, "dark", "monokai", "p {}")


@pytest.mark.parametrize(
    ("text", "slug", "title", "kept"),
    [
        ("<br>\n\n# The `x` *op*\nText", "a/page", "The x op", False),
        ("The op\n===\nText", "a/page", "The op", False),
        ("---\ntitle: The op\n---\n# The op\nText", "a/page", "The op", False),
        ("---\ntitle: Stated\n---\n# The op\nText", "a/page", "Stated", True),
        ("## The op\nText", "a/index", "a", True),
        ("---\nThe op is prose\n\n---\nText", "index", "Kernel benchmarks", True),
    ],
)
def test_the_title_leaves_the_prose_and_lines_keep_their_numbers(read, text, slug, title, kept):
    page = read(text, slug)
    assert (page.title, "The" in page.prose) == (title, kept)
    assert page.prose_line + page.prose.split("\n").index("Text") == text.count("\n") + 1


def test_a_block_of_front_matter_may_start_with_a_line_of_spaces(read):
    page = read("---\ncustom_css: |\n \n  p {}\n---\n")
    assert (page.look.custom_css, page.problems) == ("p {}", ())


def test_default_ids_are_uvnote_s_and_survive_edits_to_prose(read):
    digest = hashlib.sha256(b"print(1)").hexdigest()[:8]
    for prose in ("", "# Title\n\nMore words.\n\n"):
        cells = read(prose + fence("run=true") * 2).cells
        assert [cell.id for cell in cells] == [digest, f"{digest}-2"]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("\n" + fence("id=a") * 2, 5, "`a` is also that of the cell on line 2"),
        (fence("id=../x"), 1, "cannot name a folder"),
        (fence("id=a id=b"), 1, "twice"),
        (fence("output=a.svg"), 1, "Did you mean `outputs`?"),
        (fence("collapse_code=true"), 1, "Did you mean `collapse-code`?"),
        (fence("deps=a, b"), 1, "quote a value"),
        (fence('deps="a'), 1, "never closed"),
        (fence("deps=a=1"), 1, "no requirement"),
        (fence("timeout=soon"), 1, "positive number"),
        (fence("timeout=nan"), 1, "positive number"),
        (fence("run=flase"), 1, "`true` or `false`"),
        (fence("script=gone.py", ""), 1, "cells/a/gone.py does not exist"),
        (fence("script=../../../out.py", ""), 1, "outside the project"),
        (fence("script=.env", ""), 1, "hidden"),
        ("\n```python id=a\nprint(1)\n\nProse\n", 2, "never closed"),
        ("<details>\n" + fence("id=a"), 2, "empty line"),
        ("\n" + fence(code="# /// script\n# dependencies = numpy\n# ///\n"), 4, "Bad TOML"),
        ("---\nplatforms: [linx]\n---\n", 2, "linux"),
        ("---\ntitle: T\ntheme: drak\n---\n", 3, "Did you mean `dark`?"),
        ("---\nauthor: A\ntitle: a: b\n---\n", 3, "Bad YAML"),
        ("---\ntitle: [a]\n---\n", 2, "Bad value"),
        ("---\ntitle: a\ntitle: b\n---\n", 3, "twice"),
        ("---\nplatforms:linux\n---\n", 2, "key: value"),
        ("---\ntitle: T\n\n# Heading\n", 1, "never closed"),
    ],
)
def test_a_fault_is_an_error_with_its_file_line_and_remedy(read, text, line, words):
    (problem,) = read(text).problems
    assert (problem.path, problem.line, problem.error) == ("cells/a/page.md", line, True)
    assert words in str(problem)


def test_keys_for_other_tools_are_only_warnings(read):
    page = read("---\ndate: 2026-01-01\n---\n" + fence("id=a linenums=1"))
    assert ([p.line for p in page.problems], page.broken) == ([2, 4], False)


def test_a_key_near_a_known_one_is_a_warning_that_suggests_it(read):
    page = read("---\nsubtitle: T\nplatfroms: linux\n---\n")
    assert ([p.line for p in page.problems], page.broken) == ([2, 3], False)
    assert "Did you mean `platforms`?" in str(page.problems[1])


def test_a_script_cell_runs_its_file(read, tmp_path):
    (tmp_path / "cells/run.py").write_bytes(b"\xef\xbb\xbf" + HEADER.replace("\n", "\r\n").encode())
    (cell,) = read(fence("script=../run.py", "")).cells
    assert (cell.id, cell.code, cell.script, cell.base) == ("run", HEADER, "cells/run.py", "cells")
    assert (cell.first_line, cell.fence_line, cell.header.dependencies) == (1, 1, ("numpy",))


def test_a_script_written_for_uvnote_keeps_uvnote_s_base(read, tmp_path):
    (tmp_path / "cells/a/lib").mkdir()
    source = '# [tool.uv.sources]\n# numpy = { path = "../../lib" }\n# ///\n'
    (tmp_path / "cells/a/run.py").write_text(HEADER.removesuffix("# ///\n") + source)
    assert read(fence("script=run.py", "")).cells[0].base == "cells/a/.uvnote/cells"


def test_a_missing_script_is_still_named_so_that_its_arrival_is_noticed(read):
    assert read(fence("script=gone.py", "")).cells[0].script == "cells/a/gone.py"


def test_a_page_saved_on_windows_reads_the_same(read):
    text = "---\ntitle: Café\n---\n" + fence("id=a", HEADER)
    saved = text.replace("\n", "\r\n").encode("utf-8-sig")
    assert read(decode(saved, "page.md")) == read(text)


def test_no_text_makes_the_reader_raise_or_lose_a_fence_s_line(read):
    pieces = ["---\n", "```", "python ", "id=", "a", "\n", "    ", "# ", "> ", "- ", "title: "]
    pieces += ["[", "'", "<!--", "-->", "script=", "&", "*", "!!map ", "\t", "\x1b", "```py id=b\n"]

    @settings(derandomize=True, deadline=None, max_examples=400, database=None)
    @given(st.lists(st.sampled_from(pieces), max_size=25).map("".join))
    def check(text):
        for cell in read(text).cells:
            assert "```" in text.split("\n")[cell.fence_line - 1]

    check()
