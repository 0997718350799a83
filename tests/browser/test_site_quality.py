"""What must hold for any built site. SITE_UNDER_TEST names one; else a made-up one is used."""

import gzip
import json
import os
import statistics
from pathlib import Path
from urllib.parse import quote, urljoin

import pytest

from tests.browser.checks import (
    AXE,
    BROKEN_WORDS,
    CUT_OFF,
    SERIOUS,
    SIDEWAYS,
    UNDRAWN,
    UNFOLD,
    samples,
    watched,
)
from tests.browser.hosting import hosted
from tests.h200 import import_store
from tests.render.markup import html_pages, link_faults

pytestmark = pytest.mark.browser

GIVEN = os.environ.get("SITE_UNDER_TEST")


@pytest.fixture(scope="module")
def folder(request):
    found = Path(GIVEN).resolve() if GIVEN else request.getfixturevalue("gallery_folder")
    assert "index.html" in html_pages(found), f"{found} holds no built site."
    return found


@pytest.fixture(scope="module")
def tops(folder):
    with hosted(folder) as address:
        yield {"host": address, "file": folder.as_uri() + "/"}


def test_no_link_is_broken(folder):
    assert link_faults(folder) == []


def test_shared_styles_and_scripts_are_small(folder):
    shared = [*folder.glob("_assets/*.css"), folder / "_assets/site.js"]
    assert sum(len(gzip.compress(path.read_bytes())) for path in shared) <= 50_000


def test_a_typical_page_is_at_most_50_kb_gzipped(folder):
    kinds = {
        n: json.loads((folder / n).with_suffix(".json").read_text()) for n in html_pages(folder)
    }
    pages = [(folder / name).read_bytes() for name in kinds if kinds[name]["kind"] == "page"]
    sizes = [len(gzip.compress(page)) for page in pages if b'id="results-1-1"' in page]
    assert statistics.median(sizes or [0]) <= 50_000
    assert sizes or GIVEN


@pytest.mark.parametrize(
    ("place", "scheme", "scripts"),
    [("host", "light", True), ("file", "dark", True), ("file", "light", False)],
)
def test_pages_load_cleanly_and_never_scroll_sideways(
    open_tab, folder, tops, place, scheme, scripts
):
    tab = open_tab(color_scheme=scheme, java_script_enabled=scripts)
    faults = watched(tab, tops[place])
    for name in html_pages(folder) if GIVEN else samples(folder):
        tab.goto(tops[place] + quote(name))
        assert tab.locator("h1").is_visible(), name
        assert tab.locator(".open-search").count() == scripts, name
        tab.evaluate(UNFOLD)
        faults += [f"{name}: {address} was not drawn" for address in tab.evaluate(UNDRAWN)]
        # The width that it has comes first, which spares a layout.
        for width in (1280, 375) if tab.viewport_size["width"] == 1280 else (375, 1280):
            tab.set_viewport_size({"width": width, "height": 800})
            if extra := tab.evaluate(SIDEWAYS):
                faults.append(f"{name} is {extra} px too wide at {width} px")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
def test_axe_finds_nothing_serious(open_tab, folder, tops, width, scheme):
    if not AXE.is_file():
        (pytest.fail if GIVEN else pytest.skip)("axe-core is not installed; set AXE_CORE.")
    tab = open_tab(width=width, color_scheme=scheme)
    tab.add_init_script(path=AXE)
    faults = []
    for name in samples(folder, each=3 if GIVEN else 1):
        tab.goto(tops["host"] + quote(name))
        tab.evaluate(UNFOLD)
        faults += [f"{name}: {fault}" for fault in tab.evaluate(SERIOUS)]
    tab.keyboard.press("/")
    tab.locator(".search li").first.wait_for()
    faults += [f"search: {fault}" for fault in tab.evaluate(SERIOUS)]
    assert not faults, "\n".join(faults)


def test_axe_notices_one_faint_word_among_many_of_its_kind(tab):
    if not AXE.is_file():
        pytest.skip("axe-core is not installed; set AXE_CORE.")
    line, faint = "<span><b>a longer line</b></span>\n", '<span><b class="faint">word</b></span>'
    tab.set_content(
        '<html lang="en"><title>Lines</title><style>.faint { color: #ccc }</style>'
        f'<pre class="numbered">{line * 200}{faint}</pre>'
    )
    tab.add_script_tag(path=AXE)
    (fault,) = tab.evaluate(SERIOUS)
    assert fault.startswith('color-contrast: <b class="faint"')


def test_tables_can_be_read_on_a_phone_at_a_desk_and_on_paper(open_tab, folder, tops):
    tab, faults = open_tab(width=375), []
    for name in samples(folder):
        tab.emulate_media(media="screen")
        tab.set_viewport_size({"width": 375, "height": 800})
        tab.goto(tops["host"] + quote(name))
        found = [f"{word} is broken" for word in tab.evaluate(BROKEN_WORDS)]
        tab.set_viewport_size({"width": 1280, "height": 800})
        found += tab.evaluate(CUT_OFF, ".placing > .table-scroll, :has(> .ranks)")
        tab.evaluate(UNFOLD)
        tab.emulate_media(media="print")
        tab.set_viewport_size({"width": 718, "height": 800})
        found += [f"on paper, {each}" for each in tab.evaluate(CUT_OFF, ":has(> .figures)")]
        faults += [f"{name}: {fault}" for fault in found]
    assert not faults, "\n".join(faults)


def test_the_results_table_is_on_the_first_screen(tab, folder, tops):
    names = [n for n in html_pages(folder) if 'id="results-1-1"' in (folder / n).read_text()]
    for name in names:
        tab.goto(tops["file"] + quote(name))
        row = tab.locator("#results-1-1 table tbody tr").first.bounding_box()
        assert row["y"] + row["height"] <= 720, name
    assert names or GIVEN


def test_tab_reaches_every_control_and_shows_where_it_is(tab, folder, tops):
    controls = ":is(a[href], button, input, select, summary, [tabindex]):not([tabindex='-1'])"
    watch = """controls => {
        window.missed = new Set([...document.querySelectorAll(controls)]
            .filter(control => control.checkVisibility()));
        addEventListener('focusin', ({target}) => {
            const style = getComputedStyle(target);
            if (style.outlineStyle !== 'none' && style.opacity !== '0') missed.delete(target);
        });
        return missed.size;
    }"""
    compared = [name for name in samples(folder) if name.startswith("_compare/")]
    for name in samples(folder)[:2] + compared:
        tab.goto(tops["file"] + quote(name))
        for _ in range(tab.evaluate(watch, controls)):
            tab.keyboard.press("Tab")
        assert tab.evaluate("[...missed].map(control => control.outerHTML)") == [], name


@pytest.mark.skipif(bool(GIVEN), reason="another site is under test")
def test_the_site_of_a_store_from_an_h200(open_tab, site):
    import_store(site)
    test_no_link_is_broken(site.output)
    with hosted(site.output) as address:
        tops = {"host": address}
        test_pages_load_cleanly_and_never_scroll_sideways(
            open_tab, site.output, tops, "host", "light", scripts=True
        )
        test_axe_finds_nothing_serious(open_tab, site.output, tops, 1280, "light")
        test_tables_can_be_read_on_a_phone_at_a_desk_and_on_paper(open_tab, site.output, tops)


def test_a_request_that_leaves_the_site_is_noticed(tab, tops):
    faults, outside = watched(tab, tops["host"]), urljoin(tops["host"], "/elsewhere.css")
    tab.goto(tops["host"] + "index.html")
    tab.evaluate("address => fetch(address).catch(() => {})", outside)
    assert any(fault.endswith(f"a request for {outside}") for fault in faults)
