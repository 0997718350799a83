import pytest

from tests.serve.previews import serving, waits_for

pytestmark = pytest.mark.browser


def panel(tab):
    return tab.locator("#site-builder-preview")


@pytest.mark.torch
def test_a_new_site_is_measured_and_an_edit_appears_without_a_reload(site, tab):
    site.env["OMP_NUM_THREADS"] = "1"
    site.run("init")
    with serving(site) as preview:
        tab.goto(f"{preview.url}softmax/by_hand.html")
        row = tab.get_by_role("row").filter(has_text="wide").filter(has_text="passed")
        row.first.wait_for(timeout=600_000)
        cell = site.root / "cells/softmax/by_hand.py"
        cell.write_text(cell.read_text().replace("Softmax by hand", "A new title"))
        tab.get_by_role("heading", name="A new title").wait_for()
    assert [(run.page, run.outcome) for run in site.runs()] == [
        ("activation/swiglu", "passed"),
        ("softmax/by_hand", "passed"),
    ]


def test_output_shows_as_it_comes_and_errors_show_on_any_page(site, tab, tmp_path):
    site.page("slow", waits_for(tmp_path / "gate", "<b>waiting</b>"))
    with serving(site) as preview:
        tab.goto(f"{preview.url}slow.html")
        panel(tab).get_by_text("<b>waiting</b>").wait_for()
        (tmp_path / "gate").touch()
        tab.locator("main").get_by_text("through the gate").wait_for()
        site.page("other", "raise SystemExit('<i>no luck</i>')")
        panel(tab).get_by_text("<i>no luck</i>").last.wait_for()
        preview.settle()
        # A click would be lost if the page were about to reload.
        tab.locator(f"[data-version='{preview.view()['version']}']").wait_for(state="attached")
        panel(tab).get_by_role("link").click()
        tab.wait_for_url(f"{preview.url}other.html")
        panel(tab).get_by_text("1 error").wait_for()
    panel(tab).get_by_text("The preview has stopped").wait_for()
