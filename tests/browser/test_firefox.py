"""Every kind of page in the system's Firefox. Playwright drives only its own build of that."""

import shutil
from urllib.parse import quote

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.browser.checks import AXE, SERIOUS, SIDEWAYS, UNDRAWN, UNFOLD, samples

PROGRAM = shutil.which("firefox-esr") or shutil.which("firefox")
DRIVER = shutil.which("geckodriver")
pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not (PROGRAM and DRIVER), reason="Firefox or geckodriver is not on PATH"),
    pytest.mark.skipif(not AXE.is_file(), reason="axe-core is not installed; set AXE_CORE."),
]


@pytest.fixture(scope="module", params=[("light", 1280), ("dark", 375)], ids=["light", "dark"])
def firefox(request):
    scheme, width = request.param
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = PROGRAM, True
    options.add_argument("-headless")
    options.set_preference(
        "layout.css.prefers-color-scheme.content-override", int(scheme == "light")
    )
    with webdriver.Firefox(options, webdriver.FirefoxService(DRIVER)) as driver:
        driver.set_script_timeout(120)
        viewport = {"width": width, "height": 800}
        driver.browsing_context.set_viewport(driver.current_window_handle, viewport)
        is_themed = f"matchMedia('(prefers-color-scheme: {scheme})').matches"
        assert driver.execute_script(f"return [innerWidth, {is_themed}]") == [width, True]
        yield driver


def shown(firefox, selector):
    """The first that matches, once it has text on the screen."""

    def visible(_):
        return next(
            (each for each in firefox.find_elements(By.CSS_SELECTOR, selector) if each.text), None
        )

    wait = WebDriverWait(firefox, 60, 0.05, [StaleElementReferenceException])
    return wait.until(visible)


def test_each_kind_of_page_loads_cleanly_fits_and_is_accessible(firefox, gallery_folder, host):
    faults, run_axe = [], f"{AXE.read_text()}; ({SERIOUS})()"
    firefox.script.add_javascript_error_handler(faults.append)
    firefox.script.add_console_message_handler(faults.append)
    for name in samples(gallery_folder):
        firefox.get(host + quote(name))
        shown(firefox, ".open-search")
        firefox.execute_script(UNFOLD)
        faults += [
            f"{name}: {each} was not drawn" for each in firefox.execute_script(f"return {UNDRAWN}")
        ]
        if extra := firefox.execute_script(f"return {SIDEWAYS}"):
            faults.append(f"{name} is {extra} px too wide")
        # In the page's own scope, axe is quicker than in the driver's.
        found = firefox.execute_script("return window.eval(arguments[0])", run_axe)
        faults += [f"{name}: {fault}" for fault in found]
    assert faults == []


def test_lines_terms_sides_and_search_work(firefox, host):
    firefox.get(host + "activation/fused.html#uv-logs-fused-L2")
    assert shown(firefox, ".cited").text.strip() == "+ torch==2.13.0"
    firefox.get(host + "_ops/relu.html")
    shown(firefox, ".terms button").click()
    assert shown(firefox, ".explanation").text.startswith("Lead.")
    firefox.get(host + "_compare/activation.html")
    assert "fused is 2.00× as fast as eager" in shown(firefox, ".answer").text
    assert shown(firefox, ".diff .removed").text == "tile = 16"
    shown(firefox, ".open-search").click()
    shown(firefox, ".search a")
    firefox.switch_to.active_element.send_keys("rotray")
    assert shown(firefox, ".search a span").text == "rotary"
