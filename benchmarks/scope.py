"""What watching costs: training speed, the page's refresh rate, and memory over many epochs.

python benchmarks/scope.py [SECONDS]      (for the memory test; needs Playwright and Chromium)
"""

import shutil
import sys
import time
from contextlib import closing
from typing import Any

import numpy as np
import psutil
from common import print_machine, print_table
from playwright.sync_api import Page, sync_playwright

import netwright as nw
from netwright.views.live.server import Server
from netwright.views.live.workbench import Workbench

# Inputs, rows and arguments. Each fit takes a second or two.
FITS = {
    "2-8-8-1, Adam, 500 rows": (2, 500, {"hidden": (8, 8), "trainer": "adam:epochs=35000"}),
    "the same, checked every epoch": (
        *(2, 500),
        {"hidden": (8, 8), "trainer": "adam:epochs=9000,patience=none", "validation": "auto"},
    ),
    "8-16-1, LM, 5,000 rows": (
        8,
        5000,
        {"hidden": (16,), "trainer": "lm:epochs=160,tolerance=1e-14"},
    ),
    "54-256-256-1, Adam, 50,000 rows": (
        *(54, 50_000),
        {"hidden": (256, 256), "trainer": "adam:epochs=3,batch_size=256"},
    ),
    "automatic, 1,000 rows": (8, 1000, {"validation": "auto"}),
    "NARX with 4 units, 1,000 samples": (1, 1000, {"dynamic": True, "hidden": (4,)}),
}
ROUNDS = 5
# The page goes on asking for frames, and either draws them or not. A browser with no GPU keeps a
# core busy, which a small machine takes from the fit.
COUNTING = """(draws) => {
    window.drawing ??= socket.onmessage
    socket.onmessage = (event) => {
        window.counted++
        const period = unpack(event.data)[0].period
        if (draws) window.drawing(event)
        else setTimeout(ask, askedAt + 1000 * period - performance.now())
    }
}"""


def seconds_to_fit(X: np.ndarray, **arguments: Any) -> float:
    usual = {"n_jobs": 1, "random_state": 0}
    if arguments.pop("dynamic", False):
        model, (X, y) = nw.NARX(**usual, **arguments), nw.data.tank(len(X))
    else:
        model = nw.NetRegressor(**{"validation": None, **usual, **arguments})
        y = np.sin(2 * X[:, 0]) * X[:, 1]
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def costs(tab: Page, n_inputs: int, n_rows: int, arguments: dict) -> list[str]:
    X = np.random.default_rng(0).normal(size=(n_rows, n_inputs))
    alone, lost, rates = [], [], []
    with nw.views.Scope(browser=False) as scope:
        tab.goto(scope.url)
        seconds_to_fit(X, callbacks=[scope], **arguments)
        for draws in True, False:  # A page that has passed over frames cannot draw again.
            tab.evaluate(COUNTING, draws)
            ratios = []
            for _ in range(ROUNDS):
                tab.wait_for_timeout(300)
                alone.append(seconds_to_fit(X, **arguments))
                tab.evaluate("window.counted = 0")
                watched = seconds_to_fit(X, callbacks=[scope], **arguments)
                rates += [tab.evaluate("window.counted") / watched] * draws
                ratios.append(alone[-1] / watched)
            lost.insert(0, f"{1 - np.median(ratios):z.0%}")
    return [f"{np.median(alone):.2f}", *lost, f"{np.median(rates):.1f}"]


def memory(tab: Page, seconds: float) -> None:
    bench, rows = Workbench("xor"), []
    with closing(Server(bench)) as server:
        tab.goto(server.url)
        bench.obey("speed", "Full speed")
        bench.obey("run")
        start = time.perf_counter()
        for mark in np.array([0.25, 0.5, 0.75, 1]) * seconds:
            while time.perf_counter() - start < mark:
                bench.work()
            heap = tab.evaluate("gc(), performance.memory.usedJSHeapSize")
            sizes = (f"{size / 1e6:.0f}" for size in (psutil.Process().memory_info().rss, heap))
            rows.append([f"{mark:.0f}", f"{bench.session.record.epoch:,}", *sizes])
    print_table(["Seconds", "Epochs", "Process, MB", "Page, MB"], rows)


def main() -> None:
    print_machine()
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    flags += ["--enable-precise-memory-info", "--js-flags=--expose-gc"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        tab = browser.new_page(viewport={"width": 1366, "height": 768})
        header = [
            "Fit",
            "Alone, s",
            "Speed lost to the scope",
            "With the drawing",
            "Frames a second",
        ]
        print_table(header, ([name, *costs(tab, *fit)] for name, fit in FITS.items()))
        memory(tab, float(sys.argv[1]) if sys.argv[1:] else 120)
        browser.close()


if __name__ == "__main__":
    main()
