"""Chromium from PATH, driven by Playwright."""

import shutil

import pytest

from tests.browser.hosting import hosted

# The shell draws the same pages, but opens no window of a browser around each.
_PROGRAMS = (
    *("chromium-headless-shell", "chromium", "chromium-browser"),
    *("google-chrome", "google-chrome-stable"),
)
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="package")
def browser():
    # Playwright keeps an event loop running, so it is stopped before other folders' tests start.
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=program, args=_QUIET)
        yield launched
        launched.close()


@pytest.fixture
def open_tab(browser):
    """Open a tab in a fresh profile. Options are those of Playwright's `new_context`."""
    contexts = []

    def opened(width=1280, height=800, **options):
        context = browser.new_context(viewport={"width": width, "height": height}, **options)
        context.set_default_timeout(60_000)
        contexts.append(context)
        return context.new_page()

    yield opened
    for context in contexts:
        context.close()


@pytest.fixture
def tab(open_tab):
    return open_tab()


@pytest.fixture(scope="package")
def gallery_folder(tmp_path_factory):
    """A built site with every kind of page."""
    from tests.render.gallery import gallery

    studio = gallery(tmp_path_factory.mktemp("gallery"))
    assert studio.write().problems == ()
    return studio.output


@pytest.fixture(scope="package")
def host(gallery_folder):
    with hosted(gallery_folder) as address:
        yield address


@pytest.fixture(params=["host", "file"])
def top(request, host, gallery_folder):
    return host if request.param == "host" else gallery_folder.as_uri() + "/"
