import shutil
from contextlib import closing

import pytest
from playwright.sync_api import sync_playwright
from support.browser import ARGUMENTS, Panel


# Playwright keeps an event loop running in this thread, so it must be gone before other tests start theirs.
@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed: Debian's package is chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=ARGUMENTS)
        yield browser
        browser.close()


@pytest.fixture
def unserved(chromium, site):
    with closing(Panel(chromium, site)) as made:
        yield made
    assert made.complaints == []


@pytest.fixture
def panel(unserved):
    return unserved.serve()


@pytest.fixture
def page(panel):
    """The owner's window, at the overview."""
    return panel.enter()
