"""Make the tutorials' pictures again: `python docs/tools/pictures.py`.

Each tutorial runs in an empty folder. Every NAME.png that it shows is a screenshot of the first
figure in the NAME.html that its own examples wrote. This needs Chromium and the test dependencies.
"""

import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from c_programs import tool
from manual import DOCS, run_examples

N_COLOURS = 64  # Enough for a chart, at a third of the size.


def photograph(browser_page: Page, figure: Path, picture: Path) -> None:
    browser_page.goto(figure.as_uri())
    browser_page.wait_for_function("window.Bokeh?.documents[0]?.is_idle")
    shot = browser_page.locator(".card:has(> .figure)").first.screenshot()
    Image.open(io.BytesIO(shot)).convert("RGB").quantize(N_COLOURS).save(picture, optimize=True)


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"))
        browser_page = browser.new_page(viewport={"width": 720, "height": 900})
        for tutorial in sorted(DOCS.glob("tutorials/*.md")):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                run_examples(tutorial)
                for name in re.findall(r"\]\(([\w-]+)\.png\)", tutorial.read_text("utf-8")):
                    figure = Path(folder, f"{name}.html")
                    photograph(browser_page, figure, tutorial.with_name(f"{name}.png"))


if __name__ == "__main__":
    main()
