"""What the site's script adds, worked by keyboard where a reader could."""

import re
from functools import partial

import pytest

from site_builder.model.site import CellState
from tests.browser.checks import CUT_OFF, address, copied, reload
from tests.factories import record, swept
from tests.render.gallery import CPP, HOSTILE, Studio

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)


def first_cells(tab, table):
    return tab.locator(f"{table} tbody tr:visible td:first-child").all_inner_texts()


def search(tab, words, key="/"):
    tab.keyboard.press(key)
    tab.locator(".search li").first.wait_for()
    tab.keyboard.type(words)


@pytest.mark.parametrize("key", ["/", "Control+k", "Meta+k"])
def test_search_opens_by_key_and_enter_follows_the_first_result(tab, top, key):
    tab.goto(top + "relu/where.html")
    search(tab, "one pass", key)
    tab.keyboard.press("Enter")
    expect(tab).to_have_url(top + "activation/fused.html")


def test_search_finds_each_kind_of_thing(tab, host):
    tab.goto(host + "index.html")
    search(tab, "")
    wanted = {
        "relu": "_ops/relu.html",
        "T128_D2048 relu": "_ops/relu.html?workload=T128_D2048#workloads",
        "example gpu": "index.html#on-",
        "family=example where": "relu/where.html",
        "onerror page": "odd/a%20b%23%C3%A9%3F.html",
    }
    for words, place in wanted.items():
        tab.fill(".search input", words)
        assert tab.locator(".search a").first.get_attribute("href").startswith(host + place)
    assert tab.locator(".search a span").first.inner_text() == HOSTILE
    tab.fill(".search input", "no such thing")
    expect(tab.locator(".search p")).to_have_text("Nothing matches.")


def test_search_forgives_case_separators_and_a_typo(open_tab, tmp_path):
    studio = Studio(tmp_path)
    installed = {"torch": "2.13.0"}
    others = ("causal_conv1d", "int8_matmul", "log_softmax", "rotary", "softmax")
    titles = {"activation": "SwiGLU", "rms_norm": "Norm", "layer_norm": "Norm"}
    studio.add("softmax/native", [record("native", op="softmax")], title="Softmax in C++")
    for op, title in (titles | dict(zip(others, others, strict=True))).items():
        records = [record("eager", op=op)]
        studio.add(f"{op}/eager", records, title=f"{title} in eager mode", packages=installed)
    code = 'run_benchmark(op, "a", impl_tags={"family": "cutlass"})\n'
    studio.unrun("gemm/card", CellState(absence="skipped", reason="No card."), code=code)
    studio.write()
    tab = open_tab()
    tab.goto((studio.output / "index.html").as_uri())
    search(tab, "")
    wanted = {
        "swiglu": "_ops/activation.html",
        "RMS Norm": "_ops/rms_norm.html",
        "layernrom": "_ops/layer_norm.html",
        "cutlass": "gemm/card.html",
        "C++": "softmax/native.html",
        "casual_conv1d": "_ops/causal_conv1d.html",
        "int8_matmull": "_ops/int8_matmul.html",
        "softmx": "_ops/softmax.html",
        "rope": "_ops/rotary.html",
        "torch==2.13 rms": "rms_norm/eager.html#packages-eager",
    }
    for words, place in wanted.items():
        tab.fill(".search input", words)
        found = tab.locator(".search a").first.get_attribute("href")
        assert found == f"{studio.output.as_uri()}/{place}", words
    for words in ("int4_matmul", "oper4tion"):
        tab.fill(".search input", words)
        expect(tab.locator(".search p")).to_have_text("Nothing matches.")


def test_search_tries_again_after_its_index_failed_to_load(tab, host):
    tab.goto(host + "index.html")
    tab.route("**/search-index.js", lambda route: route.abort(), times=1)
    tab.keyboard.press("/")
    expect(tab.locator(".search p")).to_contain_text("could not be loaded")
    tab.keyboard.type("relu")
    expect(tab.locator(".search a span").first).to_have_text("relu")


@pytest.mark.parametrize("scripts", [True, False])
def test_a_term_is_explained_by_keyboard_and_by_touch(open_tab, host, scripts):
    tab = open_tab(width=375, has_touch=True, java_script_enabled=scripts)
    tab.goto(host + "activation/fused.html")
    term = tab.locator("[data-sort=results-1-1] th", has_text="p50").locator(".term")
    explanation = tab.locator(".explanation", has_text="The median time of one call")
    assert not explanation.is_visible()
    term.press("Enter")
    expect(explanation).to_be_visible()
    tab.keyboard.press("Escape")
    expect(explanation).to_be_hidden()
    term.tap()
    expect(explanation).to_be_visible()
    box = explanation.bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] <= 375
    assert "?" not in address(tab)


def test_a_wide_table_keeps_its_first_column_on_a_phone(open_tab, host):
    tab = open_tab(width=375)
    tab.goto(host + "_ops/activation.html")
    name = tab.locator(".matrix tbody td").first
    before = name.bounding_box()["x"]
    box = tab.locator(".table-scroll:has(.matrix)").first
    assert box.evaluate("box => (box.scrollLeft = 200, box.scrollLeft)") == 200
    assert name.bounding_box()["x"] == before


def test_a_transparent_plot_lies_on_white_in_the_dark_theme(open_tab, host):
    tab = open_tab(color_scheme="dark")
    tab.goto(host + "notes/swiglu.html")
    plot = tab.locator("img[src$='plot.svg']").first
    expect(plot).to_have_css("background-color", "rgb(255, 255, 255)")


def test_arrows_choose_a_result_and_escape_closes(tab, host):
    tab.goto(host + "index.html")
    search(tab, "eager")
    tab.keyboard.press("ArrowDown")
    expect(tab.locator(".search a").nth(1)).to_be_focused()
    tab.keyboard.press("ArrowUp")
    expect(tab.locator(".search a").first).to_be_focused()
    tab.keyboard.press("Escape")
    expect(tab.locator(".search")).to_be_hidden()


def test_sorting_is_by_value_and_survives_a_reload(tab, top):
    table = "[data-sort=results-1-1]"
    tab.goto(top + "activation/hasty.html")
    original = first_cells(tab, table)
    tab.locator(f"{table} th button.sort", has_text="p50").focus()
    tab.keyboard.press("Enter")
    tab.keyboard.press("Space")
    # The wrong row has no time, and stays last.
    descending = ["T128_D2048", "T128_D768", "T1024_D768"]
    assert first_cells(tab, table) == descending != original
    reload(tab)
    assert first_cells(tab, table) == descending
    tab.locator(f"{table} th[aria-sort=descending] button.sort").press("Enter")
    assert first_cells(tab, table) == original
    assert "?" not in address(tab)


def test_a_sort_is_kept_by_name_and_the_back_button_undoes_it(tab, top):
    table = "[data-sort=results-1-1]"
    tab.goto(top + "relu/eager.html")
    original = first_cells(tab, table)
    for _ in range(2):
        tab.locator(f"{table} th button.sort", has_text="p50").click()
    assert address(tab).endswith("?sort-results-1-1=-p50")
    assert first_cells(tab, table) == original[::-1]
    tab.go_back()
    expect(tab.locator(f"{table} th[aria-sort=ascending]")).to_contain_text("p50")
    tab.go_back()
    expect(tab.locator(f"{table} th[aria-sort]")).to_have_count(0)
    assert first_cells(tab, table) == original


def test_times_sort_across_units(tab, host):
    tab.goto(host + "relu/eager.html?sort-results-1-1=-2&sort-results-1-1-cost=nonsense")
    times = tab.locator("[data-sort=results-1-1] td:nth-child(2)").all_inner_texts()
    assert times == ["1.30 ms", "150 µs", "4.10 µs"]


def test_a_filter_is_kept_in_the_address(tab, top):
    tab.goto(top + "_ops/relu.html")
    tab.locator("[data-filter=workload]").press_sequentially("d768/")
    assert tab.locator(".search").count() == 0
    tab.keyboard.press("Backspace")
    reload(tab)
    assert tab.locator(".matrix td:first-child a:visible").all_inner_texts() == [
        "T128_D768",
        "T1024_D768",
    ]
    assert tab.input_value("[data-filter=workload]") == "d768"


def test_a_filter_knows_what_a_row_is_about_and_its_address_opens_there(open_tab, tmp_path):
    studio = Studio(tmp_path)
    for impl, op in (("jax_jit", "relu"), ("eager", "relu"), ("eager", "topk")):
        records = [record(impl, f"T{n}", op=op, wl={"num_tokens": n}) for n in (512, 5120)]
        studio.add(f"{op}/{impl}", records, title=op)
    studio.play()
    studio.write()
    tab, top = open_tab(height=300), studio.output.as_uri()
    for words, found in (("jax-jit", ["relu"]), ("cpu float32", ["relu", "topk"]), ("cuda", [])):
        tab.goto(f"{top}/index.html?operation={words}")
        assert first_cells(tab, ".leaders") == found
    tab.goto(f"{top}/index.html?page=cpu+eager")
    assert tab.locator("[data-item=page]:visible").all_inner_texts() == ["relu", "topk"]
    tab.goto(f"{top}/_ops/relu.html?workload=cpu+jax_jit+num_tokens%3D512")
    assert tab.locator(".matrix td:first-child a:visible").all_inner_texts() == ["T512"]
    expect(tab.locator(".matrix")).to_be_in_viewport()


def test_a_caution_and_a_warning_explain_themselves_by_touch(open_tab, host):
    tab = open_tab(width=375, has_touch=True, java_script_enabled=False)
    for name, words in (("index", "not compiled"), ("_ops/gate", "warning")):
        tab.goto(f"{host}{name}.html")
        tab.get_by_role("button", name=words).first.tap()
        expect(tab.locator(":popover-open")).to_contain_text("It ran as eager code.")


def test_a_wide_equation_scrolls_by_itself(open_tab, tmp_path):
    studio = Studio(tmp_path)
    wide = " + ".join(f"x_{{{n}}}" for n in range(40))
    studio.notebook("n", f"# N\n\nSo ${wide}$.\n\n$${wide}$$\n\n- And $\\frac{{{wide}}}{{2}}$\n")
    studio.write()
    tab = open_tab(width=375)
    tab.goto((studio.output / "n.html").as_uri())
    slides = "[...document.querySelectorAll('.prose')].map(e => e.scrollWidth - e.clientWidth)"
    assert set(tab.evaluate(slides)) == {0}


def test_the_front_page_filters_by_machine(tab, host):
    tab.goto(host + "index.html?operation=gpu+activation")
    assert first_cells(tab, ".leaders") == ["activation"]
    assert tab.locator(".leaders:visible").count() == 1


def test_copy_buttons_copy_code_without_line_numbers_and_the_command(open_tab, host):
    tab = open_tab(permissions=["clipboard-read", "clipboard-write"])
    tab.goto(host + "activation/fused.html?sort-results-1-1=2#history")
    wanted = {
        "#source-1 .copy": CPP.decode().rstrip("\n"),
        "pre:has([data-address]) + .copy": f"site-builder reproduce {host}activation/fused.html",
    }
    for button, text in wanted.items():
        assert copied(tab, partial(tab.locator(button).press, "Enter")) == text


def test_a_link_to_a_folded_section_opens_it(tab, top):
    tab.goto(top + "activation/fused.html#uv-logs-fused")
    expect(tab.get_by_text("Installed 11 packages")).to_be_in_viewport()
    expect(tab.locator("#profile-fused-1-3 table")).to_be_hidden()
    tab.evaluate("location.hash = 'profile-fused-1-3'")
    expect(tab.locator("#profile-fused-1-3 table")).to_be_in_viewport()


def test_sections_fold_and_no_dead_control_shows_without_scripts(open_tab, top):
    tab = open_tab(java_script_enabled=False)
    tab.goto(top + "activation/fused.html")
    tab.locator("#uv-logs-fused summary").press("Enter")
    assert tab.get_by_text("Installed 11 packages").is_visible()
    tab.goto(top + "index.html")
    assert tab.locator("button:visible:not([popovertarget]), input:visible").count() == 0


def test_print_is_light_unfolded_and_without_controls(open_tab, host):
    tab = open_tab(color_scheme="dark")
    tab.goto(host + "activation/fused.html")
    tab.emulate_media(media="print")
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(tab.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    assert tab.locator("details:not([open]), .copy:visible, .open-search:visible").count() == 0
    tab.evaluate("dispatchEvent(new Event('afterprint'))")
    assert not tab.get_by_text("Installed 11 packages").is_visible()


def test_a_long_workload_name_pushes_no_column_off_paper_that_is_printed_at_a_desk(tab, tmp_path):
    studio = Studio(tmp_path)
    name = "cpu_B2_Q100_H8_E256_L4_P4_oblong"
    studio.add("a", [record(workload=name, p50=1.08, spread=0.4, baseline=5.51), record(p50=99)])
    studio.write()
    tab.goto((studio.output / "a.html").as_uri())
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": 718, "height": 800})
    assert tab.evaluate(CUT_OFF, ":has(> .figures)") == []


def test_front_matter_chooses_the_theme_and_styles(open_tab, tmp_path):
    studio = Studio(tmp_path)
    front = "theme: dark\nsyntax_theme: monokai\ncustom_css: 'h1 { color: rgb(1, 2, 3) }'"
    studio.notebook("n", f"---\n{front}\n---\n# N\n\n```python id=c\nimport os\n```\n")
    studio.write()
    tab = open_tab(color_scheme="light")
    tab.goto((studio.output / "n.html").as_uri())
    expect(tab.locator("body")).to_have_css("background-color", re.compile(r"rgb\(\d\d, "))
    expect(tab.locator("pre.code")).to_have_css("background-color", "rgb(39, 40, 34)")
    expect(tab.locator("h1")).to_have_css("color", "rgb(1, 2, 3)")


def test_the_evidence_follows_the_chosen_pair(tab, tmp_path):
    studio = Studio(tmp_path)
    for name, threads, steps in (("a", 2, {"add": 90}), ("b", 1, {"add": 95, "sort": 400})):
        listed = [{"name": f"aten::{op}", "calls": 1, "us": us} for op, us in steps.items()]
        call = {"us": sum(steps.values()), "steps": listed, "spans": [[0, 0, 90]]}
        studio.add(name, swept(name, [1 / threads] * 3, threads_used=threads, call=call))
    studio.play()
    studio.write()
    tab.goto((studio.output / "b.html").as_uri())
    sentence = tab.locator(".reason").inner_text()
    tab.get_by_role("link", name="Other workloads and rivals").click()
    expect(tab.locator("#speed-body .reason")).to_have_text(sentence)
    expect(tab.locator(".profile:visible h4")).to_have_text([re.compile("^b "), re.compile("^a ")])
    first = tab.locator(".differences:visible tbody tr").first
    expect(first.locator("td")).to_have_text(["aten::sort", "400 µs", "–", "+400 µs"])
    tab.select_option("[name=b]", label="baseline")
    expect(tab.locator(".profile:visible")).to_contain_text(["One profiled call", "no profile"])
    expect(tab.locator(".reason:visible")).to_have_count(0)
