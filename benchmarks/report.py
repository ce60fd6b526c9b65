"""A report's size, and the time to write and to draw it, from few rows to a million.

python benchmarks/report.py      (needs Playwright and Chromium)
"""

import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import print_machine, print_table
from playwright.sync_api import Page, sync_playwright

import netwright as nw

DRAWN = """() => Bokeh.documents.filter((doc) => doc.is_idle).length
    === document.querySelectorAll(".plot").length
    && [...document.querySelectorAll(".what-if")].every((panel) => panel.ariaBusy === "false")"""
SIZES = (1000, 1_000_000)


def cases() -> Iterator[tuple[str, Any, Any, Any]]:
    """Each model with data that it has not seen, as much as the largest size."""
    old, new = nw.data.example_table(400, rng=0), nw.data.example_table(max(SIZES), rng=1)
    model = nw.NetRegressor(random_state=0).fit(old.drop("strength"), old["strength"])
    yield f"Automatic regressor, {model.n_weights_:,} weights", model, new, new["strength"]
    model = nw.NetClassifier(hidden=(16,), random_state=0).fit(old.drop("filler"), old["filler"])
    yield "Classifier, 4 classes", model, new, new["filler"]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(max(SIZES) + 1000, 20))
    y = np.tanh(X @ rng.normal(size=(20, 6)) / 4) + rng.normal(0, 0.05, (len(X), 6))
    model = nw.NetRegressor(hidden=(32,), random_state=0).fit(X[-1000:], y[-1000:])
    yield "20 inputs, 6 targets", model, X, y
    model = nw.NetRegressor((370, 370, 370), trainer="adam:epochs=5", n_members=1, random_state=0)
    model.fit(X[-1000:], y[-1000:, 0])
    yield f"20 inputs, {model.n_weights_:,} weights", model, X, y[:, 0]
    model = nw.NARX(hidden=(4,), random_state=0).fit(*nw.data.tank(600))
    yield "NARX", model, *nw.data.tank(max(SIZES), rng=1)


def measured(tab: Page, path: Path, model: Any, X: Any, y: Any) -> list[str]:
    start = time.perf_counter()
    nw.report(model, X, y, path)
    written = time.perf_counter()
    tab.goto(path.as_uri())
    tab.wait_for_function(DRAWN)
    drawing, size = time.perf_counter() - written, path.stat().st_size / 1e6
    tab.goto("about:blank")
    return [f"{len(y):,}", f"{size:.2f}", f"{written - start:.1f}", f"{drawing:.1f}"]


def main() -> None:
    print_machine()
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        tab, rows = browser.new_page(viewport={"width": 1366, "height": 768}), []
        path = Path(folder, "report.html")
        for name, model, X, y in cases():
            nw.report(model, X[:100], y[:100])  # Which may compile.
            rows += [[name, *measured(tab, path, model, X[:size], y[:size])] for size in SIZES]
        print_table(["Model", "Rows", "Size, MB", "To write, s", "To draw, s"], rows)
        browser.close()


if __name__ == "__main__":
    main()
