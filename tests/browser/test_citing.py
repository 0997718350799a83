"""Links to lines, long logs, two sides at once, and snippets to embed."""

import re
from urllib.request import urlopen

import pytest

from tests.browser.checks import address, copied, reload
from tests.render.gallery import CPP, Studio, rows

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)


@pytest.fixture
def copying(open_tab):
    return open_tab(permissions=["clipboard-read", "clipboard-write"])


def test_a_range_opens_its_section_and_is_marked(tab, top):
    tab.goto(top + "activation/fused.html#uv-logs-fused-L1-L2")
    expect(tab.locator(".cited")).to_have_text(["Installed 11 packages in 80ms", "+ torch==2.13.0"])
    expect(tab.locator(".cited").last).to_be_in_viewport()
    tab.evaluate("location.hash = 'uv-logs-fused-L9'")
    expect(tab.locator(".citation")).to_contain_text("not on this page")
    assert tab.locator(".cited").count() == 0


def test_clicked_lines_give_their_text_and_a_link_to_the_runs_page(copying, host):
    tab, lines = copying, CPP.decode().splitlines()[3:5]
    tab.goto(host + "activation/fused.html#source-1")
    tab.locator("#source-1 a[data-n='4']").click()
    tab.locator("#source-1 a[data-n='5']").click(modifiers=["Shift"])
    assert address(tab).endswith("-L4-L5")
    assert copied(tab, tab.get_by_role("button", name="Copy text").click).splitlines() == lines
    link = copied(tab, tab.get_by_role("button", name="Copy permanent link").click)
    assert link.startswith(host + "_runs/")
    tab.goto(link)
    expect(tab.locator(".cited")).to_have_text(lines)


def test_a_link_to_code_lasts_when_its_run_is_no_longer_published(tab, tmp_path):
    studio = Studio(tmp_path, published_runs=2)
    codes = ["old = 1\n", "x = 1\n", "y = 1\n", "y = 1\n", "y = 1\n", "z = 1\n"]
    runs = [studio.add("a", code=code, rerun=True) for code in codes]
    studio.write()
    tab.goto((studio.output / f"_runs/{runs[3].id}.html").as_uri() + "#code-a-L1")
    expect(tab.locator(".cited")).to_have_text(["y = 1"])
    tab.goto((studio.output / f"_runs/{runs[0].id}.html").as_uri() + "#code-a-L1")
    expect(tab.locator(".notice")).to_contain_text("no longer published")
    assert tab.locator(".cited").count() == 0


def test_lines_are_chosen_by_keyboard_and_selected_without_their_numbers(tab, host):
    tab.goto(host + "activation/fused.html#source-1")
    listing = tab.locator("#source-1 pre")
    for key in ("j", "j", "j", "Shift+J"):
        listing.press(key)
    assert address(tab).endswith("-L3-L4")
    listing.select_text()
    assert tab.evaluate("getSelection().toString()").strip() == CPP.decode().strip()


def test_a_failures_banner_leads_to_its_lines(tab, top):
    tab.goto(top + "relu/uncompiled.html")
    for label, text in (("Standard error, line 2,601", "'expo'"), ("relu.cpp, line 5", "std::exp")):
        tab.locator(".notice").get_by_role("link", name=label).click()
        expect(tab.locator(".cited")).to_contain_text(text)
        expect(tab.locator(".cited")).to_be_in_viewport()


def test_any_of_100_000_lines_has_a_link_and_no_page_holds_them_all(tab, tmp_path):
    studio = Studio(tmp_path)
    log = "".join(f"step {number}\n" for number in range(1, 100_001))
    studio.add("long", files={"stdout.txt": log.encode()})
    studio.write()
    page = (studio.output / "long.html").as_uri()
    tab.goto(page)
    assert tab.locator("#output-long a[data-n]").count() == 600
    tab.goto(page + "#output-long-L77777")
    expect(tab.locator(".cited")).to_have_text("step 77777")
    expect(tab.locator(".cited")).to_be_in_viewport()
    assert tab.locator("a[data-n]").count() == 5000
    tab.goto(page + "#output-long-L290-L310")
    expect(tab.locator(".cited")).to_have_count(21)
    tab.goto(page + "#output-long-L4999-L5003")
    expect(tab.locator(".citation")).to_contain_text("this page has only 2 of them")


def test_a_cell_may_be_named_like_a_line(tab, tmp_path):
    studio = Studio(tmp_path)
    code = "".join(f"line_{number} = 0\n" for number in range(1, 7))
    studio.add("x-L3", code=code)
    studio.write()
    tab.goto((studio.output / "x-L3.html").as_uri() + "#code-x-L3")
    assert tab.locator(".citation").count() == 0
    for lines, texts in (("L5", ["line_5 = 0"]), ("L1-L2", ["line_1 = 0", "line_2 = 0"])):
        tab.evaluate(f"location.hash = 'code-x-L3-{lines}'")
        expect(tab.locator(".cited")).to_have_text(texts)


def test_two_sides_show_their_ratio_and_what_differs(tab, tmp_path):
    studio = Studio(tmp_path)
    studio.add("op/a", rows("a", 0.5), code="x = 1\ntile = 8\n", packages={"torch": "2.12.0"})
    studio.add("op/b", rows("b", 0.25), code="x = 1\ntile = 16\n", packages={"torch": "2.13.0"})
    studio.play()
    studio.write()
    tab.goto((studio.output / "op/a.html").as_uri())
    tab.get_by_role("link", name="Side by side").first.click()
    expect(tab.locator(".answer")).to_contain_text("a is 0.500× as fast as b")
    expect(tab.locator("#speed-body td:last-child")).to_have_text(["b is faster"] * 3)
    expect(tab.locator(".diff .removed, .diff .added")).to_have_text(["tile = 8", "tile = 16"])
    expect(tab.locator("#packages-body td")).to_have_text(["torch", "2.12.0", "2.13.0"])
    tab.select_option("select[name=b]", label="baseline")
    reload(tab)
    expect(tab.locator(".answer")).to_contain_text("a is 2.00× as fast as baseline")
    tab.go_back()
    expect(tab.locator(".answer")).to_contain_text("as fast as b ")


def test_the_pickers_follow_each_other_and_show_memory_and_the_baselines_code(tab, tmp_path):
    studio = Studio(tmp_path)
    for impl, size in (("a", 1000), ("b", 2000)):
        passes = [*rows(impl, peak_bytes=size), *rows(impl, **{"pass": "backward"})]
        studio.add(f"op/{impl}", passes, code=f"{impl} = Operation(plain_torch)\n")
    studio.play()
    studio.write()
    tab.goto((studio.output / "_compare/activation.html").as_uri())
    row = tab.locator("#speed-body tbody tr").first
    expect(row).to_contain_text("1.00 kB2.00 kB")
    backward = tab.locator(
        "select[name=a] optgroup[label*=ackward] option", has_text=re.compile("^a$")
    )
    tab.select_option("select[name=a]", backward.get_attribute("value"))
    expect(tab.locator(".answer")).to_contain_text("as fast as b ")
    expect(tab.locator("#speed-body")).to_contain_text(re.compile("[Bb]ackward"))
    tab.select_option("select[name=b]", label="baseline")
    expect(tab.locator(".answer")).to_contain_text("as fast as baseline")
    expect(tab.locator("#code-body section").last).to_contain_text("Operation(plain_torch)")


def test_a_link_to_one_size_names_its_figures_and_leads_to_that_size(tab, host):
    tab.goto(host + "_ops/activation.html")
    tab.locator(".matrix").first.get_by_role("link", name="T128_D2048").click()
    name = "cell => getComputedStyle(cell, '::before').content"
    assert tab.locator("tr:target .best").evaluate(name) == '"fused"'
    tab.locator("tr:target .fastest a").click()
    expect(tab.locator("tr.chosen td").first).to_have_text("T128_D2048")
    expect(tab.locator("#speed-body")).to_contain_text("Example CPU")


def test_two_versions_of_a_page_are_two_sides(tab, top):
    tab.goto(top + "activation/fused.html")
    tab.locator("a[href*='_compare/'][href*='b=']").last.click()
    expect(tab.locator(".answer")).to_contain_text(re.compile(r"1\.60×|0\.625×"))
    changed = tab.locator(".diff").first.locator(".removed, .added")
    expect(changed).to_have_count(2)
    assert sorted(changed.all_inner_texts()) == ["tile = 16", "tile = 8"]


def test_two_sides_can_be_read_without_scripts(open_tab, host):
    tab = open_tab(java_script_enabled=False)
    tab.goto(host + "_compare/activation.html")
    assert tab.get_by_role("heading", name="fused against eager").is_visible()
    assert tab.get_by_role("cell", name="2.00×", exact=True).count() >= 3


def test_a_snippet_to_embed_names_a_picture_that_is_there(copying, host):
    copying.goto(host + "activation/fused.html")
    chart = copied(copying, copying.get_by_role("button", name="Copy Markdown").first.click)
    badge = copying.locator("pre:has([data-in-site])").first.text_content()
    for snippet, folder in ((chart, "_charts"), (badge, "_badges")):
        picture, page = re.fullmatch(r"\[!\[.+]\((\S+)\)]\((\S+)\)", snippet).groups()
        assert picture.startswith(f"{host}{folder}/activation/fused")
        assert page == host + "activation/fused.html"
        with urlopen(picture) as response:
            assert response.read().startswith(b"<svg")
