import os
import shutil
from urllib.parse import urlsplit

import pytest

# Without these Chromium calls home, which a closed network answers slowly.
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def tab(browser):
    """A page of a laptop's size. A console error or a request to another host fails the test."""
    context, faults = browser.new_context(viewport={"width": 1366, "height": 768}), []
    context.set_default_timeout(120_000)  # Only a failure waits that long.
    context.on("console", lambda line: line.type == "error" and faults.append(line.text))
    context.on("weberror", lambda event: faults.append(str(event.error)))
    context.on(
        "request",
        lambda sent: urlsplit(sent.url).hostname in (None, "127.0.0.1") or faults.append(sent.url),
    )
    yield context.new_page()
    context.close()
    assert faults == []


@pytest.fixture
def drawn(tab):
    """Open a saved page, wait until every figure is drawn, and give the tab."""

    def drawn(path):
        tab.goto(path.resolve().as_uri())
        tab.wait_for_function(
            "() => Bokeh.documents.filter((doc) => doc.is_idle).length"
            " === document.querySelectorAll('.plot').length"
        )
        return tab

    return drawn
