import re
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from site_builder.model.machine import Machine
from site_builder.model.page import Cell, CellKey, CellSettings, Header, Page
from site_builder.model.run import Run
from site_builder.model.site import CellState, LatestRuns, Site
from site_builder.pages.notebook import read_notebook
from site_builder.render.markdown import render_prose
from site_builder.render.markdown.css import local_css
from site_builder.render.markdown.links import LinkResolver
from site_builder.render.markdown.prose import split_lead
from site_builder.settings import Project
from site_builder.store import Store, describe_file, new_run_id, timestamp

PLOT = "```python id=plot\nprint()\n```\n"


class Folder:
    """A project whose pages and runs are put in place by hand."""

    def __init__(self, root):
        folders = {name: root / name for name in ("cells", "results", "output", "cache")}
        self.project = Project(root=root, **folders)
        self.store = Store(self.project.results)
        self.pages, self.states = {}, {}

    def file(self, name, text="x"):
        path = self.project.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def add(self, page):
        self.file(page.path)
        self.pages[page.slug] = page
        self.states |= {CellKey(page.slug, cell.id): CellState() for cell in page.cells}
        return page

    def notebook(self, slug, text=""):
        return self.add(read_notebook(text, slug, f"cells/{slug}.md", self.project))

    def script(self, slug, prose="", **more):
        path = f"cells/{slug}.py"
        return self.add(Page(slug=slug, path=path, kind="script", title="T", prose=prose, **more))

    def ran(self, slug, cell, artifacts, outdated=""):
        now = datetime.now(UTC)
        run_id, files = new_run_id(now), {}
        for name, text in artifacts.items():
            path = self.store.folder(run_id) / "artifacts" / name
            self.file(path, text)
            files[f"artifacts/{name}"] = describe_file(path)
        fixed = {"format": 1, "outcome": "passed", "machine": Machine(), "started": timestamp(now)}
        run = Run(id=run_id, page=slug, cell=cell, files=files, **fixed)
        self.states[run.key] = CellState((LatestRuns((run,), outdated),))
        return run_id

    def resolver(self):
        site = Site(pages=tuple(self.pages.values()), states=self.states)
        return LinkResolver(
            self.project, site, self.store, {"index.html", "b/index.html", "_ops/o.html"}
        )

    def still_resolves(self, prose):
        return {query: self.resolver().resolve(query) for query in prose.links} == prose.links

    def render(self, page, reserved=()):
        return render_prose(page, self.resolver(), reserved)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "project")


def whole(prose):
    return prose.intro + prose.body({cell: f"[[{cell}]]" for cell in prose.placed})


def published(prose):
    return {each.name: each.source for each in prose.links.values() if each.name and each.source}


def addresses(prose):
    return re.findall(r'(?:href|src)="([^"]*)"', whole(prose))


def test_cells_take_the_place_of_their_fences_even_in_lists(folder):
    text = "---\ntitle: T\n---\nLead.\n\n1. Go\n\n   ```py id=a\n   1\n   ```\n\n```py\nshown\n```"
    prose = folder.render(folder.notebook("p", text))
    assert prose.intro.endswith("<p>Lead.</p>\n")
    assert re.search(r"^<ol>.*\[\[a\]\]\s*</li>.*<pre .*shown", prose.body({"a": "[[a]]"}), re.S)


def test_the_intro_does_not_end_inside_raw_html(folder):
    prose = folder.render(folder.notebook("p", f"Lead\n\n<details>\n\n{PLOT}\n</details>\n"))
    assert prose.rest.startswith("<details>")


def test_tables_footnotes_and_alerts(folder):
    text = "| a |\n|--:|\n| 1[^n] |\n\n> [!WARNING]\n> Hot.\n\n[^n]: Why.\n"
    html = whole(folder.render(folder.notebook("p", text)))
    assert '<div class="table-scroll" tabindex="0"><table>' in html
    assert re.search(r'markdown-alert-warning">\s*<p class="markdown-alert-title">Warning', html)
    assert re.search(r'href="#fn1".*id="fn1".*Why', html, re.S)


def test_headings_get_unique_anchors_and_fill_the_contents(folder):
    text = "# Title\n## Über `x`!\n### Über x\n#### Deep\n## Results\n[a](#über-x-1) [b](#title)"
    prose = folder.render(folder.notebook("p", text), reserved={"results"})
    assert [(h.level, h.id, h.html) for h in prose.toc] == [
        (2, "über-x", "Über x!"),
        (3, "über-x-1", "Über x"),
        (2, "results-1", "Results"),
    ]
    assert prose.problems == ()
    assert 'id="title"' in prose.intro


def test_a_page_with_its_own_contents_gets_no_second_table(folder):
    assert folder.render(folder.notebook("p", "## Table of contents\n## One")).toc == ()


def test_prose_holds_no_first_level_heading(folder):
    prose = folder.render(folder.notebook("p", "---\ntitle: T\n---\n# One\n## Two"))
    assert re.findall(r"<h(\d)", whole(prose)) == ["2", "3"]


@pytest.mark.parametrize(
    ("written", "built"),
    [
        ("../b/n%C3%B6te%20s.md#part", "../b/n%C3%B6te%20s.html#part"),
        ("s.py", "s.html"),
        ("s.html?x=1", "s.html?x=1"),
        ("s.json", "s.json"),
        ("/a/s.py", "s.html"),
        ("../b/", "../b/index.html"),
        ("..", "../index.html"),
        ("../_ops/o.html", "../_ops/o.html"),
        ("https://example.org/a.md", "https://example.org/a.md"),
        ("mailto:a@example.org", "mailto:a@example.org"),
    ],
)
@pytest.mark.parametrize("form", ["[x]({})", '<a href="{}">x</a>', "<p>\n<A HREF='{}'>x</A></p>"])
def test_links_lead_to_built_pages(folder, form, written, built):
    folder.notebook("b/nöte s", "## Part")
    folder.script("a/s")
    prose = folder.render(folder.notebook("a/p", form.format(written)))
    assert re.findall(r"""(?i)href=["'](.*?)["']""", whole(prose)) == [built]
    assert prose.problems == ()


def test_a_broken_link_is_a_warning_with_file_and_line(folder):
    folder.notebook("other", "## Part")
    text = (
        "---\ntitle: T\n---\nOne\n[a](othr.md)\n\n| h |\n|---|\n| [b](other.md#prat) |\n\n"
        '<div>\n<img src="gone.png">\n</div>\n\n[c](#nowhere)\n'
    )
    prose = folder.render(folder.notebook("p", text))
    assert [(p.path, p.line, p.error) for p in prose.problems] == [
        ("cells/p.md", line, False) for line in (5, 9, 12, 15)
    ]
    assert "`other.md`" in prose.problems[0].remedy
    assert "`part`" in prose.problems[1].remedy
    assert "cells/gone.png" in [target.source for target in prose.links.values()]
    assert "<img" not in whole(prose)


def test_files_in_the_project_are_published_without_taking_a_page_s_name(folder):
    for name in ("cells/a/pic #1.png", "docs/d.svg", "cells/a/p.json"):
        folder.file(name)
    text = "![x](pic%20%231.png) ![y](../../docs/d.svg) [z](p.json)"
    prose = folder.render(folder.notebook("a/p", text))
    assert published(prose) == {
        "a/pic #1.png": "cells/a/pic #1.png",
        "_assets/files/docs/d.svg": "docs/d.svg",
        "_assets/files/cells/a/p.json": "cells/a/p.json",
    }
    assert addresses(prose)[:2] == ["pic%20%231.png", "../_assets/files/docs/d.svg"]


@pytest.mark.parametrize(
    "name", [".env", "../.git/config", "../../outside", "out", "env", "../results/x", "w/1.pt"]
)
def test_what_is_hidden_outside_or_private_is_never_published(folder, name):
    for file in ("cells/.env", ".git/config", "../outside", "results/x", "cells/w/1.pt"):
        folder.file(file)
    (folder.project.cells / "out").symlink_to("../../outside")
    (folder.project.cells / "env").symlink_to(".env")
    header = Header(settings=CellSettings(private=("w/**",)))
    folder.script("s", cells=(Cell(id="s", code="", script="cells/s.py", base="", header=header),))
    prose = folder.render(folder.notebook("p", f"[a]({name})\n![b]({name})"))
    assert (published(prose), addresses(prose)) == ({}, [])
    assert ["not published" in problem.remedy for problem in prose.problems] == [True, True]


@pytest.mark.parametrize(
    "text",
    [
        "![pic](https://example.org/a.png)",
        '<img alt="pic" src=//example.org/a.png>',
        '<iframe title="pic" src="https://example.org/a"></iframe>',
        '<video title="pic" src="https://example.org/a">text</video>',
    ],
)
def test_something_remote_becomes_a_link(folder, text):
    prose = folder.render(folder.notebook("p", text))
    assert re.search(r'<a href="(https:)?//example.org/a(.png)?">pic</a>', whole(prose))
    assert "src=" not in whole(prose)
    assert "other hosts" in prose.problems[0].message


@pytest.mark.parametrize(
    "text",
    [
        '<script src="https://example.org/a.js"></script>',
        '<link rel="stylesheet" href="https://example.org/a.css">',
        '<img srcset="https://example.org/a.png 2x">',
        "<style>\n@import 'https://example.org/a.css';\np{background:url(//example.org/a)}</style>",
        '<p style="background:url(https://example.org/a)">x</p>',
        "<style>p{background:image-set('https://example.org/a' 2x)}</style>",
    ],
)
def test_scripts_and_styles_are_not_loaded_from_other_hosts(folder, text):
    prose = folder.render(folder.notebook("p", text))
    assert "example.org" not in whole(prose)
    assert prose.problems


def test_a_remote_badge_keeps_only_its_outer_link(folder):
    text = "[![build](https://example.org/b.svg)](https://example.org/ci)"
    prose = folder.render(folder.notebook("p", text))
    assert '<a href="https://example.org/ci">build</a>' in whole(prose)


def test_custom_css_stays_local_and_inside_its_element():
    css = "a{background:url('https://example.org/a')}b{background:url(data:,x)}</style>"
    assert local_css(css) == "a{background:none}b{background:url(data:,x)}<\\/style>"


def test_other_raw_html_is_kept_as_written(folder):
    text = "<div CLASS='a'>\n<!-- <img src=x> -->\n<script>'<img src=y>'</script>\n</div>"
    prose = folder.render(folder.notebook("p", text))
    assert text in whole(prose)
    assert prose.problems == ()


@pytest.mark.parametrize(
    ("written", "built"),
    [
        (
            "<div>\n<a href=s.py>\n\nx\n\n</a>\n</div>",
            '<div>\n<a href="s.html">\n<p>x</p>\n</a>\n</div>',
        ),
        ("<td background=/i.png nowrap>", '<td background="i.png" nowrap>'),
        ("<div><![if x]><![odd><img src=/i.png /></div>", '<![odd><img src="i.png"/></div>'),
        ('<a href="s.py?a=1&copy=2">x</a>', '<a href="s.html?a=1&amp;copy=2">x</a>'),
        ("<textarea><img src=gone></textarea>", "<textarea><img src=gone></textarea>"),
        ("<style>a{b:url( '/i.png' )}", "<style>a{b:url(i.png)}"),
        ("<style>a{content:'url(x)'}/* url(y) */</style>", "a{content:'url(x)'}/* url(y) */<"),
    ],
)
def test_fragments_of_raw_html_change_only_in_their_addresses(folder, written, built):
    folder.script("s")
    folder.file("cells/i.png")
    prose = folder.render(folder.notebook("p", written))
    assert built in whole(prose)
    assert prose.problems == ()


def test_a_warning_about_css_names_the_line_of_the_address(folder):
    text = "<style>\n@import url(gone.css) print;\n\n@media print{a{b:url(gone.png)}}</style>"
    prose = folder.render(folder.notebook("p", text))
    assert [problem.line for problem in prose.problems] == [2, 4]
    assert "<style>\n\n\n@media print{a{b:none}}</style>" in whole(prose)


@pytest.mark.parametrize(
    "more", ["<ul><li><p>x</p></li></ul>", '<p><img src="a"></p>', f"<p>{'x' * 800}</p>"]
)
def test_the_lead_ends_before_what_takes_much_room(more):
    lead = f'<p>A <a href="{"x" * 900}">link</a>.</p>'
    assert split_lead(f"{lead}\n{more}\n") == (lead, more)


def test_angle_brackets_in_a_docstring_stay_text(folder):
    prose = folder.render(folder.script("s", "A *fast* Tensor<float> <script>x</script>"))
    assert "<em>fast</em> Tensor&lt;float&gt; &lt;script&gt;" in prose.intro


def test_an_artifact_is_embedded_by_name(folder):
    page = folder.notebook("a/p", f"![artifact:t_1_.csv]\n\n`![artifact:code]`\n\n{PLOT}")
    run = folder.ran("a/p", "plot", {"t_1_.csv": "n\n42\n"}, outdated="the code changed")
    prose = folder.render(page)
    assert '<td class="number">42</td>' in prose.intro
    assert "outdated: the code changed" in prose.intro
    assert addresses(prose) == [f"../_runs/{run}/artifacts/t_1_.csv"]
    assert (prose.embedded, prose.problems) == (("t_1_.csv",), ())


def test_an_absent_artifact_is_a_fault_only_once_its_cell_has_passed(folder):
    page = folder.notebook("p", f"![artifact:plt.svg]\n![x](artifacts/plot/plt.svg)\n{PLOT}")
    before = folder.render(page)
    assert (before.problems, addresses(before)) == ((), [])
    folder.ran("p", "plot", {"plot.svg": "<svg/>"})
    assert not folder.still_resolves(before)
    after = folder.render(page)
    assert [(p.line, "`plot.svg`" in p.remedy) for p in after.problems] == [(1, True), (2, True)]
    assert folder.still_resolves(after)


def test_uvnote_s_artifact_links_lead_to_the_page_s_own_run_or_else_the_only_one(folder):
    text = f'<img src="artifacts/plot/a.svg">\n\n{PLOT}'
    pages = [folder.notebook(f"d/{name}", text) for name in "pq"]
    index = folder.notebook("index", '<img src="d/artifacts/plot/a.svg">')
    first = folder.ran("d/p", "plot", {"a.svg": "1"})
    assert addresses(folder.render(index)) == [f"_runs/{first}/artifacts/a.svg"]
    second = folder.ran("d/q", "plot", {"a.svg": "2"})
    assert [addresses(folder.render(page)) for page in pages] == [
        [f"../_runs/{run}/artifacts/a.svg"] for run in (first, second)
    ]
    assert "cells/d/p.md and cells/d/q.md" in folder.render(index).problems[0].remedy


def test_plain_sentences_read_the_same_with_or_without_the_parser(folder):
    page, resolver = folder.script("s"), folder.resolver()

    @settings(derandomize=True, deadline=None, max_examples=300, database=None)
    @given(st.text("aaé1 .-=+:)'\n", max_size=12))
    def check(text):
        expected = MarkdownIt().render(text)
        if not re.search("<h|<pre", expected):
            assert render_prose(replace(page, prose=text), resolver).intro == expected

    check()


def test_plain_sentences_import_no_parser():
    code = """
import sys
from site_builder.model.page import Page
from site_builder.render.markdown import render_prose
page = Page(slug="a", path="a.py", kind="script", title="T", prose="One pass (fused), 2 reads.")
print(render_prose(page, None).intro.strip(), "markdown_it" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == "<p>One pass (fused), 2 reads.</p> False\n"


def test_equal_headings_are_numbered_past_anchors_that_are_taken(folder):
    page = folder.notebook("n", "# T\n\n## a-2\n\n" + "## a\n\n" * 8000)
    anchors = [entry.id for entry in folder.render(page, reserved={"a-3"}).toc]
    assert anchors[:4] + anchors[-1:] == ["a-2", "a", "a-1", "a-4", "a-8001"]
