import os
import re
import shutil
from urllib.parse import urlsplit

import pytest

# Without these Chromium calls home, which a closed network answers slowly.
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def find_program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH")
    return path


@pytest.fixture
def program():
    return find_program


@pytest.fixture(scope="module")
def browser():
    path = find_program("chromium", "chromium-browser")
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


class FirefoxTab:
    """The few calls of a Playwright page that tests need. Playwright cannot drive stock Firefox."""

    def __init__(self, marionette):
        self.marionette = marionette

    def goto(self, url):
        self.marionette.navigate(url)

    def evaluate(self, expression):
        return self.marionette.execute_script(f"return ({expression})", sandbox=None)

    def wait_for_function(self, function):
        from marionette_driver import Wait

        Wait(self.marionette, timeout=120).until(lambda _: self.evaluate(f"!!({function})()"))

    def find(self, selector):
        """An element, with `click`, `send_keys` and `text`."""
        return self.marionette.find_element("css selector", selector)


@pytest.fixture
def firefox(tmp_path):
    """A window of Firefox, of a laptop's size. An error in a page's script fails the test."""
    path, log = find_program("firefox-esr", "firefox"), tmp_path / "firefox.log"
    from marionette_driver.marionette import Marionette

    offline = {"network.dns.disabled": True}
    marionette = Marionette(bin=path, port=0, headless=True, gecko_log=str(log), prefs=offline)
    try:
        marionette.start_session()
        marionette.set_window_rect(width=1366, height=850)
        yield FirefoxTab(marionette)
        marionette.quit()
    finally:
        marionette.cleanup()
    assert re.findall("JavaScript error: (?:file|http|blob).*", log.read_text()) == []
