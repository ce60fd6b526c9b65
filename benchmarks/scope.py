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

# Inputs, rows and arguments. Each fit takes about a second.
FITS = {
    "2-8-8-1, Adam, 500 rows": (2, 500, {"hidden": (8, 8), "trainer": "adam:epochs=100000"}),
    "the same, checked every epoch": (
        *(2, 500),
        {"hidden": (8, 8), "trainer": "adam:epochs=25000,patience=none", "validation": "auto"},
    ),
    "8-16-1, LM, 5,000 rows": (
        8,
        5000,
        {"hidden": (16,), "trainer": "lm:epochs=600,tolerance=1e-14"},
    ),
    "54-256-256-1, Adam, 50,000 rows": (
        *(54, 50_000),
        {"hidden": (256, 256), "trainer": "adam:epochs=12,batch_size=256"},
    ),
    "automatic, 10,000 rows": (8, 10_000, {"validation": "auto"}),
    "automatic NARX, 2,000 samples": (1, 2000, {"dynamic": True}),
}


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
    with nw.views.Scope(browser=False) as scope:
        tab.goto(scope.url)
        seconds_to_fit(X, callbacks=[scope], **arguments)
        alone, watched, rates = [], [], []
        for _ in range(3):
            tab.wait_for_timeout(500)
            alone.append(seconds_to_fit(X, **arguments))
            tab.evaluate("window.counted = 0; window.count ??= () => window.counted++")
            tab.evaluate("socket.addEventListener('message', window.count)")
            watched.append(seconds_to_fit(X, callbacks=[scope], **arguments))
            rates.append(tab.evaluate("window.counted") / watched[-1])
    cost = 1 - min(alone) / min(watched)
    return [f"{min(alone):.2f}", f"{min(watched):.2f}", f"{cost:.0%}", f"{np.median(rates):.1f}"]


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
            rows.append([f"{mark:.0f}", f"{bench.session.recording.epoch:,}", *sizes])
    print_table(["Seconds", "Epochs", "Process, MB", "Page, MB"], rows)


def main() -> None:
    print_machine()
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    flags += ["--enable-precise-memory-info", "--js-flags=--expose-gc"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        tab = browser.new_page(viewport={"width": 1366, "height": 768})
        header = ["Fit", "Alone, s", "Watched, s", "Speed lost", "Frames a second"]
        print_table(header, ([name, *costs(tab, *fit)] for name, fit in FITS.items()))
        memory(tab, float(sys.argv[1]) if sys.argv[1:] else 20)
        browser.close()


if __name__ == "__main__":
    main()
